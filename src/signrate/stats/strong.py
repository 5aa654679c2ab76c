"""Find the few entries of a large matrix that stand out, without a second matrix of its size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from signrate.stats.curve import agreement_score

_CHUNK = 1 << 18  # Scores scanned at a time: few enough to stay in the cache.


class Strong(NamedTuple):
    """The strong scores of a perturbation-by-gene matrix, row after row."""

    rows: np.ndarray
    genes: np.ndarray
    scores: np.ndarray

    def read(self, matrix: np.ndarray) -> np.ndarray:
        """Return what another matrix holds in the same places."""
        return matrix[self.rows, self.genes]

    def agreement(self, votes: np.ndarray) -> np.ndarray:
        """Score each against its vote: 1 if it agrees, 0 if not, and NaN if it has none."""
        return agreement_score(self.scores, votes)


def find_strong(z: np.ndarray, strong: float) -> Strong:
    """Collect the scores with ``abs(z) >= strong``.

    >>> [part.tolist() for part in find_strong(np.array([[1, -4], [5, 0]]), 3)]
    [[0, 1], [1, 0], [-4, 5]]
    """
    return find_passing(z, lambda scores: np.abs(scores) >= strong)


def find_passing(matrix: np.ndarray, passes: Callable[[np.ndarray], np.ndarray]) -> Strong:
    """Collect the entries that `passes` marks."""
    step, parts = max(_CHUNK // matrix.shape[1], 1), []
    for start in range(0, max(len(matrix), 1), step):
        chunk = matrix[start : start + step].ravel()
        places = np.flatnonzero(passes(chunk)).astype(np.int32)
        rows, genes = np.divmod(places, matrix.shape[1])
        parts.append((rows + start, genes, chunk[places]))
    return Strong(*map(np.concatenate, zip(*parts, strict=True)))
