"""Count the tests and controls in a tail. Every RANC method starts from these counts."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from signrate.errors import check_choice
from signrate.ranc.checks import as_vector

ALTERNATIVES = ("less", "greater", "two-sided")
_BLOCK = 4096


@dataclass(frozen=True)
class Tail:
    """The tests on one side, from the most extreme inwards."""

    sign: int
    """1 for the lower tail and -1 for the upper, so that `sign * statistics` ascends."""
    positions: np.ndarray
    """Where each test stands in the caller's array."""
    statistics: np.ndarray
    controls_beyond: np.ndarray
    """W: how many controls are at least as extreme as each test."""

    def last_of_ties(self) -> np.ndarray:
        """Index the last test of each distinct statistic. One more than that is R."""
        differs = np.ones(len(self.statistics), dtype=bool)
        differs[:-1] = self.statistics[1:] != self.statistics[:-1]
        return np.flatnonzero(differs)


@dataclass(frozen=True)
class Ranking:
    """Tests ranked among controls: one tail, or two that meet at the controls' median."""

    tails: tuple[Tail, ...]
    tests: int
    controls: int

    def in_given_order(self, per_tail: list[np.ndarray]) -> np.ndarray:
        """Put each tail's values back in the order of the caller's statistics."""
        values = np.empty(self.tests)
        for tail, tail_values in zip(self.tails, per_tail, strict=True):
            values[tail.positions] = tail_values
        return values


def rank_among_controls(statistics: ArrayLike, controls: ArrayLike, alternative: str) -> Ranking:
    """Count the controls that are at least as extreme as each statistic."""
    check_choice("alternative", alternative, ALTERNATIVES)
    statistics = as_vector(statistics, "statistics")
    controls = np.sort(as_vector(controls, "controls", allow_empty=False))
    order = np.argsort(statistics)
    ordered = statistics[order]

    if alternative == "two-sided":
        split = int(np.searchsorted(ordered, controls[(len(controls) - 1) // 2], side="right"))
    else:
        split = len(ordered) if alternative == "less" else 0
    tails = []
    if alternative != "greater":
        below = _search(controls, ordered[:split], "right")
        tails.append(Tail(1, order[:split], ordered[:split], below))
    if alternative != "less":
        above = _search(controls, ordered[split:], "left")
        np.subtract(len(controls), above, out=above)
        tails.append(Tail(-1, order[split:][::-1], ordered[split:][::-1], above[::-1]))
    return Ranking(tuple(tails), len(statistics), len(controls))


def _search(controls: np.ndarray, keys: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
    """`np.searchsorted` for ascending keys: each block searches only the controls that it spans."""
    found = np.empty(len(keys), dtype=np.int64)
    bounds = [*np.searchsorted(controls, keys[::_BLOCK], side).tolist(), len(controls)]
    for index, (low, high) in enumerate(pairwise(bounds)):
        block = slice(index * _BLOCK, (index + 1) * _BLOCK)
        np.add(controls[low:high].searchsorted(keys[block], side), low, out=found[block])
    return found
