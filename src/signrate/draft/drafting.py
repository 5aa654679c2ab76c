"""Recognise a screen's files and draft a config for them: `signrate init`."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.draft.cells import draft_cells
from signrate.draft.design import STRATA, draft_design
from signrate.draft.draft import Draft
from signrate.draft.roles import Roles
from signrate.draft.tables import draft_samples, draft_table
from signrate.errors import InputError, listing
from signrate.guesses import columns_named, is_total_counts
from signrate.io.files import InputFile, input_files, list_inputs
from signrate.io.formats import announced_kind, format_of
from signrate.io.h5ad import likeliest_layer
from signrate.io.matrix import are_counts
from signrate.settings import Settings

_SAMPLED_ROWS = 100
# Larger screens are not tried out, since that reads all of their counts.
_MOST_VALUES_TO_TRY = 10**9


def draft_config(
    path: str | Path, output: str | Path | None = None, labels: str | Path | None = None
) -> str:
    """Write a commented config for a screen, and return a description of both.

    `labels` is a table that labels the cells, wells or samples.
    """
    path = Path(path).expanduser()
    name = _name_of(path)
    output = Path(output or f"{name}.yaml")
    if output.exists() and not (labels and _only_asks_for_labels(output, path)):
        raise InputError(f"{output} exists already. Remove it, or choose another with --output.")
    draft = _drafted(path, labels)
    obstacles = _try_out(draft)
    try:
        output.write_text(draft.text(name), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error.strerror}.") from None
    command = f"  signrate run --configfile {shlex.quote(str(output))}"
    if "labels" in draft.open_keys:
        command = f"  signrate init {shlex.quote(str(path))} --labels SHEET"
    if obstacles:
        closing = [f"Wrote {output}, but it cannot run yet:", *obstacles, "Settle that, then run:"]
    else:
        closing = [f"Wrote {output}. Check its CONFIRM lines, then run:"]
    return "\n".join([*draft.description, "", *closing, command])


def _only_asks_for_labels(output: Path, path: Path) -> bool:
    """Say whether a config is the unedited draft that asked for a sheet, and so can be replaced."""
    with suppress(InputError, OSError, UnicodeError):
        bare = _drafted(path, None)
        is_unedited = output.read_text(encoding="utf-8") == bare.text(_name_of(path))
        return is_unedited and bool(bare.open_keys)
    return False


def _name_of(path: Path) -> str:
    path = path.absolute()
    while re.search(r"^outs$|_bc_matri|^matrix\.mtx", path.name) and path.parent.name:
        path = path.parent
    stem = path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return re.sub(r"[^A-Za-z0-9._-]+", "_", stem).strip("._-") or "screen"


def _try_out(draft: Draft) -> list[str]:
    """Write down the strata that a run would add, and list whatever would stop it."""
    from signrate.scoring import pipeline

    if draft.open_keys or draft.size > _MOST_VALUES_TO_TRY:
        questions = {key: draft.values[key].partition(": ")[2] for key in draft.open_keys}
        return [f"  `{key}` is missing: {question}." for key, question in questions.items()]
    try:
        design = pipeline.plan(draft.open(), Settings.read(draft.values)).design
    except InputError as error:
        return [f"  {error}"]
    if "strata" in design.completed:
        draft.guess("strata", design.settings.strata, STRATA)
    return []


def _drafted(path: Path, labels: str | Path | None) -> Draft:
    draft = Draft({"path": str(path)} | ({"labels": str(labels)} if labels else {}))
    if kind := announced_kind(path):
        draft_samples(draft, [kind])
        return draft
    folders = sorted(path.glob("*/")) if path.is_dir() and not _is_10x(path) else []
    if lanes := [str(folder) for folder in folders if _is_10x(folder)]:
        draft.guess("path", lanes, "for replicates, map each one's name to its folders")
    file = list_inputs(draft.values["path"], Settings.read({}))[0]
    if file.suffix in (".gct", ".gctx"):
        _draft_matrix(draft, file, "scores")
    elif file.suffix in (".h5ad", ".h5mu", ".h5", ".hdf5", ".mtx"):
        _draft_matrix(draft, file, "counts")
    else:
        format_of(file, "scores")  # Refuses what is no table, and says how to convert it.
        draft_table(draft, path)
    return draft


def _is_10x(folder: Path) -> bool:
    try:
        return bool(input_files(Settings.read({"path": folder})))
    except InputError:
        return False


def _draft_matrix(draft: Draft, file: InputFile, kind: str) -> None:
    draft.values["kind"] = kind
    format_of(file, kind)
    if (
        file.suffix in (".h5ad", ".h5mu")
        and (layer := likeliest_layer(draft.values["path"])) != "X"
    ):
        draft.guess("layer", layer, "the matrix that holds counts")
    try:
        screen = draft.open()
    except InputError:
        if kind != "counts":
            raise
        screen = draft.open(moi="high")  # This leaves guide calls as they are, whatever they say.
    n_rows, n_genes = screen.matrix.shape
    rows = np.unique(np.linspace(0, n_rows - 1, _SAMPLED_ROWS).astype(int))
    values = screen.matrix.dense(rows, np.arange(n_genes))
    kind = _kind_of_matrix(values, Roles(screen.obs))
    draft.guess_kind(kind)
    draft.describe_screen(screen)
    if screen.count_layers:
        draft.description.append(f"Matrices that look like counts: {listing(screen.count_layers)}.")
    if kind != "counts":
        draft_design(draft, Roles(screen.obs))
        return
    draft_cells(draft, screen.obs, file)
    if not are_counts(values):
        draft.values["normalize"] = None
        draft.comments["normalize"] = "no matrix holds counts, so none is normalised"
    elif totals := _column_of_totals(screen.obs.iloc[rows], values.sum(axis=1)):
        draft.guess("normalize", totals, "each cell's full total, since these are only some genes")
    draft.suggest("genes", {"min_cells": 100}, "Leave out genes that are seldom detected.")


def _kind_of_matrix(values: np.ndarray, roles: Roles) -> str:
    if are_counts(values):
        is_deep = np.median(values.sum(axis=1)) > 50_000
        is_bulk = roles.agents and roles.rows_each <= (50 if is_deep else 8)
        return "bulk" if is_bulk and not columns_named(roles.labels, "guide") else "counts"
    has_controls = roles.agents and roles.is_control.any()
    if roles.rows_each > 30 and (has_controls or np.mean(values == 0) > 0.2):
        return "counts"
    return "scores" if 0.1 < np.mean(values < 0) < 0.9 else "profiles"


def _column_of_totals(obs: pd.DataFrame, sums: np.ndarray) -> str | None:
    """Name a column of totals that far exceed the rows' `sums`, as in a subset of the genes."""
    for name, totals in obs.select_dtypes("number").items():
        if is_total_counts(name) and (totals >= sums).all() and 2 * sums.sum() < totals.sum():
            return str(name)
    return None
