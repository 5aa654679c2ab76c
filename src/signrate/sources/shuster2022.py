"""Shuster 2022: the cell-surface proteome of Purkinje cells, with negative-control proteins."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.sources.checks import expect
from signrate.sources.r_files import read_r


def prepare(
    files: Mapping[str, Path], output: Path, *, threads: int = 1, published: bool = True
) -> None:
    """Write a Parquet table with a row per protein.

    The file has no protein names, so ``row`` numbers them from 1. ``role`` is ``investigation``
    (plasma membrane), ``negative_control`` (inside the cell) or ``unannotated``. The channels are
    on a log scale, and a negative ``logTMTRatio`` means enriched.
    """
    path = files["protein.rds"]
    table = pd.DataFrame({str(name): values for name, values in read_r(path).items()})
    if published:
        found = {"rows": len(table), "TP": table["TP"].sum(), "FP": table["FP"].sum()}
        expect(path, found, {"rows": 4753, "TP": 740, "FP": 2067})
    flags = [table["TP"], table["FP"]]
    table.insert(0, "role", np.select(flags, ["investigation", "negative_control"], "unannotated"))
    table.insert(0, "row", np.arange(1, len(table) + 1))
    table.to_parquet(output, index=False)
