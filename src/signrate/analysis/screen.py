"""The result of a screen's analysis: its conclusions, with their sentences, figures and report."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from signrate.conclusions.screen import Conclusions
from signrate.present import methods, verdict
from signrate.settings import ConclusionSettings, Settings
from signrate.store.scores import Scores

if TYPE_CHECKING:
    import anndata as ad
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Conclusions):
    """Which of a screen's hits to trust, and whether it reproduces.

    `hits`, `ranking`, `curve`, `decoys` and `skipped` are the tables of those names. `perturbation`
    and `gene` tabulate one of either. `summary` and `methods` give the verdict and a methods
    paragraph. In a notebook, it displays itself.
    """

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def summary(self) -> list[str]:
        """Give the verdict: the hits, the agreement, what was left out and what needs a look."""
        return verdict.verdict(self)

    @property
    def problems(self) -> list[str]:
        """The part of `summary` that says what looks amiss in the input or the results."""
        return verdict.problems(self)

    def assumptions(self) -> list[str]:
        """List what the q-values and the agreement's interval take for granted."""
        return methods.assumptions(self)

    def methods(self) -> str:
        """Describe the analysis for a paper's methods section."""
        return methods.methods(self)

    def to_anndata(self) -> "ad.AnnData":
        """Return every result as perturbations by genes, for scanpy or decoupler.

        The layers `effect`, `effect_se`, `statistic`, `p_value` and `q_value` are NaN where the
        screen cannot tell. `X` is the statistic with 0 there, as those tools take no missing value;
        in a design without tests, it is the replicates' pooled score.
        """
        from signrate.export import to_anndata

        return to_anndata(self)

    def plot(self) -> "Figure":
        """Draw the hits and the curve."""
        from signrate.plots.overview import SIZE, draw_overview
        from signrate.plots.style import figure

        with figure(size=SIZE, simulated=self.simulated) as canvas:
            draw_overview(canvas, self)
        return canvas

    def write_report(
        self, path: str | PathLike[str] = "report.html", *, name: str = "Screen"
    ) -> Path:
        """Write the offline report, and return its path."""
        from signrate.present.screen import write_report

        write_report(self, Path(path), name=name)
        return Path(path)

    def _repr_html_(self) -> str:
        from signrate.present.screen import html_summary

        return html_summary(self)


def conclude(scores: Scores, settings: Settings, threads: int | None = None) -> Analysis:
    """Draw the conclusions that the scores allow."""
    later = {
        name: getattr(settings, name) for name in (*ConclusionSettings.model_fields, "calibrate")
    }
    settings = scores.settings.model_copy(update=later)
    calibration = planning = None
    if settings.calibrate:
        from signrate.studies.calibration import calibrate

        calibration = calibrate(scores, settings.calibrate)
    if settings.planning:
        from signrate.studies.planning import plan_next

        planning = plan_next(scores, settings, threads)
    return Analysis(scores, settings, calibration, planning)
