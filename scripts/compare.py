"""Compare two analyses at matched numbers of discoveries."""

from pathlib import Path

from job import load, snakemake
from signrate.analysis.compare import compare
from signrate.closing import paragraphs
from signrate.export import write_table
from signrate.plots.studies import TWO_PANELS, draw_comparison
from signrate.plots.style import figure
from signrate.scoring.scores import gather

given, output, options = snakemake.input, snakemake.output, dict(snakemake.params.options)
names = options.pop("first"), options.pop("second")
first = gather(*load(given.first_plan), load(*given.first_tiles))
second = gather(*load(given.second_plan), load(*given.second_tiles))
found = compare(first, second, names=names, **options)

write_table(found.table, output.table, simulated=found.simulated)
write_table(found.curves, output.curves, simulated=found.simulated)
with figure(output.figure, size=TWO_PANELS, simulated=found.simulated) as canvas:
    draw_comparison(canvas, found)
title = f"Comparison {snakemake.wildcards.comparison}{' (simulated data)' * found.simulated}"
text = paragraphs(title, [*found.summary(), f"Table: {output.table}"])
Path(output.summary).write_text(text, encoding="utf-8")
