"""Write the tables, further studies and report of a screen's analysis into a folder."""

import math
from pathlib import Path

import pandas as pd

from signrate.analysis.screen import Analysis
from signrate.export import write_table
from signrate.plots import studies
from signrate.plots.style import figure
from signrate.present.figures import draw_figures
from signrate.present.page import Section
from signrate.present.screen import write_report
from signrate.settings import CoverageSettings


def write_tables(analysis: Analysis, paths: list[Path]) -> None:
    """Write the table that each path is named for. One that the screen cannot fill is empty."""
    tables = analysis.tables()
    for path in paths:
        write_table(tables.get(path.stem, pd.DataFrame()), path, simulated=analysis.simulated)


def write_settings(analysis: Analysis, path: Path) -> None:
    """Record the settings, among them those with which `load` draws the same conclusions."""
    path.write_text(analysis.settings.model_dump_json(indent=1), encoding="utf-8")


def write_studies(analysis: Analysis, folder: Path, threads: int) -> list[Section]:
    """Run the further studies that the settings ask for, and return their parts of the report."""
    settings, sections = analysis.settings, []
    if settings.orderings:
        sections.append(_orderings(analysis, folder))
    if settings.coverage_study:
        sections.append(_coverage(analysis, folder, threads))
    if settings.entropy:
        sections.append(_entropy(analysis, folder))
    return sections


def write_page(analysis: Analysis, sections: list[Section], page: Path, name: str) -> list[str]:
    """Write the report, with its figures beside it, and return the verdict."""
    figures = draw_figures(analysis).save(page.parent)
    write_report(analysis, page, name=name, extras=sections, figures=figures)
    return [*analysis.summary(), *(section.sentences[0] for section in sections)]


def _orderings(analysis: Analysis, folder: Path) -> Section:
    from signrate.studies.orderings import order_replicates

    found, image = order_replicates(analysis.scores), folder / "orderings.png"
    write_table(found.curves, folder / "orderings.tsv", simulated=analysis.simulated)
    with figure(image, size=studies.ONE_PANEL, simulated=analysis.simulated) as canvas:
        studies.draw_orderings(canvas, found)
    title = "Orderings of the replicates"
    return Section(title, found.summary(), image, found.strong, "orderings.tsv")


def _coverage(analysis: Analysis, folder: Path, threads: int) -> Section:
    from signrate.studies.coverage import study_coverage

    chosen, image = analysis.settings.coverage_study, folder / "coverage.png"
    options = chosen if isinstance(chosen, CoverageSettings) else CoverageSettings()
    found = study_coverage(analysis.scores, threads=threads, **options.model_dump())
    write_table(found.methods, folder / "coverage.tsv", simulated=found.simulated)
    write_table(found.bands, folder / "coverage_bands.tsv", simulated=found.simulated)
    with figure(image, size=studies.TWO_PANELS, simulated=found.simulated) as canvas:
        studies.draw_coverage(canvas, found.bands)
    return Section("Coverage of the bands", found.summary(), image, found.methods, "coverage.tsv")


def _entropy(analysis: Analysis, folder: Path) -> Section:
    image, bits = folder / "entropy.png", analysis.headline["entropy"]
    with figure(image, size=studies.ONE_PANEL, simulated=analysis.simulated) as canvas:
        studies.plot_entropy(canvas.subplots(), analysis.curve, "discoveries")
    sentences = [
        "No strong call reproduces, so there is no entropy to give."
        if math.isnan(bits)
        else f"The strong calls that reproduce have {bits:.2f} bits of conditional entropy.",
        "One bit means that each perturbation moves as many genes up as down. Zero means that each "
        "moves its genes one way, as a change in total RNA does, or that each has a single call.",
    ]
    return Section("Balance of signs", sentences, image)
