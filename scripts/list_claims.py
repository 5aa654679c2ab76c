"""Set each number that the paper states beside the regenerated one."""

from pathlib import Path

import h5py

from job import load, snakemake
from signrate.export import write_table
from signrate.paper.claims import claims, summary
from signrate.paper.saving import read_tables

given, output = snakemake.input, snakemake.output
plans = dict(zip(snakemake.params.analyses, load(*given.plans), strict=True))
with h5py.File(given.l1000, locking=False) as file:
    facts = {name: int(value[()]) for name, value in file["uns/facts"].items()}
names = ("figure4", "figure5", "figure6", "coverage", "reanalysis")
tables, simulated = read_tables(*(given[name] for name in names))
table = claims(plans, facts, dict(zip(names, tables, strict=True)))

write_table(table, output.table, simulated=simulated)
text = summary(table, str(Path(output.table).parent), simulated=simulated)
Path(output.summary).write_text(text, encoding="utf-8")
