"""List the genes that two analyses both test."""

from job import snakemake, writing
from signrate.store.files import read_labels

with writing("Listing the shared genes") as output:
    first, second = (read_labels(path)[1].index for path in snakemake.input.scores)
    names = sorted(first.intersection(second))
    output.panel.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
