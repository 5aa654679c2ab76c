"""Leave the genes that a perturbation changes out of its cells' totals.

If some abundant genes fall, every other gene's share of the total rises, in every replicate. So
the typical gene is taken to be unchanged, and totals are scaled to follow the genes like it.
"""

import warnings

import numpy as np
import pandas as pd

from signrate.scoring.cell_evidence import dispersions
from signrate.scoring.counts import Counts
from signrate.sparse import adder

LEAST_GENES, _MOST_GENES = 5, 300
_SAMPLED_CELLS = 4000
_LEAST_EXPECTED = 10
# In standard errors: a gene is left out at the first, if any gene reaches the second.
_SUSPECT, _CERTAIN = 2.5, 4.5
_NEGLIGIBLE = 0.25  # A shift of this many standard errors, in the best-measured gene.
_ROUNDS = 5


def total_corrections(counts: Counts, conditions: np.ndarray, threads: int | None) -> np.ndarray:
    """Return what to multiply the total of each of the layout's cells by. Mostly it is 1.

    Cells that were treated alike share their number in `conditions`. Decoys have numbers too, so
    that they show what the correction does; other controls have -1.
    """
    layout, is_control = counts.layout, counts.layout.is_control
    cells = layout.rows.assign(size=counts.sizes[layout.rows.index], condition=conditions)
    controls, treated = cells[is_control], cells[conditions >= 0]
    genes, noise = _abundant_genes(counts, controls, threads)
    if len(genes) < LEAST_GENES:
        return np.ones(len(cells))

    shape = (len(layout.replicates), conditions.max() + 1)
    count, n_strata = shape[0] * shape[1], len(layout.strata)
    own = (treated["replicate"] * shape[1] + treated["condition"]).to_numpy()
    observed = counts.sums(treated.index.to_numpy(), own, count, genes, threads).reshape(*shape, -1)
    stratum, beside = treated["stratum"].to_numpy(), controls["stratum"].to_numpy()
    sums = counts.sums(controls.index.to_numpy(), beside, n_strata, genes, threads)
    shares = treated["size"] / np.bincount(controls["stratum"], controls["size"], n_strata)[stratum]
    expected = (adder(own, stratum, (count, n_strata), shares) @ sums).reshape(*shape, -1)

    sizes, squares = (np.bincount(treated["condition"], treated["size"] ** n) for n in (1, 2))
    with_controls = 1 + np.bincount(own, shares, count).reshape(shape).max(axis=0)
    corrections = np.ones(len(cells))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Small groups have no well-measured gene.
        variance = 1 / expected.sum(axis=0) + np.outer(squares / sizes**2, noise)
        factors = _factors(observed, expected, variance * with_controls[:, None])
    corrections[conditions >= 0] = factors.ravel()[own]
    return corrections


def _abundant_genes(
    counts: Counts, controls: pd.DataFrame, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the genes with most counts in a sample of the controls, and their dispersions."""
    sample = controls.iloc[np.sort(np.argsort(counts.found.keys[controls.index])[:_SAMPLED_CELLS])]
    every_gene = np.arange(len(counts.screen.var))
    values, positions = counts.read(sample.index.to_numpy(), every_gene, threads)
    (totals,) = values.sums(positions, np.zeros(len(sample), int), 1)
    genes = np.flatnonzero(totals >= np.sort(totals[totals > 0])[-_MOST_GENES:][0])
    return genes, dispersions(values, sample.assign(position=positions), counts=True)[genes]


def _factors(observed: np.ndarray, expected: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return, by replicate and condition, how the unchanged genes' share of the total moved.

    `variance` is that of a gene's log fold change, over all of a condition's replicates.
    """
    seen, predicted = observed.sum(axis=0), expected.sum(axis=0)
    # A gene that is much of the total moves the others too, which widens its gap from them.
    variance = variance / (1 - predicted / predicted.sum(axis=1, keepdims=True)) ** 2
    errors = np.where(np.maximum(predicted, seen) >= _LEAST_EXPECTED, np.sqrt(variance), np.nan)
    distances = _distances_from_typical(np.sqrt((seen + 3 / 8) / (predicted + 3 / 8)), errors / 2)
    changed = distances > np.maximum(_SUSPECT, np.nanmedian(distances, axis=1, keepdims=True))
    kept_observed, kept_expected = ((part * ~changed).sum(axis=2) for part in (observed, expected))

    shift = np.log(kept_observed.sum(axis=0) / kept_expected.sum(axis=0))
    matters = np.abs(shift) > _NEGLIGIBLE * np.nanmin(errors, axis=1)
    matters &= np.nanmax(distances, axis=1) > _CERTAIN
    matters &= np.isfinite(errors).sum(axis=1) >= LEAST_GENES
    return np.where(matters, (kept_observed + 0.5) / (kept_expected + 0.5), 1)


def _distances_from_typical(roots: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Count the standard errors between each gene's root of a ratio and its row's typical one.

    A median would be drawn to the side that most changes are on, so it is only the first guess.
    """
    typical = np.nanmedian(np.where(np.isnan(errors), np.nan, roots), axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        weights = np.where(np.abs(roots / typical - 1) < _SUSPECT * errors, errors**-2, 0)
        total = weights.sum(axis=1, keepdims=True)
        typical = np.where(total > 0, (weights * roots).sum(axis=1, keepdims=True) / total, typical)
    return np.abs(roots / typical - 1) / errors
