"""Gather the coverage study into a table, a figure and a few closing lines."""

from pathlib import Path

import pandas as pd

from job import load, snakemake
from signrate.closing import paragraphs
from signrate.export import write_table
from signrate.plots.guarantee import GUARANTEE_SIZE, draw_guarantee
from signrate.plots.style import figure

output = snakemake.output
study = pd.concat(load(*snakemake.input.rows), ignore_index=True)
write_table(study.round(4), output.table, simulated=True)
with figure(output.figure, size=GUARANTEE_SIZE, simulated=True) as canvas:
    draw_guarantee(canvas, study)

sentences = [
    f"In the worst of {len(study)} scenarios, the certificate failed in "
    f"{study['certificate_failures'].max():.0%} of runs, and the band covered in "
    f"{study['band_coverage'].min():.0%}.",
    f"See {output.table} and {output.figure}.",
]
Path(output.summary).write_text(paragraphs("coverage (simulated data)", sentences), "utf-8")
