"""Read the Connectivity Map's GCT (text) and GCTX (HDF5) matrices, as wells x genes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.io.files import InputFile
from signrate.io.hdf5 import DiskMatrix, open_hdf5, stored_text
from signrate.io.joining import LabelTable
from signrate.io.matrix import MemoryMatrix
from signrate.io.screen import Format, Screen
from signrate.io.table_files import explained, extent, open_text
from signrate.io.tables import numbers
from signrate.labels import as_labels, unique_ids
from signrate.settings import Settings, several

# What cmapPy reads as missing, but for 'None', which may well name the controls.
_MISSING = frozenset(
    {"", "-666", "-666.0", "na", "NA", "N/A", "#NA", "#N/A", "#N/A!", "#VALUE!", "NULL"}
    | {"nan", "-nan", "NaN", "-NaN"}
)
_MISSING_VALUE = -666


def read_gctx(path: str | Path, *, genes: Iterable[object] | None = None) -> Screen:
    """Read a GCTX file as wells x genes, with its annotations in ``obs`` and ``var``.

    Only `genes`, which are ids, and a few whole wells are ever in memory.
    """
    with open_hdf5(path) as file:
        obs, var = (_stored_annotations(path, file, what) for what in ("well", "gene"))
        stored = file["0/DATA/0/matrix"]
        if stored.shape != (len(obs), len(var)):
            raise InputError(
                f"{path}: the matrix has shape {stored.shape}, but there are ids for "
                f"{len(obs):,} wells and {len(var):,} genes."
            )
        matrix = DiskMatrix(stored, stored.shape)
    wanted = var.index if genes is None else pd.Index([str(gene) for gene in genes])
    kept = var.index.get_indexer(wanted)
    if (kept < 0).any():
        raise InputError(f"{path}: there are no genes {listing(wanted[kept < 0])}.")
    return _screen(path, obs, var.iloc[kept], matrix.dense(np.arange(len(obs)), kept))


def read_gct(path: str | Path) -> Screen:
    """Read a GCT file of version 1.2 or 1.3, optionally gzipped, in the form of `read_gctx`."""
    with explained(Path(path)), open_text(Path(path)) as file:
        lines = enumerate(file, 1)
        rows = ((n, line.rstrip("\r\n").split("\t")) for n, line in lines if line.strip())
        return _parse_gct(path, rows)


def _read(file: InputFile, settings: Settings, threads: int | None) -> Screen:
    path, is_text = str(file.path), file.suffix == ".gct"
    if file.gene_labels is None:
        return read_gct(path) if is_text else read_gctx(path)
    table = LabelTable.of(file.gene_labels, several(file.columns.get("gene")))
    if is_text:
        whole = read_gct(path)
        joined = table.join(whole.var, path)
        return replace(whole, var=joined.labels).with_genes(joined.rows >= 0)
    with open_hdf5(path) as stored:
        joined = table.join(_stored_annotations(path, stored, "gene"), path)
    var = joined.labels[joined.rows >= 0]
    return replace(read_gctx(path, genes=var.index), var=var)


def _screen(path: str | Path, obs: pd.DataFrame, var: pd.DataFrame, values: np.ndarray) -> Screen:
    for wells in np.array_split(values, 16):  # A mask of the whole could take gigabytes.
        wells[wells == _MISSING_VALUE] = np.nan
    return Screen(str(path), obs, var, MemoryMatrix(values, str(path)))


def _parse_gct(path: str | Path, numbered: Iterable[tuple[int, list[str]]]) -> Screen:
    rows = iter(numbered)
    version, sizes, header = ([_bare(cell) for cell in next(rows, (0, [""]))[1]] for _ in range(3))
    sizes = " ".join(sizes).split()
    expected = {"#1.2": 2, "#1.3": 4}.get(version[0])
    if len(sizes) != expected or not all(size.isdecimal() for size in sizes):
        raise InputError(
            f"{path}: a GCT file is tab-separated and starts with a line '#1.2' or '#1.3', then "
            "a line with its sizes."
        )
    n_genes, n_wells, gene_fields, well_fields = map(int, [*sizes, "1", "0"][:4])
    first, width = 1 + gene_fields, 1 + gene_fields + n_wells
    if extent(header) != width:
        raise InputError(f"{path}: the header has {extent(header)} cells; the sizes need {width}.")

    genes: list[list[str]] = []
    wells, values = {}, []
    filler = None
    for position, (number, row) in enumerate(rows):
        if len(row) < width or extent(row) > width:
            raise InputError(f"{path}: row {number} has {len(row)} cells; the sizes need {width}.")
        # cmapR's own sample declares more rows of annotations than it has. They can be told from
        # genes by the filler under the gene annotations; the count of genes is checked below.
        filler = row[1:first] if filler is None else filler
        if position < well_fields and not genes and row[1:first] == filler:
            wells[_bare(row[0])] = [_bare(cell) for cell in row[first:width]]
        else:
            genes.append([_bare(cell) for cell in row[:first]])
            values.append(_row_values(path, number, row[first:width], header[first:width]))
    if len(genes) != n_genes or not genes:
        raise InputError(f"{path}: there are {len(genes):,} genes, but the sizes say {n_genes:,}.")
    ids, *fields = zip(*genes, strict=True)
    obs = _annotations(path, header[first:width], wells, "well")
    var = _annotations(path, list(ids), dict(zip(header[1:first], fields, strict=True)), "gene")
    return _screen(path, obs, var, np.stack(values, axis=1))


def _bare(cell: str) -> str:
    """Remove padding, and the quotes that spreadsheets add."""
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _row_values(path: str | Path, number: int, cells: list[str], wells: list[str]) -> np.ndarray:
    try:
        return np.array(["nan" if cell in _MISSING else cell for cell in cells], dtype=float)
    except ValueError:
        pass
    try:
        texts = ["" if text in (*_MISSING, "None") else text for text in map(_bare, cells)]
        return numbers(pd.Series(texts, index=wells))
    except InputError as error:
        cause = str(error).removeprefix("column None ").replace("row ", "well ")
        raise InputError(f"{path}: row {number} {cause}") from None


def _stored_annotations(path: str | Path, file: h5py.File, what: str) -> pd.DataFrame:
    for name in ("0/DATA/0/matrix", "0/META/COL/id", "0/META/ROW/id"):
        if name not in file:
            raise InputError(f"{path}: this is not a GCTX file, as it lacks /{name}.")
    group = file["0/META/COL" if what == "well" else "0/META/ROW"]
    fields = {name: stored_text(array) for name, array in group.items()}
    return _annotations(path, fields.pop("id"), fields, what)


def _annotations(
    path: str | Path, ids: Sequence[str], fields: Mapping[str, Sequence[str]], what: str
) -> pd.DataFrame:
    """Annotations are labels, so they stay text: a well called 1E03 is not a thousand."""
    index = pd.Index(ids, dtype=object)
    # Sorting millions of hashes is several times quicker than a table of them.
    if not np.diff(np.sort(np.fromiter(map(hash, ids), np.int64))).all():
        unique_ids(path, index, f"{what} ids")
    for name, texts in fields.items():
        if len(texts) != len(index):
            raise InputError(f"{path}: {name!r} has {len(texts)} values for {len(index)} {what}s.")
    columns = {
        name: as_labels(pd.Series([None if text in _MISSING else text for text in texts]))
        for name, texts in fields.items()
    }
    return pd.DataFrame(columns, index=index)


FORMAT = Format(
    name="a GCT or GCTX file",
    read=_read,
    suffixes=(".gct", ".gctx"),
    options=("labels", "gene_labels"),
)
