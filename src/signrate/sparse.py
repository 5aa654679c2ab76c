"""Convert between matrix layouts on several threads, which SciPy does on one."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from signrate.kernels import in_threads, kernel, thread_count


def split(work: np.ndarray, size: float) -> list[slice]:
    """Cut a sequence into slices that each hold about `size` of its work."""
    part = (np.cumsum(work) - work / 2) // max(size, 1)
    cuts = [0, *(np.flatnonzero(np.diff(part)) + 1).tolist(), len(work)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def share(work: np.ndarray, threads: int | None, least: int = 1 << 18) -> list[slice]:
    """Cut a sequence into a slice per thread, but none with under about `least` of its work."""
    return split(work, max((work.sum() + 1) / thread_count(threads), least))


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the numbers of several ranges, end to end."""
    return np.repeat(starts + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())


def csr(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_columns: int
) -> sparse.csr_array:
    """Wrap arrays without SciPy's checks, which copy both index arrays to one type."""
    matrix = sparse.csr_array((len(indptr) - 1, n_columns), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, indptr
    return matrix


def transpose(matrix: sparse.csr_array, rows: np.ndarray, threads: int | None) -> sparse.csr_array:
    """Return `matrix[rows].T` in CSR form."""
    starts = matrix.indptr[rows].astype(np.uint64)
    stops = matrix.indptr[rows + 1].astype(np.uint64)
    parts = list(enumerate(share((stops - starts).astype(np.int64), threads)))
    counts = np.zeros((len(parts), matrix.shape[1]), np.uint64)
    in_threads(
        lambda part: _count_columns(
            starts[part[1]], stops[part[1]], matrix.indices, counts[part[0]]
        ),
        parts,
        threads,
    )
    indptr = np.zeros(matrix.shape[1] + 1, np.int64)
    np.cumsum(counts.sum(axis=0), out=indptr[1:])
    cursors = indptr[:-1].astype(np.uint64) + counts.cumsum(axis=0) - counts
    data, indices = np.empty(indptr[-1], matrix.dtype), np.empty(indptr[-1], np.int32)

    def scatter(part: tuple[int, slice]) -> None:
        number, lines = part
        source = (starts[lines], stops[lines], lines.start, matrix.indices, matrix.data)
        _scatter(*source, cursors[number], indices, data)

    in_threads(scatter, parts, threads)
    return csr(data, indices, indptr, len(rows))


def compress(dense: np.ndarray, threads: int | None) -> sparse.csr_array:
    """Return a dense matrix in CSR form."""
    parts = share(np.full(len(dense), dense.shape[1]), threads)
    indptr = np.zeros(len(dense) + 1, np.int64)
    in_threads(lambda rows: _count_nonzeros(dense[rows], indptr[1:][rows]), parts, threads)
    np.cumsum(indptr, out=indptr)
    data, indices = np.empty(indptr[-1], dense.dtype), np.empty(indptr[-1], np.int32)
    in_threads(lambda rows: _pack(dense[rows], indptr[rows.start :], indices, data), parts, threads)
    return csr(data, indices, indptr, dense.shape[1])


@kernel
def _count_columns(
    starts: np.ndarray, stops: np.ndarray, indices: np.ndarray, counts: np.ndarray
) -> None:
    for row in range(len(starts)):
        for entry in range(starts[row], stops[row]):
            counts[np.uint32(indices[entry])] += np.uint64(1)


@kernel
def _scatter(
    starts: np.ndarray,
    stops: np.ndarray,
    first_row: int,
    indices: np.ndarray,
    data: np.ndarray,
    cursors: np.ndarray,
    out_indices: np.ndarray,
    out_data: np.ndarray,
) -> None:
    for row in range(len(starts)):
        for entry in range(starts[row], stops[row]):
            column = np.uint32(indices[entry])
            target = cursors[column]
            out_indices[target], out_data[target] = first_row + row, data[entry]
            cursors[column] = target + np.uint64(1)


@kernel
def _count_nonzeros(dense: np.ndarray, counts: np.ndarray) -> None:
    for row in range(dense.shape[0]):
        count = 0
        for column in range(dense.shape[1]):
            count += dense[row, column] != 0
        counts[row] = count


@kernel
def _pack(dense: np.ndarray, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> None:
    for row in range(dense.shape[0]):
        target, stop, column = np.uint64(indptr[row]), np.uint64(indptr[row + 1]), np.uint64(0)
        while target < stop:  # Always writing, and advancing only past non-zeros, needs no branch.
            value = dense[row, column]
            indices[target], data[target] = column, value
            target += np.uint64(value != 0)
            column += np.uint64(1)


def adder(
    groups: np.ndarray,
    columns: np.ndarray,
    shape: tuple[int, int] | None = None,
    weights: ArrayLike = 1,
) -> sparse.csr_array:
    """Return the float32 matrix that adds the weighted `columns` of each group."""
    # Repeats are summed in float64, so that their order does not show in the result.
    values = np.broadcast_to(np.asarray(weights, float), groups.shape)
    return sparse.csr_array((values, (groups, columns)), shape).astype(np.float32)
