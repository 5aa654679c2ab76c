"""Draw the conclusions from a screen's scores, and write its tables, its report, or both."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from job import announce, snakemake
from signrate.analysis.screen import conclude
from signrate.cli import results
from signrate.export import paragraphs, write_all_pairs
from signrate.settings import Settings, WorkflowSettings
from signrate.store.files import read_scores

name, output, threads = snakemake.wildcards.analysis, snakemake.output, snakemake.threads
announce(f"Drawing conclusions from {name}")
scores = read_scores(snakemake.input.scores[0], lazy=True)
settings = Settings.read(snakemake.params.settings)
# The studies that were asked for when the scores were made may have changed since.
studies = {key: getattr(settings, key) for key in WorkflowSettings.model_fields}
scores = replace(scores, settings=scores.settings.model_copy(update=studies))
analysis = conclude(scores, settings, threads)

with TemporaryDirectory() as scratch:
    # A report that is made apart from the tables only shows the studies, whose files are theirs.
    folder = Path(scratch)
    if output.get("curve_tsv"):
        folder = Path(output.curve_tsv).parent
        results.write_tables(analysis, [Path(path) for path in output if path.endswith(".tsv")])
        results.write_settings(analysis, Path(output.settings_json))
    sections = results.write_studies(analysis, folder, threads)
    if page := output.get("report_html"):
        write_all_pairs(analysis, output.all_pairs, threads)
        verdict = [*results.write_page(analysis, sections, Path(page), name), f"Report: {page}"]
        text = paragraphs(name, verdict, simulated=analysis.simulated)
        Path(output.summary_txt).write_text(text, encoding="utf-8")
