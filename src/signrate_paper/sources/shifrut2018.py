"""Shifrut et al. 2018 (GEO GSE119450): CRISPR knockouts in T cells from two donors."""

import io
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

import numpy as np
import pandas as pd
from isal import igzip
from scipy import sparse

from signrate.errors import InputError, listing
from signrate.io.h5ad_writer import writing
from signrate.io.matrix import MemoryMatrix
from signrate.io.tenx import read_tenx
from signrate.labels import unique_ids
from signrate.progress import progress
from signrate_paper.sources.checks import compare, reading, require, unpack
from signrate_paper.sources.storing import CountRows, annotate, whole_counts


@dataclass(frozen=True)
class Sample:
    """One sequencing library, and its two members of the archive."""

    donor: str
    condition: str
    matrix: str
    guides: str


ARCHIVE = "GSE119450_RAW.tar"
CONTROL = "NonTarget"
SAMPLES = {
    name: Sample(
        donor=name[:2],
        condition="stimulated" if name.endswith("S") else "unstimulated",
        matrix=f"GSM{3375483 + number}_{name}_matrix.tar.gz",
        guides=f"GSM{3375487 + number}_{name}_CellBC_sgRNA.csv.gz",
    )
    for number, name in enumerate(["D1N", "D1S", "D2N", "D2S"])
}
PUBLISHED = {
    "listed_genes": 33_694,
    "cells_D1N": 11_105,
    "cells_D1S": 15_829,
    "cells_D2N": 11_486,
    "cells_D2S": 13_816,
}
# These also depend on how the guide calls are joined to the cells.
REPORTED = {"assigned_cells": 25_094, "control_cells": 3_541, "targets": 20}

_MATRIX_PARTS = ["matrix.mtx", "genes.tsv", "barcodes.tsv"]


def prepare(
    files: Mapping[str, Path],
    output: Path,
    *,
    published: bool = True,
    include_unassigned: bool = True,
) -> None:
    """Write the raw counts of all four samples, one sample at a time.

    `include_unassigned` keeps the cells without a guide call, so that a gene filter can count
    them. Their target is missing: they are never controls.
    """
    path = files[ARCHIVE]
    tables, row_sizes, genes = [], [], None
    facts: dict[str, int] = {}
    with writing(output) as store, progress("Reading samples", total=len(SAMPLES)) as bar:
        rows = CountRows(store, np.int32)
        for name, sample in SAMPLES.items():
            counts, listed, barcodes = _read_matrix(path, sample.matrix, store.scratch)
            genes = listed if genes is None else genes
            if not listed.equals(genes):
                raise InputError(
                    f"{sample.matrix} in {path} has other genes than the first sample."
                )
            # Barcodes recur in other samples, so the join is made within each.
            cells = _read_guides(path, sample.guides, barcodes).set_axis(f"{name}:" + barcodes)
            facts |= {"listed_genes": len(genes), f"cells_{name}": len(cells)}
            if not include_unassigned:
                called = cells["target"].notna().to_numpy()
                cells, counts = cells[called], counts[called]
            rows.append(counts.indices, counts.data)
            row_sizes.append(np.diff(counts.indptr))
            tables.append(cells.assign(donor=sample.donor, condition=sample.condition))
            bar.update()
        rows.finish(np.concatenate(row_sizes), len(listed))
        obs = pd.concat(tables)
        facts |= {
            "assigned_cells": obs["target"].notna().sum(),
            "control_cells": (obs["target"] == CONTROL).sum(),
            "targets": len(set(obs["target"].dropna()) - {CONTROL}),
        }
        if published:
            require(path, facts, PUBLISHED)
            compare(path, facts, REPORTED)
        facts |= {"cells": len(obs), "donors": obs["donor"].nunique()}
        annotate(store, obs, listed, facts, published=published)


def _member(name: object, archive: tarfile.TarFile, file_name: str) -> IO[bytes]:
    for member in archive:
        if PurePosixPath(member.name).name == file_name and (stream := archive.extractfile(member)):
            return stream
    raise InputError(f"{name} lacks {file_name}. It has {listing(archive.getnames())}.")


def _inflate(path: Path, file_name: str) -> io.BytesIO:
    with tarfile.open(path) as archive:
        return io.BytesIO(igzip.decompress(_member(path, archive, file_name).read()))


def _read_matrix(
    path: Path, file_name: str, scratch: Path
) -> tuple[sparse.csr_matrix, pd.DataFrame, pd.Index]:
    """Unpack one sample into a folder of its own, as the parts have the same names in all."""
    name, folder = f"{file_name} in {path}", scratch / file_name
    folder.mkdir()
    with reading(name), tarfile.open(fileobj=_inflate(path, file_name)) as archive:
        for part in _MATRIX_PARTS:
            unpack(_member(name, archive, part), folder / part)
    data = read_tenx(folder)
    shutil.rmtree(folder)
    counts = cast(MemoryMatrix, data.matrix).values
    counts.sum_duplicates()
    counts.data = whole_counts(name, counts.data)
    return counts, data.var, data.obs.index


def _read_guides(path: Path, file_name: str, barcodes: pd.Index) -> pd.DataFrame:
    """Return the target and guide of each barcode, missing where none was called."""
    name = f"{file_name} in {path}"
    with reading(name):
        calls = pd.read_csv(_inflate(path, file_name), usecols=["Cell.BC", "gRNA.ID"], dtype=str)
    guide = calls["gRNA.ID"].set_axis(unique_ids(name, calls["Cell.BC"], "barcodes"))
    # The third field, not the last: a control is "ES.sg42.NonTarget.CTRL125".
    target = guide.str.split(".").str[2]
    if (odd := target.isna()).any():
        raise InputError(f"{name} has guides that name no target: {listing(guide[odd].unique())}.")
    cells = pd.DataFrame({"target": target, "guide": guide})
    cells = cells.reindex(barcodes.str.removesuffix("-1"))
    if not (cells["target"] == CONTROL).any():
        raise InputError(f"{name} gives no {CONTROL} guide to any barcode of the matrix.")
    return cells
