"""The Bayesian reanalysis of L1000 phase II, level 4 (Qiu et al. 2020)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from signrate.errors import InputError
from signrate.io.h5ad_writer import writing
from signrate.labels import unique_ids
from signrate.progress import progress
from signrate_paper.sources.checks import positions, reading, require, tolerate
from signrate_paper.sources.l1000_design import (
    WELLS,
    Design,
    read_design,
)
from signrate_paper.sources.storing import annotate

SCORES = "Bayesian_GSE70138_Level4_ZSPC_n335465x978.h5"
PUBLISHED = {"scored_wells": 335_465, "scored_genes": 978}

_BLOCK_WELLS = 8192
# Beyond this share of unknown ids, the wells that they stand for would distort a comparison.
_MOST_UNKNOWN = 0.01
# Compound plate, cell line, time and replicate; then the well. The bead batch lies between.
_PLACE = r"^((?:[^_]+_){3}X\d+).*[:_]([A-P]\d\d)$"


def prepare(
    files: Mapping[str, Path], output: Path, *, published: bool = True, **options: Any
) -> None:
    """Write the reanalysed z-scores, with NaN for the wells that the reanalysis discarded.

    The parameters are those of `l1000.prepare`. Given the same options, the two files have the
    same rows and genes in the same order. GEO's two tables are needed, but not its matrix.
    """
    design = read_design(files, published=published, **options)
    path = files[SCORES]
    with reading(path), h5py.File(path, "r", locking=False) as file:
        wells = _well_ids(path, _text(file["colid"]), design.all_wells)
        symbols = _text(file["rowid"])
        facts = {"scored_wells": len(wells), "scored_genes": len(symbols)}
        if published:
            require(path, facts, PUBLISHED)
        scores = _gather(path, file["data"], wells, symbols, design)
    unknown = wells[~wells.isin(design.all_wells)]
    tolerate(path, unknown, len(wells), f"wells are not in {WELLS}", _MOST_UNKNOWN)
    # Each unknown id may be one of the wells that seem absent, so those do not count as discarded.
    unmatched = min(len(unknown), (~design.obs.index.isin(wells)).sum())
    facts |= {
        "unknown_wells": len(unknown),
        "unmatched_wells": unmatched,
        "discarded_wells": np.isnan(scores).all(axis=1).sum() - unmatched,
    }
    with writing(output) as store:
        store.write("X", scores)
        annotate(store, design.obs, design.var, design.facts | facts, published=published)


def _text(dataset: h5py.Dataset) -> pd.Index:
    return pd.Index(np.ravel(dataset.asstr()[()])).str.strip()


def _well_ids(path: Path, ids: pd.Index, known: pd.Index) -> pd.Index:
    """Spell the ids as GEO does, wherever only one of its wells can be meant."""
    # The authors' pipeline may put "_" for ":" before the well.
    wells = unique_ids(path, ids.str.replace(r"_([A-P]\d\d)$", r":\1", regex=True), "wells")
    ours, theirs = _by_place(wells[~wells.isin(known)]), _by_place(known[~known.isin(wells)])
    shared = ours.index.intersection(theirs.index)
    spelling = dict(zip(ours[shared], theirs[shared], strict=True))
    return pd.Index([spelling.get(well, well) for well in wells])


def _by_place(wells: pd.Index) -> pd.Series:
    """Index wells by plate and position, leaving out those that share both."""
    places = wells.str.upper().str.replace(_PLACE, r"\1:\2", regex=True)
    return pd.Series(wells, places)[~places.duplicated(keep=False)]


def _gather(
    path: Path, data: h5py.Dataset, wells: pd.Index, symbols: pd.Index, design: Design
) -> np.ndarray:
    """Place each well's scores in its row of the design, whichever way the matrix is stored."""
    shape = (len(wells), len(symbols))
    if data.shape not in (shape, shape[::-1]):
        raise InputError(f"{path} has ids for {shape} wells and genes, but data of {data.shape}.")
    columns = positions(path, symbols, design.var["symbol"], "genes")
    rows = design.obs.index.get_indexer(wells)
    scores = np.full((len(design.obs), len(columns)), np.nan, np.float32)
    with progress("Reading scores", total=len(wells)) as bar:
        for start in range(0, len(wells), _BLOCK_WELLS):
            span = slice(start, start + _BLOCK_WELLS)
            block = data[span] if data.shape == shape else data[:, span].T
            wanted = rows[span] >= 0
            values = block[wanted].take(columns, axis=1)
            scores[rows[span][wanted]] = np.where(np.isfinite(values), values, np.nan)
            bar.update(len(block))
    return scores
