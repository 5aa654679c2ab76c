"""Stream a gzipped list of `gene, cell, count` lines into a CSR matrix."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal import igzip

from signrate.errors import InputError
from signrate.io.h5ad_writer import CountRows, Writer
from signrate.kernels import kernel
from signrate.progress import progress
from signrate_paper.sources.checks import reading

BLOCK_BYTES = 1 << 22
_LONGEST_LINE = 64
_SHORTEST_LINE = len("1\t1\t1\n")
_TAB, _NEWLINE, _ZERO = b"\t\n0"
_LARGEST_COUNT = int(np.iinfo(np.uint16).max)
_MALFORMED, _OUTSIDE, _UNSORTED, _BAD_COUNT = 1, 2, 3, 4
_FAULTS = {
    _MALFORMED: "is not three tab-separated whole numbers",
    _OUTSIDE: "names a gene or cell outside the annotations, which count from 1",
    _UNSORTED: "is repeated or out of order: lines must be sorted by cell and then by gene",
    _BAD_COUNT: f"has a count outside 1 to {_LARGEST_COUNT:,}",
}
_TALLY = np.dtype([(name, np.int64) for name in ["lines", "largest", "cell", "gene"]])


@dataclass(frozen=True)
class Totals:
    """What the whole file held, including the cells and genes that were left out."""

    lines: int
    largest: int
    cell_sums: np.ndarray


@kernel
def _number(text: np.ndarray, start: int, separator: int) -> tuple[int, int]:
    """Return the number at `start`, or -1, and where the next begins. A newline stops it."""
    value, at = 0, start
    while True:
        # An unsigned index spares Numba's test for negative ones.
        digit = np.int64(text[np.uint64(at)]) - _ZERO
        if np.uint64(digit) > np.uint64(9):
            break
        value = value * 10 + int(digit)
        at += 1
    if digit + _ZERO != separator or not 0 < at - start < 19:
        return -1, at
    return value, at + 1


@kernel
def _parse(
    text: np.ndarray,
    columns: np.ndarray,
    keep_cell: np.ndarray,
    tally: np.ndarray,
    cell_sums: np.ndarray,
    row_sizes: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> tuple[int, int]:
    """Parse whole lines; return how many entries were kept, and a fault or 0."""
    seen = tally[0]
    lines, largest, last_cell, last_gene = seen.lines, seen.largest, seen.cell, seen.gene
    at = kept = fault = 0
    while at < len(text):
        lines += 1
        gene, at = _number(text, at, _TAB)
        cell, at = _number(text, at, _TAB) if gene >= 0 else (-1, at)
        count, at = _number(text, at, _NEWLINE) if cell >= 0 else (-1, at)
        if count < 0:
            fault = _MALFORMED
        elif not (1 <= gene <= len(columns) and 1 <= cell <= len(keep_cell)):
            fault = _OUTSIDE
        elif cell < last_cell or (cell == last_cell and gene <= last_gene):
            fault = _UNSORTED
        elif not 1 <= count <= _LARGEST_COUNT:
            fault = _BAD_COUNT
        if fault:
            break
        last_cell, last_gene, largest = cell, gene, max(largest, count)
        cell_sums[cell - 1] += count
        if keep_cell[cell - 1] and columns[gene - 1] >= 0:
            indices[kept], data[kept] = columns[gene - 1], count
            row_sizes[cell - 1] += 1
            kept += 1
    seen.lines, seen.largest, seen.cell, seen.gene = lines, largest, last_cell, last_gene
    return kept, fault


def _blocks(path: Path) -> Iterator[np.ndarray]:
    """Yield the inflated text in blocks that each end with a newline."""
    with (
        path.open("rb") as packed,
        igzip.open(packed) as file,
        progress("Reading counts", total=path.stat().st_size, unit="B") as bar,
    ):
        while True:
            block = np.empty(BLOCK_BYTES + _LONGEST_LINE + 1, np.uint8)
            size = file.readinto(block[:BLOCK_BYTES])
            if not size:
                return
            rest = np.frombuffer(file.readline(_LONGEST_LINE), np.uint8)
            block[size : size + len(rest)] = rest
            size += len(rest)
            block[size] = _NEWLINE
            bar.update(packed.tell() - bar.n)
            yield block[: size + (block[size - 1] != _NEWLINE)]


def _ahead(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Make each block on another thread while the previous one is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def copy_triplets(
    path: Path, store: Writer, keep_cell: np.ndarray, keep_gene: np.ndarray
) -> Totals:
    """Write the kept cells and genes as the store's `X`, checking every line on the way."""
    columns = np.where(keep_gene, np.cumsum(keep_gene) - 1, -1).astype(np.int32)
    keep_cell = np.array(keep_cell, bool)
    tally = np.zeros(1, _TALLY)
    cell_sums, row_sizes = np.zeros((2, len(keep_cell)), np.int64)
    capacity = (BLOCK_BYTES + _LONGEST_LINE) // _SHORTEST_LINE + 1
    indices, data = np.empty(capacity, np.int32), np.empty(capacity, np.uint16)
    rows = CountRows(store, np.uint16)
    with reading(path):
        for text in _ahead(_blocks(path)):
            kept, fault = _parse(
                text, columns, keep_cell, tally, cell_sums, row_sizes, indices, data
            )
            if fault:
                raise InputError(f"Line {tally['lines'][0]:,} of {path} {_FAULTS[fault]}.")
            rows.append(indices[:kept], data[:kept])
    rows.finish(row_sizes[keep_cell], int(keep_gene.sum()))
    return Totals(int(tally["lines"][0]), int(tally["largest"][0]), cell_sums)
