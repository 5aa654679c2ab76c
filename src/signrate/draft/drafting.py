"""Recognise a screen's files and draft a config for them: `signrate init`."""

import re
import shlex
from pathlib import Path

import numpy as np

from signrate.draft.draft import Draft, draft_design
from signrate.draft.guesses import (
    Guesses,
)
from signrate.draft.tables import draft_samples, draft_table, is_one_sample
from signrate.errors import InputError, listing
from signrate.io.files import input_files, list_inputs
from signrate.io.formats import format_of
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

    `labels` is a table that labels the cells, wells or samples. For a table of measurements that
    needs one, the files beside it are tried.
    """
    path = Path(path).expanduser()
    name = _name_of(path)
    output = Path(output or f"{name}.yaml")
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or choose another with --output.")
    draft = Draft({"path": str(path)} | ({"labels": str(labels)} if labels else {}))
    _recognise(draft, path)
    missing = _what_is_missing(draft)
    try:
        output.write_text(draft.text(name), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error.strerror}.") from None
    if missing:
        closing = [f"Wrote {output}, but it cannot run yet:", *missing, "Mend that, then run:"]
    else:
        closing = [f"Wrote {output}. Check its CONFIRM lines, then run:"]
    command = f"  signrate run --configfile {shlex.quote(str(output))}"
    return "\n".join([*draft.description, "", *closing, command])


def _name_of(path: Path) -> str:
    path = path.absolute()
    while re.search(r"^outs$|_bc_matri|^matrix\.mtx", path.name) and path.parent.name:
        path = path.parent
    stem = path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return re.sub(r"[^A-Za-z0-9._-]+", "_", stem).strip("._-") or "screen"


def _what_is_missing(draft: Draft) -> list[str]:
    """List the keys to fill in, or else whatever would stop a run before it scores."""
    from signrate.scoring import pipeline

    unknown = draft.open_keys
    if unknown or draft.size > _MOST_VALUES_TO_TRY:
        return [f"  `{key}` is missing: {draft.values[key]}." for key in unknown]
    try:
        pipeline.plan(draft.open(), Settings.read(draft.values))
    except InputError as error:
        return [f"  {error}"]
    return []


def _recognise(draft: Draft, path: Path) -> None:
    if path.is_dir() and path.suffix != ".zarr" and not _is_10x(path):
        _draft_folder(draft, path)
        return
    (file,) = list_inputs(path, Settings.read({}))
    if file.suffix in (".gct", ".gctx"):
        draft.values["kind"] = "scores"
    elif file.suffix in (".h5ad", ".h5mu", ".h5", ".hdf5", ".mtx"):
        draft.values["kind"] = "counts"
    else:
        format_of(file, "scores")  # Refuses what is no table, and says how to convert it.
        draft_table(draft, path)
        return
    format_of(file, draft.values["kind"])
    if file.suffix in (".h5ad", ".h5mu") and (layer := likeliest_layer(path)) != "X":
        draft.guess("layer", layer, "the matrix that holds counts")
    _draft_matrix(draft)


def _is_10x(folder: Path) -> bool:
    try:
        return bool(input_files(Settings.read({"path": folder})))
    except InputError:
        return False


def _draft_folder(draft: Draft, folder: Path) -> None:
    """A folder may hold a 10x folder for each lane, or a file of counts for each sample."""
    members = sorted(folder.iterdir())
    lanes = [str(one) for one in members if one.is_dir() and _is_10x(one)]
    samples = [str(one) for one in members if is_one_sample(one)]
    if lanes:
        draft.guess("path", lanes, "for replicates, map each one's name to its folders")
        draft.values["kind"] = "counts"
        _draft_matrix(draft)
    elif len(samples) > 1:
        draft.guess("path", samples, "a file of counts for each sample")
        draft.guess("kind", "bulk", "these are read counts")
        draft_samples(draft, [one for one in members if str(one) not in samples])
    else:
        input_files(Settings.read({"path": folder}))  # Says what keeps it from being 10x output.


def _draft_matrix(draft: Draft) -> None:
    try:
        screen = draft.open()
    except InputError as error:
        # The targets of guides may be in a column that has yet to be guessed.
        try:
            screen = draft.open(perturbation="guide")
        except InputError:
            raise error from None
    guesses = Guesses(screen.obs)
    n_rows, n_genes = screen.matrix.shape
    rows = np.unique(np.linspace(0, n_rows - 1, _SAMPLED_ROWS).astype(int))
    values = screen.matrix.dense(rows, np.arange(n_genes))
    sums = np.nansum(values, axis=1)
    kind = _kind_of_matrix(values, guesses)
    meanings = {
        "counts": "each row is a cell",
        "bulk": "each row is a well or sample, with read counts",
        "scores": "the values are signed scores, such as z",
        "profiles": "each row is a well, with measurements that are not counts",
    }
    draft.guess("kind", kind, meanings[kind])
    draft.describe_screen(screen)
    if screen.count_layers:
        draft.description.insert(
            1, f"Matrices that look like counts: {listing(screen.count_layers)}."
        )
    if kind == "counts" and guesses.perturbation in guesses.named_like("guide"):
        guesses = _with_targets(draft, guesses)
    draft_design(draft, guesses)
    if kind != "counts":
        return
    if not are_counts(values):
        draft.values["normalize"] = None
        draft.comments["normalize"] = "no matrix holds counts, so none is normalised"
    elif totals := guesses.totals(rows, sums):
        draft.guess("normalize", totals, "each cell's full total, since these are only some genes")
    draft.suggestions.append(
        "# genes: {min_cells: 100}  # Leave out genes that are seldom detected."
    )


def _kind_of_matrix(values: np.ndarray, guesses: Guesses) -> str:
    if are_counts(values):
        is_deep = np.median(values.sum(axis=1)) > 50_000
        is_bulk = guesses.perturbation and guesses.rows_each <= (50 if is_deep else 8)
        return "bulk" if is_bulk and not guesses.guide else "counts"
    if guesses.rows_each > 30 and (guesses.controls or np.mean(values == 0) > 0.2):
        return "counts"
    return "scores" if 0.1 < np.mean(values < 0) < 0.9 else "profiles"


def _with_targets(draft: Draft, guesses: Guesses) -> Guesses:
    """Where cells have only guides, see whether the guides' names give their targets."""
    try:
        return Guesses(draft.open(guide=guesses.perturbation, perturbation="target").obs)
    except InputError:
        return guesses
