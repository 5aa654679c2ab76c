"""Line up the sets that a certificate will test, safest first, from training data alone.

A rough model predicts each set's disagreements. It only sets the order, so a poor prediction
can cost hits but never the guarantee.
"""

import math

import numpy as np

from signrate.stats.capping import Step
from signrate.stats.target import slack

# Tuned on simulated screens: a true effect keeps this much of its z in validation, nulls pass
# this many times as often as normal scores would, and this share of any hits fails regardless.
_RETAINED = 0.38
_NULL_EXCESS = 2.5
_FAILURES = 0.005
_NOISE_SPREAD = 1.4  # How far the tail's scale may exceed the median's.
# In case the noise has heavy tails, part of delta goes to a start that assumes it is wider.
_WARY_NOISE = 2.0
_WARY_SHARE = 0.2
# Sets grow by about this much a step, and skip at most this many steps for a safer set.
_GROWTH = 1.02
_LONGEST_SKIP = 40

_upper_tail = np.vectorize(lambda z: math.erfc(z / math.sqrt(2)) / 2)


class Candidates:
    """Every pair of a threshold and a cap, with its size and predicted disagreement.

    `found` holds the discoveries, with a row per ascending threshold and a column per block.
    `cap` is the one cap to consider, or None to try a range. `budget` is the most discoveries
    that a capped set from that range may hold, since capping has to sort them.
    """

    def __init__(
        self, found: np.ndarray, thresholds: np.ndarray, cap: int | None, budget: int
    ) -> None:
        self._found = found
        largest = found.max(axis=1)
        doublings = np.arange(0, np.log2(max(largest[0], 1)) + 1, 0.5)
        # Descending, so that the larger of two equally safe sets comes first.
        self._caps = np.unique(np.round(2**doublings).astype(int) if cap is None else cap)[::-1]
        self._sizes, self._unfilled = np.stack([self._fill(row) for row in found], axis=1)
        uncapped = self._caps >= largest[:, None]
        self._allowed = uncapped | (self._sizes <= budget) | (cap is not None)

        # Scores need not be z-scores. Their 95th percentile gives the scale of the noise unless
        # true effects are common, so a scale above one must be borne out by the median.
        totals = found.sum(axis=1)
        median, upper = np.interp([-0.5 * totals[0], -0.05 * totals[0]], -totals, thresholds)
        noise = min(upper / 1.96, max(_NOISE_SPREAD * median / 0.674, 1))
        self._z = thresholds / (noise or 1)

    def line_up(self, q: float, delta: float, method: str) -> list[Step]:
        """Return growing sets, each predicted to be the safest of its size."""
        (wary,), (usual,) = self._safety(np.array([q]), delta, method)
        *early, start = self._opening(wary, usual)
        later = self._front(usual)
        between = self._front(wary)[1:] if early else later[:0]
        between = between[self._sizes.flat[between] < self._sizes.flat[later[0]]]
        return [*early, *map(self._step, between), start, *map(self._step, later[1:])]

    def openings(self, qs: np.ndarray, delta: float, method: str) -> list[list[Step]]:
        """For each q, return the only steps of `line_up` that can be the first to pass."""
        return list(map(self._opening, *self._safety(qs, delta, method)))

    def _opening(self, wary: np.ndarray, usual: np.ndarray) -> list[Step]:
        first, second = wary.argmax(), usual.argmax()
        if wary[first] <= 0 or self._sizes.flat[first] >= self._sizes.flat[second]:
            return [self._step(second, 1.0)]
        return [self._step(first, _WARY_SHARE), self._step(second, 1 - _WARY_SHARE)]

    def _step(self, position: np.intp, share: float = 0.0) -> Step:
        row, column = divmod(int(position), len(self._caps))
        return Step(row, int(self._caps[column]), share)

    def _fill(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cap, return the size of the set and the share of blocks below the cap."""
        ordered = np.sort(counts)
        below = np.searchsorted(ordered, self._caps)
        sizes = np.append(0, np.cumsum(ordered))[below] + self._caps * (len(counts) - below)
        return sizes, below / len(counts)

    def _safety(self, qs: np.ndarray, delta: float, method: str) -> np.ndarray:
        """How many times its predicted disagreement each set can bear, by outlook, q and set."""
        log_levels = -np.log([delta * _WARY_SHARE, delta])
        rooms = [slack(row, self._caps, 1 - qs / 2, log_levels, method) for row in self._found]
        room = np.where(self._allowed, np.stack(rooms, axis=2), -np.inf)
        predicted = np.array([self._disagreement(self._z / noise) for noise in (_WARY_NOISE, 1)])
        safety = np.where(room > 0, room / predicted[:, None], room)
        return safety.round(9).reshape(2, len(qs), -1)  # Equal sets must tie.

    def _disagreement(self, z: np.ndarray) -> np.ndarray:
        """Predict each set's share of disagreements, adding them up from the strictest cut."""
        added = -np.diff(self._sizes, axis=0, append=0)
        nulls = -np.diff(2 * _upper_tail(z), append=0) * self._found[0].sum() * _NULL_EXCESS
        unfilled = np.vstack([self._unfilled[1:], np.ones(len(self._caps))])
        wrong = added * _upper_tail(_RETAINED * z)[:, None] + unfilled * nulls[:, None] / 2
        so_far = np.cumsum(wrong[::-1], axis=0)[::-1]
        return so_far / np.maximum(self._sizes, 1) + _FAILURES

    def _front(self, safety: np.ndarray) -> np.ndarray:
        """Return the safest set, then the safest of each larger size, and last the largest."""
        sizes, start = self._sizes.ravel(), safety.argmax()
        larger = np.flatnonzero((sizes > sizes[start]) & (safety > 0))
        larger = larger[np.argsort(-safety[larger], kind="stable")]
        bands, first = np.unique(np.log(sizes[larger]) // np.log(_GROWTH), return_index=True)
        best = larger[first]
        ends = np.searchsorted(bands, bands + _LONGEST_SKIP, side="right")
        kept = [safety[best[i]] >= safety[best[i:end]].max() for i, end in enumerate(ends)]
        front = np.append(start, best[kept])
        largest = np.where(self._allowed.ravel(), sizes, 0).argmax()
        return np.append(front, largest) if sizes[largest] > sizes[front[-1]] else front
