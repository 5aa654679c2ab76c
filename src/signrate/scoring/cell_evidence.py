"""From a tile of cells to each replicate's scores and effects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from signrate.design.layout import CONTROL
from signrate.kernels import in_threads
from signrate.scoring.depth_test import Compared, Controls, nearer_zero, normal_scores
from signrate.scoring.runs import Runs
from signrate.sparse import split

_PAIRS_PER_STEP = 1 << 16
_LEAST_GUIDE_CELLS = 3
_STANDARD_ERRORS = 3
_HALF, LOG2_SQUARED = np.float32(0.5), np.float32(np.log(2) ** 2)


class Tested(NamedTuple):
    """Some rows in one replicate, all NaN where it lacks them.

    `cumulants` are the statistic's excess, variance and third cumulant, which add up over
    replicates. `variance` is that of the `effect`, and `weight` each row's part in the mean effect.
    """

    z: np.ndarray
    cumulants: np.ndarray
    effect: np.ndarray
    variance: np.ndarray
    weight: np.ndarray


Test = Callable[[slice], Tested]


class Noise(NamedTuple):
    """How one replicate's control cells differ: their `dispersions`, and in their log depth."""

    genes: np.ndarray
    depth: float


def dispersions(values: Runs, cells: pd.DataFrame, *, counts: bool) -> np.ndarray:
    """Return how the cells of a stratum differ in each gene: for counts, beyond Poisson noise."""
    strata = pd.factorize(cells["stratum"], sort=True)[0]
    _, excess, scale = (part.sum(axis=0) for part in scatter(values, cells, strata, counts=counts))
    return (np.maximum(excess, 0) / np.maximum(scale, 1e-9)).astype(np.float32)


def scatter(
    values: Runs, cells: pd.DataFrame, groups: np.ndarray, *, counts: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's totals, and two sums whose ratio is its dispersion or its variance."""
    position, size = cells["position"].to_numpy(), cells["size"].to_numpy()
    total, weighted, squares = (
        values.sums(position, groups, groups.max(initial=-1) + 1, weights, power)
        for weights, power in ((None, 1), (size, 1), (None, 2))
    )
    number, sizes, size_squares = (np.bincount(groups, size**n)[:, None] for n in range(3))
    rate = total / sizes
    residual = squares - 2 * rate * weighted + rate**2 * size_squares
    if not counts:
        return total, residual, np.broadcast_to(number - 1, total.shape)
    freedom = 1 - size_squares / sizes**2  # What fitting the rate leaves of the cells' scatter.
    return total, residual - freedom * total, freedom * rate**2 * size_squares


@dataclass(frozen=True)
class TileScores:
    """A tile's results, which `add` fills in replicate by replicate.

    `cumulants` are those of the validating replicates together. `variance` over the square of
    `weight` is the variance of the mean effect.
    """

    z: np.ndarray
    effect: np.ndarray
    cumulants: np.ndarray
    variance: np.ndarray
    weight: np.ndarray

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "TileScores":
        z, effect = np.full((2, *shape), np.nan, np.float32)
        variance, weight = np.zeros(shape[1:], np.float32), np.zeros((shape[1], 1), np.float32)
        return cls(z, effect, np.zeros((3, *shape[1:]), np.float32), variance, weight)

    def add(
        self, replicate: int, test: Test, used: bool, validates: bool, threads: int | None
    ) -> None:
        def step(rows: slice) -> None:
            found = test(rows)
            self.z[replicate, rows], self.effect[replicate, rows] = found.z, found.effect
            untested = np.isnan(found.z[:, 0])
            found.cumulants[:, untested] = found.variance[untested] = 0
            if validates:
                self.cumulants[:, rows] += found.cumulants
            if used:
                weight = np.where(untested, 0, found.weight)[:, None]
                self.variance[rows] += weight**2 * found.variance
                self.weight[rows] += weight

        in_threads(step, steps(*self.variance.shape), threads)

    def votes(
        self, vote: Callable[[np.ndarray], np.ndarray], validating: list[int], threads: int | None
    ) -> np.ndarray:
        """Return the `vote` of the cumulants."""
        votes = np.empty_like(self.variance)

        def step(rows: slice) -> None:
            untested = np.isnan(self.z[validating, rows]).all(axis=0)
            votes[rows] = np.where(untested, np.nan, vote(self.cumulants[:, rows]))

        in_threads(step, steps(*votes.shape), threads)
        return votes

    def error(self) -> np.ndarray:
        """Return the sampling error of the mean effect."""
        with np.errstate(invalid="ignore"):
            return np.sqrt(self.variance) / self.weight


def steps(n_rows: int, n_genes: int) -> list[slice]:
    """Cut the rows into steps whose intermediate values stay in the cache."""
    return split(np.full(n_rows, n_genes), _PAIRS_PER_STEP)


def matched_test(
    pool: Controls,
    cells: pd.DataFrame,
    controls: pd.DataFrame,
    count: int,
    noise: Noise,
    *,
    counts: bool,
) -> Test:
    """Compare the `cells` of each of `count` rows with the `controls`, which `pool` has summed."""
    n_cells, worth, gap = _groups(cells, controls, count)
    shifted = np.abs(gap) * np.sqrt(worth) > _STANDARD_ERRORS * noise.depth
    are_decoys = bool((cells["perturbation"] == CONTROL).any())
    compare = pool.comparer(cells, cells["row"].to_numpy(), count, own=are_decoys)

    def test(rows: slice) -> Tested:
        found = compare(rows)
        cumulants = np.array(found[:3])
        z = normal_scores(*cumulants)
        spread = noise.genes / np.maximum(worth[rows, None], _HALF)
        if pool.thin and (uneven := shifted[rows]).any():
            plain = Compared._make(part[uneven] for part in found)
            cumulants[:, uneven] = _plain_cumulants(plain, spread[uneven])
            z[uneven] = nearer_zero(z[uneven], normal_scores(*cumulants[:, uneven]))
        effect = effects(found.observed, found.expected, n_cells[rows, None], counts=counts)
        if counts:
            spread += 1 / (found.observed + _HALF) + 1 / (found.support + _HALF)
            spread /= LOG2_SQUARED
        return Tested(z, cumulants, effect, spread, worth[rows])

    return test


def effects(
    observed: np.ndarray, expected: np.ndarray, n_cells: np.ndarray, *, counts: bool
) -> np.ndarray:
    """Return the log2 fold changes of counts, and otherwise the differences of means."""
    if counts:
        return np.log2((observed + _HALF) / (expected + _HALF))
    return (observed - expected) / np.maximum(n_cells, 1)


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


def count_guides(values: Runs, cells: pd.DataFrame, n_rows: int) -> np.ndarray:
    """Count, by `row` and gene, the guides whose cells lie above the controls, and below."""
    is_control = (cells["perturbation"] == CONTROL).to_numpy()
    strata, stratum = np.unique(cells["stratum"], return_inverse=True)
    position, size = cells["position"].to_numpy(), cells["size"].to_numpy()
    rates = values.sums(position[is_control], stratum[is_control], len(strata))
    rates /= np.bincount(stratum[is_control], size[is_control], len(strata))[:, None]
    tallies = np.zeros((2, n_rows, values.n_genes), np.uint16)
    for (row, guide), own in cells.groupby(["row", "guide"]).indices.items():
        own = own[~is_control[own]]
        if guide >= 0 and len(own) >= _LEAST_GUIDE_CELLS:
            (observed,) = values.sums(position[own], np.zeros(len(own), int), 1)
            visited, place = np.unique(stratum[own], return_inverse=True)
            higher = observed > np.bincount(place, size[own]) @ rates[visited]
            tallies[:, row] += [higher, ~higher]
    return tallies
