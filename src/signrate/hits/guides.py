"""Test targets by their guides, so that no single guide can make a hit.

Each guide is ranked among the guides of targets that show no effect. A target's ranks are
multiplied, with its best guide counted as no better than its second best.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from signrate.store.hits import Hits

_LEVEL = 0.05  # Targets found at this error rate stop serving as negative controls.
_MOST_ROUNDS = 20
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
        up, down = _Ranks(own[order]).among(np.ones(len(order), bool))
        statistic[:, readout] = _Groups(sets, members.shape[1]).combine(up[rows], down[rows])
    return statistic


def supported_by(statistic: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the weaker of two tests that a hit must both pass; zero if their signs differ."""
    return np.sign(statistic) * np.minimum(np.abs(statistic), other * np.sign(statistic)).clip(0)


def as_hits(statistic: np.ndarray, targets: int) -> Hits:
    """Add q-values to ``statistic[row, readout]``. The rows after the first `targets` are decoys.

    A hit must pass among all pairs and among its own readout's, so that a condition with thousands
    of hits does not lower the bar for one with few.
    """
    p = 2 * special.ndtr(-np.abs(statistic))
    q_value = _q_values(p, p[:targets])
    for readout, own in enumerate(p.T):
        q_value[:, readout] = np.maximum(q_value[:, readout], _q_values(own, own[:targets]))
    statistic, q_value = statistic.astype(np.float32), q_value.astype(np.float32)
    return Hits(statistic[:targets], q_value[:targets], statistic[targets:], q_value[targets:])


def _q_values(p: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Return the level at which Benjamini-Hochberg on `tested` would reach each of `p`."""
    tested = np.sort(tested[~np.isnan(tested)])
    ranks = np.arange(1, len(tested) + 1)
    levels = np.minimum.accumulate(np.append(tested * len(tested) / ranks, 1)[::-1])[::-1]
    smaller = np.searchsorted(tested, p)
    return np.minimum(levels[smaller], p * len(tested) / (smaller + 1))


def _ascending(scores: np.ndarray) -> np.ndarray:
    return np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]


class _Ranks:
    """One-sided p-values of ascending scores, by their ranks among some of them."""

    def __init__(self, scores: np.ndarray) -> None:
        self._first = np.searchsorted(scores, scores)
        self._last = np.searchsorted(scores, scores, side="right")
        # A fraction of a rank orders the scores that lie between the same two others.
        self._fraction = 0.5 + np.arctan(scores) / np.pi

    def counts(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count the `chosen` that are at least as high as each score, and at least as low."""
        below = np.append(0, np.cumsum(chosen))
        higher, lower = below[-1] - below[self._first], below[self._last]
        return higher + 1 - self._fraction, lower + self._fraction

    def among(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rank each score among the `chosen` and itself, from the top and from the bottom."""
        higher, lower = self.counts(chosen)
        size = chosen.sum() + ~chosen
        return ((higher + ~chosen) / size).clip(max=1), ((lower + ~chosen) / size).clip(max=1)

    def least_among(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bound those ranks from below, so that a stray one among few `chosen` means little."""
        # The root of a Poisson count has a standard error of a half.
        up, down = (np.sqrt(count).clip(1) - 1 for count in self.counts(chosen))
        return up**2 / max(chosen.sum(), 1), down**2 / max(chosen.sum(), 1)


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
        return np.sign(rise - fall) * size.clip(0)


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
    """Rank among the guides of targets not yet found, until those stay the same."""
    ranks = _Ranks(scores)
    least_up, least_down = ranks.least_among(is_control)
    is_real = groups.total(is_control) == 0
    found = is_real & _far_from_zero(scores, groups)
    for _ in range(_MOST_ROUNDS):
        up, down = ranks.among(~found[groups.codes])
        up, down = np.maximum(up, least_up), np.maximum(down, least_down)
        statistic = groups.combine(up, down)
        p = np.where(is_real, 2 * special.ndtr(-np.abs(statistic)), np.nan)
        before, found = found, _q_values(p, p) <= _LEVEL
        if np.array_equal(before, found):
            break
    return statistic, (2 * np.minimum(up, down)).clip(max=1)


def _far_from_zero(scores: np.ndarray, groups: _Groups) -> np.ndarray:
    """Make the first guess, without which nothing would stand out where most targets act."""
    sizes, totals = groups.sizes, groups.total(scores)
    squares = groups.total((scores - (totals / sizes.clip(1))[groups.codes]) ** 2)
    several = sizes > 1
    variance = np.median(squares[several] / (sizes[several] - 1)) if several.any() else np.inf
    return totals**2 > _CLEARLY**2 * variance * sizes.clip(1)
