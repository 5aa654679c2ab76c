"""An analysis's curve: how well the training replicates' calls recur in the others."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from signrate.settings import STRONG, ConclusionSettings
from signrate.stats.band import simultaneous_band
from signrate.stats.curve import Curve, ratio, rsr_curve, rsr_curve_from_votes
from signrate.stats.entropy import sign_entropy
from signrate.stats.intervals import Interval
from signrate.stats.thresholds import default_thresholds
from signrate.store.scores import Scores
from signrate.studies.agreement import agreement_interval


class HasScores(Protocol):
    """A result of `analyze` or `load`, whose class is defined above this package."""

    @property
    def scores(self) -> Scores: ...


Scored = Scores | HasScores


def scores_of(analysis: Scored) -> Scores:
    """Let the public studies take an analysis, or just its scores."""
    return analysis if isinstance(analysis, Scores) else analysis.scores


def curve_of(scores: Scores, extra_thresholds: Sequence[float] = ()) -> Curve:
    """Count calls and agreements on the default grid, with 3.29 and any extra cuts."""
    extra = [STRONG, scores.assay.strong, *extra_thresholds]
    thresholds = default_thresholds(scores.train, extra=extra)
    return rsr_curve_from_votes(scores.train, scores.votes, scores.blocks, thresholds)


def default_interval(scores: Scores) -> str:
    """Name the inequality behind the band: the paper's, if its design is followed."""
    return "hoeffding" if scores.settings.validation == "paper" else "product"


def curve_table(scores: Scores, settings: ConclusionSettings) -> pd.DataFrame:
    """Return ``curve.tsv``."""
    curve = curve_of(scores, settings.thresholds)
    method = settings.interval or default_interval(scores)
    table = curve.to_frame(settings.confidence_level, method)
    band = simultaneous_band(curve, settings.confidence_level, method=method)
    table["simultaneous_low"], table["simultaneous_high"] = band
    interval = Interval(table["rsp_low"], table["rsp_high"])
    if scores.settings.validation != "paper":
        interval = agreement_interval(scores, curve.thresholds, settings.confidence_level)
    table["agreement_low"], table["agreement_high"] = interval

    def agreement_with(signs: np.ndarray, ties: float) -> np.ndarray:
        other = rsr_curve(scores.train, signs, thresholds=curve.thresholds, ties=ties)
        return ratio(other.agreements, other.discoveries)

    if scores.assay.sampling_only and scores.settings.validation == "paper":
        table["rsp_all_cells"] = agreement_with(scores.validation, 0.5)
    if settings.entropy:
        table["entropy"] = sign_entropy(scores.train, scores.votes, curve.thresholds)
    if scores.truth is not None:
        table["true_sign_error"] = 1 - agreement_with(scores.truth, 0)
    return table
