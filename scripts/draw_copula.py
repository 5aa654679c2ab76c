"""Simulate and draw Figure 1."""

from job import announce, snakemake
from signrate.export import write_table
from signrate_paper.figures import copula
from signrate_paper.figures.saving import printed

output = snakemake.output
announce("Drawing figure1")
table = copula.tabulate(**snakemake.params.options)
write_table(table, output.table, simulated=True)
with printed(output.pdf, output.png, size=copula.SIZE, simulated=True) as canvas:
    copula.draw(canvas, table)
