"""The outcome of testing a table against its negative controls."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from signrate.ranc.falsification import Falsification
from signrate.ranc.result import RancResult
from signrate.settings.table import TableSettings


@dataclass(frozen=True)
class LeftOut:
    """Rows that took no part in the test, and why."""

    reason: str
    rows: pd.Index


@dataclass(frozen=True)
class TableResult:
    """The numbers that `analyze_table` finds."""

    table: pd.DataFrame = field(repr=False)
    """One line per tested row: row, id, statistic, p, adjusted, local_fdr, call."""
    hits: pd.DataFrame = field(repr=False)
    """The same lines with the strongest first, and the input's own columns after these."""
    curves: pd.DataFrame = field(repr=False)
    """One line per distinct statistic: tail, threshold, tests, controls, and both FDR curves."""
    statistic: str
    """The name of the column, or of the mean or difference."""
    result: RancResult
    falsification: Falsification | None
    settings: TableSettings = field(repr=False)
    values: Mapping[str, np.ndarray] = field(repr=False)
    """The statistics that took part, by role: tested, control and perhaps second_control."""
    left_out: tuple[LeftOut, ...] = field(repr=False)
    repeated_ids: pd.Index = field(repr=False)
    """The rows whose id an earlier row also has."""
    incomplete: pd.Index = field(repr=False)
    """The rows whose statistic is the mean of only some of the replicates."""


def name_rows(rows: pd.Index, limit: int = 10) -> str:
    """Name the first few rows, and count the rest.

    >>> name_rows(pd.Index([4])), name_rows(pd.Index([4, 7, 9]), limit=2)
    ('row 4', 'rows 4, 7 and 1 more')
    """
    rest = f" and {len(rows) - limit:,} more" if len(rows) > limit else ""
    return f"{'row' if len(rows) == 1 else 'rows'} {', '.join(map(str, rows[:limit]))}{rest}"
