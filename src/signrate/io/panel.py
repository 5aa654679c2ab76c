"""Read a gene panel: a plain list of names, or a table with a column of them."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

from signrate.errors import InputError
from signrate.guesses import GENE_COLUMNS
from signrate.io import table_files
from signrate.io.tables import read_table
from signrate.labels import likeness, text_of

_COMMENT = re.compile(r"(^|[ \t])#.*|^```.*", re.MULTILINE)


def read_panel(panel: Any, known: Iterable[str] = ()) -> list[str]:
    """Return the genes of a list, or of a file that has them in one row or one column.

    Text after ``#`` is a comment. The `known` names, those of the data's genes, settle which
    column of a table holds genes.
    """
    if not isinstance(panel, str | PathLike):
        return _distinct(panel)
    path, genes = Path(panel).expanduser(), set(known)
    if not path.is_file():
        raise InputError(f"The gene panel {path} does not exist.")
    rows = [[text_of(cell) for cell in row] for row in _rows(path) if any(row)]
    if not rows:
        raise InputError(f"The gene panel {path} lists no genes.")
    if len(rows) == 1:
        return _distinct(rows[0])
    columns = list(zip_longest(*rows, fillvalue=""))
    titled = [
        cells[place + 1 :]
        for cells in columns
        for place, cell in enumerate(cells[:10])
        if likeness(cell) in GENE_COLUMNS and not genes.intersection(cells[: place + 1])
    ]
    with_genes = [cells for cells in columns if genes.intersection(cells)]
    if titled and (not with_genes or any(map(genes.intersection, titled))):
        return _distinct(max(titled, key=lambda cells: len(genes.intersection(cells))))
    if len(with_genes) > 1:
        raise InputError(
            f"The gene panel {path} has genes in several columns. Put one gene on each line, or "
            "call the right column 'gene'."
        )
    return _distinct((with_genes or columns)[0])


def _rows(path: Path) -> table_files.Rows:
    if path.suffix.lower() in (*table_files.WORKBOOKS, *table_files.PARQUET):
        table = read_table(path)
        return [list(table.columns), *table.astype("string").fillna("").to_numpy().tolist()]
    with table_files.explained(path), table_files.open_text(path) as file:
        text = _COMMENT.sub("", "\n".join(file.read().splitlines()))
        # A space may be part of a name, as in 'CD4 ADT'.
        return list(table_files.split_rows(text, max("\t;,|", key=text.count)))


def _distinct(names: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(text_of, names))))
