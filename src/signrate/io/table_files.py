"""Parse delimited text, workbooks and Parquet into tables indexed by row number."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from signrate.errors import InputError, listing, nearest
from signrate.labels import as_labels, likeness

TEXT = pd.StringDtype("pyarrow")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_MANY_COLUMNS, _FEW_ROWS = 1000, 500
_ARROW_TEXT = (pa.string(), pa.large_string())
_HEAD_ROWS = 200
_HEAD_CHARACTERS = 1 << 16
_FEWEST_HEAD_LINES = 20
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?")
# Quoted text and decimal commas, whose marks separate nothing.
_INSIDE_CELLS = re.compile(r'"[^"]*"|(?<=[;\t])[+-]?\d+,\d+')

Rows = Sequence[Sequence[str]]


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the errors of reading a file into messages."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, zipfile.BadZipFile, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{path}: the file cannot be read: {str(error)[:200]}") from None


def open_bytes(path: Path) -> Any:
    """Open a file, decompressing it if its suffix says so."""
    if path.suffix.lower() != ".zip":
        return pa.input_stream(str(path))
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
        if len(names) != 1:
            raise InputError(f"{path} holds {listing(names)}. Unpack it, and name one table.")
        try:
            return archive.open(names[0])
        except RuntimeError:
            raise InputError(f"{path} needs a password or another program. Unpack it.") from None


def open_text(path: Path) -> io.TextIOWrapper:
    """Open UTF-8 text, decompressing it if its suffix says so."""
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", newline="")


def read_parquet(path: Path) -> pd.DataFrame:
    """Read Parquet; an index that pandas stored becomes the first column."""
    from pyarrow import parquet

    # As categories, labels that fill millions of rows take a fraction of the memory.
    texts = [one.name for one in parquet.read_schema(path) if one.type in _ARROW_TEXT]
    stored = parquet.read_table(path, read_dictionary=texts)
    table = stored.to_pandas(split_blocks=True, self_destruct=True)
    for name in table.columns.intersection(texts):
        ordered = as_labels(pd.Series(table[name].cat.categories))
        table[name] = ordered.take(table[name].cat.codes.to_numpy(), allow_fill=True)
    return from_frame(table)


def from_frame(table: pd.DataFrame) -> pd.DataFrame:
    """Give a DataFrame the form of a file's table, with any names of rows as the first column."""
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        names = [name or "" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    table = table.set_axis(pd.RangeIndex(1, len(table) + 1))
    return table.set_axis([str(name).strip() for name in table.columns], axis=1)


def read_sheets(path: Path, sheet: str | None = None) -> dict[str, Rows]:
    """Return the cells of a workbook's sheets that are not empty, or of the named one."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            known = book.sheet_names
            names = [name for name in known if sheet is None or likeness(name) == likeness(sheet)]
            opened = {n: book.get_sheet_by_name(n, load_merged_cells=False) for n in names}
    except CalamineError as error:
        raise InputError(f"{path}: this is not a readable workbook: {error}") from None
    if not names:
        raise InputError(f"{path}: there is no sheet {sheet!r}. {nearest(sheet, known)}")
    return {n: list(map(_as_text, cells.iter_rows())) for n, cells in opened.items() if cells.start}


def _as_text(row: Iterable[object]) -> tuple[str, ...]:
    """Spell cells out. Workbooks store every number as a float, so 10.0 was typed as 10.

    Unlike lists, a million tuples of text cost the garbage collector nothing.
    """
    return tuple([str(one).removesuffix(".0") if type(one) is float else str(one) for one in row])


def read_workbook(
    path: Path, wanted: Sequence[str], sheet: str | None, has_header: bool
) -> pd.DataFrame:
    """Read the named sheet, or else the one that shows most of the wanted names."""
    sheets = read_sheets(path, sheet)
    shown = {
        name: max(_names_shown(row, wanted) for row in rows[:_HEAD_ROWS])
        for name, rows in sheets.items()
    }
    best = [name for name in shown if shown[name] == max(shown.values())]
    # A sheet of one column beside a table holds remarks.
    best = [name for name in best if _usual_width(sheets[name][:_HEAD_ROWS]) > 1] or best
    if len(best) > 1:
        raise InputError(f"{path}: set 'sheet' to one of {listing(best)}.")
    if not best:
        return pd.DataFrame()
    rows = sheets[best[0]]
    start, header = _header(path, rows[:_HEAD_ROWS], wanted, has_header)
    return _tidy(_columns(path, rows[start:], len(header), start), header, start)


def read_text(path: Path, wanted: Sequence[str], has_header: bool) -> pd.DataFrame:
    """Read delimited text: find the separator and the header, then let Arrow parse the rest."""
    with open_text(path) as file:
        text = _head_of(file)
    if not text.strip():
        return pd.DataFrame()
    separator = find_separator(text)
    head = list(islice(split_rows(text, separator), _HEAD_ROWS))
    start, header = _header(path, head, wanted, has_header)
    # A quoted cell above the data may take up several lines.
    above = split_rows(text, separator)
    list(islice(above, start))
    cells, skipped = _parse(path, separator, len(header), start, above.line_num)
    if separator != " " and f'{separator} "' in text:
        # Arrow keeps the quotes of a cell that starts with a space.
        cells = [pc.replace_substring_regex(each, r'^ +"(.*)" *$', r"\1") for each in cells]
    return _tidy(cells, header, start, skipped)


def _header(
    path: Path, head: Rows, wanted: Sequence[str], has_header: bool
) -> tuple[int, list[str]]:
    """Return the row number of the header, and the names of the columns."""
    if not has_header:
        return 0, [""] * _usual_width(head)
    start = _find_header(head, wanted) + 1
    header, width = [name.strip() for name in head[start - 1]], _usual_width(head[start:])
    # By how many cells the rows reach beyond the last name.
    overhangs = {extent(row) - extent(header) for row in head[start:] if extent(row)}
    if width == len(header) + 1 and 1 in overhangs:
        return start, ["", *header]  # R leaves out the name of the first column.
    if header[0] and overhangs == {1}:
        raise InputError(
            f"{path}: the last column has no name, so the names in row {start} may each be one "
            "column too far left. Give every column its name."
        )
    return start, header + [""] * (width - len(header))


def extent(row: Sequence[str]) -> int:
    """Count the cells of a row up to its last filled one."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def _head_of(lines: Iterable[str]) -> str:
    """Return the first lines of a text, and fewer of them if they are long."""
    head, size = [], 0
    for line in islice(lines, 2 * _HEAD_ROWS):
        # featureCounts opens with its whole command, which has more words than the table has.
        head.append("\n" if line.startswith("# Program:") else line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(head) >= _FEWEST_HEAD_LINES:
            break
    return "".join(head)


def split_rows(text: str, separator: str) -> Any:
    """Return a CSV reader of the text."""
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def find_separator(text: str) -> str:
    """Take the mark that most lines have. A space counts only where the others are rare."""
    lines = [line for line in _INSIDE_CELLS.sub("_", text).splitlines() if line.strip()]
    having = {mark: sum(mark in line.strip(" ") for line in lines) for mark in "\t;,| "}
    best = max("\t;,|", key=having.__getitem__)
    if having[" "] > max(2 * having[best], len(lines) / 2):
        return " "
    return best if having[best] > 1 or len(lines) < 3 else "\t"  # A table of one column has none.


def _find_header(rows: Rows, wanted: Sequence[str]) -> int:
    """Return the position of the header, below any title lines and empty rows."""
    filled = [n for n, row in enumerate(rows) if extent(row)]
    if not filled:
        return 0
    usual = _commonest([extent(rows[n]) for n in filled])
    wide = [n for n in filled if extent(rows[n]) >= max(usual - 1, min(usual, 2))]
    named = max(filled, key=lambda n: (_names_shown(rows[n], wanted), n in wide))
    if _names_shown(rows[named], wanted):
        return named
    # A title can be nearly as wide as the table; the header is then the next row without numbers.
    first, *rest = wide
    if rest and extent(rows[first]) < usual and not _has_number(rows[rest[0]]):
        numeric = [_has_number(rows[n]) for n in rest[1:]]
        return rest[0] if sum(numeric) > len(numeric) / 2 else first
    return first


def _usual_width(rows: Rows) -> int:
    """Return the commonest number of cells in the rows that are not empty."""
    return _commonest([len(row) for row in rows if extent(row)] or [0])


def _commonest(widths: list[int]) -> int:
    return max(Counter(widths).items(), key=lambda item: item[::-1])[0]


def _names_shown(row: Sequence[str], wanted: Sequence[str]) -> int:
    """Count the wanted names that a row shows."""
    if not wanted:
        return 0
    words = {likeness(cell) for cell in set(row) if not _NUMBER.fullmatch(cell)}
    return len(words & {likeness(name) for name in wanted} - {""})


def _has_number(row: Sequence[str]) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def _parse(
    path: Path, separator: str, width: int, start: int, skip: int
) -> tuple[list[pa.ChunkedArray], list[int]]:
    """Parse the rows below the header, which is row `start` and ends on line `skip`.

    Also return the places of the headings and footnotes among them, which are left out.
    """
    notes: list[int] = []
    uneven: list[int] = []

    def set_aside(row: Any) -> str:
        is_note = row.actual_columns == 1 and '"' not in row.text
        (notes if is_note else uneven).append(row.number - skip - 1)
        return "skip"

    names = [str(n) for n in range(width)]
    # Each block cuts every column once more, so blocks must grow with the columns.
    block_size = min(max(width << 13, 1 << 22), 1 << 28)
    with open_bytes(path) as file:
        cells = pyarrow.csv.read_csv(
            file,
            # With threads, Arrow would not know the numbers of uneven rows.
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=skip, block_size=block_size, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).columns
    # Arrow cannot pad short rows, and lets an unmatched quotation mark swallow all others.
    if not uneven and not (len(cells[-1]) and {"\r", "\n"} & set(cells[-1][-1].as_py() or "")):
        return cells, notes
    with open_text(path) as text:
        lines = islice(text, skip, None)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            return _columns(path, rows, width, start), []
        except csv.Error:
            raise InputError(f"{path}: a quotation mark is unmatched.") from None


def _columns(
    path: Path, rows: Iterable[Sequence[str]], width: int, start: int
) -> list[pa.ChunkedArray]:
    """Gather the rows below row `start`; those that stop early are empty from there on."""
    cells: list[str | None] = []
    for number, row in enumerate(rows, start + 1):
        if len(row) > width and extent(row) > width:
            raise InputError(
                f"{path}: row {number} has {extent(row)} cells, but the header in row "
                f"{start} has {width}. A cell that holds the separator needs quotes."
            )
        cells += [cell or None for cell in row[:width]] + [None] * (width - len(row))
    return [pa.chunked_array([cells[n::width]], pa.large_string()) for n in range(width)]


def _tidy(
    cells: list[pa.ChunkedArray], header: list[str], start: int, skipped: Sequence[int] = ()
) -> pd.DataFrame:
    """Trim cells; drop empty rows, empty unnamed columns, and headers repeated further down."""
    if len(cells) > _MANY_COLUMNS and len(cells[0]) < _FEW_ROWS:
        # pandas is slow with thousands of Arrow columns, but not with one array of objects.
        together = _trimmed(pa.concat_arrays([each.combine_chunks() for each in cells]))
        table = pd.DataFrame(
            together.to_pandas().to_numpy(object).reshape(len(cells), -1).T, dtype=object
        )
    else:
        trimmed = (pa.chunked_array(map(_trimmed, each.chunks), each.type) for each in cells)
        table = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, trimmed))), copy=False)
    unwanted = np.union1d(_rows_that_say([""] * len(header), table), _rows_that_say(header, table))
    kept = [n for n, name in enumerate(header) if name or table[n].notna().any()]
    table = table.iloc[:, kept] if len(kept) < len(header) else table
    table.columns = [header[n] or ("" if n == kept[0] else f"column {n + 1}") for n in kept]
    numbers = pd.RangeIndex(start + 1, start + 1 + len(table) + len(skipped))
    table.index = numbers.delete(skipped) if skipped else numbers
    return without_rows(table, unwanted)


def _rows_that_say(row: Sequence[str], table: pd.DataFrame) -> np.ndarray:
    """Find the rows with just these cells. After the first column, few are left to look at."""
    places: Any = slice(None)
    for number, text in enumerate(row):
        cells = table[number].iloc[places]
        same = (cells == text).fillna(False) if text else cells.isna()
        places = cells.index[same.to_numpy(bool)].to_numpy()
        if not len(places):
            break
    return places


def without_rows(table: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    """Drop rows by their sorted positions, without copying if they are the last ones."""
    left = len(table) - len(places)
    if not len(places):
        return table
    if places[0] == left:
        return table.iloc[:left]
    return table.take(np.delete(np.arange(len(table)), places))


def _trimmed(text: pa.Array) -> pa.Array:
    # Columns of plain numbers are most of a table, and looking at their bytes is far quicker.
    characters = np.frombuffer(text.buffers()[2] or b"", np.int8)
    if characters.min(initial=127) > ord(" ") and pc.min(pc.binary_length(text)).as_py():
        return text
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)
