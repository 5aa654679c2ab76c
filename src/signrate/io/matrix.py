"""The matrix of a screen, read as checked CSR pieces or as dense values."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from signrate.errors import InputError
from signrate.kernels import in_threads, kernel
from signrate.sparse import compress, csr, share, transpose

# The stored rows and genes that a piece holds, and its values.
Block = tuple[np.ndarray, np.ndarray, sparse.csr_array]


class Matrix(Protocol):
    """What the analyses need of a matrix."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def by_gene(self) -> bool:
        """Whether a few genes are cheaper to read than a few cells."""

    def most_entries(self) -> np.ndarray:
        """Return an upper bound on each row's stored values, without reading them."""

    def read(
        self, rows: np.ndarray, genes: np.ndarray, threads: int | None
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Return a matrix of `genes` that holds the ascending `rows`, and where they are in it."""

    def blocks(self, threads: int | None) -> Iterator[Block]:
        """Yield the whole matrix in pieces that fit in memory."""

    def dense(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return `rows` by `genes`, in any order, as a new array of float32 or float64."""


class MemoryMatrix:
    """A dense, CSR or CSC matrix in memory. It is used in place, and never changed."""

    by_gene = False

    def __init__(self, values: Any, name: str, threads: int | None = None) -> None:
        is_sparse = sparse.issparse(values)
        self.values: Any = values if is_sparse else numeric(np.asarray(values), name)
        self.shape: tuple[int, int] = self.values.shape
        self._name, self._threads = name, threads

    @cached_property
    def _csr(self) -> sparse.csr_array:
        values, threads = self.values, self._threads
        if not sparse.issparse(values):
            return compress(np.ascontiguousarray(values), threads)
        if values.format not in ("csr", "csc"):
            values = values.tocoo()
            data = values.data.astype(_wide(values.dtype))
            values = sparse.csr_array((data, values.coords), self.shape)
        by_gene = values.format == "csc"
        arrays = (values.data, values.indices, values.indptr)
        lines = checked(*arrays, self.shape[not by_gene], self._name, threads)
        return transpose(lines, np.arange(self.shape[1]), threads) if by_gene else lines

    def most_entries(self) -> np.ndarray:
        return np.diff(self._csr.indptr)

    def read(
        self, rows: np.ndarray, genes: np.ndarray, threads: int | None
    ) -> tuple[sparse.csr_array, np.ndarray]:
        if is_whole(genes, self.shape[1]):
            return self._csr, rows
        room = int((self._csr.indptr[rows + 1] - self._csr.indptr[rows]).sum())
        return select([(self._csr, rows)], genes, room), np.arange(len(rows))

    def blocks(self, threads: int | None) -> Iterator[Block]:
        yield np.arange(self.shape[0]), np.arange(self.shape[1]), self._csr

    def dense(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        if sparse.issparse(self.values):
            return densified(self, rows, genes)
        if is_whole(genes, self.shape[1]):
            return floats(self.values[rows])
        return floats(self.values[np.ix_(rows, genes)])


@dataclass(frozen=True)
class StackedMatrix:
    """Matrices one under another; part i's genes are the columns `columns[i]` of the whole.

    A column of -1 leaves a gene out. Genes that a part lacks are NaN in `dense`, and have no
    entries otherwise.
    """

    parts: Sequence[Matrix]
    columns: Sequence[np.ndarray]
    shape: tuple[int, int]

    @property
    def by_gene(self) -> bool:
        return any(part.by_gene for part in self.parts)

    def most_entries(self) -> np.ndarray:
        return np.concatenate([part.most_entries() for part in self.parts])

    def read(
        self, rows: np.ndarray, genes: np.ndarray, threads: int | None
    ) -> tuple[sparse.csr_array, np.ndarray]:
        pieces = []
        for part, own_rows, own_genes, _, places in self._shares(rows, genes):
            piece, positions = part.read(own_rows, own_genes, threads)
            if len(positions) < piece.shape[0]:
                piece = select([(piece, positions)], np.arange(len(places)), len(piece.data))
            in_place = is_whole(places, len(places))
            indices = piece.indices if in_place else places.take(piece.indices)
            pieces.append(csr(piece.data, indices, piece.indptr, len(genes)))
        return _stack(pieces, len(genes)), np.arange(len(rows))

    def blocks(self, threads: int | None) -> Iterator[Block]:
        for first, part, columns in zip(self._firsts, self.parts, self.columns, strict=False):
            for rows, genes, values in part.blocks(threads):
                kept = np.flatnonzero(columns[genes] >= 0)
                if len(kept) < len(genes):
                    values = select([(values, np.arange(len(rows)))], kept, len(values.data))
                yield first + rows, columns[genes[kept]], values

    def dense(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        if len(self.parts) == 1:  # Some genes of one matrix, in their order.
            return self.parts[0].dense(rows, np.flatnonzero(self.columns[0] >= 0)[genes])
        values, order = np.full((len(rows), len(genes)), np.nan), np.argsort(rows)
        for part, own_rows, own_genes, lines, places in self._shares(rows[order], genes):
            values[np.ix_(order[lines], places)] = part.dense(own_rows, own_genes)
        return values

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum([0, *(part.shape[0] for part in self.parts)])

    def _shares(
        self, rows: np.ndarray, genes: np.ndarray
    ) -> Iterator[tuple[Matrix, np.ndarray, np.ndarray, slice, np.ndarray]]:
        """Yield each part with its share of the rows and genes, and where both go in the result."""
        wanted = places_of(genes, self.shape[1] + 1)  # The last serves the columns of -1.
        cuts = np.searchsorted(rows, self._firsts)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            lines, places = slice(cuts[number], cuts[number + 1]), wanted[self.columns[number]]
            own_rows, own_genes = rows[lines] - self._firsts[number], np.flatnonzero(places >= 0)
            yield self.parts[number], own_rows, own_genes, lines, places[own_genes]


def is_whole(chosen: np.ndarray, size: int) -> bool:
    """Say whether `chosen` is every row or column, in order."""
    return len(chosen) == size and np.array_equal(chosen, np.arange(size))


def floats(values: np.ndarray) -> np.ndarray:
    """Return `values` in the smaller type of float that holds them."""
    return values.astype(_wide(values.dtype), copy=False)


def densified(matrix: Matrix, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Serve `Matrix.dense` for a matrix that is stored sparse."""
    lines, row_order = np.unique(rows, return_inverse=True)
    columns, gene_order = np.unique(genes, return_inverse=True)
    piece, positions = matrix.read(lines, columns, None)
    piece = sparse.csr_array((piece.data, piece.indices, piece.indptr), piece.shape)
    values = floats(piece[positions[row_order]].toarray())
    return values if is_whole(gene_order, len(columns)) else values[:, gene_order]


def are_counts(values: np.ndarray) -> bool:
    """Say whether all values are whole numbers from zero."""
    return values.dtype.kind in "iuf" and bool(np.all((values >= 0) & (values == np.floor(values))))


def numeric(values: np.ndarray, name: str) -> np.ndarray:
    """Return `values` in a type that the kernels take."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {values.dtype}, not numbers.")
    small = values.dtype.kind == "b" or values.dtype == np.float16
    return values.astype(np.float32 if small else values.dtype.newbyteorder("="), copy=False)


def check_indptr(indptr: np.ndarray, n_entries: int, name: str) -> None:
    """Refuse row bounds that would send a reader outside the matrix."""
    if indptr[0] != 0 or indptr[-1] > n_entries or (indptr[1:] < indptr[:-1]).any():
        raise InputError(f"{name} is corrupt: its indptr decreases or leaves the data.")


def checked(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    n_columns: int,
    name: str,
    threads: int | None,
) -> sparse.csr_array:
    """Wrap CSR arrays after refusing corrupt ones and adding up repeated entries."""
    check_indptr(indptr, min(len(data), len(indices)), name)
    data, indptr = np.ascontiguousarray(numeric(data, name)), indptr.astype(np.int64)
    indices = np.ascontiguousarray(numeric(indices, name))
    faults = in_threads(
        lambda rows: _find_fault(indptr[rows.start : rows.stop + 1], indices, n_columns),
        share(np.diff(indptr), threads),
        threads,
    )
    if _OUT_OF_RANGE in faults:
        raise InputError(f"{name} is corrupt: its indices leave the matrix.")
    if _REPEATED in faults:
        arrays = (data.astype(_wide(data.dtype)), indices.copy(), indptr)
        matrix = sparse.csr_array(arrays, (len(indptr) - 1, n_columns))
        matrix.sum_duplicates()
        data, indices, indptr = matrix.data, matrix.indices, matrix.indptr.astype(np.int64)
    return csr(data, indices, indptr, n_columns)


def select(
    pieces: Iterable[tuple[sparse.csr_array, np.ndarray]], columns: np.ndarray, room: int
) -> sparse.csr_array:
    """Stack the given rows of each piece, keeping `columns`. They hold at most `room` entries."""
    # Pages that are never written cost no memory, so ample room is free up to a point.
    indices = np.empty(min(room, 1 << 28) + 1, np.int32)
    data, new_column, bounds = np.empty(0, np.float32), None, [np.zeros(1, np.int64)]
    for piece, rows in pieces:
        if new_column is None:
            data = np.empty(len(indices), piece.dtype)
            new_column = places_of(columns, piece.shape[1])
        if not np.can_cast(piece.dtype, data.dtype):  # Its repeated entries were added up.
            data = data.astype(piece.dtype)
        used = bounds[-1][-1]
        needed = min(used + piece.indptr[-1], room) + 1
        if needed > len(data):
            data.resize(needed, refcheck=False)
            indices.resize(needed, refcheck=False)
        if len(rows):
            bounds.append(np.empty(len(rows), np.int64))
            source = (piece.indptr, piece.indices, piece.data, rows)
            _copy_rows(*source, new_column, used, bounds[-1], indices, data)
    indptr = np.concatenate(bounds)
    return csr(data[: indptr[-1]], indices[: indptr[-1]], indptr, len(columns))


def _stack(pieces: list[sparse.csr_array], n_columns: int) -> sparse.csr_array:
    if len(pieces) <= 1:
        return pieces[0] if pieces else select([], np.arange(n_columns), 0)
    data = np.concatenate([piece.data[: piece.indptr[-1]] for piece in pieces])
    indices = np.concatenate([piece.indices[: piece.indptr[-1]] for piece in pieces])
    indptr = np.concatenate([[0], *(np.diff(piece.indptr) for piece in pieces)]).cumsum()
    return csr(data, indices, indptr, n_columns)


def _wide(dtype: np.dtype) -> np.dtype:
    """Return a type of float that holds these values, and sums of them."""
    return np.result_type(dtype, np.float32)


def places_of(chosen: np.ndarray, size: int) -> np.ndarray:
    """Give each of `size` columns its place among the `chosen` ones, or -1."""
    positions = np.full(size, -1, np.int32)
    positions[chosen] = np.arange(len(chosen))
    return positions


_OUT_OF_RANGE, _REPEATED = 1, 2


@kernel
def _find_fault(indptr: np.ndarray, indices: np.ndarray, n_columns: int) -> int:
    last_seen, fault = np.zeros(n_columns, np.int64), 0
    for row in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        if start == stop:
            continue
        unsorted = False
        for entry in range(start + np.uint64(1), stop):
            unsorted |= indices[entry] <= indices[entry - np.uint64(1)]
        if unsorted or indices[start] < 0 or indices[stop - np.uint64(1)] >= n_columns:
            for entry in range(start, stop):
                if not 0 <= indices[entry] < n_columns:
                    return _OUT_OF_RANGE
                if last_seen[indices[entry]] == row + 1:
                    fault = _REPEATED
                last_seen[indices[entry]] = row + 1
    return fault


@kernel
def _copy_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    new_column: np.ndarray,
    used: int,
    out_stops: np.ndarray,
    out_indices: np.ndarray,
    out_data: np.ndarray,
) -> None:
    target = np.uint64(used)
    for line in range(len(rows)):
        for entry in range(np.uint64(indptr[rows[line]]), np.uint64(indptr[rows[line] + 1])):
            column = new_column[np.uint32(indices[entry])]
            out_indices[target], out_data[target] = column, data[entry]
            target += np.uint64(column >= 0)
        out_stops[line] = target
