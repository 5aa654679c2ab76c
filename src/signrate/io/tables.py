"""Read tables as people save them, and take columns and numbers from them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from signrate.errors import InputError, counted, listing, nearest
from signrate.guesses import without_metadata
from signrate.io import table_files
from signrate.io.files import InputFile, LabelFile
from signrate.labels import MAYBE_THOUSANDS, TOTAL, likeness

# What pandas, R and readr call a first column that has no name.
UNNAMED = ("", "Unnamed: 0", "X", "...1")

_DATE = r"\d{1,2}-(Mar|Sep|Dec|Oct)(-\d+)?|\d{4}-\d\d-\d\d.*"
_MISSING = ["", "na", "nan", "-nan", "n/a", "#n/a", "<na>", "null", "none"]
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# Also numbers that `numbers` refuses, so that their column is not quietly taken for text.
_MEANT_AS_NUMBER = r"^[<>(]?[-+\x{2212}]?([.,]?\d[\d.,' \x{a0}\x{202f}]*(e[+-]?\d+)?[-%)]?|inf)$"
_SAMPLED_ROWS, _SAMPLED_CELLS = 100, 5000
_FOOTER_ROWS = 10


def read_table(
    path: str | Path,
    *,
    columns: Sequence[str] = (),
    sheet: str | None = None,
    has_header: bool = True,
) -> pd.DataFrame:
    """Read delimited UTF-8 text, a workbook or Parquet; `columns` help to find the header.

    Rows have the numbers that a spreadsheet shows. Cells are trimmed text, missing only where
    empty, but Parquet keeps its types. An unnamed first column has the name ``""``, and
    ``attrs["file"]`` holds the path.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    with table_files.explained(path):
        if suffix in table_files.WORKBOOKS:
            table = table_files.read_workbook(path, columns, sheet, has_header)
        elif sheet is not None:
            raise InputError(f"{path}: 'sheet' is set, but the file is not a workbook.")
        elif suffix in table_files.PARQUET:
            table = table_files.read_parquet(path)
        else:
            table = table_files.read_text(path, columns, has_header)
    if table.empty:
        raise InputError(f"{path}: the table has no rows of data.")
    table = _without_totals(table)
    table.attrs["file"] = str(path)
    return table


def table_of(file: InputFile, columns: Sequence[str], has_header: bool = True) -> pd.DataFrame:
    """Read an input that is a table, whether a file or a DataFrame."""
    if file.path is not None:
        return read_table(file.path, columns=columns, sheet=file.sheet, has_header=has_header)
    if not isinstance(file.data, pd.DataFrame) or file.data.empty:
        raise InputError(f"{file.name} is not a table with rows of data.")
    table = _without_totals(table_files.from_frame(file.data))
    table.attrs = {"file": file.name}
    return table


def label_table(file: LabelFile, columns: Sequence[str]) -> pd.DataFrame:
    """Read a table of labels."""
    return read_table(file.path, columns=[*columns, *file.id_columns], sheet=file.sheet)


def _without_totals(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the last row of data, with any footnotes below it, if it is 'Total' and numbers."""
    footer = table.iloc[:, :3].iloc[-_FOOTER_ROWS:]
    if not any(TOTAL.fullmatch(str(cell)) for cell in footer.to_numpy().flat):
        return table
    for place in range(len(table) - 1, max(len(table) - _FOOTER_ROWS, 1), -1):
        first, *others = table.iloc[place].dropna().astype(str).tolist() or [""]
        if others:
            is_total = TOTAL.fullmatch(first) and seem_numbers(pd.Series(others)).all()
            return table.iloc[:place] if is_total else table
    return table


def find_column(table: pd.DataFrame, name: str) -> int | None:
    """Return a column's position, by its exact name or else by one that looks alike.

    'Metadata_Plate' also answers to 'Plate'.
    """
    names, alike = list(map(str, table.columns)), likeness(name)
    found = (
        [n for n, known in enumerate(names) if known == name]
        or [n for n, known in enumerate(names) if likeness(known) == alike]
        or [n for n, known in enumerate(names) if likeness(without_metadata(known)) == alike]
    )
    if len(found) > 1:
        raise InputError(f"{file_of(table)}{len(found)} columns are called {name!r}. Rename one.")
    return found[0] if found else None


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return a column, matching its name exactly or else ignoring case and spacing."""
    place = find_column(table, name)
    if place is None:
        raise InputError(f"{file_of(table)}there is no column {name!r}. {nearest(name, table)}")
    return table.iloc[:, place]


def matching(names: pd.Index, pattern: str) -> np.ndarray:
    """Say which names fit a pattern, faster than pandas does."""
    texts = pa.array(names.to_numpy(object), pa.large_string())
    return np.asarray(pc.match_substring_regex(texts, f"^({pattern})$"), bool)


def gene_notes(source: str, genes: pd.Index, nameless: int) -> list[str]:
    """Report rows with values but no gene, and genes that a spreadsheet has spoilt."""
    notes = []
    if nameless:
        notes.append(f"Left out: {counted(nameless, 'row')} of {source} with values but no gene.")
    if len(dates := genes[matching(genes, _DATE)]):
        notes.append(f"A spreadsheet has turned genes in {source} into dates: {listing(dates, 3)}.")
    return notes


def is_row_numbers(series: pd.Series) -> bool:
    """Say whether a column is the unnamed one in which R and pandas write mere row numbers.

    The rows may have been sorted or filtered since, but Entrez ids lie much further apart.
    """
    if series.name not in UNNAMED:
        return False
    names = series.dropna().astype(str)
    if not names.iloc[:_SAMPLED_ROWS].str.fullmatch(r"\d{1,9}").all():
        return False
    values = pd.to_numeric(names, errors="coerce")
    return bool(values.max() <= len(values) * (20 if values.dropna().is_unique else 1))


def numbers(series: pd.Series, *, allow_missing: bool = True) -> np.ndarray:
    """Return a column as float64, with NaN for empty cells, NA, NaN and #N/A.

    Decimal commas are read unless they could be thousands separators. Other text is an error.

    >>> numbers(pd.Series(["0,5", "NA", "-Inf", "1e3"])).tolist()
    [0.5, nan, -inf, 1000.0]
    """
    if pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_bool_dtype(series):
        values = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
    else:
        values = np.array(_parse_numbers(series).to_numpy(zero_copy_only=False))
    if not allow_missing and np.isnan(values).any():
        raise cell_error(series, np.isnan(values), "needs a number in every row")
    return values


def number_columns(table: pd.DataFrame) -> np.ndarray:
    """Say which columns hold numbers: most of their filled cells do, or none is filled."""
    found = np.array([dtype.kind in "iuf" for dtype in table.dtypes], bool)
    others = np.flatnonzero(~found)
    size = np.clip(_SAMPLED_CELLS // max(table.shape[1], 1), 6, _SAMPLED_ROWS) // 2
    # Taking rows from the middle would copy every column.
    ends = [table.iloc[:size], table.iloc[-size:]] if len(table) > 2 * size else [table]
    sample = np.vstack([end.to_numpy(object) for end in ends])
    found[others], is_empty = _mostly_numbers(sample[:, others])
    for place in others[is_empty]:  # A column of remarks may be filled only in other rows.
        cells = table.iloc[:, place].dropna().iloc[:_SAMPLED_ROWS]
        found[place] = _mostly_numbers(cells.to_numpy(object))[0]
    return found


def _mostly_numbers(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Say for each column whether its filled cells are mostly numbers, and whether it has none."""
    text = _text(pd.Series(cells.ravel(), dtype=object)).fill_null("")
    missing = np.asarray(pc.is_in(pc.ascii_lower(text), pa.array(_MISSING)), bool)
    filled = np.sum(~missing.reshape(cells.shape), axis=0)
    return 2 * _seem_numbers(text).reshape(cells.shape).sum(axis=0) >= filled, filled == 0


def seem_numbers(cells: pd.Series) -> np.ndarray:
    """Say which cells are meant as numbers, even if `numbers` would refuse their spelling."""
    return _seem_numbers(_text(cells).fill_null(""))


def _seem_numbers(text: pa.Array) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, _MEANT_AS_NUMBER, ignore_case=True), bool)


def cell_error(series: pd.Series, faulty: object, problem: str) -> InputError:
    """Make an error that names the file, the column and the first of the faulty rows."""
    cells = series[np.asarray(faulty, dtype=bool)]
    shown = ", ".join(
        f"row {row} " + ("is empty" if pd.isna(cell) else f"has {str(cell)[:40]!r}")
        for row, cell in cells.iloc[:3].items()
    )
    rest = f" (and {len(cells) - 3:,} more)" if len(cells) > 3 else ""
    return InputError(f"{file_of(series)}column {series.name!r} {problem}: {shown}{rest}.")


def file_of(data: pd.DataFrame | pd.Series) -> str:
    """Open a message with the file's name, if the data came from one."""
    return f"{data.attrs['file']}: " if "file" in data.attrs else ""


def _text(series: pd.Series) -> pa.Array:
    is_text = series.dtype == table_files.TEXT
    return pa.array(series.array if is_text else series.astype(table_files.TEXT).array)


def _parse_numbers(series: pd.Series) -> pa.Array:
    text = _text(series)
    if pc.any(absent := pc.equal(text, "NA")).as_py():
        text = pc.if_else(absent, None, text)
    try:
        # A failing cast is slow, so a sample goes first.
        pc.cast(text[:1000], pa.float64())
        return pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        text = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    text = pc.if_else(pc.is_in(text, pa.array(_MISSING)), None, text)
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    dotted = pc.replace_substring(text, ",", ".")
    faulty = pc.invert(pc.match_substring_regex(dotted, _NUMBER)).fill_null(False)
    if pc.any(faulty).as_py():
        raise cell_error(series, faulty, "must hold plain numbers")
    commas = pc.match_substring(text, ",").fill_null(False)
    if pc.any(commas).as_py():
        if pc.any(pc.match_substring(text, ".")).as_py():
            raise cell_error(series, commas, "mixes commas with decimal points")
        if pc.all(pc.match_substring_regex(text.filter(commas), MAYBE_THOUSANDS.pattern)).as_py():
            problem = "has commas that may mark decimals or thousands; use decimal points"
            raise cell_error(series, commas, problem)
    return pc.cast(dotted, pa.float64())
