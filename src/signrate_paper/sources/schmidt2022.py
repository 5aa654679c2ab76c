"""Schmidt et al. 2022 (Zenodo 5784651): CRISPR activation in T cells from two donors."""

import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from signrate.errors import InputError, listing
from signrate.io.h5ad_writer import writing
from signrate.labels import unique_ids
from signrate.progress import progress
from signrate_paper.sources.checks import compare, note, reading, unpack
from signrate_paper.sources.storing import CountRows, annotate, whole_counts

ARCHIVE = "CRISPRa-Perturb-seq.zip"
MEMBERS = {
    "restimulated": "HuTcellsCRISPRaPerturbSeq_Re-stimulated.h5Seurat",
    "resting": "HuTcellsCRISPRaPerturbSeq_Resting.h5Seurat",
}
CONTROL = "NO-TARGET"
PUBLISHED = {"targets": 69}

_DONORS = ["Donor1", "Donor2"]
_BLOCK_CELLS = 2048


def prepare(
    files: Mapping[str, Path], output: Path, *, published: bool = True, include_resting: bool = True
) -> None:
    """Write the raw counts of the cells that have a donor, with genes aligned by symbol.

    `include_resting` adds the resting cells, so that a gene filter can count them.
    """
    path = files[ARCHIVE]
    tables, row_sizes, genes = [], [], pd.Index([], dtype=object)
    with writing(output) as store:
        rows = CountRows(store, np.int32)
        for condition in MEMBERS if include_resting else ["restimulated"]:
            name = f"{MEMBERS[condition]} in {path}"
            unpacked = _extract(path, MEMBERS[condition], store.scratch)
            with reading(name), h5py.File(unpacked, "r", locking=False) as file:
                cells = _cells(name, file, condition)
                if published and condition == "restimulated":
                    compare(name, {"targets": _count_targets(cells)}, PUBLISHED)
                # The SCT assay also has counts, but those are corrected for depth.
                assay = file["assays/RNA"]
                features = unique_ids(name, assay["features"].asstr()[()], "genes")
                genes = genes.union(features, sort=False)
                columns = genes.get_indexer(features)
                row_sizes += _copy_counts(name, assay["counts"], cells, columns, rows)
            unpacked.unlink()
            tables.append(cells[cells["donor"].notna()])
        rows.finish(np.concatenate(row_sizes), len(genes))
        obs = pd.concat(tables)
        facts = {
            "cells": len(obs),
            "listed_genes": len(genes),
            "targets": _count_targets(tables[0]),
            "donors": obs["donor"].nunique(),
        }
        annotate(store, obs, pd.DataFrame({"symbol": genes}, genes), facts, published=published)


def _extract(path: Path, file_name: str, folder: Path) -> Path:
    with reading(path), zipfile.ZipFile(path) as archive:
        found = [m for m in archive.infolist() if PurePosixPath(m.filename).name == file_name]
        if len(found) != 1:
            raise InputError(f"{path} should hold one {file_name}, but has {len(found)}.")
        with archive.open(found[0]) as stream:
            return unpack(stream, folder / file_name, found[0].file_size)


def _count_targets(cells: pd.DataFrame) -> int:
    return len(set(cells["target"].dropna()) - {CONTROL})


def _column(name: str, table: h5py.Group, *spellings: str) -> np.ndarray:
    """Read a column of `meta.data`, which is a plain dataset or an R factor."""
    node = next((table[spelling] for spelling in spellings if spelling in table), None)
    if node is None:
        raise InputError(f"{name} lacks the column {spellings[0]!r}. It has {listing(table)}.")
    if isinstance(node, h5py.Dataset):
        return node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()]
    # Codes count from 1, and R's missing integer is negative.
    levels = np.array([None, *node["levels"].asstr()[()]])
    codes = np.maximum(node["values"][()], 0)
    if codes.max(initial=0) >= len(levels):
        raise InputError(f"In {name}, the factor {spellings[0]!r} has codes beyond its levels.")
    return levels[codes]


def _cells(name: str, file: h5py.File, condition: str) -> pd.DataFrame:
    table = file["meta.data"]
    cells = pd.DataFrame(
        {
            "target": _column(name, table, "gene"),
            "guide": _column(name, table, "guide_id"),
            "donor": _column(name, table, "donor"),
            "cell_type": _column(name, table, "CD4.or.CD8", "CD4_or_CD8"),
            "condition": condition,
            "n_umi": _column(name, table, "nCount_RNA").astype(float),
        },
        index=f"{condition}:" + unique_ids(name, file["cell.names"].asstr()[()], "cells"),
    )
    for column, needed in [("target", [CONTROL]), ("donor", _DONORS), ("cell_type", ["CD4"])]:
        labels = sorted(cells[column].dropna().unique())
        if absent := [label for label in needed if label not in labels]:
            raise InputError(f"{name} has no {column} {listing(absent)}, only {listing(labels)}.")
    return cells.assign(donor=cells["donor"].where(cells["donor"].isin(_DONORS)))


def _copy_counts(
    name: str, counts: h5py.Group, cells: pd.DataFrame, columns: np.ndarray, rows: CountRows
) -> list[np.ndarray]:
    """Append the cells that have a donor; return their row sizes, block by block."""
    # Genes by cells in CSC is cells by genes in CSR.
    indptr, dims = counts["indptr"][()].astype(np.int64), counts.attrs["dims"].tolist()
    if dims != [len(columns), len(cells)] or len(indptr) != len(cells) + 1:
        raise InputError(
            f"{name} names {len(columns):,} genes and {len(cells):,} cells, but its counts have "
            f"dims {dims} and {len(indptr) - 1:,} columns."
        )
    row_sizes, sums = [], []
    with progress("Reading counts", total=len(cells)) as bar:
        for start in range(0, len(cells), _BLOCK_CELLS):
            part = cells.iloc[start : start + _BLOCK_CELLS]
            edges = indptr[start : start + len(part) + 1]
            span = slice(edges[0], edges[-1])
            data = whole_counts(name, counts["data"][span])
            block = csr_array(
                (data, counts["indices"][span], edges - edges[0]), (len(part), len(columns))
            )
            block.check_format()
            sums.append(block.sum(axis=1))
            block = block[part["donor"].notna().to_numpy()]
            shape = (block.shape[0], columns.max() + 1)
            aligned = csr_array((block.data, columns[block.indices], block.indptr), shape)
            aligned.sum_duplicates()
            rows.append(aligned.indices, aligned.data)
            row_sizes.append(np.diff(aligned.indptr))
            bar.update(len(part))
    # Seurat does not always update this column when it drops genes.
    if len(odd := cells.index[np.concatenate(sums) != cells["n_umi"].to_numpy()]):
        note(f"In {name}, the counts of {listing(odd, limit=3)} do not sum to nCount_RNA.")
    return row_sizes
