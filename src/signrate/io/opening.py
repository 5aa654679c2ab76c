"""Open whatever an analysis reads as one screen.

A format reads each file. Everything after that is the same for all: labels are joined, columns
take the analysis's names, features that are not genes are left out, and the files are stacked.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from signrate.errors import InputError, nearest
from signrate.io.features import with_genes_named, with_only_genes
from signrate.io.files import OPTIONS, SCORE_KEYS, InputFile, list_inputs, replicate_column
from signrate.io.formats import format_of
from signrate.io.guide_calls import with_guides
from signrate.io.h5ad_writer import writing
from signrate.io.joining import Labeller
from signrate.io.many_guides import with_calls
from signrate.io.screen import Format, Screen
from signrate.io.stacking import stacked
from signrate.io.tables import column, find_column, numbers
from signrate.io.tenx import parse_counts
from signrate.io.wide_tables import fitting_names
from signrate.labels import as_labels
from signrate.progress import progress
from signrate.settings import Settings


def open_screen(
    data: Any, settings: Settings, threads: int | None = None, converted: str | Path | None = None
) -> Screen:
    """Open a screen: its labels now, and a matrix in an HDF5 file only when it is needed.

    `data` is an AnnData, a MuData, a DataFrame, or anything that `path` may be. None means
    `settings.path`, for which `convert` may have written the file `converted`.
    """
    data = settings.path if data is None else data
    if data is None:
        raise InputError("There is nothing to read. Set `path`.")
    given = list_inputs(data, settings)
    if converted:
        given = [replace(file, parsed=(converted, str(n))) for n, file in enumerate(given)]
    formats = [format_of(file, settings.kind) for file in given]
    files = _with_applicable_options(given, formats, settings)
    labeller = Labeller(files, settings)
    screens = [
        _read_file(file, known, labeller, settings, threads)
        for file, known in progress("Reading", list(zip(files, formats, strict=True)))
    ]
    return stacked(screens, settings)


def convert(settings: Settings, output: str | Path) -> None:
    """Parse the .mtx files of `settings.path` into one HDF5 file, holding one at a time."""
    with writing(output) as out:
        for number, file in enumerate(progress("Reading", list_inputs(settings.path, settings))):
            if file.path and file.suffix == ".mtx":
                out.write(str(number), parse_counts(file.path, file.genome))


def _read_file(
    file: InputFile, known: Format, labeller: Labeller, settings: Settings, threads: int | None
) -> Screen:
    """Return a file's screen, with its labels and genes as the analysis needs them."""
    screen = known.read(file, settings, threads)
    if 0 in screen.matrix.shape:
        n_rows, n_genes = screen.matrix.shape
        raise InputError(f"{file.name} is empty: it has {n_rows} rows and {n_genes} genes.")
    if settings.measurements and known.suffixes:  # Tables choose their own columns.
        ids = list(screen.var.index)
        screen = screen.with_genes(fitting_names(ids, settings.measurements, file.name))
    if settings.kind == "guides":  # Its samples, which a sheet describes, are the columns.
        samples = labeller.label(replace(screen, obs=screen.var), file)
        screen = replace(screen, var=samples.obs, notes=samples.notes)
    else:
        screen = labeller.label(screen, file)
    if settings.kind == "counts":
        read_guides = with_calls if settings.moi == "high" else with_guides
        screen = read_guides(screen, file, settings)
    screen = with_only_genes(replace(screen, obs=_named_columns(screen, file, settings)))
    if file.columns.get("gene") and "gene" not in known.roles:
        return with_genes_named(screen, file.columns["gene"])
    return screen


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
