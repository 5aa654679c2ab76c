"""Read a table of guide counts."""

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.io import table_files
from signrate.io.files import InputFile
from signrate.io.matrix import MemoryMatrix
from signrate.io.screen import Format, Screen
from signrate.io.tables import (
    SYMBOL_COLUMNS,
    cell_error,
    column,
    find_column,
    number_columns,
    table_of,
)
from signrate.io.wide_tables import (
    count_columns,
    has_values,
    label_columns,
    measurements,
    without_row_numbers,
)
from signrate.labels import distinct_names, likeness
from signrate.settings import Settings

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
    table = without_row_numbers(table_of(file, [*file.columns.values(), *own_labels]))
    is_number = number_columns(table)
    chosen = {"guide": settings.guide, "target": next(iter(settings.perturbation), None)}
    # A setting may also use the name that the column is given here.
    given = {
        role: name
        for role, name in chosen.items()
        if name and (name != role or find_column(table, name) is not None)
    }
    guide, target = guide_columns(table, is_number, given | dict(file.columns), file.name)
    is_sample = count_columns(table, is_number, [guide, target, *own_labels])
    table = table_files.without_rows(table, np.flatnonzero(~has_values(table, is_sample)))
    if (nameless := table[guide].isna()).any():
        raise cell_error(table[guide], nameless, "needs the name of a guide in every row")

    obs = label_columns(table.loc[:, ~is_sample], table.index)
    obs["guide"], obs["target"] = obs[guide], obs[target]
    values = measurements(table, is_sample, file, are_counts=True).T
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
    return Screen(file.name, obs.drop(columns="", errors="ignore"), var, matrix, skipped=skipped)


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
