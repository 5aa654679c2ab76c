"""Tell the labels of a wide table from its measurements, for samples and for guides."""

from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing, nearest
from signrate.guesses import is_annotation, is_bookkeeping, is_design_column, is_metadata
from signrate.io.files import InputFile
from signrate.io.tables import cell_error, is_row_numbers, number_columns, numbers, seem_numbers
from signrate.labels import TOTAL, as_labels, distinct_names, likeness

_SAMPLED_ROWS = 1000


def without_row_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Numbers in an unnamed column may be ids, such as Entrez's, unless names follow them."""
    first = table.iloc[:, 0]
    has_names = table.shape[1] > 1 and not number_columns(table.iloc[:, 1:2])[0]
    return table.iloc[:, 1:] if has_names and is_row_numbers(first) else table


def fitting_names(names: Sequence[str], patterns: Sequence[str], source: str) -> np.ndarray:
    """Mark the names that `measurements` lists, or that fit one of its patterns in any case."""
    spellings = pd.Index([str(name).casefold() for name in names], dtype=object)
    chosen = spellings.isin([pattern.casefold() for pattern in patterns])
    known = set(spellings)
    for pattern in (one for one in patterns if one.casefold() not in known):
        fitting = np.array([fnmatchcase(name, pattern.casefold()) for name in spellings], bool)
        if not fitting.any():
            raise InputError(
                f"`measurements` asks for {pattern!r}, which fits no column of {source}. "
                + nearest(pattern, names)
            )
        chosen |= fitting
    return chosen


def is_label_name(name: str) -> bool:
    """Say whether a column's name shows that it labels wells or samples, whatever it holds."""
    return name == "" or is_metadata(name) or is_design_column(name) or is_bookkeeping(name)


def choose_columns(
    table: pd.DataFrame,
    is_number: np.ndarray,
    is_label: np.ndarray,
    seems_label: np.ndarray,
    patterns: Sequence[str],
) -> np.ndarray:
    """Mark the columns of numbers that `patterns` allow, and that are no labels.

    The settings say which column `is_label`. One that only `seems_label`, by its name, is taken if
    `measurements` spells that name out.
    """
    source = table.attrs["file"]
    spelt_out = {pattern.casefold() for pattern in patterns}
    is_listed = np.array([name.casefold() in spelt_out for name in table.columns], bool)
    allowed = fitting_names(table.columns, patterns, source) if patterns else True
    candidates = allowed & ~is_label & (is_listed | ~seems_label)
    for place in np.flatnonzero(candidates & ~is_number):
        _refuse_spoilt_numbers(table.iloc[:, place])
    return candidates & (is_number | is_listed)


def _refuse_spoilt_numbers(cells: pd.Series) -> None:
    """A measurement that is mostly 'n.d.' must not pass for a label."""
    distinct = cells.iloc[:: len(cells) // _SAMPLED_ROWS + 1].dropna().drop_duplicates()
    is_number = seem_numbers(distinct)
    if is_number.sum() > max((~is_number).sum(), 1) and not is_number.all():
        error = cell_error(distinct, ~is_number, "has both numbers and text")
        raise InputError(
            f"{error} Leave such cells empty. If the column is no measurement, add "
            f"`ignore: [{cells.name}]`."
        )


def count_columns(
    table: pd.DataFrame,
    is_number: np.ndarray,
    labels: Sequence[object],
    patterns: Sequence[str] = (),
) -> np.ndarray:
    """Mark the columns of samples: those with numbers that are not labels, totals or lengths."""
    taken = {likeness(name) for name in labels}
    is_label = np.array([likeness(name) in taken for name in table.columns], bool)
    describes = np.array([is_annotation(n) or bool(TOTAL.fullmatch(n)) for n in table.columns])
    is_sample = choose_columns(table, is_number, is_label, describes, patterns)
    is_sample &= [pd.notna(cells.array[0]) or cells.notna().any() for _, cells in table.items()]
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
    table: pd.DataFrame,
    chosen: np.ndarray,
    file: InputFile,
    are_counts: bool,
    allow_missing: bool = False,
) -> np.ndarray:
    """Return the chosen columns' numbers, with a row for each of those columns."""
    table = table.loc[:, chosen]
    values = _numbers_by_column(table, allow_missing=allow_missing or not are_counts)
    if file.path and np.fmax.reduce(values, axis=None) < 1000:
        _refuse_thousands_points(table, values, are_counts)
    return values


def _refuse_thousands_points(table: pd.DataFrame, values: np.ndarray, are_counts: bool) -> None:
    """Where 1.234 means 1234, no value seems to reach 1000, and all others are whole."""
    fractional = values > np.floor(values)
    places = np.flatnonzero(fractional.any(axis=1))
    # Logarithms may have three decimals too, but are not mixed with large whole numbers.
    is_mixed = are_counts or any(
        np.any(values[place][~fractional[place]] > 100) for place in places
    )
    texts = (table.iloc[fractional[place], place].astype(str) for place in places)
    if (
        len(places)
        and is_mixed
        and all(text.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}").all() for text in texts)
    ):
        problem = "has points that may mark thousands; save it without them"
        raise cell_error(table.iloc[:, places[0]], fractional[places[0]], problem)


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
