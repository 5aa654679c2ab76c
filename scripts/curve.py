"""Draw the conclusions from a screen's scores, and write its tables, its report, or both."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from job import snakemake, writing
from signrate.api import conclude
from signrate.cli import results
from signrate.export import paragraphs
from signrate.settings import Settings, WorkflowSettings
from signrate.store.files import read_scores

name, declared, threads = snakemake.wildcards.analysis, snakemake.output, snakemake.threads
with writing(f"Drawing conclusions from {name}") as output, TemporaryDirectory() as scratch:
    scores = read_scores(snakemake.input.scores[0], lazy=True)
    settings = Settings.read(snakemake.params.settings)
    # The studies that were asked for when the scores were made may have changed since.
    studies = {key: getattr(settings, key) for key in WorkflowSettings.model_fields}
    scores = replace(scores, settings=scores.settings.model_copy(update=studies))
    analysis = conclude(scores, settings, threads)
    if declared.get("curve"):
        results.write_tables(analysis, output.folder)
    # A report that is made apart from the tables only shows the studies, whose files exist.
    folder = output.folder if declared.get("curve") else Path(scratch)
    sections = results.write_studies(analysis, folder, threads)
    if declared.get("page"):
        verdict = results.write_page(analysis, sections, output.page, name)
        text = paragraphs(
            name, [*verdict, f"Report: {declared.page}"], simulated=analysis.simulated
        )
        output.summary.write_text(text, encoding="utf-8")
