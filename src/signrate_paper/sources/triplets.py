"""Stream a gzipped list of `gene, cell, count` lines into a CSR matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from isal import igzip
from pyarrow import csv

from signrate.errors import InputError
from signrate.io.h5ad_writer import Writer
from signrate.progress import progress
from signrate_paper.sources.checks import reading
from signrate_paper.sources.storing import CountRows

BLOCK_BYTES = 1 << 22
_COLUMNS = ["gene", "cell", "count"]
_LARGEST_COUNT = int(np.iinfo(np.uint16).max)


@dataclass(frozen=True)
class Totals:
    """What the whole file held, including the cells and genes that were left out."""

    lines: int
    largest: int
    cell_sums: np.ndarray


def copy_triplets(
    path: Path, store: Writer, keep_cell: np.ndarray, keep_gene: np.ndarray
) -> Totals:
    """Write the kept cells and genes as the store's `X`, checking every line on the way."""
    columns = (np.cumsum(keep_gene) - 1).astype(np.int32)
    cell_sums, row_sizes = np.zeros((2, len(keep_cell)), np.int64)
    rows, lines, largest, last_place = CountRows(store, np.uint16), 0, 0, -1
    with reading(path):
        for genes, cells, counts in _blocks(path):
            places = cells * np.int64(len(keep_gene)) + genes
            faults = {
                "names a gene or cell outside the annotations, which count from 1": (
                    (genes < 0)
                    | (genes >= len(keep_gene))
                    | (cells < 0)
                    | (cells >= len(keep_cell))
                ),
                "is repeated or out of order: lines must be sorted by cell and then by gene": (
                    np.diff(places, prepend=last_place) <= 0
                ),
                f"has a count outside 1 to {_LARGEST_COUNT:,}": (
                    (counts < 1) | (counts > _LARGEST_COUNT)
                ),
            }
            for fault, faulty in faults.items():
                if faulty.any():
                    raise InputError(f"Line {lines + faulty.argmax() + 1:,} of {path} {fault}.")
            kept = keep_cell[cells] & keep_gene[genes]
            rows.append(columns[genes[kept]], counts[kept].astype(np.uint16))
            starts = np.flatnonzero(np.diff(cells, prepend=-1))
            cell_sums[cells[starts]] += np.add.reduceat(counts, starts, dtype=np.int64)
            row_sizes[cells[starts]] += np.add.reduceat(kept, starts, dtype=np.int64)
            lines, largest, last_place = lines + len(cells), max(largest, counts.max()), places[-1]
    rows.finish(row_sizes[keep_cell], int(keep_gene.sum()))
    return Totals(lines, int(largest), cell_sums)


def _blocks(path: Path) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the genes and cells, counted from 0, and the counts of many lines at a time."""
    options = (
        csv.ReadOptions(column_names=_COLUMNS, block_size=BLOCK_BYTES),
        csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=dict.fromkeys(_COLUMNS, pa.int32()), null_values=[]),
    )
    with (
        path.open("rb") as packed,
        igzip.open(packed) as text,
        progress("Reading counts", total=path.stat().st_size, unit="B") as bar,
    ):
        for batch in csv.open_csv(text, *options):
            genes, cells, counts = (column.to_numpy() for column in batch.columns)
            bar.update(packed.tell() - bar.n)
            yield genes - 1, cells - 1, counts
