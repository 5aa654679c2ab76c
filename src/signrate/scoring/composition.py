"""Correct cells' totals where a few genes dominate them.

If one abundant gene rises, every other gene's share falls, in every replicate. The typical gene is
taken to be unchanged instead.
"""

import warnings

import numpy as np

from signrate.scoring.counts import Counts
from signrate.scoring.depth_test import nearer_zero
from signrate.sparse import adder

MAD_TO_SD = 1.4826
_MOST_GENES, LEAST_GENES = 300, 5
_LEAST_EXPECTED, _LEAST_SHIFT, _OUTSTANDING = 10, 0.02, 3.0


def total_corrections(counts: Counts, conditions: np.ndarray, threads: int | None) -> np.ndarray:
    """Return what to multiply the total of each of the layout's cells by. Mostly it is 1.

    Cells are corrected together if they share their replicate and their number in `conditions`.
    """
    layout, is_control = counts.layout, counts.layout.is_control
    rows, stratum = layout.rows.index.to_numpy(), layout.rows["stratum"].to_numpy()
    sizes, treated = counts.sizes[rows], ~is_control
    everyone, genes = np.zeros(is_control.sum(), int), np.arange(len(counts.screen.var))
    (totals,) = counts.sums(rows[is_control], everyone, genes, threads)
    genes = np.flatnonzero(totals >= max(np.sort(totals)[-_MOST_GENES:][0], 1))

    # Controls are summed by stratum, and the other cells by replicate and condition.
    n_strata, shape = len(layout.strata), (len(layout.replicates), conditions.max() + 1)
    own, count = layout.rows["replicate"].to_numpy() * shape[1] + conditions, shape[0] * shape[1]
    sums = counts.sums(rows, np.where(is_control, stratum, n_strata + own), genes, threads)
    sums = np.pad(sums, ((0, n_strata + count - len(sums)), (0, 0)))
    control_sizes = np.bincount(stratum[is_control], sizes[is_control], n_strata)
    shares = sizes[treated] / control_sizes[stratum[treated]]
    expected = adder(own[treated], stratum[treated], (count, n_strata), shares) @ sums[:n_strata]
    group_sizes = np.maximum(np.bincount(own[treated], sizes[treated], count), 1e-9)
    parts = (part.reshape(*shape, -1) for part in (sums[n_strata:], expected, group_sizes))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Small groups have no well-measured gene.
        factors = np.exp(np.nan_to_num(_shifts(*parts)))
    return np.where(is_control, 1, factors.ravel()[own])


def _shifts(observed: np.ndarray, expected: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the log shift of the typical gene, as far as genes that stand out explain it."""
    usable = expected >= _LEAST_EXPECTED
    usable &= usable.sum(axis=2, keepdims=True) >= LEAST_GENES
    ratios = np.log((observed + 1 / 6) / (expected + 1 / 6))
    typical = np.nanmedian(np.where(usable, ratios, np.nan), axis=2, keepdims=True)
    spread = MAD_TO_SD * np.nanmedian(np.where(usable, np.abs(ratios - typical), np.nan), axis=2)
    distances = (ratios - typical) / np.maximum(spread, 1e-3)[..., None]
    stand_out = np.fmax(np.nanmin(distances, axis=0), -np.nanmax(distances, axis=0)) > _OUTSTANDING
    rest_observed, rest_expected = (
        1 - np.sum(part * stand_out, axis=2, keepdims=True) / totals
        for part in (observed, expected)
    )
    shifts = nearer_zero(typical, np.log(rest_observed / rest_expected))[..., 0]

    # The shift must show in the replicates together, or noise would move every total a little.
    weights = np.nan_to_num(usable.sum(axis=2) / (1.25 * np.maximum(spread, 1e-3)) ** 2)
    pooled = np.abs(np.nansum(shifts * weights, axis=0)) / weights.sum(axis=0)
    return shifts * (pooled > np.maximum(_LEAST_SHIFT, _OUTSTANDING / np.sqrt(weights.sum(axis=0))))
