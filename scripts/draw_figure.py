"""Draw the one of Figures 2 to 6 that the rule is named for, and write the table behind it."""

from job import announce, snakemake
from signrate.export import write_table
from signrate_paper.figures import drawing, tables
from signrate_paper.figures.saving import printed, read_tables

name = snakemake.rule
output = snakemake.output
announce(f"Drawing {name}")
given, simulated = read_tables(*snakemake.input.tables)
table = getattr(tables, name)(*given)
write_table(table, output.table, simulated=simulated)
size = drawing.TWO_ROWS if name == "figure5" else drawing.ONE_ROW
with printed(output.pdf, output.png, size=size, simulated=simulated) as canvas:
    getattr(drawing, name)(canvas, table)
