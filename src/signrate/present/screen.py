"""The report of a screen, as a page and as a notebook shows it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from signrate.analysis.conclusions import Conclusions
from signrate.plots import overview, views
from signrate.present import wording
from signrate.present.explorer import explorer_data
from signrate.present.figures import Figures, draw_figures
from signrate.present.page import Section, plotly_script, render, static, write_page

_SCRIPTS = ("columns.js", "table.js", "charts.js", "wording.js", "explorer.js", "page.js")
_HITS_IN_NOTEBOOK = 8


def write_report(
    conclusions: Conclusions,
    page: str | Path,
    *,
    name: str,
    extras: Sequence[Section] = (),
    figures: Figures | None = None,
) -> None:
    """Write one offline page about a screen.

    Parameters
    ----------
    name
        The page's title.
    extras
        Further studies, to show under "Can I trust that?".
    figures
        What `save_figures` returned. Without it, the figures are drawn here.
    """
    scores = conclusions.scores
    write_page(
        page,
        "screen.html",
        scripts=[plotly_script(), static(*_SCRIPTS)],
        settings=conclusions.settings.model_dump(mode="json", exclude_none=True),
        name=name,
        extras=extras,
        figures=figures or draw_figures(conclusions),
        explorer=explorer_data(conclusions),
        lead=views.leading_subject(conclusions),
        narrow=views.is_narrow(conclusions),
        legend=overview.describe_hits(conclusions),
        training=wording.name_replicates(scores, scores.training),
        validating=wording.name_replicates(scores, scores.validating),
        band=views.has_band(conclusions),
        decoys=_decoy_table(conclusions),
        **_verdict(conclusions),
    )


def html_summary(conclusions: Conclusions) -> str:
    """Return the verdict and the strongest hits, as a fragment of HTML for a notebook."""
    hits = conclusions.hits
    strongest = views.strongest_first(hits[hits["certified"]]).head(_HITS_IN_NOTEBOOK)
    return render("summary.html", strongest=strongest, **_verdict(conclusions))


def _verdict(conclusions: Conclusions) -> dict[str, Any]:
    """Part the summary into its headline, what went wrong, and the rest."""
    headline, *rest = wording.verdict(conclusions)
    problems = wording.problems(conclusions)
    return {
        "result": conclusions,
        "assay": conclusions.scores.assay,
        "simulated": conclusions.simulated,
        "headline": headline,
        "verdict": [sentence for sentence in rest if sentence not in problems],
        "problems": problems,
    }


def _decoy_table(conclusions: Conclusions) -> pd.DataFrame:
    """List the decoys that got hits. The page only counts the others."""
    decoys = conclusions.decoys
    return decoys[decoys["hits"] > 0].sort_values("hits", ascending=False, kind="stable")
