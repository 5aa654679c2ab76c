"""Mann-Whitney z-scores of many groups against their controls, in one sweep over sorted runs.

Equal values form one step of the sweep, which gives exact midranks. Zeros are never visited: every
cell is scored as if it were zero, and each non-zero adds its difference from that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from signrate.design.layout import CONTROL
from signrate.kernels import in_threads, kernel, thread_count
from signrate.scoring.runs import Runs, gene_type
from signrate.sparse import csr, split, transpose

_SWEEP = 1 << 15  # The number of runs at which a sweep stays in the cache.


class Stratum(NamedTuple):
    """Cells that may be compared: `controls`, and `treated` sorted by their `groups`."""

    controls: np.ndarray
    treated: np.ndarray
    groups: np.ndarray


class _Listed(NamedTuple):
    """Run r gives `values[r]` to `genes[slice(*spans[r])]`, in `groups[r]`.

    For any one gene, the runs are in order of group, with the controls first.
    """

    values: np.ndarray
    groups: np.ndarray
    spans: np.ndarray
    genes: np.ndarray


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
    if variance is not None:  # Where everything ties, the score stays 0.
        np.divide(out, np.sqrt(variance, out=variance), out=out, where=variance > 0)


class _Totals(NamedTuple):
    """Sums over strata, scaled so that the variance is 1 where nothing ties."""

    scores: np.ndarray
    scales: np.ndarray
    variance: np.ndarray | None

    def add(
        self, runs: _Listed, groups: np.ndarray, sizes: np.ndarray, n_controls: int, genes: slice
    ) -> None:
        """Compare each of the `groups`, which have these `sizes`, with the controls."""
        steps, n_negative = _sort_runs(runs)
        largest, cells = int(sizes.max()), sizes + float(n_controls)
        # Ties need each group's non-zeros. The sums' low bits count them, which saves a pass.
        count_bits = 0 if self.variance is None else largest.bit_length()
        # Narrow sums are faster, as more of them stay in the cache. On the way they may wrap.
        narrow = (largest * n_controls + 1) << count_bits < 2**31
        n_genes = genes.stop - genes.start
        sums: np.ndarray = np.empty((len(sizes), n_genes), np.int32 if narrow else np.int64)
        signs = np.zeros((2, n_genes), np.int32)
        _add_placements(*steps, n_negative, sizes, n_controls, count_bits, signs, sums)
        weights = self.scales[groups] / (cells + 1)
        if self.variance is not None:
            ties = np.zeros(sums.shape)
            _add_ties(*steps, sums & ((1 << count_bits) - 1), signs, sizes + n_controls, ties)
            sums >>= count_bits
            # var U = n1 n0 (N**3 - N - ties) / (12 N (N - 1))
            factors = weights**2 * (sizes * n_controls) / (12 * cells * (cells - 1))
            np.subtract((cells**3 - cells)[:, None], ties, out=ties)
            _add_rows(self.variance, groups, genes.start, ties, factors)
        _add_rows(self.scores, groups, genes.start, sums, weights / 2)


def _sweep_cells(
    runs: Runs, divisors: np.ndarray, stratum: Stratum, totals: _Totals, threads: int
) -> None:
    """Sweep the controls with one batch of groups after another."""

    def sweep_batch(batch: slice) -> None:
        treated = stratum.treated[firsts[batch.start] :][: sizes[batch].sum()]
        cells = np.concatenate([stratum.controls, treated])
        labels = np.repeat([CONTROL, *range(len(sizes[batch]))], [n_controls, *sizes[batch]])
        per_cell, values, spans = runs.of_cells(cells)
        values /= divisors[cells].repeat(per_cell)
        listed = _Listed(values, labels.astype(np.int32).repeat(per_cell), spans, runs.genes)
        totals.add(listed, groups[batch], sizes[batch], n_controls, slice(0, runs.n_genes))

    groups, firsts, sizes = np.unique(stratum.groups, return_index=True, return_counts=True)
    in_controls, in_treated = (runs.bounds[cells + 1] - runs.bounds[cells] for cells in stratum[:2])
    # A group's row of results counts for as many runs as would fill it.
    row = runs.n_genes * len(runs.values) / max(len(runs.genes), 1)
    work, n_controls = np.add.reduceat(in_treated, firsts) + row, len(stratum.controls)
    # Each batch sweeps the controls again, so it should be several times their size.
    worthwhile = max(_SWEEP, 6 * in_controls.sum())
    batches = split(work, work.sum() / (threads * np.ceil((work.sum() + 1) / worthwhile / threads)))
    in_threads(sweep_batch, batches, threads)


def _sweep_genes(
    runs: Runs, divisors: np.ndarray, stratum: Stratum, totals: _Totals, threads: int
) -> None:
    """Sweep all cells over a few genes at a time, for values that seldom repeat."""

    def sweep_genes(genes: slice) -> None:
        bounds = columns.indptr[genes.start : genes.stop + 1]
        cells, values = (one[bounds[0] : bounds[-1]] for one in (columns.indices, columns.data))
        starts = np.arange(len(cells), dtype=np.uint32)
        own_genes = np.arange(len(bounds) - 1, dtype=gene_type(len(bounds))).repeat(np.diff(bounds))
        spans = np.column_stack([starts, starts + 1])
        listed = _Listed(values / row_divisors.take(cells), labels.take(cells), spans, own_genes)
        totals.add(listed, groups, sizes, len(stratum.controls), genes)

    groups, treated, sizes = np.unique(stratum.groups, return_inverse=True, return_counts=True)
    labels = np.concatenate([np.full(len(stratum.controls), CONTROL), treated], dtype=np.int32)
    rows = np.concatenate([stratum.controls, stratum.treated])
    matrix = csr(runs.values, runs.genes, runs.bounds, runs.n_genes)
    columns, row_divisors = transpose(matrix, rows, threads), divisors[rows]
    in_threads(sweep_genes, split(np.diff(columns.indptr) + len(groups), _SWEEP), threads)


def _sort_runs(runs: _Listed) -> tuple[tuple[np.ndarray, ...], int]:
    """Sort the runs by value, without stored zeros, and count the steps below zero.

    Return the `bounds` of the steps, the runs' `groups`, `starts` and `stops`, and the `genes`.
    Sorting integers is several times faster than an argsort, so each run's number is packed
    into the low bits of its value.
    """
    size = len(runs.values)
    order = np.empty(size, np.int64)
    _pack(runs.values.view(np.int64), runs.groups, size.bit_length(), order)
    order.sort()
    order &= (1 << size.bit_length()) - 1
    bounds, groups = np.empty(size + 1, np.int64), np.empty(size, np.int32)
    fields = (bounds, groups, np.empty(size, np.uint64), np.empty(size, np.uint64))
    count, n_negative = _fill_steps(order, *runs[:3], *fields)
    if count < 0:  # Some values differ only in the bits that were given up.
        order = order[np.argsort(runs.values[order], kind="stable")]
        count, n_negative = _fill_steps(order, *runs[:3], *fields)
    kept = [field[: bounds[count]] for field in fields[1:]]
    return (bounds[: count + 1], *kept, runs.genes), n_negative


@kernel
def _add_rows(
    totals: np.ndarray, groups: np.ndarray, first_gene: int, terms: np.ndarray, weights: np.ndarray
) -> None:
    for row in range(len(groups)):
        target, weight = totals[groups[row]][first_gene:], weights[row]
        for gene in range(terms.shape[1]):
            target[gene] += weight * terms[row, gene]


@kernel
def _pack(bits: np.ndarray, groups: np.ndarray, width: int, keys: np.ndarray) -> None:
    """Make keys that order runs by value, then controls first, then by number."""
    for run in range(len(keys)):
        ordered = bits[run] ^ ((bits[run] >> 63) & (2**63 - 1))  # Negative floats run backwards.
        keys[run] = ((ordered >> width) & ~1 | (groups[run] != CONTROL)) << width | run


@kernel
def _fill_steps(
    order: np.ndarray,
    values: np.ndarray,
    run_groups: np.ndarray,
    spans: np.ndarray,
    bounds: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> tuple[int, int]:
    """Return the number of steps and of negative ones, or -1 if `order` does not sort `values`."""
    n_steps, n_negative, placed, previous = 0, 0, 0, -np.inf
    for position in range(len(order)):
        run = np.uint64(order[position])
        value = values[run]
        if value < previous:
            return -1, 0
        if value != 0:
            bounds[n_steps], opens = placed, value != previous
            n_steps, n_negative = n_steps + opens, n_negative + (opens & (value < 0))
            groups[placed], starts[placed] = run_groups[run], spans[run, 0]
            stops[placed], placed, previous = spans[run, 1], placed + 1, value
    bounds[n_steps] = placed
    return n_steps, n_negative


@kernel
def _add_placements(
    bounds: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    genes: np.ndarray,
    n_negative: int,
    sizes: np.ndarray,
    n_controls: int,
    count_bits: int,
    signs: np.ndarray,
    excess: np.ndarray,
) -> None:
    """Sum over each group's cells the controls below it, minus the controls above it.

    The sums are shifted up by `count_bits`, and any bits below count the group's non-zeros.
    `signs` receives each gene's number of controls below zero, and above it.
    """
    n_genes, one = excess.shape[1], 1 << count_bits
    for run in range(len(groups)):
        if groups[run] == CONTROL:
            positive = np.uint8(run >= bounds[n_negative])
            for entry in range(starts[run], stops[run]):
                signs[positive, genes[entry]] += 1
    gain = np.empty(n_genes, excess.dtype)  # Of a cell at the sweep's value, over one at zero.
    for gene in range(n_genes):
        gain[gene] = one * (signs[1, gene] - signs[0, gene] - n_controls) + (count_bits > 0)
    for row in range(len(sizes)):
        for gene in range(n_genes):
            excess[row, gene] = one * sizes[row] * (signs[0, gene] - signs[1, gene])

    for step in range(len(bounds) - 1):
        if step == n_negative:
            for gene in range(n_genes):
                gain[gene] += 2 * one * (n_controls - signs[0, gene] - signs[1, gene])
        first, last = bounds[step], bounds[step + 1]
        if last - first == 1 and groups[first] != CONTROL and stops[first] - starts[first] == 1:
            gene = genes[starts[first]]  # Nearly every step of continuous values is a lone entry.
            excess[np.uint32(groups[first]), gene] += gain[gene]
            continue
        # Controls that tie with treated cells count half before them, and half after.
        shared = groups[first] == CONTROL and groups[last - 1] != CONTROL
        for run in range(first, last):
            if groups[run] == CONTROL:
                for entry in range(starts[run], stops[run]):
                    gain[genes[entry]] += one if shared else 2 * one
            else:
                group = np.uint32(groups[run])
                for entry in range(starts[run], stops[run]):
                    gene = genes[entry]
                    excess[group, gene] += gain[gene]
        while shared and groups[first] == CONTROL:
            for entry in range(starts[first], stops[first]):
                gain[genes[entry]] += one
            first += 1


@kernel
def _add_ties(
    bounds: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    genes: np.ndarray,
    nonzeros: np.ndarray,
    signs: np.ndarray,
    n_cells: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Sum `t**3 - t` over ties. A cell that joins t equal cells raises it by `3 t (t + 1)`."""
    n_genes = ties.shape[1]
    control_ties, controls = np.zeros(n_genes), np.zeros(n_genes, np.int32)
    # A group's own tied cells are counted from a rising floor, which saves clearing the counts.
    own, floor = np.zeros(n_genes, np.int64), 0
    for step in range(len(bounds) - 1):
        first, last = bounds[step], bounds[step + 1]
        if last - first == 1:
            continue
        for run in range(first, last):
            group, opens = np.uint32(groups[run]), run == first or groups[run - 1] != groups[run]
            if groups[run] == CONTROL:
                for entry in range(starts[run], stops[run]):
                    tied = controls[genes[entry]]
                    control_ties[genes[entry]] += tied * (tied + 1)
                    controls[genes[entry]] = tied + 1
            elif not opens or (run + 1 < last and groups[run + 1] == groups[run]):
                floor += opens * len(groups)
                for entry in range(starts[run], stops[run]):
                    gene = genes[entry]
                    earlier = max(own[gene] - floor, 0)
                    ties[group, gene] += (controls[gene] + earlier) * (controls[gene] + earlier + 1)
                    own[gene] = floor + earlier + 1
            elif groups[first] == CONTROL:
                for entry in range(starts[run], stops[run]):
                    tied = controls[genes[entry]]
                    ties[group, genes[entry]] += tied * (tied + 1)
        while first < last and groups[first] == CONTROL:
            for entry in range(starts[first], stops[first]):
                controls[genes[entry]] = 0
            first += 1

    for row in range(len(n_cells)):
        for gene in range(n_genes):
            zeros = float(n_cells[row] - nonzeros[row, gene] - signs[0, gene] - signs[1, gene])
            ties[row, gene] = 3 * (ties[row, gene] + control_ties[gene]) + zeros**3 - zeros
