"""A confidence interval for the agreement, from how much it really varies.

The paper's band allows for the worst dependence that there could be. This interval measures the
dependence instead. Its coverage is tested and not proved; docs/methods.md has the tests.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from signrate.hits.evidence import evidence_of
from signrate.stats.curve import ratio
from signrate.stats.intervals import Interval, effective_blocks
from signrate.stats.strong import Strong, find_strong
from signrate.store.scores import Scores

_NOISE_ROWS = 32
_LARGEST = 1e6  # Scores are cut here, so that infinite ones can be subtracted.


def agreement_interval(scores: Scores, thresholds: np.ndarray, confidence_level: float) -> Interval:
    """Bound the agreement that these calls would have on average, over new validations.

    Its variance has three parts: from families of perturbations, from genes, and from the controls
    that all share. They say how many independent calls the screen's are worth, and the limits are
    Clopper and Pearson's for that many (Korn and Graubard 1998).

    `thresholds` ascend. The limits are NaN below the cut for strong calls, and wherever fewer than
    two families hold the calls.
    """
    calls = find_strong(scores.train, scores.assay.strong)
    cuts = thresholds.astype(calls.scores.dtype)
    levels = np.searchsorted(cuts, np.abs(calls.scores), "right") - 1
    agreement = np.nan_to_num(calls.agreement(calls.read(scores.votes)))

    def totals(groups: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Add up, for each threshold and group, the values of the calls that pass."""
        width = groups.max(initial=0) + 1
        sums = np.bincount(levels * width + groups, values, len(cuts) * width)
        return sums.reshape(len(cuts), width)[::-1].cumsum(axis=0)[::-1]

    families, genes = (_renumbered(own) for own in (scores.families[calls.rows], calls.genes))
    found, agreed = totals(families), totals(families, agreement)
    count, groups = found.sum(axis=1), np.maximum(effective_blocks(found), 1)
    share = ratio(agreed.sum(axis=1), count)
    known = (np.count_nonzero(found, axis=1) > 1) & (thresholds >= scores.assay.strong)

    # The families' variance holds each call's own, so genes add only what their calls share.
    everyone = np.zeros(len(levels), int)
    by_gene = totals(genes, agreement) - share[:, None] * totals(genes)
    by_call = totals(everyone, agreement**2)[:, 0] - count * share**2
    from_genes = np.maximum((by_gene**2).sum(axis=1) - by_call, 0)
    shifted = [totals(everyone, own)[:, 0] for own in _with_other_controls(scores, calls)]
    from_genes_and_controls = ratio(from_genes + np.var(shifted, axis=0), count**2)

    # A few families can all be lucky, or unlucky. So each limit allows for one more of typical
    # size. A pooled screen has no wells that could fail, and gets Student's allowance instead.
    tail, extra, allowance = (1 - confidence_level) / 2, count / groups, 1.0
    if evidence_of(scores).modelled:
        extra = np.ones(len(cuts))
        allowance = (special.stdtrit(groups, tail) / special.ndtri(tail)) ** 2

    def independent_calls(extra_agreement: float) -> tuple[np.ndarray, np.ndarray]:
        """Return how many independent calls that agree, and that do not, these are worth."""
        more = np.column_stack([agreed, extra * extra_agreement]), np.column_stack([found, extra])
        mean = ratio(*(part.sum(axis=1) for part in more))
        variance = (_jackknife(*more) + from_genes_and_controls) * allowance
        worth = np.fmin(ratio(mean * (1 - mean), variance), count)
        return worth * share, worth * (1 - share)

    right, wrong = independent_calls(0.5)
    low = np.where(right > 0, special.betaincinv(right, wrong + 1, tail), 0)
    right, wrong = independent_calls(1.0)
    high = np.where(wrong > 0, special.betaincinv(right + 1, wrong, 1 - tail), 1)
    return Interval(np.where(known, low, np.nan), np.where(known, high, np.nan))


def _renumbered(groups: np.ndarray) -> np.ndarray:
    """Number only the groups that occur."""
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def _jackknife(agreed: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the variance of each row's ratio, from leaving out each column in turn."""
    agreements, calls = agreed.sum(axis=1, keepdims=True), found.sum(axis=1, keepdims=True)
    changes = ratio(agreements - agreed, calls - found) - ratio(agreements, calls)
    present = np.maximum(np.count_nonzero(found, axis=1), 1)
    return (changes**2).sum(axis=1) * (present - 1) / present


def _with_other_controls(scores: Scores, calls: Strong) -> Iterator[np.ndarray]:
    """Yield whether each call would agree, had the validation's controls come out differently.

    The controls' noise moves all perturbations alike, and many genes together. The difference
    between a perturbation's replicates is noise of that kind, once it is scaled down.
    """
    rows = slice(None, None, -(-len(scores.train) // _NOISE_ROWS))
    train, validation = (
        side[rows].clip(-_LARGEST, _LARGEST) for side in (scores.train, scores.validation)
    )
    calling, checking = len(scores.training), len(scores.validating)
    noise = np.nan_to_num(train * checking**0.5 - validation * calling**0.5)
    noise /= (calling + checking) ** 0.5
    noise *= _shared_part(scores, noise) ** 0.5
    signs = np.sign(calls.scores)
    margins = signs * calls.read(scores.validation)
    for row in noise:
        shift = signs * row[calls.genes]
        yield margins > shift
        yield margins > -shift


def _shared_part(scores: Scores, noise: np.ndarray) -> float:
    """Say how much of the noise's variance is shared: as the design implies, or as it shows."""
    places = scores.places[scores.places["replicate"].isin(scores.validating)]
    treated = places["rows"].sum() / len(scores.names)
    controls = places.drop_duplicates("stratum")["controls"].sum()
    designed = treated / (treated + controls) if controls else 0.0
    squares = np.sum(noise**2, dtype=float)
    products = np.sum(noise.sum(axis=0) ** 2, dtype=float) - squares
    return max(designed, float(ratio(products, squares * (len(noise) - 1), 0.0)))
