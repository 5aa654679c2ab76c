"""Test a table against its negative controls, and write its tables, figure and report."""

from pathlib import Path

from job import announce, snakemake
from signrate.analysis.negative_controls import analyze_table, analyze_table_file
from signrate.export import paragraphs, write_table
from signrate.present.figures import draw_table_figures
from signrate.present.table import write_table_report
from signrate.simulate.table import simulate_table

name, files, settings = snakemake.wildcards.table, snakemake.params.files, snakemake.params.settings
options = {key: value for key, value in settings.items() if key not in ("path", "source")}
simulated = not files

output = snakemake.output
announce(f"Testing {name} against its controls")
if simulated:
    analysis = analyze_table(simulate_table(**snakemake.params.options), **options)
else:
    analysis = analyze_table_file(files[0], **options)
write_table(analysis.hits, output.hits, simulated=simulated)
write_table(analysis.curves, output.curve, simulated=simulated)
figures = draw_table_figures(analysis, simulated).save(Path(output.figure).parent)
write_table_report(
    analysis, Path(output.page), name=name, settings=settings, simulated=simulated, figures=figures
)
verdict = [*analysis.summary(), f"Report: {output.page}"]
text = paragraphs(name, verdict, simulated=simulated)
Path(output.summary_txt).write_text(text, encoding="utf-8")
