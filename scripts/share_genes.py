"""List the genes that two analyses both test."""

from pathlib import Path

from job import announce, snakemake
from signrate.store.files import read_labels

announce("Listing the shared genes")
first, second = (read_labels(path)[1].index for path in snakemake.input.scores)
names = sorted(first.intersection(second))
Path(snakemake.output.panel).write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
