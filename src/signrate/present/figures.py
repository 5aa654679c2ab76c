"""Draw a result's figures once, for the page and for the files beside it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from signrate.conclusions.screen import Conclusions
from signrate.conclusions.table_result import TableResult
from signrate.plots import overview, ranc, style
from signrate.plots.calibration import CALIBRATION_SIZE, draw_calibration
from signrate.plots.diagnostics import diagnostics_size, draw_diagnostics
from signrate.plots.planning import plot_planning


class Figures(dict[str, bytes]):
    """The contents of each figure's files, by their paths within the folder of results."""

    def __init__(self, simulated: bool) -> None:
        self.simulated = simulated

    @contextmanager
    def drawing(self, size: tuple[float, float], *files: str) -> Iterator[Figure]:
        """Yield a figure to draw on, and then keep it under each of these names."""
        # Titles that need not dodge other text are much quicker to place.
        with rc_context({"axes.titley": 1.0}), warnings.catch_warnings():
            # A letter that no font has shows as a box here, and as itself in the page's own text.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            with style.figure(size=size, simulated=self.simulated) as canvas:
                yield canvas
            canvas.fix_layout()
            self.update({name: canvas.encoded(name.rpartition(".")[2]) for name in files})

    def save(self, folder: str | Path) -> "Figures":
        for name, contents in self.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(contents)
        return self


def draw_figures(result: Conclusions) -> Figures:
    """Draw every figure that applies to a screen."""
    figures, diagnostics = Figures(result.simulated), result.diagnostics
    with figures.drawing(overview.hits_size(result), "figures/hits.png", "figures/hits.pdf") as own:
        overview.draw_hits(own, result)
    with figures.drawing(overview.CURVE_SIZE, "curve.png", "figures/curve.pdf") as own:
        overview.draw_curve(own, result)
    with figures.drawing(diagnostics_size(diagnostics), "diagnostics.png") as own:
        draw_diagnostics(own, diagnostics, result.scores.assay.readout)
    if result.calibration is not None:
        with figures.drawing(CALIBRATION_SIZE, "calibration.png") as own:
            draw_calibration(own, result.calibration)
    if result.planning is not None:
        with figures.drawing(overview.CURVE_SIZE, "planning.png", "figures/planning.pdf") as own:
            plot_planning(own.subplots(), result.planning)
    return figures


def draw_table_figures(analysis: TableResult, simulated: bool = False) -> Figures:
    """Draw the figure of a table that was tested against its negative controls."""
    figures = Figures(simulated)
    with figures.drawing(ranc.OVERVIEW_SIZE, "curve.png", "figures/negative_controls.pdf") as own:
        ranc.draw_overview(own, analysis)
    return figures
