"""Correct cells' totals where a few genes dominate them.

If one abundant gene rises, every other gene's share falls, in every replicate. The typical gene is
taken to be unchanged instead.
"""

import warnings

import numpy as np

from signrate.scoring.counts import TILE_ENTRIES, Counts
from signrate.scoring.depth_test import nearer_zero, sum_rows
from signrate.scoring.ranks import Runs
from signrate.sparse import split
from signrate.stats.noise import MAD_TO_SD

_WHOLE_TRANSCRIPTOME, _DOMINANT_SHARE = 1000, 0.1
_SAMPLED_CONTROLS, _MOST_GENES, LEAST_GENES = 2000, 300, 5
_LEAST_EXPECTED, _LEAST_SHIFT, _OUTSTANDING = 10, 0.02, 3.0


def total_corrections(counts: Counts, threads: int | None) -> np.ndarray:
    """Return what to multiply totals by, for each replicate and perturbation. Most are 1."""
    layout, found = counts.layout, counts.found
    shape = (len(layout.replicates), len(layout.perturbations))
    rows = layout.rows.assign(size=counts.sizes[layout.rows.index])
    peak_shares = (found.peaks[rows.index] / rows["size"]).groupby(rows["perturbation"]).mean()
    if len(counts.screen.var) > _WHOLE_TRANSCRIPTOME and peak_shares.max() < _DOMINANT_SHARE:
        return np.ones(shape)

    # Controls are summed by stratum, and the other cells by replicate and perturbation.
    n_strata, is_control = len(layout.strata), layout.is_control
    own = (rows["replicate"] * shape[1] + rows["perturbation"]).to_numpy()
    groups = np.where(is_control, rows["stratum"], n_strata + own)
    sums = _abundant_sums(counts, groups, n_strata + shape[0] * shape[1], threads)
    sizes = np.zeros((len(sums), n_strata))
    np.add.at(sizes, (groups, rows["stratum"]), rows["size"])
    rates = sums[:n_strata] / np.maximum(sizes.diagonal(), 1e-9)[:, None]
    totals = np.maximum(sizes[n_strata:].sum(axis=1), 1e-9).reshape(*shape, 1)
    observed, expected = (
        part.reshape(*shape, -1) for part in (sums[n_strata:], sizes[n_strata:] @ rates)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Small groups have no well-measured gene.
        return np.exp(np.nan_to_num(_shifts(observed, expected, totals)))


def _abundant_sums(
    counts: Counts, groups: np.ndarray, count: int, threads: int | None
) -> np.ndarray:
    matrix, rows = counts.screen.matrix, counts.layout.rows.index.to_numpy()
    genes = np.arange(matrix.shape[1])
    if len(genes) > _MOST_GENES:
        controls = rows[counts.layout.is_control]
        controls = controls[np.argsort(counts.found.signatures[controls])[:_SAMPLED_CONTROLS]]
        values, positions = matrix.read(np.sort(controls), genes, threads)
        (totals,) = sum_rows(Runs.of_entries(values), positions, np.zeros(len(positions), int), 1)
        genes = np.sort(np.argsort(-totals, kind="stable")[:_MOST_GENES])
    sums = np.zeros((count, len(genes)))
    for part in split(np.minimum(counts.found.entries[rows], len(genes)), TILE_ENTRIES / 8):
        values, positions = matrix.read(rows[part], genes, threads)
        sums += sum_rows(Runs.of_entries(values), positions, groups[part], count)
    return sums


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
