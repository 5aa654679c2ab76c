"""Test targets by their guides, so that no single guide can make a hit.

Each guide is ranked among all guides, which count by the chance that their targets do nothing. A
target's ranks are multiplied, with its best guide counted as no better than its second best.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from signrate.store.hits import Hits

_MOST_ROUNDS, _SETTLED = 12, 0.002  # The share of all weight that may still move.
_NEAR_ZERO = 1e-4
_CLEARLY = 3.0  # Standard errors.


class Ranked(NamedTuple):
    """Each target's signed normal score, and each guide's two-sided p-value, by readout."""

    statistic: np.ndarray
    guide_p: np.ndarray


def rank_targets(scores: np.ndarray, target: np.ndarray, is_control: np.ndarray) -> Ranked:
    """Test every target on every readout. One with under two measured guides gets NaN.

    Parameters
    ----------
    scores
        ``scores[guide, readout]``: centred on zero, with a like spread for all guides of a
        readout, and NaN where missing.
    target
        Each guide's target, numbered from 0. Control guides that share a number are tested as a
        decoy, and one that belongs to none has -1.
    is_control
        Marks the guides that should do nothing.
    """
    count = target.max() + 1
    statistic, guide_p = np.full((count, scores.shape[1]), np.nan), np.full(scores.shape, np.nan)
    for readout, own in enumerate(scores.T):
        order = _ascending(own)
        if len(order):
            groups = _Groups(np.where(target < 0, count, target)[order], count + 1)
            found, guide_p[order, readout] = _rank(own[order], groups, is_control[order])
            statistic[:, readout] = found[:count]
    return Ranked(statistic, guide_p)


def rank_sets(scores: np.ndarray, members: sparse.sparray) -> np.ndarray:
    """Test sets of targets, which may overlap, by their members' ranks among all targets.

    From ``scores[target, readout]`` and ``members[target, set]``, return each set's signed normal
    score on each readout.
    """
    statistic = np.full((members.shape[1], scores.shape[1]), np.nan)
    for readout, own in enumerate(scores.T):
        order = _ascending(own)
        rows, sets = sparse.csr_array(members)[order].nonzero()
        up, down = _Ranks(own[order]).among(np.ones(len(order)))
        statistic[:, readout] = _Groups(sets, members.shape[1]).combine(up[rows], down[rows])
    return statistic


def supported_by(statistic: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the weaker of two tests that a hit must both pass; near 0 if their signs differ."""
    sign = np.sign(statistic)
    return sign * _positive(np.minimum(statistic * sign, other * sign))


def _positive(size: np.ndarray) -> np.ndarray:
    """Bring negative scores, whose doubled p-value is 1, just above zero and keep their order."""
    return np.maximum(size, _NEAR_ZERO * special.ndtr(size))


def as_hits(statistic: np.ndarray, targets: int) -> Hits:
    """Add q-values to ``statistic[row, readout]``. The rows after the first `targets` are decoys.

    Each readout has its own Benjamini-Hochberg list, so one with thousands of hits does not lower
    the bar for another. Its level is cut by the share of readouts that have any hit (Benjamini and
    Bogomolov 2014).
    """
    p = 2 * special.ndtr(-np.abs(statistic))
    own = np.column_stack([_levels(column, column[:targets], added=1) for column in p.T])
    q_value = _levels(own, np.fmin.reduce(own[:targets], axis=0), added=0)
    statistic, q_value = statistic.astype(np.float32), q_value.astype(np.float32)
    return Hits(statistic[:targets], q_value[:targets], statistic[targets:], q_value[targets:])


def _levels(p: np.ndarray, tested: np.ndarray, added: int) -> np.ndarray:
    """Return the level at which the Benjamini-Hochberg threshold for `tested` reaches each `p`.

    With `added`, one that is not among the tested, such as a decoy's, counts as a discovery.
    """
    tested = np.sort(tested[~np.isnan(tested)])
    ranks = np.arange(1, len(tested) + 1)
    levels = np.minimum.accumulate(np.append(tested * len(tested) / ranks, 1)[::-1])[::-1]
    found = np.searchsorted(tested, p, side="left" if added else "right") + added
    reached = levels[found - added]
    return np.minimum(reached, p * len(tested) / found.clip(1))


def _ascending(scores: np.ndarray) -> np.ndarray:
    return np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]


class _Ranks:
    """One-sided p-values of ascending scores, by their ranks."""

    def __init__(self, scores: np.ndarray) -> None:
        self._first = np.searchsorted(scores, scores)
        self._last = np.searchsorted(scores, scores, side="right")
        # A fraction of a rank orders the scores that lie between the same two others.
        self._fraction = 0.5 + np.arctan(scores) / np.pi

    def counts(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add up the weights of the scores that are at least as high as each, and as low."""
        below = np.append(0, np.cumsum(weights))
        higher, lower = below[-1] - below[self._first], below[self._last]
        return higher + 1 - self._fraction, lower + self._fraction

    def among(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rank each score from the top and from the bottom. In its own rank it counts in full."""
        rest = 1 - weights
        up, down = ((count + rest) / (weights.sum() + rest) for count in self.counts(weights))
        return up.clip(max=1), down.clip(max=1)

    def least_among(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rank among a few `chosen`, by a lower bound, so that a stray one means little."""
        # The root of a Poisson count has a standard error of a half.
        up, down = ((np.sqrt(count) - 1).clip(0) ** 2 for count in self.counts(chosen))
        return up / max(chosen.sum(), 1), down / max(chosen.sum(), 1)


class _Groups:
    """The group of each of some scores that are in ascending order."""

    def __init__(self, codes: np.ndarray, count: int) -> None:
        self.codes, self.sizes = codes, np.bincount(codes, minlength=count)
        place = np.empty(len(codes), int)
        place[np.argsort(codes, kind="stable")] = np.arange(len(codes))
        place -= (np.cumsum(self.sizes) - self.sizes)[codes]
        # The best counts for nothing, and the second best twice.
        self._up, self._down = (
            np.array([0, 2, 1])[rank.clip(max=2)] for rank in (self.sizes[codes] - 1 - place, place)
        )

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values, len(self.sizes))

    def combine(self, up: np.ndarray, down: np.ndarray) -> np.ndarray:
        """Turn one-sided p-values into a signed normal score for each group."""
        rise, fall = self.total(-self._up * np.log(up)), self.total(-self._down * np.log(down))
        shape = np.where(self.sizes > 1, self.sizes - 1, np.nan)
        size = -special.ndtri_exp(_log_gamma_tail(np.maximum(rise, fall), shape))
        return np.sign(rise - fall) * _positive(size)


def _log_gamma_tail(x: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Where the tail would underflow, a geometric series bounds it closely."""
    tail = special.gammaincc(shape, x)
    logs, far = np.log(tail.clip(1e-300)), tail < 1e-300
    x, power = x[far], shape[far] - 1
    logs[far] = power * np.log(x) - x - special.gammaln(power + 1) - np.log1p(-power / x)
    return logs


def _rank(
    scores: np.ndarray, groups: _Groups, is_control: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rank the guides and weigh their targets in turn, until the weights settle."""
    ranks = _Ranks(scores)
    least_up, least_down = ranks.least_among(is_control)
    tested = (groups.total(is_control) == 0) & (groups.sizes > 1)
    weights = 1.0 - (tested & _far_from_zero(scores, groups))
    for _ in range(_MOST_ROUNDS):
        up, down = ranks.among(weights[groups.codes])
        up, down = np.maximum(up, least_up), np.maximum(down, least_down)
        statistic, before = groups.combine(up, down), weights.copy()
        weights[tested] = np.minimum(
            *(_chance_of_null(side * statistic[tested]) for side in (1, -1))
        )
        if np.abs(weights - before).sum() <= _SETTLED * weights.sum():
            break
    return statistic, (2 * np.minimum(up, down)).clip(max=1)


def _chance_of_null(statistic: np.ndarray) -> np.ndarray:
    """Return the local false discovery rate of a rise: one over the density of its p-values.

    That is Grenander's estimate, the slope of the lower convex hull of the sorted p-values.
    """
    order, chance = np.argsort(-statistic), np.empty(len(statistic))
    p = np.append(0, special.ndtr(-statistic[order]))
    corners = np.arange(len(p))
    while True:
        slopes = np.diff(p[corners]) / np.diff(corners)
        is_corner = np.diff(slopes) > 0
        if is_corner.all():
            break
        corners = corners[np.r_[True, is_corner, True]]
    chance[order] = np.repeat(slopes * len(order), np.diff(corners))
    return chance.clip(max=1)


def _far_from_zero(scores: np.ndarray, groups: _Groups) -> np.ndarray:
    """Make the first guess, without which nothing would stand out where most targets act."""
    sizes, totals = groups.sizes, groups.total(scores)
    squares = groups.total((scores - (totals / sizes.clip(1))[groups.codes]) ** 2)
    several = sizes > 1
    variance = np.median(squares[several] / (sizes[several] - 1)) if several.any() else np.inf
    return totals**2 > _CLEARLY**2 * variance * sizes.clip(1)
