"""Mann-Whitney z-scores of many groups against their strata's controls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from signrate.kernels import in_threads, kernel, thread_count
from signrate.scoring.ranks.sweep import CONTROL, Listed, list_cells, list_entries, sweep
from signrate.scoring.runs import Runs
from signrate.sparse import csr, share, split, transpose

# Sizes of one sweep, in runs, at which it stays in the cache.
_CELL_SWEEP = 1 << 15
_ENTRY_SWEEP = 1 << 15


class Stratum(NamedTuple):
    """Cells that may be compared: `controls`, and `treated` sorted by their `groups`."""

    controls: np.ndarray
    treated: np.ndarray
    groups: np.ndarray


def rank_scores(
    runs: Runs,
    divisors: np.ndarray,
    strata: Sequence[Stratum],
    out: np.ndarray,
    *,
    tie_correct: bool = False,
    threads: int | None = None,
) -> None:
    """Fill the zeroed `out[group, gene]` with z-scores of each cell's values over its divisor.

    Strata are combined by van Elteren's weights, `w = 1 / (n1 + n0 + 1)`:
    `z = sum w (U - n1 n0 / 2) / sqrt(sum w**2 var U)`. A group without cells gets NaN.
    """
    untied = np.zeros(len(out))
    for stratum in strata:
        groups, sizes = np.unique(stratum.groups, return_counts=True)
        pairs = sizes * float(len(stratum.controls))
        untied[groups] += pairs / (12 * (sizes + len(stratum.controls) + 1))
    out[untied == 0] = np.nan
    variance = np.zeros(out.shape) if tie_correct else None
    with np.errstate(divide="ignore"):
        totals = _Totals(out, untied**-0.5, variance)
    plan = _sweep_genes if runs.spans is None else _sweep_cells
    for stratum in strata:
        plan(runs, divisors, stratum, totals, thread_count(threads))
    if variance is not None:
        parts = share(np.full(len(out), out.shape[1]), threads)
        in_threads(lambda part: _standardise(out[part], variance[part]), parts, threads)


class _Totals(NamedTuple):
    """Sums over strata, scaled so that the variance is 1 where nothing ties."""

    scores: np.ndarray
    scales: np.ndarray
    variance: np.ndarray | None

    def add(
        self, runs: Listed, groups: np.ndarray, sizes: np.ndarray, n_controls: int, genes: slice
    ) -> None:
        tie_correct = self.variance is not None
        sums = sweep(runs, sizes, n_controls, genes.stop - genes.start, tie_correct=tie_correct)
        cells = sizes + float(n_controls)
        weights = self.scales[groups] / (cells + 1)
        _add_rows(self.scores, groups, genes.start, sums.excess, weights / 2, 0 * cells)
        if tie_correct:
            # var U = n1 n0 (N**3 - N - ties) / (12 N (N - 1))
            factors = weights**2 * (sizes * n_controls) / (12 * cells * (cells - 1))
            _add_rows(self.variance, groups, genes.start, sums.ties, -factors, cells**3 - cells)


def _sweep_cells(
    runs: Runs, divisors: np.ndarray, stratum: Stratum, totals: _Totals, threads: int
) -> None:
    """Sweep the controls with one batch of groups after another."""

    def sweep_batch(batch: slice) -> None:
        treated = stratum.treated[firsts[batch.start] :][: sizes[batch].sum()]
        labels = np.repeat([CONTROL, *range(len(sizes[batch]))], [n_controls, *sizes[batch]])
        listed = list_cells(runs, np.concatenate([stratum.controls, treated]), labels, divisors)
        totals.add(listed, groups[batch], sizes[batch], n_controls, slice(0, runs.n_genes))

    groups, firsts, sizes = np.unique(stratum.groups, return_index=True, return_counts=True)
    in_controls, in_treated = (runs.bounds[cells + 1] - runs.bounds[cells] for cells in stratum[:2])
    # A group's row of results counts for as many runs as would fill it.
    row = runs.n_genes * len(runs.values) / max(len(runs.genes), 1)
    work, n_controls = np.add.reduceat(in_treated, firsts) + row, len(stratum.controls)
    # Each batch sweeps the controls again, so it should be several times their size.
    worthwhile = max(_CELL_SWEEP, 6 * in_controls.sum())
    batches = split(work, work.sum() / (threads * np.ceil((work.sum() + 1) / worthwhile / threads)))
    in_threads(sweep_batch, batches, threads)


def _sweep_genes(
    runs: Runs, divisors: np.ndarray, stratum: Stratum, totals: _Totals, threads: int
) -> None:
    """Sweep all cells over a few genes at a time, for continuous values."""

    def sweep_genes(genes: slice) -> None:
        listed = list_entries(columns, genes, labels, row_divisors)
        totals.add(listed, groups, sizes, len(stratum.controls), genes)

    groups, treated, sizes = np.unique(stratum.groups, return_inverse=True, return_counts=True)
    labels = np.concatenate([np.full(len(stratum.controls), CONTROL), treated], dtype=np.int32)
    rows = np.concatenate([stratum.controls, stratum.treated])
    matrix = csr(runs.values, runs.genes, runs.bounds, runs.n_genes)
    columns, row_divisors = transpose(matrix, rows, threads), divisors[rows]
    in_threads(sweep_genes, split(np.diff(columns.indptr) + len(groups), _ENTRY_SWEEP), threads)


@kernel
def _add_rows(
    totals: np.ndarray,
    groups: np.ndarray,
    first_gene: int,
    terms: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for row in range(len(groups)):
        target, weight, offset = totals[groups[row]][first_gene:], weights[row], offsets[row]
        for gene in range(terms.shape[1]):
            target[gene] += weight * (terms[row, gene] - offset)


@kernel
def _standardise(scores: np.ndarray, variance: np.ndarray) -> None:
    for row in range(scores.shape[0]):
        for gene in range(scores.shape[1]):
            if variance[row, gene] > 0:  # Otherwise everything ties, and the score is 0.
                scores[row, gene] /= np.sqrt(variance[row, gene])
