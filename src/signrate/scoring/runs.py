"""Hold cells as runs: the genes of one cell that share one value.

A cell holds few distinct values, since they are small counts. Runs take a quarter of the room of a
sparse matrix, and sorting them instead of entries makes the rank test linear in the non-zeros.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from signrate.errors import InputError
from signrate.io.matrix import Matrix, MemoryMatrix, places_of
from signrate.kernels import in_threads, kernel
from signrate.sparse import ranges, share, split

_PIECE = 1 << 22  # Entries that are read and bucketed at a time.
_HELD_BYTES = 1_500_000_000
_SAMPLED_CELLS, _WORTHWHILE_LENGTH = 16, 3
_EMPTY = np.uint64(0x7FF8_0000_DEAD_BEEF)  # The bits of no finite value and no plausible count.
GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)  # A multiplier that scatters bits well.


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

    def of_cells(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return how many runs each of these `rows` has, and copies of their values and spans."""
        per_cell = self.bounds[rows + 1] - self.bounds[rows]
        runs = ranges(self.bounds[rows], per_cell)
        return per_cell, self.values[runs], np.asarray(self.spans).take(runs, axis=0)

    def select(self, rows: np.ndarray, genes: np.ndarray, threads: int | None) -> "Runs":
        """Copy some `genes` of these `rows`. What is left unwritten costs no memory."""
        per_cell, values, spans = self.of_cells(rows)
        lengths, places = np.diff(spans).ravel().astype(np.int64), places_of(genes, self.n_genes)
        kept = np.empty(lengths.sum(), self.genes.dtype)

        def copy(part: slice) -> None:
            _keep_genes(spans[part], self.genes, places, lengths[: part.start].sum(), kept)

        in_threads(copy, share(lengths, threads), threads)
        return Runs(np.r_[0, np.cumsum(per_cell)], values, spans, kept, len(genes))

    def sums(
        self,
        rows: np.ndarray,
        groups: np.ndarray,
        count: int,
        weights: np.ndarray | None = None,
        power: int = 1,
    ) -> np.ndarray:
        """Add up each of `count` groups' `rows`: their values to this `power`, times `weights`."""
        out = np.zeros((count, self.n_genes))
        weights = np.ones(len(rows)) if weights is None else weights
        _sum_rows(*self[:4], rows, groups, weights, power, out)
        return out


def hold_runs(matrix: Matrix, threads: int | None) -> Runs | None:
    """Read a whole matrix, if its runs fit in memory, so that it need not be read again."""
    if matrix.by_gene:
        return None
    rows, genes, entries = *map(np.arange, matrix.shape), matrix.most_entries()
    sample = _sample(matrix, rows, genes, entries)
    size = (sample.genes.nbytes + 2 * sample.values.nbytes) / max(len(sample.genes), 1)
    if not _values_repeat(sample) or size * entries.sum() > _HELD_BYTES:
        return None
    return _bucketed(matrix, rows, genes, entries, threads, "Reading counts")


def read_runs(
    matrix: Matrix, rows: np.ndarray, genes: np.ndarray, entries: np.ndarray, threads: int | None
) -> tuple[Runs, np.ndarray]:
    """Read the ascending `rows`, which hold at most `entries`, and say which cells they became."""
    if matrix.by_gene:  # Any few cells would take a pass over the whole file.
        values, rows = matrix.read(rows, genes, threads)
        matrix, genes = MemoryMatrix(values, "the matrix", threads), np.arange(len(genes))
    if _values_repeat(_sample(matrix, rows, genes, entries)):
        return _bucketed(matrix, rows, genes, entries, threads), np.arange(len(rows))
    values, positions = matrix.read(rows, genes, threads)
    return Runs.of_entries(values), positions


def gene_type(n_genes: int) -> type[np.unsignedinteger]:
    """Return the type that numbers so many genes."""
    return np.uint16 if n_genes <= 1 << 16 else np.uint32


def _sample(matrix: Matrix, rows: np.ndarray, genes: np.ndarray, entries: np.ndarray) -> Runs:
    some = slice(None, None, len(rows) // _SAMPLED_CELLS + 1)
    return _bucketed(matrix, rows[some], genes, entries[some], 1)


def _values_repeat(sample: Runs) -> bool:
    return len(sample.genes) >= _WORTHWHILE_LENGTH * len(sample.values)


def _bucketed(
    matrix: Matrix,
    rows: np.ndarray,
    genes: np.ndarray,
    entries: np.ndarray,
    threads: int | None,
    task: str | None = None,
) -> Runs:
    # Pieces claim their room as they come. What they leave unwritten costs no memory.
    room, used, claiming = np.empty(entries.sum(), gene_type(len(genes))), 0, threading.Lock()
    span_type: Any = np.uint32 if len(room) < 1 << 32 else np.uint64

    def add(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nonlocal used
        values, positions = matrix.read(rows[part], genes, 1)
        starts, stops = (values.indptr[at].astype(np.uint64) for at in (positions, positions + 1))
        size, longest = int((stops - starts).sum()), int((stops - starts).max(initial=1))
        bits = values.data.view(f"u{values.data.itemsize}")
        per_cell, lengths = np.empty(len(positions), np.int64), np.empty(size, np.uint32)
        # The kernel writes without branching, and so one place beyond the last.
        run_bits, own_genes = np.empty(size, bits.dtype), np.empty(size + 1, room.dtype)
        found = (per_cell, run_bits, lengths, own_genes)
        runs = slice(_bucket(starts, stops, values.indices, bits, longest, *found))
        with claiming:
            first, used = used, used + size
        if first + size > len(room):
            raise InputError("The matrix changed while it was being read. Run again.")
        room[first : first + size] = own_genes[:size]
        ends = first + np.cumsum(lengths[runs], dtype=span_type)
        spans = np.column_stack([ends - lengths[runs], ends])
        return per_cell, run_bits[runs].view(values.dtype).astype(float), spans

    pieces = in_threads(add, split(entries, _PIECE), threads, task)
    per_cell, values, spans = map(np.concatenate, zip(*pieces, strict=True))
    return Runs(np.r_[0, np.cumsum(per_cell)], values, spans, room[:used], len(genes))


@kernel
def _bucket(
    starts: np.ndarray,
    stops: np.ndarray,
    indices: np.ndarray,
    bits: np.ndarray,
    longest: int,
    runs_per_cell: np.ndarray,
    run_bits: np.ndarray,
    lengths: np.ndarray,
    genes: np.ndarray,
) -> int:
    """Peel off each cell's commonest value without branching, then counting-sort the rest."""
    table_bits = 10
    while 1 << table_bits < 2 * longest:
        table_bits += 1
    shift, mask = np.uint64(64 - table_bits), np.uint64((1 << table_bits) - 1)
    keys, cursors = np.full(1 << table_bits, _EMPTY), np.empty(1 << table_bits, np.uint64)
    rest_bits, rest_genes = np.empty(longest, bits.dtype), np.empty(longest, genes.dtype)
    slot_of_entry, rank = np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    slot_of_run = np.empty(longest, np.uint32)
    one, n_runs, written = np.uint64(1), 0, np.uint64(0)
    for cell in range(len(starts)):
        start, stop, runs_per_cell[cell] = starts[cell], stops[cell], 0
        if start == stop:
            continue
        common, n_rest = bits[start], np.uint64(0)
        for entry in range(start, min(stop, start + np.uint64(16))):
            common = min(common, bits[entry])  # The least of a few counts is mostly the commonest.
        for entry in range(start, stop):
            value, gene = bits[entry], indices[entry]
            genes[written], rest_bits[n_rest], rest_genes[n_rest] = gene, value, gene
            written += np.uint64(value == common)
            n_rest += np.uint64(value != common)
        run_bits[n_runs], lengths[n_runs] = common, stop - start - n_rest
        n_runs += 1

        found = 0
        for entry in range(n_rest):
            key = np.uint64(rest_bits[entry])
            place = (key * GOLDEN_RATIO) >> shift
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
        n_runs, runs_per_cell[cell] = n_runs + found, found + 1
    return n_runs


@kernel
def _keep_genes(
    spans: np.ndarray, genes: np.ndarray, places: np.ndarray, first: int, kept: np.ndarray
) -> None:
    """Write the `places` of the genes that have one to `kept[first:]`, and point `spans` there."""
    written = np.uint64(first)
    for run in range(len(spans)):
        start, stop, spans[run, 0] = np.uint64(spans[run, 0]), np.uint64(spans[run, 1]), written
        for entry in range(start, stop):
            kept[written] = place = places[genes[entry]]
            written += np.uint64(place >= 0)
        spans[run, 1] = written


@kernel
def _sum_rows(
    bounds: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray | None,
    genes: np.ndarray,
    rows: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    power: int,
    out: np.ndarray,
) -> None:
    for cell in range(len(rows)):
        sums, weight = out[groups[cell]], weights[cell]
        for run in range(bounds[rows[cell]], bounds[rows[cell] + 1]):
            value = np.float64(values[run])
            term = weight * (value * value if power == 2 else value)
            if spans is None:
                sums[np.uint32(genes[run])] += term
            else:
                for entry in range(np.uint64(spans[run, 0]), np.uint64(spans[run, 1])):
                    sums[genes[entry]] += term
