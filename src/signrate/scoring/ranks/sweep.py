"""Mann-Whitney statistics of many groups against one control, in one sweep over sorted runs.

Equal values form one step of the sweep, which gives exact midranks.
Zeros are never visited: every cell is scored as if it were zero, and each non-zero adds its
difference from that.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from signrate.kernels import kernel
from signrate.scoring.runs import Runs, gene_type

CONTROL = -1


class Listed(NamedTuple):
    """Runs to sweep. Run r gives `values[r]` to `genes[slice(*spans[r])]`, in one of `groups`."""

    values: np.ndarray
    groups: np.ndarray
    spans: np.ndarray
    genes: np.ndarray


class Steps(NamedTuple):
    """Runs by value. Step s holds runs `bounds[s]` to `bounds[s + 1]`, its controls first."""

    bounds: np.ndarray
    groups: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    genes: np.ndarray


class RankSums(NamedTuple):
    """Per group and gene, `2 U - n1 n0` and, if asked for, the sum of `t**3 - t` over ties."""

    excess: np.ndarray
    ties: np.ndarray | None


def list_cells(runs: Runs, cells: np.ndarray, groups: np.ndarray, divisors: np.ndarray) -> Listed:
    """List the runs of `cells`, which are in `groups`, each over `divisors[cell]`."""
    size, spans = int((runs.bounds[cells + 1] - runs.bounds[cells]).sum()), np.asarray(runs.spans)
    fields = np.empty(size), np.empty(size, np.int32), np.empty((size, 2), spans.dtype)
    _list_cells(runs.bounds, runs.values, spans, cells, groups, divisors, *fields)
    return Listed(*fields, runs.genes)


def list_entries(
    matrix: sparse.csr_array, genes: slice, groups: np.ndarray, divisors: np.ndarray
) -> Listed:
    """Make each entry of a gene-by-cell matrix its own run, for values that seldom repeat."""
    bounds = matrix.indptr[genes.start : genes.stop + 1]
    size = bounds[-1] - bounds[0]
    fields = np.empty(size), np.empty(size, np.int32), np.empty((size, 2), np.uint32)
    listed = Listed(*fields, np.empty(size, gene_type(len(bounds) - 1)))
    _list_entries(bounds, matrix.indices, matrix.data, groups, divisors, *listed)
    return listed


def sweep(
    runs: Listed, sizes: np.ndarray, n_controls: int, n_genes: int, *, tie_correct: bool
) -> RankSums:
    """Compare each group, of `sizes[group]` cells, with the runs of group `CONTROL`.

    For any one gene, `runs` must be in order of group.
    """
    steps, n_negative = _sort_runs(runs)
    largest = int(sizes.max())
    # Ties need each group's non-zeros. The sums' low bits count them, which saves a pass.
    count_bits = largest.bit_length() if tie_correct else 0
    # Narrow sums are faster, as more of them stay in the cache. On the way they may wrap around.
    narrow = (largest * n_controls + 1) << count_bits < 2**31
    sums = np.empty((len(sizes), n_genes), np.int32 if narrow else np.int64)
    signs = np.zeros((2, n_genes), np.int32)
    _add_placements(*steps, n_negative, sizes, n_controls, count_bits, signs, sums)
    if not tie_correct:
        return RankSums(sums, None)
    ties = np.zeros(sums.shape)
    _add_ties(*steps, sums & ((1 << count_bits) - 1), signs, sizes + n_controls, ties)
    return RankSums(sums >> count_bits, ties)


def _sort_runs(runs: Listed) -> tuple[Steps, int]:
    """Return the steps, leaving out stored zeros, and how many of them are negative.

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
    return Steps._make([bounds[: count + 1], *kept, runs.genes]), n_negative


@kernel
def _list_cells(
    bounds: np.ndarray,
    raw_values: np.ndarray,
    all_spans: np.ndarray,
    cells: np.ndarray,
    cell_groups: np.ndarray,
    divisors: np.ndarray,
    values: np.ndarray,
    groups: np.ndarray,
    spans: np.ndarray,
) -> None:
    place = 0
    for number, cell in enumerate(cells):
        for run in range(bounds[cell], bounds[cell + 1]):
            values[place], groups[place] = raw_values[run] / divisors[cell], cell_groups[number]
            spans[place, 0], spans[place, 1] = all_spans[run, 0], all_spans[run, 1]
            place += 1


@kernel
def _list_entries(
    bounds: np.ndarray,
    cells: np.ndarray,
    data: np.ndarray,
    cell_groups: np.ndarray,
    divisors: np.ndarray,
    values: np.ndarray,
    groups: np.ndarray,
    spans: np.ndarray,
    genes: np.ndarray,
) -> None:
    for gene in range(len(bounds) - 1):
        for entry in range(np.uint64(bounds[gene]), np.uint64(bounds[gene + 1])):
            run, cell = entry - np.uint64(bounds[0]), np.uint32(cells[entry])
            values[run], groups[run] = data[entry] / divisors[cell], cell_groups[cell]
            spans[run, 0], spans[run, 1], genes[run] = run, run + np.uint64(1), gene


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
