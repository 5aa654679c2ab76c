"""Compare cells with controls of the same depth. docs/methods.md derives the test.

Cells are binned by depth, and each count is replaced by the mean of its ``log1p`` when the cell is
thinned to the floor of its bin. A group's sum is then set against its permutation distribution.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from signrate.kernels import in_threads, kernel
from signrate.scoring.runs import Runs
from signrate.sparse import adder, share

_BIN_WIDTH = math.log(1.2)
_THINNINGS, _TABULATED = 64, 64
_DEPTH_BITS = 16
_SKEW_OF_FEW = 0.5  # That of a Poisson count with a mean of four.


class Compared(NamedTuple):
    """Per group and gene: the sum's excess, variance and third cumulant; and the raw sums.

    `observed` is the group's total, `expected` what the controls of its strata predict, and
    `support` their total.
    """

    excess: np.ndarray
    variance: np.ndarray
    third: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    support: np.ndarray


class _Cells(NamedTuple):
    """Cells at `positions` of `runs`. If they are to `thin`, each has its row of the `table`."""

    runs: Runs
    positions: np.ndarray
    thinnings: np.ndarray
    table: np.ndarray
    thin: bool


@dataclass(frozen=True)
class Controls:
    """The control cells of one replicate, summed by stratum and depth."""

    values: Runs
    keys: np.ndarray
    cells: np.ndarray
    sizes: np.ndarray
    sums: np.ndarray
    thin: bool

    @classmethod
    def gather(
        cls, values: Runs, cells: pd.DataFrame, *, thin: bool, threads: int | None = None
    ) -> "Controls":
        """Sum `cells`, which have a `position`, `stratum`, `depth` and `size`.

        Only counts can be thinned; other values are just binned.
        """
        bins, thinnings = _bins(cells)
        keys, places, counts = np.unique(bins, return_inverse=True, return_counts=True)
        order = np.argsort(places, kind="stable")
        sums = np.empty((len(keys), 4, values.n_genes), np.float32)
        positions = cells["position"].to_numpy()[order]
        members = _Cells(values, positions, thinnings[order], _table(), thin)
        bounds = np.r_[0, np.cumsum(counts)]

        def add(part: slice) -> None:
            own_bounds = bounds[part.start : part.stop + 1]
            _sum_bins(members, own_bounds, sums[part])

        in_threads(add, share(counts, threads, least=500), threads)
        sizes = np.bincount(places, cells["size"])
        return cls(values, keys, counts.astype(float), sizes, sums, thin)

    def comparer(
        self, cells: pd.DataFrame, groups: np.ndarray, count: int, *, own: bool
    ) -> Callable[[slice], Compared]:
        """Return a function that compares some of `count` groups with the controls.

        Groups that are the controls' `own` cells are compared with the rest.
        """
        bins, thinnings = _bins(cells)
        places = np.minimum(np.searchsorted(self.keys, bins), len(self.keys) - 1)
        matched = np.flatnonzero(self.keys[places] == bins)
        order = matched[np.argsort((groups * len(self.keys) + places)[matched], kind="stable")]
        groups, places, sizes = groups[order], places[order], cells["size"].to_numpy(float)[order]
        positions = cells["position"].to_numpy()[order]
        members = _Cells(self.values, positions, thinnings[order], _table(), self.thin)
        bounds = np.searchsorted(groups, np.arange(count + 1))

        strata, stratum = np.unique(self.keys >> _DEPTH_BITS, return_inverse=True)
        by_stratum = adder(stratum, np.arange(len(stratum)), (len(strata), len(stratum)))
        totals = by_stratum @ self.sums[:, 3]
        shares = sizes / (by_stratum @ self.sizes)[stratum[places]]
        scaling = adder(groups, stratum[places], (count, len(strata)), shares)

        def compare(rows: slice) -> Compared:
            own_bounds, weights = bounds[rows.start : rows.stop + 1], scaling[rows]
            out = np.empty((4, len(own_bounds) - 1, self.values.n_genes), np.float32)
            _compare(members, places, own_bounds, self.cells, self.sums, own, out)
            return Compared._make([*out, weights @ totals, weights.sign() @ totals])

        return compare


def _bins(cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Number each cell's stratum and depth bin, and how far above the bin's floor it lies."""
    place, within = np.divmod(np.log(cells["depth"].to_numpy(float)) / _BIN_WIDTH, 1)
    bins = (
        cells["stratum"].to_numpy(np.int64) * 2**_DEPTH_BITS
        + place.astype(np.int64)
        + 2 ** (_DEPTH_BITS - 1)
    )
    return bins, np.minimum(within * _THINNINGS, _THINNINGS - 1).astype(np.int64)


@cache
def _table() -> np.ndarray:
    """Tabulate the mean of `log1p` after thinning, by thinning and count."""
    kept = np.exp(-(np.arange(_THINNINGS) + 0.5) / _THINNINGS * _BIN_WIDTH)[:, None, None]
    count, left = np.ogrid[:_TABULATED, :_TABULATED]
    chances = special.binom(count, left) * kept**left * (1 - kept) ** np.maximum(count - left, 0)
    return chances @ np.log1p(np.arange(_TABULATED))


@kernel
def _span(spans: np.ndarray | None, run: int) -> tuple[np.uint64, np.uint64]:
    if spans is None:
        return np.uint64(run), np.uint64(run + 1)
    return np.uint64(spans[run, 0]), np.uint64(spans[run, 1])


@kernel
def _add_cell(cells: _Cells, cell: int, sums: np.ndarray) -> None:
    """Add to `sums[gene]` the cell's transformed value, its square and cube, and its raw value."""
    (bounds, values, spans, genes, _), positions, thinnings, table, thin = cells
    thinning = thinnings[cell]
    kept = math.exp(-(thinning + 0.5) / _THINNINGS * _BIN_WIDTH)
    for run in range(bounds[positions[cell]], bounds[positions[cell] + 1]):
        raw, (start, stop) = np.float64(values[run]), _span(spans, run)
        if not thin:
            value = math.copysign(math.log1p(abs(raw)), raw)
        elif raw < _TABULATED:
            value = table[thinning, np.uint32(raw)]
        else:
            value = math.log1p(raw * kept) - raw * kept * (1 - kept) / (2 * (1 + raw * kept) ** 2)
        square, cube = value * value, value * value * value
        for entry in range(start, stop):
            gene = np.uint32(genes[entry])
            sums[gene, 0] += value
            sums[gene, 1] += square
            sums[gene, 2] += cube
            sums[gene, 3] += raw


@kernel
def _sum_bins(cells: _Cells, bounds: np.ndarray, out: np.ndarray) -> None:
    """Give each bin its mean, the sums of squares and cubes about that, and its raw sum."""
    sums = np.zeros((out.shape[2], 4))
    for place in range(len(out)):
        for cell in range(bounds[place], bounds[place + 1]):
            _add_cell(cells, cell, sums)
        for gene in range(len(sums)):
            first, second, third, raw = sums[gene, 0], sums[gene, 1], sums[gene, 2], sums[gene, 3]
            mean = first / (bounds[place + 1] - bounds[place])
            out[place, 0, gene], out[place, 3, gene] = mean, raw
            out[place, 1, gene] = second - first * mean
            out[place, 2, gene] = third - mean * (3 * second - 2 * first * mean)
        sums[:] = 0


@kernel(fastmath=True)
def _add_bin(
    sums: np.ndarray,
    controls: np.ndarray,
    n_own: float,
    n_controls: float,
    own: bool,
    totals: np.ndarray,
) -> None:
    """Add one bin's part of the first four fields of `Compared`."""
    joins = 0.0 if own else 1.0  # Cells that are controls themselves are in the pool already.
    pooled = n_controls + joins * n_own
    others = pooled - n_own
    spread = n_own * others / (pooled * (pooled - 1))
    skew = spread * (others - n_own) / (pooled - 2) if pooled > 2 else 0.0
    flat = sums.ravel()  # The loop is vectorised only if it knows that rows have four columns.
    for gene in range(len(sums)):
        mean, first, second = np.float64(controls[0, gene]), flat[4 * gene], flat[4 * gene + 1]
        excess = first - n_own * mean
        square = second - mean * (first + excess)
        cube = flat[4 * gene + 2] - mean * (3 * second - mean * (2 * first + excess))
        shift = joins * excess / pooled
        squares = controls[1, gene] + joins * square
        cubes = controls[2, gene] + joins * cube
        totals[0, gene] += excess - n_own * shift
        totals[1, gene] += spread * (squares - pooled * shift * shift)
        totals[2, gene] += skew * (cubes - shift * (3 * squares - 2 * pooled * shift * shift))
        totals[3, gene] += flat[4 * gene + 3]


@kernel
def _compare(
    cells: _Cells,
    places: np.ndarray,
    bounds: np.ndarray,
    control_cells: np.ndarray,
    controls: np.ndarray,
    own: bool,
    out: np.ndarray,
) -> None:
    sums, totals = np.zeros((out.shape[2], 4)), np.empty((len(out), out.shape[2]))
    for group in range(len(bounds) - 1):
        totals[:] = 0
        n_own, compared = 0.0, False
        for cell in range(bounds[group], bounds[group + 1]):
            _add_cell(cells, cell, sums)
            place, n_own = places[cell], n_own + 1
            if cell + 1 == bounds[group + 1] or places[cell + 1] != place:
                if control_cells[place] > own * n_own:
                    _add_bin(sums, controls[place], n_own, control_cells[place], own, totals)
                    compared = True
                sums[:] = 0
                n_own = 0.0
        for field in range(len(out)):
            for gene in range(out.shape[2]):
                out[field, group, gene] = totals[field, gene] if compared else np.nan


def normal_scores(excess: np.ndarray, variance: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return the normal score of a mid-p-value, by the Poisson law with these three cumulants."""
    t, skew = _standardised(excess, variance, third)
    with np.errstate(invalid="ignore"):
        # The count over its mean, less one. A sixth of a count turns the root into a mid-p score.
        change = np.maximum(skew * (t + skew / 6), np.minimum(skew**2 / 3, 0.5) - 1)
        slight = np.abs(change) < 0.03
        deviance = 2 * ((1 + change) * np.log1p(change) - change)
        root = np.sign(change) * np.sqrt(deviance) / np.where(slight, 1, skew)
    scores = np.where(slight, (t + skew / 6) * (1 - change / 6), root)
    # In a gene that is almost never seen, the usual outcome is no evidence at all.
    return nearer_zero(scores, np.where(np.abs(skew) > 1, t, np.copysign(np.float32(np.inf), t)))


def nearer_zero(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the weaker of two scores, or zero where their signs differ."""
    return np.clip(first, np.minimum(second, 0), np.maximum(second, 0))


def fair_votes(excess: np.ndarray, variance: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return the side of its median that each sum lies on, which averages zero without an effect.

    A sum of few counts often sits on the median, and then gets a fraction of a vote.
    """
    t, skew = _standardised(excess, variance, third)
    steps = np.maximum(np.abs(skew), 1e-6)
    return np.clip(2 * t / steps + np.sign(skew) * np.minimum(1 / 3, steps**-2), -1, 1)


def centred_votes(cumulants: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """Return the side of `middle` that each score lies on; for sums of few counts, a fair vote."""
    few = np.abs(_standardised(*cumulants)[1]) > _SKEW_OF_FEW
    return np.where(few, fair_votes(*cumulants), np.sign(normal_scores(*cumulants) - middle))


def _standardised(
    excess: np.ndarray, variance: np.ndarray, third: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the excess in standard deviations, and the skewness; zeros where all cells tie."""
    variance = np.where(variance < 1e-9, np.float32(np.inf), variance)
    deviation = np.sqrt(variance)
    return excess / deviation, third / variance / deviation
