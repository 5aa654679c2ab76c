"""`Hits`: every pair's statistic, p-value and q-value, as they are stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from signrate.stats.strong import find_passing

# A perturbation-by-gene matrix that takes slices: an array, or an HDF5 dataset left on disk.
Layer = Any

_VALUES_PER_READ = 1 << 22


@dataclass(frozen=True, eq=False, repr=False)
class Hits:
    """The outcome of testing every pair of a perturbation and a gene.

    Attributes
    ----------
    statistic
        A signed normal score to rank by: standard normal or less spread where nothing changes.
        NaN where the screen cannot tell.
    q_value
        The expected share of wrong signs among the pairs that are at least as convincing.
    decoy_statistic, decoy_q_value
        The same for each control well or guide, when it was tested as a perturbation.
    """

    statistic: Layer
    q_value: Layer
    decoy_statistic: np.ndarray
    decoy_q_value: np.ndarray

    def positions(self, q: float, *, decoys: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and genes of the pairs, or of the decoys, with a q-value of at most q."""
        q_values = self.decoy_q_value if decoys else self.q_value
        found = find_passing(q_values, lambda values: values <= q)
        return found.rows.astype(int), found.genes.astype(int)


def p_values(statistic: np.ndarray) -> np.ndarray:
    """Return the two-sided p-values of some of `Hits.statistic`.

    >>> p_values(np.array([-1.96, 0])).round(3).tolist()
    [0.05, 1.0]
    """
    return 2 * ndtr(-np.abs(statistic, dtype=float))


def values_at(layer: Layer, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Pick values from a matrix that may lie on disk, where whole rows are quickest to read."""
    if isinstance(layer, np.ndarray):
        return layer[rows, genes]
    values, step = np.empty(len(rows), layer.dtype), max(_VALUES_PER_READ // layer.shape[1], 1)
    for own in pd.Series(rows).groupby(rows // step).indices.values():
        first, low = rows[own].min(), genes[own].min()
        block = layer[first : rows[own].max() + 1, low : genes[own].max() + 1]
        values[own] = block[rows[own] - first, genes[own] - low]
    return values
