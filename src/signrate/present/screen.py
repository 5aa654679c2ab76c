"""The report of a screen, as a page and as a notebook shows it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from signrate.conclusions.screen import Conclusions
from signrate.plots import views
from signrate.present import legends, methods, verdict, wording
from signrate.present.explorer import explorer_data
from signrate.present.figures import Figures, draw_figures
from signrate.present.page import Section, page_script, plotly_script, render, write_page

_SCRIPTS = ("charts.js", "wording.js", "views.js", "explorer.js")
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
        What `draw_figures` returned. Without it, the figures are drawn here.
    """
    scores = conclusions.scores
    write_page(
        page,
        "screen.html",
        scripts=[plotly_script(), page_script(*_SCRIPTS)],
        settings=conclusions.settings.model_dump(mode="json", exclude_none=True),
        name=name,
        extras=extras,
        figures=figures or draw_figures(conclusions),
        explorer=explorer_data(conclusions),
        lead=views.leading_subject(conclusions),
        narrow=views.is_narrow(conclusions),
        legend=legends.hits_legend(conclusions),
        curve_legend=legends.curve_legend(conclusions),
        about_decoys=verdict.about_decoys(conclusions),
        methods=methods.methods(conclusions),
        assumptions=methods.assumptions(conclusions),
        training=wording.name_replicates(scores, scores.training),
        validating=wording.name_replicates(scores, scores.validating),
        decoys=conclusions.decoys.query("hits > 0").sort_values("hits", ascending=False),
        **_verdict(conclusions),
    )


def html_summary(conclusions: Conclusions) -> str:
    """Return the verdict and the strongest hits, as a fragment of HTML for a notebook."""
    hits = conclusions.hits
    strongest = hits[hits["certified"]].head(_HITS_IN_NOTEBOOK)
    return render("summary.html", strongest=strongest, **_verdict(conclusions))


def _verdict(conclusions: Conclusions) -> dict[str, Any]:
    """Part the summary into its headline, what went wrong, and the rest."""
    headline, *rest = verdict.verdict(conclusions)
    problems = verdict.problems(conclusions)
    return {
        "result": conclusions,
        "assay": conclusions.scores.assay,
        "simulated": conclusions.simulated,
        "headline": headline,
        "verdict": [sentence for sentence in rest if sentence not in problems],
        "problems": problems,
    }
