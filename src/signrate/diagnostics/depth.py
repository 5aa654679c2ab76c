"""Are treated cells or wells sequenced as deeply as the controls beside them?"""

from typing import NamedTuple

import numpy as np

from signrate.diagnostics import advice
from signrate.diagnostics.evidence import MOST_NAMED, Evidence, Outcome
from signrate.errors import listing
from signrate.stats.curve import ratio
from signrate.store.scores import Scores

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
    """`Gaps` by perturbation and by stratum; NaN where there are no counts."""

    perturbations: Gaps
    strata: Gaps


def compare(scores: Scores) -> Depths:
    """Compare each treated cell's library size with the geometric mean of its controls'."""
    places = scores.places[scores.places["depth_gap"].notna()]

    def by(column: str, size: int) -> Gaps:
        def total(values: object) -> np.ndarray:
            return np.bincount(places[column], places["rows"] * values, size)

        n = total(1)
        noise = ratio(1 + total(1 / places["controls"]), n)
        return Gaps(ratio(total(places["depth_gap"]), n), np.sqrt(scores.depth_variance * noise))

    return Depths(by("perturbation", len(scores.names)), by("stratum", len(scores.strata)))


def depth_imbalance(evidence: Evidence, depths: Depths) -> Outcome:
    """Flag strata whose treated cells differ from the controls or, failing that, perturbations."""
    if np.isnan(depths.strata.gap).all():
        return Outcome("This takes counts of cells or wells.", ran=False)
    assay = evidence.scores.assay
    detail = (
        f"Treated {assay.row}s have {_times(depths.perturbations.ratio)} their controls' depth by "
        f"perturbation, and {_times(depths.strata.ratio)} by plate or {assay.replicate}."
    )
    strata = depths.strata.beyond(_STRATUM_FOLD)
    rows = strata[:0] if len(strata) else depths.perturbations.beyond(_PERTURBATION_FOLD)
    if len(strata):
        culprits, ratios = evidence.stratum_names(strata), depths.strata.ratio[strata]
    elif len(rows):
        culprits, ratios = evidence.perturbation_names(rows), depths.perturbations.ratio[rows]
    else:
        return Outcome(detail)
    text = (
        f"The treated {assay.row}s of {listing(culprits, MOST_NAMED)} have {_times(ratios)} the "
        f"sequencing depth of their controls, which alone can make rare genes look changed. "
        f"{advice.about_depth(evidence.scores)}"
    )
    return Outcome(detail, [(culprits, text)], perturbations=rows, strata=strata)


def _times(ratios: np.ndarray) -> str:
    ends = dict.fromkeys(f"{end(ratios):.2f}" for end in (np.nanmin, np.nanmax))
    return f"{' to '.join(ends)} times"
