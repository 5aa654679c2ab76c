"""Are treated cells sequenced as deeply as the controls that they are compared with?"""

from typing import NamedTuple

import numpy as np

from signrate.design.layout import CONTROL
from signrate.diagnostics.evidence import Evidence, Outcome
from signrate.errors import listing
from signrate.scoring.plan import Plan
from signrate.stats.curve import ratio

# One well varies more than a whole stratum does, so it gets more room.
_STRATUM_FOLD, _PERTURBATION_FOLD, _STANDARD_ERRORS = 1.3, 1.8, 5.0


class Gaps(NamedTuple):
    """Per group, the mean log depth of treated cells less their controls', and its error."""

    gap: np.ndarray
    error: np.ndarray

    @property
    def ratio(self) -> np.ndarray:
        return np.exp(self.gap)

    def beyond(self, fold: float) -> np.ndarray:
        """List the groups that are clearly off by `fold` or more, the worst first."""
        size = np.abs(self.gap)
        groups = np.flatnonzero(size >= np.maximum(np.log(fold), _STANDARD_ERRORS * self.error))
        return groups[np.argsort(-size[groups], kind="stable")]


class Depths(NamedTuple):
    """`Gaps` by subexperiment and by stratum; NaN where there are no counts."""

    perturbations: Gaps
    strata: Gaps


def compare(plan: Plan) -> Depths:
    """Compare each treated cell's library size with the geometric mean of its controls'."""
    layout, counts = plan.layout, plan.counts
    sizes = (len(layout.subexperiments), len(layout.strata))
    if counts is None or (plan.settings.normalize is None and not counts.whole):
        return Depths(*(Gaps(*np.full((2, size), np.nan)) for size in sizes))
    depths = counts.totals if plan.settings.normalize is None else counts.sizes
    cells = layout.cells[depths[layout.cells.index] > 0]
    logs = np.log(depths[cells.index])
    subexperiment, stratum = cells["subexperiment"].to_numpy(), cells["stratum"].to_numpy()
    treated = subexperiment != CONTROL
    controls = np.bincount(stratum[~treated], minlength=sizes[1])
    means = ratio(np.bincount(stratum[~treated], logs[~treated], sizes[1]), controls)
    treated &= controls[stratum] > 0
    gaps, beside = (logs - means[stratum])[treated], controls[stratum[treated]]

    def by(groups: np.ndarray, size: int) -> Gaps:
        n = np.bincount(groups, minlength=size)
        gap, of_controls = (ratio(np.bincount(groups, x, size), n) for x in (gaps, 1 / beside))
        variance = np.sum((gaps - gap[groups]) ** 2) / max(len(gaps) - np.count_nonzero(n), 1)
        return Gaps(gap, np.sqrt(variance * (1 / np.maximum(n, 1) + of_controls)))

    return Depths(by(subexperiment[treated], sizes[0]), by(stratum[treated], sizes[1]))


def check(evidence: Evidence, depths: Depths) -> Outcome:
    """Flag strata whose treated cells differ from the controls or, failing that, perturbations."""
    if np.isnan(depths.strata.gap).all():
        return Outcome("This takes counts.", ran=False)
    detail = f"By stratum, treated cells have {_times(depths.strata.ratio)} their controls' depth."
    strata = depths.strata.beyond(_STRATUM_FOLD)
    rows = strata[:0] if len(strata) else depths.perturbations.beyond(_PERTURBATION_FOLD)
    if len(strata):
        culprits, ratios = evidence.stratum_names(strata), depths.strata.ratio[strata]
    elif len(rows):
        culprits, ratios = evidence.perturbation_names(rows), depths.perturbations.ratio[rows]
    else:
        return Outcome(detail)
    text = (
        f"The treated cells of {listing(culprits, 5)} have {_times(ratios)} the depth of their "
        f"controls, which alone can make sparse genes look changed. {_advice(evidence.scores.plan)}"
    )
    return Outcome(detail, [(culprits, text)], perturbations=rows, strata=strata)


def _times(ratios: np.ndarray) -> str:
    ends = dict.fromkeys(f"{end(ratios):.2f}" for end in (np.nanmin, np.nanmax))
    return f"{' to '.join(ends)} times"


def _advice(plan: Plan) -> str:
    if plan.settings.normalize is None:
        return "Set `normalize`, unless total RNA is what you are asking about."
    if plan.matching and plan.counts and plan.counts.whole:
        return (
            "Matched validation evens out depth, so rely on it and not on the training scores "
            "or the estimate from all cells."
        )
    return "Use raw counts with `validation: matched`, which evens out depth."
