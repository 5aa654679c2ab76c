"""Check both kinds of band on simulated replicates of an analysis's scores."""

from job import load, save, snakemake
from signrate.analysis.coverage import study_coverage
from signrate.export import write_table
from signrate.plots.studies import TWO_PANELS, draw_coverage
from signrate.plots.style import figure
from signrate.report.page import Section
from signrate.scoring.scores import gather

given, output = snakemake.input, snakemake.output
scores = gather(*load(given.plan), load(*given.tiles))
found = study_coverage(scores, threads=snakemake.threads, **snakemake.params.options)

write_table(found.methods, output.methods, simulated=found.simulated)
write_table(found.bands, output.bands, simulated=found.simulated)
with figure(output.figure, size=TWO_PANELS, simulated=found.simulated) as canvas:
    draw_coverage(canvas, found.bands)
title = "Coverage of the bands"
section = Section(title, found.summary(), output.figure, found.methods, "coverage.tsv")
save(output.section, [section])
