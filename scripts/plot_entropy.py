"""Draw how one-sided each perturbation's reproduced signs are."""

import math

from job import load, save, snakemake
from signrate.plots.studies import ONE_PANEL, plot_entropy
from signrate.plots.style import figure
from signrate.report.page import Section
from signrate.settings import STRONG

(analysis,) = load(snakemake.input.analysis)
output, bits = snakemake.output, analysis.headline["entropy"]
with figure(output.figure, size=ONE_PANEL, simulated=analysis.simulated) as canvas:
    plot_entropy(canvas.subplots(), analysis.curve, "discoveries")
sentences = [
    f"No sign at |z| ≥ {STRONG} reproduces, so there is no entropy to give there."
    if math.isnan(bits)
    else f"Reproduced signs at |z| ≥ {STRONG} have {bits:.2f} bits of conditional entropy.",
    "One bit means that each perturbation moves as many genes up as down. Zero means that each "
    "moves its genes one way, as a change in total RNA does, or that each has a single hit.",
]
save(output.section, [Section("Balance of signs", sentences, output.figure)])
