"""Test a table against its negative controls, and write its tables, figure and report."""

from job import snakemake
from signrate.analysis.negative_controls import analyze_table_file
from signrate.export import write_table
from signrate.plots.ranc import OVERVIEW_SIZE, draw_overview
from signrate.plots.style import figure
from signrate.report.page import write_report
from signrate.report.sections import table_sections

output, settings = snakemake.output, snakemake.params.settings
simulated = settings.get("source") == "simulated_table"
options = {key: value for key, value in settings.items() if key not in ("kind", "path", "source")}
analysis = analyze_table_file(snakemake.input.data[0], **options)

write_table(analysis.table, output.hits, simulated=simulated)
write_table(analysis.curves, output.curve, simulated=simulated)
with figure(output.figure, size=OVERVIEW_SIZE, simulated=simulated) as canvas:
    draw_overview(canvas, analysis)
write_report(
    output.page,
    output.summary,
    name=snakemake.wildcards.table,
    verdict=analysis.summary(),
    sections=table_sections(analysis, output.figure),
    config=settings,
    simulated=simulated,
)
