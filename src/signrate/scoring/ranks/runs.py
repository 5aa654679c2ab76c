"""Hold cells as runs: the genes of one cell that share one value.

A cell holds few distinct values, since they are small counts. Runs take a quarter of the room of a
sparse matrix, and sorting them instead of entries makes the rank test linear in the non-zeros.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from signrate.errors import InputError
from signrate.io.matrix import Matrix, MemoryMatrix
from signrate.kernels import in_threads, kernel, prefetch
from signrate.scoring.ranks.intrinsics import CAN_SIFT, LANES, sift
from signrate.sparse import split

_PIECE = 1 << 21  # Entries that are read and bucketed at a time, while they are in the cache.
_SAMPLED_CELLS, _WORTHWHILE_LENGTH = 16, 3
_EMPTY = np.uint64(0x7FF8_0000_DEAD_BEEF)  # The bits of no finite value and no plausible count.
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)
_LEAST_PEEL = 12  # Peeling stops paying when a value has under one in this many of the rest.


class Runs(NamedTuple):
    """Cell c has the runs from `bounds[c]`. Run r gives `values[r]` to `genes[slice(*spans[r])]`.

    Without `spans`, each run has one gene, and these are the arrays of a CSR matrix.
    """

    bounds: np.ndarray
    values: np.ndarray
    spans: np.ndarray | None
    genes: np.ndarray
    n_genes: int

    @classmethod
    def of_entries(cls, matrix: sparse.csr_array) -> "Runs":
        """Make each entry its own run, without a copy."""
        return cls(matrix.indptr, matrix.data, None, matrix.indices, matrix.shape[1])


def read_runs(
    matrix: Matrix, rows: np.ndarray, genes: np.ndarray, entries: np.ndarray, threads: int | None
) -> tuple[Runs, np.ndarray]:
    """Read the ascending `rows`, which hold at most `entries`, and say which cells they became."""
    if matrix.by_gene:  # Any few cells would take a pass over the whole file.
        values, rows = matrix.read(rows, genes, threads)
        matrix, genes = MemoryMatrix(values, "the matrix", threads), np.arange(len(genes))
    some = slice(None, None, len(rows) // _SAMPLED_CELLS + 1)
    if _values_repeat(_bucketed(matrix, rows[some], genes, entries[some], 1)):
        return _bucketed(matrix, rows, genes, entries, threads), np.arange(len(rows))
    values, positions = matrix.read(rows, genes, threads)
    return Runs.of_entries(values), positions


def gene_type(n_genes: int) -> type[np.unsignedinteger]:
    """Return the type that numbers so many genes."""
    return np.uint16 if n_genes <= 1 << 16 else np.uint32


def _values_repeat(sample: Runs) -> bool:
    return len(sample.genes) >= _WORTHWHILE_LENGTH * len(sample.values)


def _bucketed(
    matrix: Matrix, rows: np.ndarray, genes: np.ndarray, entries: np.ndarray, threads: int | None
) -> Runs:
    # Pieces claim their room as they come. What a filter of genes leaves unwritten costs nothing.
    room, used, claiming = np.empty(entries.sum(), gene_type(len(genes))), 0, threading.Lock()
    span_type: Any = np.uint32 if len(room) < 1 << 32 else np.uint64

    def bucket(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nonlocal used
        piece, positions = matrix.read(rows[part], genes, 1)
        starts, stops = (
            piece.indptr[ends].astype(np.uint64) for ends in (positions, positions + 1)
        )
        size, longest = int((stops - starts).sum()), int((stops - starts).max(initial=1))
        with claiming:
            first, used = used, used + size
        if first + size > len(room):
            raise InputError("The matrix changed while it was being read. Run again.")
        bits = piece.data.view(f"u{piece.data.itemsize}")
        run_bits, lengths = np.empty(size, bits.dtype), np.empty(size, np.uint32)
        per_cell, own = np.empty(len(positions), np.int64), room[first : first + size]
        count = _bucket(
            starts, stops, piece.indices, bits, longest, run_bits, lengths, own, per_cell
        )
        ends = first + np.cumsum(lengths[:count], dtype=span_type)
        spans = np.column_stack([ends - lengths[:count], ends])
        return per_cell, run_bits[:count].view(piece.dtype).astype(float), spans

    pieces = in_threads(bucket, split(entries, _PIECE), threads)
    per_cell, values, spans = map(np.concatenate, zip(*pieces, strict=True))
    return Runs(np.r_[0, np.cumsum(per_cell)], values, spans, room[:used], len(genes))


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
    """Peel off each cell's common values without branching, then counting-sort the rest."""
    table_bits = 10
    while 1 << table_bits < 2 * longest:
        table_bits += 1
    shift, mask = np.uint64(64 - table_bits), np.uint64((1 << table_bits) - 1)
    keys, cursors = np.empty(1 << table_bits, np.uint64), np.empty(1 << table_bits, np.uint64)
    for slot in range(len(keys)):
        keys[slot] = _EMPTY
    rest = rest_bits, rest_genes = np.empty(longest, bits.dtype), np.empty(longest, indices.dtype)
    slot_of_entry, rank = np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    slot_of_run = np.empty(longest, np.uint32)
    zero, one, n_runs, written = np.uint64(0), np.uint64(1), 0, np.uint64(0)
    for cell in range(len(starts)):
        start, n_rest = starts[cell], stops[cell] - starts[cell]
        following, first_run = starts[min(cell + 1, len(starts) - 1)], n_runs
        while n_rest:
            if n_runs == first_run:
                value, length = _peel(
                    (bits, indices), start, n_rest, following, genes, written, rest
                )
            else:
                value, length = _peel(rest, zero, n_rest, zero, genes, written, rest)
            run_bits[n_runs], lengths[n_runs] = value, length
            n_runs, written, n_rest = n_runs + 1, written + length, n_rest - length
            if not CAN_SIFT or length * _LEAST_PEEL < n_rest:
                break

        found = 0
        for entry in range(n_rest):
            key = np.uint64(rest_bits[entry])
            place = (key * _GOLDEN_RATIO) >> shift
            while keys[place] != key:
                if keys[place] == _EMPTY:
                    keys[place], cursors[place], slot_of_run[found] = key, 0, place
                    found += 1
                else:
                    place = (place + one) & mask
            slot_of_entry[entry], rank[entry] = place, cursors[place]
            cursors[place] += one
        for run in range(found):
            used = slot_of_run[run]
            run_bits[n_runs + run], lengths[n_runs + run] = keys[used], cursors[used]
            keys[used], cursors[used], written = _EMPTY, written, written + cursors[used]
        for entry in range(n_rest):
            genes[cursors[slot_of_entry[entry]] + rank[entry]] = rest_genes[entry]
        n_runs += found
        runs_per_cell[cell] = n_runs - first_run
    return n_runs


@kernel
def _peel(
    source: tuple[np.ndarray, np.ndarray],
    start: np.uint64,
    count: np.uint64,
    following: np.uint64,
    out: np.ndarray,
    place: np.uint64,
    rest: tuple[np.ndarray, np.ndarray],
) -> tuple[int, np.uint64]:
    """Move the genes of one value to `out[place]`, and the other values and genes to `rest`.

    Return that value and its number of genes. The entries from `following` are fetched meanwhile.
    """
    (bits, genes), (rest_bits, rest_genes) = source, rest
    chosen, lanes = bits[start], np.uint64(LANES)
    for entry in range(start, start + min(count, lanes)):
        chosen = min(chosen, bits[entry])  # The smallest of a few counts is mostly the commonest.
    done = taken = left = np.uint64(0)
    while CAN_SIFT and done + lanes <= count:
        prefetch(bits, following + done)
        prefetch(genes, following + done)
        taken += sift(bits, genes, start + done, chosen, True, out, place + taken)
        sift(bits, genes, start + done, chosen, False, rest_genes, left)
        left += sift(bits, bits, start + done, chosen, False, rest_bits, left)
        done += lanes
    for entry in range(start + done, start + count):
        prefetch(bits, following + entry - start)
        prefetch(genes, following + entry - start)
        value, gene = bits[entry], genes[entry]
        out[place + taken], rest_bits[left], rest_genes[left] = gene, value, gene
        taken += np.uint64(value == chosen)
        left += np.uint64(value != chosen)
    return chosen, taken
