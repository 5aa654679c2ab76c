"""The RSR curve."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from signrate.plots.style import GREY, literal

# The user's figures put this in place of the paper's term, which `plot_curve` keeps.
AGREEMENT = "Agreement (chance: 50%)"
AXIS_LABELS = {
    "discoveries": "Calls, from the strongest down",
    "median_discoveries": "Median discoveries per subexperiment",
    "threshold": "Training threshold on |z|",
}


def plot_curve(
    ax: Axes,
    table: pd.DataFrame,
    *,
    x: str = "discoveries",
    label: str | None = None,
    color: str | None = None,
    band: bool = True,
) -> None:
    """Draw a curve table's RSP, and its band, against the column `x`."""
    shown = table[(table[x] > 0) & table["rsp"].notna()]
    name = None if label is None else literal(label)
    (line,) = ax.plot(shown[x], shown["rsp"], color=color, label=name, lw=1.6, clip_on=False)
    if band:
        limits = shown["rsp_low"], shown["rsp_high"]
        ax.fill_between(shown[x], *limits, color=line.get_color(), alpha=0.18, lw=0)
    ax.axhline(0.5, color=GREY, lw=0.8, ls=":")
    ax.set_ylabel("Reproducible sign proportion")
    _frame(ax, x, empty=shown.empty)


def _frame(ax: Axes, x: str, *, empty: bool) -> None:
    ax.set(xlabel=AXIS_LABELS[x], ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if empty:
        ax.text(0.5, 0.6, "No calls", ha="center", color=GREY, transform=ax.transAxes)
        return
    count_axis(ax, x)
    ax.margins(x=0)


def count_axis(ax: Axes, x: str) -> None:
    """Make the x axis a logarithmic one of the curve's column `x`, with plain numbers."""
    ax.set(xlabel=AXIS_LABELS[x], xscale="log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
