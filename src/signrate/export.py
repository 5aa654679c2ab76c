"""Write result tables."""

from pathlib import Path

import pandas as pd

# What a spreadsheet would run as a formula. Signed numbers such as "-1" are safe.
_FORMULA = r"^(?=[=@\t\r]|[+-](?![\d.]+(?:[eE][+-]?\d+)?$).)"


def write_table(table: pd.DataFrame, path: str | Path, *, simulated: bool = False) -> None:
    """Write a tab-separated table, stamped with a `data` column if it is simulated.

    A label that a spreadsheet would take for a formula gets a leading apostrophe.
    """
    table = table.assign(data="simulated") if simulated else table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype("string").str.replace(_FORMULA, "'", regex=True)
    table.to_csv(path, sep="\t", index=False, float_format="%.10g")
