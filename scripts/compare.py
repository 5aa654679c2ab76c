"""Compare two analyses: their hits, and their agreement at as many calls."""

from pathlib import Path

from job import announce, snakemake
from signrate.export import paragraphs, write_table
from signrate.plots.studies import comparison_size, draw_comparison
from signrate.plots.style import figure
from signrate.store.files import read_scores
from signrate.studies.compare import compare

options = dict(snakemake.params.options)
names = options.pop("first"), options.pop("second")

output = snakemake.output
announce(f"Comparing {names[0]} with {names[1]}")
first, second = (read_scores(path, lazy=True) for path in snakemake.input.scores)
found = compare(first, second, names=names, **options)
write_table(found.hits, output.hits, simulated=found.simulated)
write_table(found.table, output.table, simulated=found.simulated)
write_table(found.curves, output.curves, simulated=found.simulated)
with figure(output.figure, size=comparison_size(found), simulated=found.simulated) as canvas:
    draw_comparison(canvas, found)
title = f"Comparison {snakemake.wildcards.comparison}"
verdict = [*found.summary(), f"Table: {output.table}"]
text = paragraphs(title, verdict, simulated=found.simulated)
Path(output.summary_txt).write_text(text, encoding="utf-8")
