"""Choose what the report says about each kind of analysis."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from signrate.analysis import wording
from signrate.report.page import Section

if TYPE_CHECKING:
    from signrate.analysis.negative_controls import TableAnalysis
    from signrate.analysis.result import Analysis


def screen_sections(
    analysis: "Analysis", curve: str | Path, diagnostics: str | Path, extras: list[Section]
) -> list[Section]:
    """Report on a screen, given its two figures and the sections of any optional steps."""
    hits = analysis.hits
    certified = hits[hits["certified"]]
    if len(certified):
        about_hits = (
            "The guarantee covers the certified set whole. It says nothing about a subset, such "
            "as one perturbation's hits or the rows below."
        )
    elif len(hits):
        about_hits = "These are the strongest calls. None is certified, so they carry no guarantee."
    else:
        about_hits = "There are no hits to list."
    reading = (
        "Left: loosening the training threshold admits more calls, and fewer of them keep their "
        "sign in validation; noise would give 50%. Right: wrong signs make up at most twice the "
        "share that fails to reproduce."
    )
    about_checks = (
        "A failed plate or a swapped label has many discoveries, yet agrees only about half the "
        "time. These checks read the validation data, so a certificate obtained after dropping a "
        "culprit no longer holds exactly."
    )
    checks = [(check.title, check.status, check.detail) for check in analysis.diagnostics.checks]
    skipped = [] if len(analysis.skipped) else ["No rows were filtered or skipped."]
    return [
        Section("Agreement", [reading], curve),
        Section(
            "Certified hits" if len(certified) else "Hits",
            [about_hits],
            table=certified if len(certified) else hits,
            table_file="hits.tsv",
        ),
        Section(
            "Diagnostics",
            [about_checks],
            diagnostics,
            pd.DataFrame(checks, columns=["check", "outcome", "detail"]),
        ),
        *extras,
        Section("Design", analysis.outlook.sentences),
        Section(
            "Filtered or skipped", analysis.notes + skipped, None, analysis.skipped, "skipped.tsv"
        ),
        Section("Assumptions", wording.assumptions(analysis)),
        Section("Methods", [analysis.methods()]),
    ]


def table_sections(analysis: "TableAnalysis", figure: str | Path) -> list[Section]:
    """Report on a table that was tested against its negative controls."""
    ranked = analysis.table.sort_values("p", kind="stable")
    assumption = (
        "Tested rows without an effect behave like the negative controls, or are less extreme. "
        "The local FDR is an estimate and guarantees nothing."
    )
    return [
        Section("Tested rows and controls", figure=figure),
        Section("Strongest rows", table=ranked, table_file="hits.tsv"),
        Section("Assumptions", [assumption]),
        Section("Methods", [analysis.methods()]),
    ]
