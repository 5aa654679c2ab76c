"""The report of a table that was tested against its negative controls."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from signrate.conclusions.table_result import TableResult
from signrate.present import table_wording
from signrate.present.figures import Figures, draw_table_figures
from signrate.present.page import page_script, write_page


def write_table_report(
    analysis: TableResult,
    page: str | Path,
    *,
    name: str,
    settings: Mapping[str, Any] | None = None,
    simulated: bool = False,
    figures: Figures | None = None,
) -> None:
    """Write the page. Pass what `draw_table_figures` returned, or the figure is drawn again."""
    rows = analysis.hits
    if not analysis.result.rejection_possible:
        rows = rows.assign(call="cannot tell")
    write_page(
        page,
        "table.html",
        scripts=[page_script()],
        settings=settings or {},
        name=name,
        simulated=simulated,
        verdict=table_wording.summary(analysis),
        methods=table_wording.methods(analysis),
        rows=rows,
        second_control="second_control" in analysis.values,
        figures=figures or draw_table_figures(analysis, simulated),
    )
