"""Group a sparse matrix's entries into runs: the genes of one cell that share one value.

A cell holds few distinct values, since they are small counts over one total. Sorting runs
instead of entries is what makes the rank test linear in the non-zeros.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from signrate.kernels import in_threads, kernel, prefetch
from signrate.stats.layouts import share

CONTROL = -1

_EMPTY = np.uint64(0x7FF8_0000_DEAD_BEEF)  # The bits of no finite value and no plausible count.
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)


class Runs(NamedTuple):
    """Run r gives `values[r]` to the next `lengths[r]` of `genes`, in a cell of `groups[r]`."""

    values: np.ndarray
    groups: np.ndarray
    lengths: np.ndarray
    genes: np.ndarray


def cell_runs(
    matrix: sparse.csr_array,
    rows: np.ndarray,
    groups: np.ndarray,
    divisors: np.ndarray,
    threads: int = 1,
    before: Runs | None = None,
) -> Runs:
    """Return the runs `before`, then those of `rows` in `groups`, each over `divisors[row]`."""
    starts, stops = matrix.indptr[rows], matrix.indptr[rows + 1]
    bounds = np.cumsum(np.r_[len(before.genes) if before else 0, stops - starts])
    genes = np.empty(bounds[-1], _gene_type(matrix.shape[1]))
    bits = matrix.data.view(f"u{matrix.data.itemsize}")

    def bucket(part: slice) -> tuple[np.ndarray, ...]:
        own = genes[bounds[part.start] : bounds[part.stop]]
        run_bits, lengths = np.empty(len(own), bits.dtype), np.empty(len(own), np.uint32)
        per_cell = np.empty(len(rows[part]), np.int64)
        longest = int((stops[part] - starts[part]).max(initial=1))
        spans = (starts[part].astype(np.uint64), stops[part].astype(np.uint64))
        count = _bucket(*spans, matrix.indices, bits, longest, run_bits, lengths, own, per_cell)
        values = run_bits[:count].view(matrix.dtype) / np.repeat(divisors[rows[part]], per_cell)
        return values, np.repeat(groups[part].astype(np.int32), per_cell), lengths[:count]

    parts = in_threads(bucket, share(stops - starts, threads), threads)
    if before:
        parts, genes[: bounds[0]] = [before[:3], *parts], before.genes
    return Runs._make([*map(np.concatenate, zip(*parts, strict=True)), genes])


def entry_runs(
    matrix: sparse.csr_array, genes: slice, groups: np.ndarray, divisors: np.ndarray
) -> Runs:
    """Make each entry of a gene-by-cell matrix its own run, for values that seldom repeat."""
    bounds = matrix.indptr[genes.start : genes.stop + 1]
    entries = slice(bounds[0], bounds[-1])
    rows = matrix.indices[entries].astype(np.intp)
    columns = np.arange(len(bounds) - 1, dtype=_gene_type(len(bounds) - 1))
    return Runs(
        matrix.data[entries] / divisors.take(rows),
        groups.take(rows),
        np.ones(len(rows), np.uint32),
        np.repeat(columns, np.diff(bounds)),
    )


def _gene_type(n_genes: int) -> type[np.unsignedinteger]:
    return np.uint16 if n_genes <= 1 << 16 else np.uint32


@kernel
def _bucket(
    starts: np.ndarray,
    stops: np.ndarray,
    indices: np.ndarray,
    bits: np.ndarray,
    longest: int,
    run_bits: np.ndarray,
    lengths: np.ndarray,
    genes: np.ndarray,
    runs_per_cell: np.ndarray,
) -> int:
    """Split off each cell's commonest value without branching, then counting-sort the rest."""
    table_bits = 10
    while 1 << table_bits < 2 * longest:
        table_bits += 1
    shift, mask = np.uint64(64 - table_bits), np.uint64((1 << table_bits) - 1)
    keys, cursors = np.empty(1 << table_bits, np.uint64), np.empty(1 << table_bits, np.uint64)
    for slot in range(len(keys)):
        keys[slot] = _EMPTY
    rest_genes, rest_keys = np.empty(longest, genes.dtype), np.empty(longest, np.uint64)
    slot_of_run = np.empty(longest, np.uint64)
    one, n_runs, written = np.uint64(1), 0, np.uint64(0)
    for cell in range(len(starts)):
        start, stop, following = starts[cell], stops[cell], starts[min(cell + 1, len(starts) - 1)]
        runs_per_cell[cell] = 0
        if start == stop:
            continue
        smallest = bits[start]  # In counts, the smallest of a few is nearly always the commonest.
        for entry in range(start, min(start + np.uint64(16), stop)):
            smallest = min(smallest, bits[entry])
        n_rest, before = np.uint64(0), written
        for entry in range(start, stop):
            gene, value = indices[entry], bits[entry]
            genes[written], rest_genes[n_rest], rest_keys[n_rest] = gene, gene, value
            written += np.uint64(value == smallest)
            n_rest += np.uint64(value != smallest)
            prefetch(indices, following + entry - start)
            prefetch(bits, following + entry - start)
        run_bits[n_runs], lengths[n_runs] = smallest, written - before

        found = 1
        for entry in range(n_rest):
            key = rest_keys[entry]
            place = (key * _GOLDEN_RATIO) >> shift
            while keys[place] != key:
                if keys[place] == _EMPTY:
                    keys[place], cursors[place], slot_of_run[found] = key, 0, place
                    found += 1
                else:
                    place = (place + one) & mask
            rank = cursors[place]
            cursors[place], rest_keys[entry] = rank + one, place << np.uint64(32) | rank
        for run in range(1, found):
            place = slot_of_run[run]
            run_bits[n_runs + run], lengths[n_runs + run] = keys[place], cursors[place]
            keys[place], cursors[place], written = _EMPTY, written, written + cursors[place]
        for entry in range(n_rest):
            place, rank = rest_keys[entry] >> np.uint64(32), np.uint32(rest_keys[entry])
            genes[cursors[place] + rank] = rest_genes[entry]
        runs_per_cell[cell] = found
        n_runs += found
    return n_runs
