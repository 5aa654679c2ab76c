"""Set each number that the paper states beside the regenerated one."""

from pathlib import Path

from job import announce, snakemake
from signrate.export import write_table
from signrate.store.files import read_scores
from signrate_paper.figures.claims import claims, read_facts, summary
from signrate_paper.figures.saving import read_tables

given = snakemake.input
output = snakemake.output
announce("Listing the paper's claims")
paths = zip(snakemake.params.analyses, given.scores, strict=True)
scores = {name: read_scores(path, lazy=True) for name, path in paths}
names = ("figure4", "figure5", "figure6", "coverage", "reanalysis")
tables, simulated = read_tables(*(given[name] for name in names))
table = claims(scores, read_facts(given.l1000), dict(zip(names, tables, strict=True)))

write_table(table, output.table, simulated=simulated)
folder = str(Path(output.table).parent)
text = summary(table, read_facts(given.bayesian), folder, simulated=simulated)
Path(output.summary_txt).write_text(text, encoding="utf-8")
