"""Read a table of guide counts."""

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.guesses import SYMBOL_COLUMNS, is_annotation
from signrate.io import table_files
from signrate.io.files import InputFile
from signrate.io.matrix import MemoryMatrix
from signrate.io.screen import Format, Screen
from signrate.io.tables import (
    cell_error,
    column,
    find_column,
    gene_notes,
    number_columns,
    numbers,
    table_of,
)
from signrate.io.wide_tables import (
    count_columns,
    has_values,
    label_columns,
    measurements,
    without_row_numbers,
)
from signrate.labels import as_labels, distinct_names, likeness
from signrate.settings import Settings

_SAMPLED_ROWS, _LEAST_ROWS = 2000, 100
_SMALL, _HUGE = 30, 1e6  # A column's mean beyond these is unusual for reads.
_LIKENESS = 0.2  # The rank correlation that shows two columns to count the same library.
# What columns tend to be called, as `likeness` spells it.
_GUIDE_COLUMNS = (
    *("sgrna", "guide", "grna", "sgrna id", "guide id", "grna id", "sgrna name", "guide name"),
    *("sgid", "id", "sequence", "seq", "spacer", "protospacer", "construct barcode", "barcode"),
)
_TARGET_COLUMNS = (
    "gene",
    "target",
    "target gene",
    "target gene symbol",
    *SYMBOL_COLUMNS,
    "gene id",
)


def read_guides(file: InputFile, settings: Settings, threads: int | None) -> Screen:
    """Read a row for each guide and a column of counts for each sample, as MAGeCK writes them."""
    own_labels = list(file.stored_columns(settings).values())
    # With a sample sheet, the settings may name its columns instead.
    wanted = [*file.columns.values(), *([] if file.labels else own_labels)]
    table = without_row_numbers(table_of(file, wanted))
    is_number = number_columns(table)
    chosen = {"guide": settings.guide, "target": next(iter(settings.perturbation), None)}
    given = {
        role: name for role, name in chosen.items() if name and find_column(table, name) is not None
    }
    guide, target = guide_columns(table, is_number, given | dict(file.columns), file.name)
    text_ignored = [name for name in settings.ignore if name not in table.columns[is_number]]
    labels = [guide, target, *own_labels, *text_ignored]
    is_sample, notes = _sample_columns(table, is_number, labels, settings)
    table = table_files.without_rows(table, np.flatnonzero(~has_values(table, is_sample)))
    if (nameless := table[guide].isna()).any():
        raise cell_error(table[guide], nameless, "needs the name of a guide in every row")

    obs = label_columns(table.loc[:, ~is_sample & (table.columns != guide)], table.index)
    obs[guide] = as_labels(table[guide], sort=False)  # Nothing depends on their order.
    obs["guide"], obs["target"] = obs[guide], obs[target]
    values = measurements(table, is_sample, file, are_counts=True, allow_missing=True).T
    # A guide may have two targets, but one that is listed twice for a target confirms itself.
    repeated, skipped = obs.duplicated(["guide", "target"]).to_numpy(), []
    if repeated.any():
        copies = pd.DataFrame(np.c_[obs["guide"].cat.codes, values]).duplicated().to_numpy()
        if (repeated & ~copies).any():
            problem = "repeats guides with other counts; keep one row for each"
            raise cell_error(table[guide], repeated & ~copies, problem)
        obs, values = obs[~repeated], values[~repeated]
        skipped = [("guides", "a copy of an earlier row", int(repeated.sum()))]
    obs.index = distinct_names(np.asarray(obs["guide"]))
    var = pd.DataFrame(index=pd.Index(table.columns[is_sample], dtype=object))
    matrix = MemoryMatrix(np.ascontiguousarray(values), file.name, threads)
    if empty := [name for name in obs if name and obs[name].isna().all()]:
        notes.append(f"In {file.name}, nothing is listed under {listing(empty)}.")
    notes += gene_notes(file.name, obs["target"].cat.categories, 0)
    obs = obs.drop(columns="", errors="ignore")
    return Screen(file.name, obs, var, matrix, notes=notes, skipped=skipped)


def _sample_columns(
    table: pd.DataFrame, is_number: np.ndarray, labels: list[str], settings: Settings
) -> tuple[np.ndarray, list[str]]:
    """Mark the columns of reads, and name the columns of other numbers.

    The values decide, since 'pos' may be a position or the positive bin.
    """
    if settings.measurements:
        return count_columns(table, is_number, labels, settings.measurements), []
    doubtful = [name for name in table.columns[is_number] if is_annotation(name)]
    is_sample = count_columns(table, is_number, labels, ["*", *doubtful])
    listed = {
        name
        for given in (settings.reference, settings.samples)
        for own in (given.values() if isinstance(given, dict) else [given])
        for name in own
    }
    some = table.iloc[:: len(table) // _SAMPLED_ROWS + 1, is_sample]
    values = pd.DataFrame({name: numbers(cells) for name, cells in some.items()})
    others = _unlike_reads(values, [name for name in doubtful if name not in listed])
    unexpected = [name for name in others if name not in settings.ignore + doubtful]
    finding = (
        f"In {table.attrs['file']}, the numbers under {listing(unexpected)} do not look like read "
        "counts, so they are no samples. If they are, list all the samples in `measurements`."
    )
    if listed.intersection(unexpected):
        raise InputError(f"{finding} If not, take them out of `samples` and `reference`.")
    return is_sample & ~table.columns.isin(others), [finding] if unexpected else []


def _unlike_reads(values: pd.DataFrame, doubtful: list[str]) -> list[str]:
    """Name the positions, scores and other numbers that describe guides.

    Samples of one library follow one another, and lie within a few orders of magnitude.
    """
    if len(values) < _LEAST_ROWS:
        return doubtful
    sizes, is_whole = values.abs().mean(), (values % 1 > 0).sum() == 0
    could_count = sizes.between(_SMALL, _HUGE) & (values.min() >= 0) & ~sizes.index.isin(doubtful)
    # A culture that failed has small counts too, but mostly zeros.
    is_failed = is_whole & (values.median() == 0) & (values.mean() < 0.25)
    odd = values.loc[:, ~could_count & ~(is_failed & ~sizes.index.isin(doubtful))]
    if odd.empty or not could_count.any():
        return doubtful
    ranks = values.loc[:, could_count].rank()
    with np.errstate(invalid="ignore", divide="ignore"):
        return [name for name in odd if not ranks.corrwith(odd[name].rank()).max() > _LIKENESS]


def guide_columns(
    table: pd.DataFrame, is_number: np.ndarray, given: dict[str, str], source: str
) -> tuple[str, str]:
    """Name the columns of guides and of targets: as given, by their usual names, or by content."""
    found = {
        role: str(column(table, given[role]).name) for role in given.keys() & {"guide", "target"}
    }
    for role, usual in (("target", _TARGET_COLUMNS), ("guide", _GUIDE_COLUMNS)):
        names = [n for hint in usual for n in table.columns if likeness(n) == hint]
        names = [name for name in names if name not in found.values()]
        if role not in found and names:
            # A gene's symbol and its id are one reading; a gene and a targeted site are two.
            sizes = [column(table, name).nunique() for name in names] if names[1:] else [0]
            if role == "target" and max(sizes) > 1.1 * min(sizes):
                raise InputError(
                    f"{source}: set `columns: {{target: ...}}` to one of {listing(names)}."
                )
            found[role] = names[0] if role == "target" else names[int(np.argmax(sizes))]
    others = [name for name in table.columns[~is_number] if name not in found.values()]
    missing = [role for role in ("target", "guide") if role not in found]
    if len(others) == len(missing):
        others.sort(key=lambda name: column(table, name).nunique())
        found.update(zip(missing, others, strict=True))
    elif missing:
        raise InputError(
            f"{source}: say which columns name each guide and its target, as in "
            f"`columns: {{guide: sgRNA, target: Gene}}`. It has {listing(table.columns, 12)}."
        )
    return found["guide"], found["target"]


FORMAT = Format(
    name="a table of guide counts",
    read=read_guides,
    kinds=("guides",),
    options=("labels", "sheet"),
    roles=("guide", "target"),
)
