"""Read a matrix in an HDF5 file piece by piece.

HDF5 reads under a lock that stops every other thread, and inflates gzip slowly. So it is only
asked where an array's chunks lie. They are then read as plain bytes, and inflated with ISA-L.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from h5py.h5z import FILTER_DEFLATE, FILTER_SHUFFLE
from isal import isal_zlib
from numba import types
from scipy import sparse

from signrate.errors import InputError
from signrate.io.matrix import (
    Block,
    check_indptr,
    checked,
    densified,
    floats,
    is_whole,
    numeric,
    select,
)
from signrate.kernels import in_threads, kernel, thread_count
from signrate.labels import text_of
from signrate.progress import progress
from signrate.sparse import compress, split, transpose

_PIECE = 1 << 21  # Entries read at a time.
_GAP = 1 << 12  # Unwanted entries that are quicker to read than to step over.
_UNPACKED_HERE = [[], [FILTER_DEFLATE], [FILTER_SHUFFLE, FILTER_DEFLATE]]


@contextmanager
def open_hdf5(path: str | Path) -> Iterator[h5py.File]:
    """Open read-only and without a lock, so that cluster jobs can share the file."""
    import_module("hdf5plugin")  # Teaches HDF5 zstd, blosc and other compressions.
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    with _reading(path), open_unlocked(path) as file:
        yield file


@contextmanager
def _reading(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (OSError, isal_zlib.error) as error:  # type: ignore[misc]  # Its stub is wrong.
        raise InputError(f"{path} cannot be read as an HDF5 file: {error}") from error


def open_unlocked(path: str | Path) -> h5py.File:
    """Open without HDF5's buffers, which would read the whole matrix to serve a few columns."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_file_locking(False, ignore_when_disabled=False)
    access.set_cache(0, 0, 0, 0.0)
    access.set_sieve_buf_size(0)
    try:
        return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access))
    except OSError as error:
        if "locking flag" not in str(error):
            raise
    return h5py.File(path, "r")  # This process has it open already, as for a backed AnnData.


def stored_text(array: h5py.Dataset) -> list[str]:
    """Return an array of names or numbers as text, which is empty for NaN."""
    if h5py.check_string_dtype(array.dtype):
        return [text.strip() for text in array.asstr("utf-8", "replace")[()].ravel()]
    return ["" if np.isnan(value) else text_of(value) for value in array[()].ravel()]


class StoredArray:
    """An array that is read in ranges of its first axis, at least `grain` values at a time."""

    def __init__(self, array: h5py.Dataset) -> None:
        self.path, self.key = Path(array.file.filename).absolute(), array.name
        self.shape, self.dtype = array.shape, array.dtype
        properties = array.id.get_create_plist()
        self._filters = [properties.get_filter(n)[0] for n in range(properties.get_nfilters())]
        self.grain = math.prod(array.chunks) if self._filters else 1
        self._chunk_rows = (array.chunks or array.shape)[0]
        self._row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
        self._chunks = np.array(self._find_chunks(array), np.int64)
        self.bypasses_hdf5 = len(self._chunks) > 0

    def _find_chunks(self, array: h5py.Dataset) -> list[tuple[int, int]]:
        """Return each chunk's place and size in the file, or nothing if HDF5 must do the work."""
        if self._filters not in _UNPACKED_HERE or self.dtype.kind not in "iuf" or not array.size:
            return []
        if array.chunks is None:
            place = array.id.get_offset()
            return [(place, array.nbytes)] if place and array.id.get_storage_size() else []
        # Versions of HDF5 differ on whether a chunk's place counts the user block.
        if array.chunks[1:] != array.shape[1:] or array.file.userblock_size:
            return []
        found: list[Any] = []
        array.id.chunk_iter(found.append)
        complete = len(found) == math.ceil(len(array) / self._chunk_rows)
        if not complete or any(chunk.filter_mask for chunk in found):
            return []
        return [(chunk.byte_offset, chunk.size) for chunk in sorted(found)]

    def read(
        self, starts: np.ndarray, stops: np.ndarray, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the ranges end to end, in `out` if it is given."""
        if out is None:
            out = np.empty((int((stops - starts).sum()), *self.shape[1:]), self.dtype)
        if self.bypasses_hdf5:
            ranges = np.column_stack([starts, stops]).astype(np.int64) * self._row_bytes
            with _reading(self.path), self.path.open("rb") as stream:
                self._read_bytes(stream, ranges, out.reshape(-1).view(np.uint8))
            return out
        with open_hdf5(self.path) as file:
            array, done = file[self.key], 0
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
                out[done : done + stop - start] = array[start:stop]
                done += stop - start
        return out

    def _read_bytes(self, stream: BinaryIO, ranges: np.ndarray, out: np.ndarray) -> None:
        size = self._chunk_rows * self._row_bytes
        if not self._filters:
            if not _read_unpacked(stream.fileno(), self._chunks, size, ranges, out):
                raise OSError(f"{self.key} is cut short, or its disk failed")
            return
        inflated_number, inflated, done = -1, out, 0
        for first, last in ranges[ranges[:, 0] < ranges[:, 1]].tolist():
            for number in range(first // size, (last - 1) // size + 1):
                if number != inflated_number:
                    inflated_number, inflated = number, self._inflate(stream, number, size)
                wanted = inflated[max(first - number * size, 0) : last - number * size]
                out[done : done + len(wanted)] = wanted
                done += len(wanted)

    def _inflate(self, stream: BinaryIO, number: int, size: int) -> np.ndarray:
        place, stored_size = self._chunks[number].tolist()
        stream.seek(place)
        values = np.frombuffer(isal_zlib.decompress(stream.read(stored_size), bufsize=size), "u1")
        if len(values) != size:
            raise OSError(f"a chunk of {self.key} has the wrong size")
        if FILTER_SHUFFLE in self._filters:  # All first bytes are stored first, and so on.
            return np.stack(list(values.reshape(self.dtype.itemsize, -1)), axis=1).ravel()
        return values


_pread: Any = types.ExternalFunction(
    "pread", types.intp(types.intc, types.uintp, types.uintp, types.int64)
)


@kernel
def _read_unpacked(
    descriptor: int, chunks: np.ndarray, size: int, ranges: np.ndarray, out: np.ndarray
) -> bool:
    """Read ranges of bytes from chunks of `size`, and say whether all came.

    A screen's cells lie in no order, so there is a read for each. In Python, threads would spend
    their time handing one another the GIL.
    """
    done = 0
    for line in range(len(ranges)):
        first, last = ranges[line, 0], ranges[line, 1]
        while first < last:
            number, within = divmod(first, size)
            wanted = min(last - first, size - within, len(out) - done)
            got = _pread(descriptor, out[done:].ctypes.data, wanted, chunks[number, 0] + within)
            if got <= 0:
                return False
            first, done = first + got, done + got
    return True


class DiskMatrix:
    """A dense array, or a group of sparse ones. Its lines are cells, or genes if `by_gene`."""

    def __init__(self, stored: Any, shape: tuple[int, int], *, by_gene: bool = False) -> None:
        self.shape, self.by_gene = shape, by_gene
        self._path, self._key = Path(stored.file.filename).absolute(), stored.name
        self._name = f"{stored.name.lstrip('/')} of {stored.file.filename}"
        self._is_dense = isinstance(stored, h5py.Dataset)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, list[StoredArray]]:
        """Return where each line's entries start, and the arrays that hold them."""
        n_lines, width = self.shape[self.by_gene], self.shape[not self.by_gene]
        with open_hdf5(self._path) as file:
            stored = file[self._key]
            if self._is_dense:
                return np.arange(n_lines + 1) * width, [StoredArray(stored)]
            indptr = stored["indptr"][:].astype(np.int64)
            arrays = [StoredArray(stored["data"]), StoredArray(stored["indices"])]
        if len(indptr) != n_lines + 1:
            raise InputError(f"{self._name} is corrupt: its indptr does not fit its shape.")
        check_indptr(indptr, min(array.shape[0] for array in arrays), self._name)
        return indptr, arrays

    def read(
        self, rows: np.ndarray, genes: np.ndarray, threads: int | None
    ) -> tuple[sparse.csr_array, np.ndarray]:
        lines, across = (np.sort(genes), rows) if self.by_gene else (rows, genes)
        indptr, arrays = self._layout
        lengths = indptr[lines + 1] - indptr[lines]
        # HDF5 would unpack a chunk anew for each of many small ranges.
        is_direct = not self._is_dense and all(array.bypasses_hdf5 for array in arrays)
        if is_direct and is_whole(across, self.shape[not self.by_gene]):
            values = self._whole_lines(lines, lengths, threads)
        else:
            pieces = ((piece, wanted) for _, piece, wanted in self._pieces(lines, threads))
            values = select(pieces, across, int(lengths.sum()))
        if self.by_gene:
            values = transpose(values, np.searchsorted(lines, genes), threads)
        return values, np.arange(len(rows))

    def blocks(self, threads: int | None) -> Iterator[Block]:
        rows, genes = np.arange(self.shape[0]), np.arange(self.shape[1])
        lines = genes if self.by_gene else rows
        with progress(f"Checking {self._path.name}", total=len(lines)) as bar:
            for covered, piece, wanted in self._pieces(lines, threads):
                if self.by_gene:
                    yield rows, covered, transpose(piece, wanted, threads)
                else:
                    yield covered, genes, piece
                bar.update(len(covered))

    def dense(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        if not self._is_dense or self.by_gene:
            return densified(self, rows, genes)
        array = self._layout[1][0]
        dtype = floats(numeric(np.empty(0, array.dtype), self._name)).dtype
        values, order = np.empty((len(rows), len(genes)), dtype), np.argsort(rows)
        columns = slice(None) if is_whole(genes, self.shape[1]) else genes
        for part, firsts, lasts in self._ranges(rows[order], _GAP):
            wanted = np.searchsorted(_covered(firsts, lasts), rows[order[part]])
            values[order[part]] = array.read(firsts, lasts)[:, columns][wanted]
        return values

    def _ranges(self, lines: np.ndarray, gap: int) -> list[tuple[slice, np.ndarray, np.ndarray]]:
        """Cut `lines` into pieces, each with the ranges of lines to read for it.

        A range runs on over unwanted lines that hold up to `gap` entries.
        """
        if not len(lines):
            return []
        indptr, arrays = self._layout
        skipped = indptr[lines] - np.r_[0, indptr[lines[:-1] + 1]]
        far = skipped > (max(gap, *(array.grain for array in arrays)) if gap else 0)
        work = indptr[lines + 1] - indptr[lines] + np.where(far, 0, skipped.clip(0))
        ranges = []
        for part in split(work, _PIECE):
            opens = np.r_[True, far[part][1:]]
            ranges.append((part, lines[part][opens], lines[part][np.roll(opens, -1)] + 1))
        return ranges

    def _whole_lines(
        self, lines: np.ndarray, lengths: np.ndarray, threads: int | None
    ) -> sparse.csr_array:
        """Read lines straight into the result, with no copy."""
        indptr, arrays = self._layout
        bounds = np.r_[0, np.cumsum(lengths)]
        data, indices = (np.empty(bounds[-1], array.dtype) for array in arrays)

        def fill(piece: tuple[slice, np.ndarray, np.ndarray]) -> None:
            part, firsts, lasts = piece
            for array, out in zip(arrays, (data, indices), strict=True):
                array.read(
                    indptr[firsts], indptr[lasts], out[bounds[part.start] : bounds[part.stop]]
                )

        in_threads(fill, self._ranges(lines, 0), threads)
        return checked(data, indices, bounds, self.shape[not self.by_gene], self._name, threads)

    def _pieces(
        self, lines: np.ndarray, threads: int | None
    ) -> Iterator[tuple[np.ndarray, sparse.csr_array, np.ndarray]]:
        """Yield the lines that a piece covers, the piece, and where the wanted lines are in it."""
        indptr, arrays = self._layout

        def read(piece: tuple[slice, np.ndarray, np.ndarray]) -> Any:
            part, firsts, lasts = piece
            covered = _covered(firsts, lasts)
            if self._is_dense:
                values = compress(numeric(arrays[0].read(firsts, lasts), self._name), 1)
            else:
                data, indices = (array.read(indptr[firsts], indptr[lasts]) for array in arrays)
                bounds = np.r_[0, np.cumsum(indptr[covered + 1] - indptr[covered])]
                values = checked(data, indices, bounds, self.shape[not self.by_gene], self._name, 1)
            return covered, values, np.searchsorted(covered, lines[part])

        return _ahead(read, self._ranges(lines, _GAP), threads)


def _covered(firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    sizes = lasts - firsts
    return np.repeat(lasts - sizes.cumsum(), sizes) + np.arange(sizes.sum())


def _ahead(read: Callable[[Any], Any], parts: list[Any], threads: int | None) -> Iterator[Any]:
    """Yield each part in turn, while threads read the next few."""
    workers = thread_count(threads)
    with ThreadPoolExecutor(workers) as pool:
        pending = deque(pool.submit(read, part) for part in parts[:workers])
        for part in parts[workers:]:
            pending.append(pool.submit(read, part))
            yield pending.popleft().result()
        yield from (future.result() for future in pending)
