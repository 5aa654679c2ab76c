"""Validate every replicate of an analysis against every other."""

from job import load, save, snakemake
from signrate.analysis.orderings import order_replicates
from signrate.export import write_table
from signrate.plots.studies import ONE_PANEL, draw_orderings
from signrate.plots.style import figure
from signrate.report.page import Section
from signrate.scoring.scores import gather

given, output = snakemake.input, snakemake.output
found = order_replicates(gather(*load(given.plan), load(*given.tiles)))

write_table(found.curves, output.curves, simulated=found.simulated)
with figure(output.figure, size=ONE_PANEL, simulated=found.simulated) as canvas:
    draw_orderings(canvas, found)
title = "Orderings of the replicates"
section = Section(title, found.summary(), output.figure, found.strong, "orderings.tsv")
save(output.section, [section])
