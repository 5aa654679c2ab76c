"""Keep only each block's strongest discoveries, so that a few blocks cannot dominate a set."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from signrate.stats.counting import block_rows, count_blocks


class Step(NamedTuple):
    """A set of discoveries: the place of its threshold, its cap, and its own share of delta."""

    row: int
    cap: int
    share: float


class CappedSets:
    """Per-block counts for sets that hold each block's strongest scores above a threshold."""

    def __init__(
        self, train: np.ndarray, votes: np.ndarray, codes: np.ndarray, thresholds: np.ndarray
    ) -> None:
        self._train, self._votes, self._codes = train, votes, codes
        self.thresholds = thresholds
        counts = count_blocks(train, votes, codes, thresholds, averaged=True)
        self.found, self._uncapped = counts.block_discoveries, counts.block_agreements
        self.prepare([])

    def prepare(self, steps: Iterable[Step]) -> None:
        """Rank as many of each block's scores as `agreed` will need for these steps."""
        depths = np.zeros(self.found.shape[1], int)
        for row, cap in {(step.row, step.cap) for step in steps}:
            np.maximum(depths, cap, out=depths, where=self.found[row] > cap)
        ranked = strongest(self._train, self._codes, depths)
        scores = (
            1 + np.sign(self._train.flat[ranked]) * self._votes.flat[ranked].astype(float)
        ) / 2
        self._running = np.append(0, np.cumsum(np.nan_to_num(scores)))
        self._starts = np.cumsum(depths) - depths

    def kept(self, step: Step) -> np.ndarray:
        """Return each block's number of discoveries in the set."""
        return np.minimum(self.found[step.row], step.cap)

    def agreed(self, step: Step) -> np.ndarray:
        """Return each block's total score in the set."""
        agreed = self._uncapped[step.row].copy()
        capped = self.found[step.row] > step.cap
        starts = self._starts[capped]
        agreed[capped] = (self._running[starts + step.cap] - self._running[starts]).clip(
            0, step.cap
        )
        return agreed

    def positions(self, step: Step) -> np.ndarray:
        """Return the flat positions of the set's scores."""
        return strongest(self._train, self._codes, self.kept(step))


def strongest(train: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the flat positions of each block's strongest scores, block after block.

    Block i gives ``counts[i]`` of its discoveries, strongest first. Ties go to the earlier
    position, so that the choice never depends on validation data.
    """
    scores = train.reshape(len(codes), -1)
    width = scores.shape[1]
    rows, starts = block_rows(codes)
    chosen = [np.zeros(0, int)]
    for block in np.flatnonzero(counts):
        members, count = rows[starts[block] : starts[block + 1]], counts[block]
        magnitudes = np.fmax(np.abs(scores[members].ravel()), 0)
        strong = np.flatnonzero(magnitudes >= np.partition(magnitudes, -count)[-count])
        strong = strong[np.argsort(-magnitudes[strong], kind="stable")[:count]]
        chosen.append(members[strong // width] * width + strong % width)
    return np.concatenate(chosen)
