"""Read a gene panel: a plain list of names, or a table with a column of them."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

from signrate.errors import InputError, listing
from signrate.io import table_files
from signrate.io.tables import GENE_COLUMNS, read_table
from signrate.labels import likeness, text_of

_NAME = re.compile(r"\S*[^\W\d]\S*")


def read_panel(panel: Any, known: Iterable[str] = ()) -> list[str]:
    """Return the genes of a list, or of a file in any format that tables may have.

    Lines that start with ``#`` are comments. The `known` names, those of the data's genes, settle
    which column holds genes, and whether a space lies inside a name or between two.
    """
    if not isinstance(panel, str | PathLike):
        return _distinct(panel)
    path, genes = Path(panel).expanduser(), set(known)
    if not path.is_file():
        raise InputError(f"The gene panel {path} does not exist.")
    with table_files.explained(path):
        rows = [[text_of(cell) for cell in row] for row in _rows(path, genes)]
    rows = [row for row in rows if any(row) and not _is_comment(next(filter(None, row)), genes)]
    names = _distinct(_split_at_spaces(_cells_of_genes(rows, genes), genes))
    if not names:
        raise InputError(f"The gene panel {path} lists no genes.")
    return names


def _rows(path: Path, genes: set[str]) -> table_files.Rows:
    if path.suffix.lower() in table_files.PARQUET:
        table = read_table(path)
        return [list(table.columns), *table.astype("string").fillna("").to_numpy().tolist()]
    if path.suffix.lower() in table_files.WORKBOOKS:
        sheets = table_files.read_sheets(path)
        with_genes = [
            name for name, rows in sheets.items() if any(genes.intersection(row) for row in rows)
        ]
        if len(names := with_genes or list(sheets)) > 1:
            raise InputError(f"{path}: the sheets {listing(names)} could each be the gene panel.")
        return sheets[names[0]] if names else []
    with table_files.open_text(path) as file:
        lines = [line for line in file if not _is_comment(line.strip(), genes)]
    text = "".join(lines)
    # A mark inside a title or a description occurs less often than the separator.
    separator = max("\t;,|", key=lambda mark: sum(mark in line for line in lines))
    return list(table_files.split_rows(text, separator))


def _is_comment(text: str, genes: set[str]) -> bool:
    return text.startswith(("#", "```")) and text not in genes


def _cells_of_genes(rows: list[list[str]], genes: set[str]) -> list[str]:
    """Take the column of genes from a table, or all the cells of a list."""
    header = next((n for n, row in enumerate(rows) if _gene_columns(row, genes)), None)
    if header is not None and genes.intersection(cell for row in rows[:header] for cell in row):
        header = None
    body = rows if header is None else rows[header + 1 :]
    columns = [list(filter(None, cells)) for cells in zip_longest(*body, fillvalue="")]
    found = [len(genes.intersection(cells)) for cells in columns]
    if header is not None:
        titled = [n for n in _gene_columns(rows[header], genes) if n < len(columns)]
        places = titled if any(found[n] for n in titled) or not any(found) else range(len(found))
        return columns[max(places, key=found.__getitem__)] if places else []
    filled = [cells for cells in columns if cells]
    if any(found):
        is_list = all(2 * len(genes.intersection(cells)) >= len(set(cells)) for cells in filled)
    else:
        is_list = all(_NAME.fullmatch(cell) for cells in filled for cell in cells)
    if is_list or len(body) == 1:
        return [cell for row in body for cell in row]
    return columns[found.index(max(found))] if any(found) else filled[0]


def _gene_columns(row: list[str], genes: set[str]) -> list[int]:
    return [n for n, cell in enumerate(row) if likeness(cell) in GENE_COLUMNS and cell not in genes]


def _split_at_spaces(cells: list[str], genes: set[str]) -> list[str]:
    """Split 'TP53 MYC', but not 'CD4 ADT'."""
    cells = [cell.split(" #")[0] if cell not in genes else cell for cell in cells if cell]
    names = []
    for cell in cells:
        words = cell.replace('"', " ").split()
        if genes:
            found = len(genes.intersection(words))
            is_list = cell not in genes and found > 1 and 2 * found >= len(words)
        else:
            is_list = len(cells) == 1 and len(words) > 2
        names += words if is_list else [cell]
    return names


def _distinct(names: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(text_of, names))))
