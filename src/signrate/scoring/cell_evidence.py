"""From a tile of cells to each replicate's evidence and effects, by the depth-matched test."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.design.layout import CONTROL
from signrate.kernels import in_threads
from signrate.scoring.depth_test import Compared, Controls, nearer_zero, normal_scores, sum_rows
from signrate.scoring.ranks import Runs
from signrate.sparse import split

_PAIRS_PER_STEP = 1 << 16
_LEAST_GUIDE_CELLS = 3
_STANDARD_ERRORS = 3
_HALF, _LOG2_SQUARED = np.float32(0.5), np.float32(np.log(2) ** 2)


@dataclass(frozen=True)
class Evidence:
    """A tile's results, which `add_replicate` fills in.

    `cumulants` are those of the validating replicates together. `variance` over the square of
    `weight` is the variance of the mean effect.
    """

    evidence: np.ndarray
    effect: np.ndarray
    cumulants: np.ndarray
    variance: np.ndarray
    weight: np.ndarray

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Evidence":
        evidence, effect = np.full((2, *shape), np.nan, np.float32)
        variance, weight = np.zeros((2, *shape[1:]), np.float32)
        return cls(evidence, effect, np.zeros((3, *shape[1:]), np.float32), variance, weight)

    def finish(
        self, vote: Callable[[np.ndarray], np.ndarray], validating: list[int], threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `vote` of the cumulants, and the mean effect's error, in the sums' place."""
        votes, error = self.weight, self.variance

        def step(rows: slice) -> None:
            with np.errstate(invalid="ignore"):
                error[rows] = np.sqrt(self.variance[rows]) / self.weight[rows]
            untested = np.isnan(self.evidence[validating, rows]).all(axis=0)
            votes[rows] = np.where(untested, np.nan, vote(self.cumulants[:, rows]))

        in_threads(step, self._steps, threads)
        return votes, error

    @property
    def _steps(self) -> list[slice]:
        """Cut the rows into steps whose intermediate values stay in the cache."""
        n_rows, n_genes = self.weight.shape
        return split(np.full(n_rows, n_genes), _PAIRS_PER_STEP)

    def add_replicate(
        self,
        replicate: int,
        controls: Controls,
        cells: pd.DataFrame,
        *,
        noise: np.ndarray,
        depth_spread: float,
        counts: bool,
        used: bool,
        validates: bool,
        threads: int | None,
    ) -> None:
        """Compare a replicate's `cells`, each with its `row` of the tile, with its `controls`."""
        n_rows, is_control = self.weight.shape[0], cells["perturbation"] == CONTROL
        treated = cells[~is_control]
        n_treated, worth, gap = _groups(treated, cells[is_control], n_rows)
        shifted = np.abs(gap) * np.sqrt(worth) > _STANDARD_ERRORS * depth_spread
        compare = controls.comparer(treated, treated["row"].to_numpy(), n_rows, own=False)

        def add(rows: slice) -> None:
            found = compare(rows)
            cumulants = np.array(found[:3])
            evidence = normal_scores(*cumulants)
            if controls.thin and (uneven := shifted[rows]).any():
                dispersion = noise * _LOG2_SQUARED / worth[rows][uneven, None]
                cumulants[:, uneven] = _plain_cumulants(
                    Compared(*(a[uneven] for a in found)), dispersion
                )
                evidence[uneven] = nearer_zero(
                    evidence[uneven], normal_scores(*cumulants[:, uneven])
                )
            self.evidence[replicate, rows] = evidence
            self.effect[replicate, rows], counting = _effects(found, n_treated[rows], counts)
            tested = ~np.isnan(found.excess[:, :1])
            if validates:
                self.cumulants[:, rows] += np.where(tested, cumulants, 0)
            if used:
                weight = worth[rows, None] * tested
                self.variance[rows] += np.where(tested, weight * (weight * counting + noise), 0)
                self.weight[rows] += weight

        in_threads(add, self._steps, threads)


def _groups(treated: pd.DataFrame, controls: pd.DataFrame, count: int) -> tuple[np.ndarray, ...]:
    """Return each row's cells, their worth beside their controls, and their gap in log depth."""
    row, depths = treated["row"], np.log(controls["depth"])
    by_stratum = depths.groupby(controls["stratum"]).agg(["size", "mean"])
    beside = treated.drop_duplicates(["row", "stratum"])
    n_controls = np.bincount(beside["row"], beside["stratum"].map(by_stratum["size"]), count)
    n_treated = np.bincount(row, minlength=count)
    worth = n_treated * n_controls / np.maximum(n_treated + n_controls, 1)
    gaps = np.log(treated["depth"]) - treated["stratum"].map(by_stratum["mean"])
    gap = np.bincount(row, gaps, count) / np.maximum(n_treated, 1)
    return n_treated, worth.astype(np.float32), gap


def _plain_cumulants(found: Compared, dispersion: np.ndarray) -> np.ndarray:
    """Compare raw totals with all controls, by a negative binomial law of this `dispersion`.

    Where a group is shallower than its controls, matching alone would mislead: a control with few
    counts may be another type of cell than one that was only sequenced less.
    """
    observed, support = found.observed, found.support
    ratio = found.expected / np.maximum(support, _HALF)
    mean = (observed + support) * ratio / (1 + ratio)  # If both sides had one rate.
    variance = mean * (1 + ratio + dispersion * mean)
    third = variance * (1 - ratio) / (1 + ratio) * (1 + ratio + 2 * dispersion * mean)
    return np.array([observed - found.expected, variance, third])


def _effects(found: Compared, n_treated: np.ndarray, counts: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the effects, and the part of their variance that is due to counting molecules."""
    if not counts:
        difference = (found.observed - found.expected) / np.maximum(n_treated, 1)[:, None]
        return difference, np.zeros_like(difference)
    observed = found.observed + _HALF
    counting = (1 / observed + 1 / (found.support + _HALF)) / _LOG2_SQUARED
    return np.log2(observed / (found.expected + _HALF)), counting


def control_noise(
    values: Runs, controls: pd.DataFrame, counts: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's total in these cells, and its variance on the scale of its effects.

    For counts, that is the overdispersion beyond Poisson noise, in squared log2 units.
    """
    position, size = controls["position"].to_numpy(), controls["size"].to_numpy()
    total, weighted, squares = (
        sum_rows(values, position, np.zeros(len(position), int), 1, weights, power)[0]
        for weights, power in ((None, 1), (size, 1), (None, 2))
    )
    rate, size_squares = total / size.sum(), np.sum(size**2)
    residual = squares - 2 * rate * weighted + rate**2 * size_squares
    if not counts:
        return total, residual / len(size)
    excess = np.maximum(residual - total, 0) / np.maximum(rate**2 * size_squares, 1e-9)
    return total, excess / _LOG2_SQUARED


def count_guides(values: Runs, cells: pd.DataFrame, n_rows: int) -> np.ndarray:
    """Count, by `row` and gene, the guides whose cells lie above the controls, and below."""
    is_control = (cells["perturbation"] == CONTROL).to_numpy()
    strata, stratum = np.unique(cells["stratum"], return_inverse=True)
    position, size = cells["position"].to_numpy(), cells["size"].to_numpy()
    rates = sum_rows(values, position[is_control], stratum[is_control], len(strata))
    rates /= np.bincount(stratum[is_control], size[is_control], len(strata))[:, None]
    tallies = np.zeros((2, n_rows, values.n_genes), np.uint16)
    for (row, guide), own in cells.groupby(["row", "guide"]).indices.items():
        own = own[~is_control[own]]
        if guide >= 0 and len(own) >= _LEAST_GUIDE_CELLS:
            (observed,) = sum_rows(values, position[own], np.zeros(len(own), int), 1)
            visited, place = np.unique(stratum[own], return_inverse=True)
            higher = observed > np.bincount(place, size[own]) @ rates[visited]
            tallies[:, row] += [higher, ~higher]
    return tallies
