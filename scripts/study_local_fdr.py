"""Simulate and draw the comparison of local FDR estimators."""

from job import announce, snakemake
from signrate.export import write_table
from signrate_paper.figures.local_fdr import local_fdr_study
from signrate_paper.figures.local_fdr_plots import STUDY_SIZE, draw_local_fdr_study
from signrate_paper.figures.saving import printed

output = snakemake.output
announce("Drawing local_fdr_study")
study = local_fdr_study(**snakemake.params.options)
write_table(study.curves, output.table, simulated=True)
write_table(study.runs, output.runs, simulated=True)
with printed(output.pdf, output.png, size=STUDY_SIZE, simulated=True) as canvas:
    draw_local_fdr_study(canvas, study)
