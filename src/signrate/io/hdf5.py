"""Open HDF5 files, and read a matrix in one piece by piece."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py.h5z import FILTER_DEFLATE, FILTER_SHUFFLE
from isal import isal_zlib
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
from signrate.kernels import thread_count
from signrate.labels import text_of
from signrate.progress import progress
from signrate.sparse import compress, ranges, split, transpose

_PIECE = 1 << 23  # Entries read at a time.
_GAP = 1 << 13  # Unwanted entries that are quicker to read than to step over.
_SPARSE_ARRAYS = ("data", "indices")
_GZIP = [[FILTER_DEFLATE], [FILTER_SHUFFLE, FILTER_DEFLATE]]


@contextmanager
def open_hdf5(path: str | Path) -> Iterator[h5py.File]:
    """Open read-only and without a lock, so that cluster jobs can share the file."""
    import_module("hdf5plugin")  # Teaches HDF5 zstd, blosc and other compressions.
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with open_unlocked(path) as file:
            yield file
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


class _Layout(NamedTuple):
    """Each line's first entry, the longest gap that is worth reading, and `_chunk_places`."""

    indptr: np.ndarray
    gap: int
    places: list[list[int]]


class _Piece(NamedTuple):
    """Some wanted `lines`, and the ranges of lines that are read for them."""

    lines: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray

    def covered(self) -> np.ndarray:
        return ranges(self.firsts, self.lasts - self.firsts)


class DiskMatrix:
    """A dense array, or a group of sparse ones. Its lines are cells, or genes if `by_gene`."""

    def __init__(self, stored: Any, shape: tuple[int, int], *, by_gene: bool = False) -> None:
        self.shape, self.by_gene = shape, by_gene
        self._path, self._key = Path(stored.file.filename).absolute(), stored.name
        self._name = f"{stored.name.lstrip('/')} of {stored.file.filename}"
        self._is_dense = isinstance(stored, h5py.Dataset)

    @classmethod
    def of_anndata(cls, stored: Any) -> "DiskMatrix":
        """Open a matrix as anndata writes it."""
        if isinstance(stored, h5py.Dataset):
            return cls(stored, stored.shape)
        n_rows, n_genes = map(int, stored.attrs["shape"])
        by_gene = stored.attrs["encoding-type"] in ("csc_matrix", b"csc_matrix")
        return cls(stored, (n_rows, n_genes), by_gene=by_gene)

    @cached_property
    def _layout(self) -> _Layout:
        n_lines, width = self.shape[self.by_gene], self.shape[not self.by_gene]
        with open_hdf5(self._path) as file:
            stored = file[self._key]
            arrays = [stored] if self._is_dense else [stored[key] for key in _SPARSE_ARRAYS]
            # A packed chunk is unpacked whole, however little of it is wanted.
            gap = max([_GAP, *(math.prod(array.chunks) for array in arrays if _filters(array))])
            if self._is_dense:
                return _Layout(np.arange(n_lines + 1) * width, gap, [])
            indptr, n_entries = stored["indptr"][:].astype(np.int64), min(map(len, arrays))
            places = [_chunk_places(array) for array in arrays]
        if len(indptr) != n_lines + 1:
            raise InputError(f"{self._name} is corrupt: its indptr does not fit its shape.")
        check_indptr(indptr, n_entries, self._name)
        return _Layout(indptr, 0 if all(places) else gap, places)

    def most_entries(self) -> np.ndarray:
        if self.by_gene:
            return np.full(self.shape[0], self.shape[1])
        return np.diff(self._layout.indptr)

    def read(
        self, rows: np.ndarray, genes: np.ndarray, threads: int | None
    ) -> tuple[sparse.csr_array, np.ndarray]:
        lines, across = (np.sort(genes), rows) if self.by_gene else (rows, genes)
        indptr, pieces = self._layout.indptr, self._cut(lines)
        if len(pieces) == 1 and not self.by_gene and is_whole(genes, self.shape[1]):
            return self._read_piece(pieces[0])
        room = int((indptr[lines + 1] - indptr[lines]).sum())
        values = select(_ahead(self._read_piece, pieces, threads), across, room)
        if self.by_gene:
            values = transpose(values, np.searchsorted(lines, genes), threads)
        return values, np.arange(len(rows))

    def blocks(self, threads: int | None) -> Iterator[Block]:
        rows, genes = np.arange(self.shape[0]), np.arange(self.shape[1])
        pieces = self._cut(genes if self.by_gene else rows)
        read = zip(pieces, _ahead(self._read_piece, pieces, threads), strict=True)
        task = f"Checking {self._path.name}"
        for piece, (values, wanted) in progress(task, read, total=len(pieces)):
            if self.by_gene:
                yield rows, piece.lines, transpose(values, wanted, threads)
            else:
                yield piece.lines, genes, values

    def dense(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        if not self._is_dense or self.by_gene:
            return densified(self, rows, genes)
        columns = slice(None) if is_whole(genes, self.shape[1]) else genes
        order, done = np.argsort(rows), 0
        with open_hdf5(self._path) as file:
            array = file[self._key]
            values = np.empty((len(rows), len(genes)), floats(numeric(array[:0], self._name)).dtype)
            for piece in self._cut(rows[order]):
                found = _read_ranges(array, piece.firsts, piece.lasts)[:, columns]
                wanted = np.searchsorted(piece.covered(), piece.lines)
                values[order[done : done + len(wanted)]] = found[wanted]
                done += len(wanted)
        return values

    def _cut(self, lines: np.ndarray) -> list[_Piece]:
        """Cut the ascending `lines` into pieces, whose ranges run on over short gaps."""
        if not len(lines):
            return []
        indptr, gap, _ = self._layout
        skipped = indptr[lines] - np.r_[indptr[lines[0]], indptr[lines[:-1] + 1]]
        far = skipped > gap
        work = indptr[lines + 1] - indptr[lines] + np.where(far, 0, skipped.clip(0))
        pieces = []
        for part in split(work, _PIECE):
            own, opens = lines[part], np.r_[True, far[part][1:]]
            pieces.append(_Piece(own, own[opens], own[np.roll(opens, -1)] + 1))
        return pieces

    def _read_piece(self, piece: _Piece) -> tuple[sparse.csr_array, np.ndarray]:
        """Return all the lines that a piece covers, and where the wanted ones are among them."""
        indptr, covered = self._layout.indptr, piece.covered()
        wanted = np.searchsorted(covered, piece.lines)
        with open_hdf5(self._path) as file:
            stored = file[self._key]
            if self._is_dense:
                values = _read_ranges(stored, piece.firsts, piece.lasts)
                return compress(numeric(values, self._name), 1), wanted
            data, indices = (
                _read_entries(stored[key], indptr[piece.firsts], indptr[piece.lasts], places)
                for key, places in zip(_SPARSE_ARRAYS, self._layout.places, strict=True)
            )
        bounds = np.r_[0, np.cumsum(indptr[covered + 1] - indptr[covered])]
        return checked(data, indices, bounds, self.shape[not self.by_gene], self._name, 1), wanted


def _filters(array: h5py.Dataset) -> list[int]:
    properties = array.id.get_create_plist()
    return [properties.get_filter(number)[0] for number in range(properties.get_nfilters())]


def _read_ranges(array: h5py.Dataset, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return ranges of an array's first axis, end to end."""
    out, done = np.empty(((stops - starts).sum(), *array.shape[1:]), array.dtype), 0
    for start, stop in np.column_stack([starts, stops])[starts < stops].tolist():
        array.read_direct(out[done : done + stop - start], np.s_[start:stop])
        done += stop - start
    return out


def _read_entries(
    array: h5py.Dataset, starts: np.ndarray, stops: np.ndarray, places: list[int]
) -> np.ndarray:
    """As `_read_ranges`, but past HDF5 for chunks that are gzipped or have known `places`.

    HDF5 runs on one thread, and takes five times as long over cells that lie all over the file.
    """
    if not places and _filters(array) not in _GZIP:
        return _read_ranges(array, starts, stops)
    out = np.empty((stops - starts).sum(), array.dtype)
    left, size = out.view("u1").data, (array.chunks or array.shape)[0] * out.itemsize
    with Path(array.file.filename).open("rb") as stream:
        for first, last in (np.column_stack([starts, stops]) * out.itemsize).tolist():
            while first < last:
                chunk, within = divmod(first, size)
                length = min(last - first, size - within)
                if not places:
                    left[:length] = _inflate(array, chunk)[within : within + length]
                elif os.preadv(stream.fileno(), [left[:length]], places[chunk] + within) < length:
                    raise OSError(f"{array.name} is cut short")
                first, left = first + length, left[length:]
    return out


def _inflate(array: h5py.Dataset, chunk: int) -> Any:
    """Return the bytes of a chunk, by ISA-L, which is quicker than HDF5's zlib."""
    (size,), width = array.chunks, array.dtype.itemsize
    skipped_filters, packed = array.id.read_direct_chunk((chunk * size,))
    if skipped_filters:
        return array[chunk * size : (chunk + 1) * size].view("u1")
    unpacked = np.frombuffer(isal_zlib.decompress(packed, bufsize=size * width), "u1")
    if len(unpacked) != size * width:
        raise OSError(f"a chunk of {array.name} has the wrong size")
    if array.shuffle:  # All first bytes are stored first, and so on.
        return np.stack(list(unpacked.reshape(width, -1)), axis=1).ravel()
    return unpacked


def _chunk_places(array: h5py.Dataset) -> list[int]:
    """Return where each chunk starts in the file; or nothing, unless they hold plain numbers."""
    # Versions of HDF5 differ on whether a chunk's place counts the user block.
    if _filters(array) or array.dtype.kind not in "iuf" or array.file.userblock_size:
        return []
    if array.chunks is None:
        place = array.id.get_offset()
        return [place] if place and array.id.get_storage_size() else []
    chunks: list[Any] = []
    array.id.chunk_iter(chunks.append)
    complete = len(chunks) == math.ceil(len(array) / array.chunks[0])
    return [chunk.byte_offset for chunk in sorted(chunks) if complete]


def _ahead(read: Callable[[Any], Any], parts: list[Any], threads: int | None) -> Iterator[Any]:
    """Yield each part in turn, while threads read the next few."""
    workers = thread_count(threads)
    with ThreadPoolExecutor(workers) as pool:
        pending = deque(pool.submit(read, part) for part in parts[:workers])
        for part in parts[workers:]:
            pending.append(pool.submit(read, part))
            yield pending.popleft().result()
        yield from (future.result() for future in pending)
