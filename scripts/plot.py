"""Draw an analysis's curve and diagnostics."""

from job import load, snakemake
from signrate.plots.curve import OVERVIEW_SIZE, draw_overview
from signrate.plots.diagnostics import diagnostics_size, draw_diagnostics
from signrate.plots.style import figure

(analysis,) = load(snakemake.input.analysis)
output, simulated = snakemake.output, analysis.simulated
with figure(output.curve, size=OVERVIEW_SIZE, simulated=simulated) as canvas:
    draw_overview(canvas, analysis)
size = diagnostics_size(analysis.diagnostics)
with figure(output.diagnostics, size=size, simulated=simulated) as canvas:
    draw_diagnostics(canvas, analysis.diagnostics)
