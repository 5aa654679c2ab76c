"""Draw a result's figures once, for the page and for the files beside it."""

import warnings
from collections.abc import Callable
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from signrate.analysis.conclusions import Conclusions
from signrate.plots import overview, ranc, style
from signrate.plots.diagnostics import diagnostics_size, draw_diagnostics

# The contents of each file, by its path within the folder of results.
Figures = dict[str, bytes]
_PLANNING_SIZE = (7.2, 3.4)


def save_figures(conclusions: Conclusions, folder: str | Path) -> Figures:
    """Write a screen's figures into `folder`, and return them for `write_report`."""
    return _saved(draw_figures(conclusions), folder)


def save_table_figures(
    analysis: ranc.RankedTable, folder: str | Path, *, simulated: bool = False
) -> Figures:
    """Write a negative-control table's figure into `folder`, and return it for the page."""
    return _saved(draw_table_figures(analysis, simulated), folder)


def draw_figures(conclusions: Conclusions) -> Figures:
    """Draw every figure that applies to a screen."""
    diagnostics, simulated = conclusions.diagnostics, conclusions.simulated
    calibration, planning = conclusions.calibration, conclusions.planning
    figures = _drawn(
        lambda canvas: overview.draw_hits(canvas, conclusions),
        ["figures/hits.png", "figures/hits.pdf"],
        overview.hits_size(conclusions),
        simulated,
    )
    figures |= _drawn(
        lambda canvas: overview.draw_curve(canvas, conclusions),
        ["curve.png", "figures/curve.pdf"],
        overview.CURVE_SIZE,
        simulated,
    )
    figures |= _drawn(
        lambda canvas: draw_diagnostics(canvas, diagnostics, conclusions.scores.assay.readout),
        ["diagnostics.png"],
        diagnostics_size(diagnostics),
        simulated,
    )
    if calibration is not None:
        from signrate.plots.calibration import CALIBRATION_SIZE, draw_calibration

        figures |= _drawn(
            lambda canvas: draw_calibration(canvas, calibration),
            ["calibration.png"],
            CALIBRATION_SIZE,
            simulated,
        )
    if planning is not None:
        from signrate.plots.planning import plot_planning

        figures |= _drawn(
            lambda canvas: plot_planning(canvas.subplots(), planning),
            ["planning.png", "figures/planning.pdf"],
            _PLANNING_SIZE,
            simulated,
        )
    return figures


def draw_table_figures(analysis: ranc.RankedTable, simulated: bool) -> Figures:
    """Draw the figure of a table that was tested against its negative controls."""
    return _drawn(
        lambda canvas: ranc.draw_overview(canvas, analysis),
        ["curve.png", "figures/negative_controls.pdf"],
        ranc.OVERVIEW_SIZE,
        simulated,
    )


def _drawn(
    draw: Callable[[Figure], None], files: list[str], size: tuple[float, float], simulated: bool
) -> Figures:
    # Titles that need not dodge other text are much quicker to place.
    with rc_context({"axes.titley": 1.0}), style.figure(size=size, simulated=simulated) as canvas:
        draw(canvas)
    with warnings.catch_warnings():
        # A letter that the font lacks shows as a box here, and as itself in the page's own text.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        canvas.fix_layout()
        return {name: canvas.encoded(name.rpartition(".")[2]) for name in files}


def _saved(figures: Figures, folder: str | Path) -> Figures:
    for name, contents in figures.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    return figures
