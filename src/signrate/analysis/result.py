"""The outcome of an analysis. Tables and plain values only, so that it loads quickly."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from signrate.analysis import wording
from signrate.diagnostics.result import Diagnostics
from signrate.settings import STRONG, CurveSettings, DesignSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from signrate.calibration.result import Calibration
    from signrate.scoring.scores import Scores


@dataclass(frozen=True)
class Outlook:
    """A design in figures and words. `refusal` says why it allows no certificate at any size."""

    subexperiments: int
    genes: int
    blocks: int
    train: list[str]
    validate: list[str]
    pools: int | None
    draws: int | None
    refusal: str | None
    sentences: list[str]


@dataclass(frozen=True)
class Certification:
    """What `signrate.certify` found, without its mask."""

    n_certified: int
    threshold: float
    cap: int | None
    best_q: float
    limit: str | None


@dataclass(frozen=True, repr=False)
class Analysis:
    """Whether a screen reproduces, and which of its hits to trust.

    Attributes
    ----------
    curve
        A row per threshold, as in ``curve.tsv``.
    hits
        The discoveries, strongest first, with the column ``certified``.
    certification
        The certified set's size, threshold and cap; None if the design allows no certificate.
    outlook, diagnostics, skipped
        The design, what went wrong, and the rows left out.
    warnings, notes
        What looks amiss in the input, and what the filters did.
    scores
        Every replicate's z-scores. The workflow writes them to ``scores.h5ad`` instead.
    calibration
        The test against held-out control units, if ``calibrate`` asked for it.
    """

    curve: pd.DataFrame
    hits: pd.DataFrame
    certification: Certification | None
    outlook: Outlook
    diagnostics: Diagnostics
    skipped: pd.DataFrame
    warnings: list[str]
    notes: list[str]
    design_settings: DesignSettings
    curve_settings: CurveSettings
    simulated: bool
    scores: "Scores | None" = None
    calibration: "Calibration | None" = None

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    @property
    def headline(self) -> pd.Series:
        """The curve's row at abs(z) >= 3.29."""
        return self.curve[self.curve["threshold"] == STRONG].iloc[0]

    def summary(self) -> list[str]:
        """Say what was found in a few sentences, the verdict first."""
        return wording.summary(self)

    def methods(self) -> str:
        """Describe the analysis for a paper's methods section."""
        return wording.methods(self)

    def plot(self) -> "Figure":
        """Draw the curve and the bound on sign errors."""
        from signrate.plots.curve import OVERVIEW_SIZE, draw_overview
        from signrate.plots.style import figure

        with figure(size=OVERVIEW_SIZE, simulated=self.simulated) as canvas:
            draw_overview(canvas, self)
        return canvas
