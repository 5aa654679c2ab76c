"""Tell the labels of a wide table from its numbers, for the readers of samples and of guides."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.io.files import InputFile
from signrate.io.tables import (
    cell_error,
    is_row_numbers,
    number_columns,
    numbers,
)
from signrate.labels import TOTAL, as_labels, distinct_names, likeness

# Columns of numbers that describe a gene or a guide, and count nothing.
_ANNOTATION = re.compile(
    r"(gene|transcript|effective|exon)?[ .]?(length|start|end|id)|chr(om(osome)?)?( name)?|strand"
    r"|(start|end) position|pos(ition)?|width|gc( content)?|entrez.*|ncbi.*|tax(on)?[ .]?id"
)


def without_row_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers in an unnamed column may be ids, such as Entrez's, unless names follow them."""
    first = table.iloc[:, 0]
    has_names = table.shape[1] > 1 and not number_columns(table.iloc[:, 1:2])[0]
    return table.iloc[:, 1:] if has_names and is_row_numbers(first) else table


def _is_annotation(name: object) -> bool:
    return bool(_ANNOTATION.fullmatch(likeness(name)))


def count_columns(
    table: pd.DataFrame, is_number: np.ndarray, labels: Sequence[object]
) -> np.ndarray:
    """Mark the columns of samples: those with numbers that are not labels, totals or lengths."""
    taken = {likeness(name) for name in labels}
    is_sample = is_number & [
        not (likeness(name) in taken or _is_annotation(name) or TOTAL.fullmatch(name))
        and (pd.notna(cells.array[0]) or cells.notna().any())
        for name, cells in table.items()
    ]
    source = table.attrs["file"]
    if not is_sample.any():
        raise InputError(f"{source} has no column of counts: {listing(table.columns)}.")
    names = table.columns[is_sample]
    if names.has_duplicates:
        raise InputError(
            f"{source}: several columns are called {listing(names[names.duplicated()].unique())}. "
            "The first row must give each sample a name of its own."
        )
    return is_sample


def has_values(table: pd.DataFrame, chosen: np.ndarray) -> np.ndarray:
    """Tell rows of data from headings and footnotes, which leave the chosen columns empty."""
    first, *others = np.flatnonzero(chosen)
    filled = table.iloc[:, first].notna().to_numpy(copy=True)
    if not filled.all():
        doubtful = table.iloc[np.flatnonzero(~filled), others]
        filled[~filled] = doubtful.notna().to_numpy(bool).any(axis=1)
    if not filled.any():
        raise InputError(f"{table.attrs['file']}: the table has no numbers.")
    return filled


def label_columns(table: pd.DataFrame, index: pd.Index, sort: bool = True) -> pd.DataFrame:
    """Return all the columns as labels, under distinct names."""
    names = distinct_names(table.columns)
    columns = {
        name: as_labels(cells, sort=sort)
        for name, (_, cells) in zip(names, table.items(), strict=True)
    }
    return pd.DataFrame(columns, index=index)


def measurements(
    table: pd.DataFrame, chosen: np.ndarray, file: InputFile, are_counts: bool
) -> np.ndarray:
    """Return the chosen columns' numbers, with a row for each of those columns."""
    table = table.loc[:, chosen]
    values = _numbers_by_column(table, allow_missing=not are_counts)
    if not (are_counts and file.path and values.max() < 1000):
        return values
    # Where 1.234 means 1234, no count seems to reach 1000, and all others are whole.
    fractional = values != np.floor(values)
    places = np.flatnonzero(fractional.any(axis=1))
    texts = (table.iloc[fractional[place], place].astype(str) for place in places)
    if len(places) and all(text.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}").all() for text in texts):
        problem = "has points that may mark thousands; save it without them"
        raise cell_error(table.iloc[:, places[0]], fractional[places[0]], problem)
    return values


def _numbers_by_column(table: pd.DataFrame, allow_missing: bool) -> np.ndarray:
    if len(table) < table.shape[1] and set(table.dtypes) == {np.dtype(object)}:
        # All at once is quicker, but only a single column can say where a fault lies.
        with suppress(InputError):
            cells = pd.Series(table.to_numpy().ravel("F"), dtype=object)
            return numbers(cells, allow_missing=allow_missing).reshape(table.shape[::-1])
    values = np.empty(table.shape[::-1])
    for row, (_, cells) in zip(values, table.items(), strict=True):
        row[:] = numbers(cells, allow_missing=allow_missing)
    return values
