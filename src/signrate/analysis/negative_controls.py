"""Test a table against its negative controls in one call, and give the result its words."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from signrate.conclusions.negative_controls import rank_file, rank_table
from signrate.conclusions.table_result import TableResult
from signrate.present import table_wording
from signrate.settings.table import TableSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class TableAnalysis(TableResult):
    """The outcome of `analyze_table`."""

    def summary(self) -> list[str]:
        """Say what was found in a few sentences, the verdict first."""
        return table_wording.summary(self)

    def methods(self) -> str:
        """Describe the analysis for a paper's methods section."""
        return table_wording.methods(self)

    def plot(self, *, simulated: bool = False) -> "Figure":
        """Draw the distributions, the p-values and both FDR curves."""
        from signrate.plots.ranc import OVERVIEW_SIZE, draw_overview
        from signrate.plots.style import figure

        with figure(size=OVERVIEW_SIZE, simulated=simulated) as canvas:
            draw_overview(canvas, self)
        return canvas


def analyze_table(table: pd.DataFrame, **settings: Any) -> TableAnalysis:
    """Rank each tested row among the control rows, and call the ones that stand out.

    Parameters
    ----------
    table
        One row per hypothesis. Messages name rows by the index.
    statistic, minus
        The statistic's column, and optionally a column to subtract. ``"a - b"`` means the
        same, unless a column has that name. A list of replicate columns stands for their mean.
        Rows without a value are left out and reported.
    label
        The column that gives each row's role.
    tested, control
        The label or labels of the rows under investigation, and of the negative controls.
        Case and surrounding spaces do not matter, and an underscore equals a space.
    direction
        ``"less"`` if low statistics are hits, ``"greater"`` if high ones are, or ``"two-sided"``.
    id
        The column that names the rows. By default the first that can.
    ignore
        Labels to leave out; any further label is then an error. By default other labels are
        left out and reported, and only a likely misspelling is an error.
    second_control
        Labels of another kind of negative control, used only to check the first kind.
    method, level, fdp, cutoff
        As in `ranc_test`. ``fixed-sequence`` and ``fallback`` go down the rows in order.

    Examples
    --------
    >>> table = pd.DataFrame({"kind": ["bait"] * 3 + ["decoy"] * 99, "z": range(-2, 100)})
    >>> analysis = analyze_table(table, statistic="z", label="kind", tested="bait", control="decoy")
    >>> analysis.summary()[0]
    '3 of 3 tested rows stand out from the negative controls, at a false discovery rate of 10%.'
    """
    return TableAnalysis(**vars(rank_table(table, TableSettings.read(settings))))


def analyze_table_file(path: str | Path, **settings: Any) -> TableAnalysis:
    """Run `analyze_table` on a CSV, TSV, Parquet or Excel file, or on one `sheet` of it."""
    return TableAnalysis(**vars(rank_file(path, **settings)))
