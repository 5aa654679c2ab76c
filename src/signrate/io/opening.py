"""Open whatever an analysis reads as one screen.

A format reads each file. Everything after that is the same for all: labels are joined, columns
take the analysis's names, features that are not genes are left out, and the files are stacked.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.errors import InputError, nearest
from signrate.io import h5ad
from signrate.io.features import with_genes_named, with_only_genes
from signrate.io.files import (
    OPTIONS,
    SCORE_KEYS,
    InputFile,
    list_inputs,
    replicate_column,
)
from signrate.io.formats import format_of
from signrate.io.guide_calls import with_guides
from signrate.io.h5ad_writer import CountRows, writing
from signrate.io.hdf5 import open_hdf5
from signrate.io.joining import Labeller
from signrate.io.many_guides import with_calls
from signrate.io.matrix import MemoryMatrix
from signrate.io.screen import Format, Screen
from signrate.io.stacking import CellRecord, Stack
from signrate.io.tables import column, find_column, numbers
from signrate.io.wide_tables import fitting_names
from signrate.labels import as_labels
from signrate.progress import progress
from signrate.settings import Settings

_ROWS_AT_A_TIME = 20_000
_RECORDED = ("name", "simulated", "notes", "skipped", "least_umis")


def open_screen(data: Any, settings: Settings, threads: int | None = None) -> Screen:
    """Open a screen: its labels now, and a matrix in an HDF5 file only when it is needed.

    `data` is an AnnData, a MuData, a DataFrame, or anything that `path` may be. None means
    `settings.path`.
    """
    stack = Stack(settings)
    for screen in _read_files(settings.path if data is None else data, settings, threads):
        stack.add(screen)
    return stack.whole()


def convert(settings: Settings, output: str | Path) -> None:
    """Write the counts in `settings.path` as one h5ad, holding one file in memory at a time."""
    stack, sizes = Stack(settings), []
    with writing(output) as out:
        counts = CountRows(out, np.int32)
        for screen in _read_files(settings.path, settings, None):
            no_values = MemoryMatrix(sparse.coo_array(screen.matrix.shape), screen.name)
            sizes += _append_counts(counts, screen, stack.add(replace(screen, matrix=no_values)))
            del screen
        counts.finish(np.concatenate(sizes), stack.n_genes)
        whole = stack.whole()
        out.write("obs", _storable(whole.obs))
        out.write("var", _storable(whole.var))
        if whole.measured is not None:
            out.write("varm", {"measured": _storable(whole.measured)})
        out.write("uns", {"signrate": json.dumps({key: getattr(whole, key) for key in _RECORDED})})
        if whole.calls is not None:
            out.write("uns/calls", {name: own.values for name, own in whole.calls.items()})


def open_converted(path: str | Path, settings: Settings, threads: int | None = None) -> Screen:
    """Open what `convert` wrote, as the screen that `open_screen` would give."""
    screen = h5ad.FORMAT.read(InputFile(str(path), ".h5ad", Path(path)), settings, threads)
    with open_hdf5(path) as file:
        record = json.loads(h5ad.read_element(file["uns/signrate"]))
        if "varm/measured" in file:
            record["measured"] = _restored(h5ad.read_frame(file["varm/measured"]))
        if "uns/calls" in file:
            record["calls"] = pd.DataFrame(h5ad.read_element(file["uns/calls"]))
    record["skipped"] = [tuple(entry) for entry in record["skipped"]]
    return replace(screen, obs=_restored(screen.obs), var=_restored(screen.var), **record)


def _append_counts(counts: CountRows, screen: Screen, places: np.ndarray) -> list[np.ndarray]:
    """Append a file's rows, and return how many entries each has."""
    n_rows, n_genes = screen.matrix.shape
    sizes, step = [], n_rows if screen.matrix.by_gene else _ROWS_AT_A_TIME
    for start in range(0, n_rows, step):
        rows = np.arange(start, min(start + step, n_rows))
        values, found = screen.matrix.read(rows, np.arange(n_genes), None)
        bounds = values.indptr[found[0] : found[-1] + 2]
        entries = slice(bounds[0], bounds[-1])
        counts.widen(values.dtype)
        counts.append(places.astype(np.int32)[values.indices[entries]], values.data[entries])
        sizes.append(np.diff(bounds))
    return sizes


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes a slash in a name for a subgroup, and needs one type in a column."""
    columns = {
        quote(str(name), safe=" :") or "%": (
            as_labels(values) if values.dtype == object else values.array
        )
        for name, values in table.items()
    }
    return pd.DataFrame(columns, index=table.index.rename(None))


def _restored(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: "" if name == "%" else unquote(name))


def _read_files(data: Any, settings: Settings, threads: int | None) -> Iterator[Screen]:
    """Yield each file's screen, with its labels and genes as the analysis needs them."""
    if data is None:
        raise InputError("There is nothing to read. Set `path`.")
    given = list_inputs(data, settings)
    formats = [format_of(file, settings.kind) for file in given]
    files = _with_applicable_options(given, formats, settings)
    # Only cells carry guides, and have ids that mean different things in different files.
    are_cells = settings.kind == "counts"
    labeller, record = Labeller(files, settings), CellRecord()
    for file, file_format in progress("Reading", list(zip(files, formats, strict=True))):
        screen = file_format.read(file, settings, threads)
        if 0 in screen.matrix.shape:
            n_rows, n_genes = screen.matrix.shape
            raise InputError(f"{file.name} is empty: it has {n_rows} rows and {n_genes} genes.")
        if settings.measurements and file_format.suffixes:  # Tables choose their own columns.
            ids = list(screen.var.index)
            screen = screen.with_genes(fitting_names(ids, settings.measurements, file.name))
        if settings.kind == "guides":  # Its samples, which a sheet describes, are the columns.
            samples, labelled = labeller.label(replace(screen, obs=screen.var), file)
            screen = replace(screen, var=samples.obs, notes=samples.notes)
        else:
            screen, labelled = labeller.label(screen, file)
        if are_cells:
            read_guides = with_calls if settings.moi == "high" else with_guides
            screen = read_guides(screen, file, settings)
        screen = with_only_genes(replace(screen, obs=_named_columns(screen, file, settings)))
        if file.columns.get("gene") and "gene" not in file_format.roles:
            screen = with_genes_named(screen, file.columns["gene"])
        if are_cells and len(files) > 1:
            record.add(screen, labelled, threads)
        yield screen
        del screen


def _with_applicable_options(
    files: list[InputFile], formats: list[Format], settings: Settings
) -> list[InputFile]:
    """Keep the analysis's settings from files that do not use them, and refuse unused ones."""
    used = {"columns"}.union(*(known.options for known in formats))
    names = [*settings.label_columns(), replicate_column(settings)]
    adapted = []
    for file, known in zip(files, formats, strict=True):
        unused = [key for key in OPTIONS if key not in ("columns", *known.options)]
        unused = [key for key in unused if getattr(file, key)]
        misplaced = [key for key in unused if key not in used or key not in file.inherited]
        if misplaced:
            raise InputError(f"{file.name}: `{misplaced[0]}` does not apply to {known.name}.")
        changes: dict[str, Any] = dict.fromkeys(unused)
        for_tables = any(key in file.columns and key not in known.roles for key in SCORE_KEYS)
        if for_tables and "columns" in file.inherited:
            changes["columns"] = {}
        allowed = list(dict.fromkeys(["gene", *known.roles, *names]))
        unknown = [key for key in changes.get("columns", file.columns) if key not in allowed]
        if unknown:
            raise InputError(
                f"{file.name}: {unknown[0]!r} is not a key of `columns`. "
                + nearest(unknown[0], allowed)
            )
        adapted.append(replace(file, **changes))
    return adapted


def _named_columns(screen: Screen, file: InputFile, settings: Settings) -> pd.DataFrame:
    """Give the label columns the analysis's names, and add those that hold for the whole file."""
    obs = screen.obs.loc[:, ~screen.obs.columns.duplicated()].copy(deep=False)
    obs.attrs = {"file": f"{file.name} with {file.labels.path}" if file.labels else file.name}
    columns, renamed = {}, []
    for name, own in file.stored_columns(settings).items():
        if find_column(obs, own) is None:
            is_optional = name not in settings.label_columns() and name not in file.columns
            # A column of a guide screen may describe its guides or its samples.
            if is_optional or name == "file" or settings.kind == "guides":
                continue
            raise InputError(
                f"{obs.attrs['file']}: there is no column {own!r}. {nearest(own, obs)} Columns "
                "can be added by `labels` or `constants`."
            )
        values = column(obs, own)
        is_text = name == settings.normalize and values.dtype.kind not in "iuf"
        columns[name] = numbers(values) if is_text else values.array
        renamed += [values.name] if values.name != name else []
    for name, label in file.fixed_labels(settings).items():
        columns[name] = as_labels(pd.Series([label])).repeat(len(obs))
    obs.attrs = {}
    return obs.drop(columns=renamed).assign(**columns)
