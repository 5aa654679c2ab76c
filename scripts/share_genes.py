"""List the genes that two analyses both test."""

from pathlib import Path

from job import load, snakemake

first, second = (plan.genes.index for plan in load(*snakemake.input.plans))
names = sorted(first.intersection(second))
Path(snakemake.output.panel).write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
