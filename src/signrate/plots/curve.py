"""The RSR curve and the bound on sign errors."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from signrate.plots.style import BLUE, GREEN, GREY, VERMILION, literal
from signrate.settings import STRONG

if TYPE_CHECKING:
    from signrate.analysis.result import Analysis

OVERVIEW_SIZE = (9.0, 3.9)
AXIS_LABELS = {
    "discoveries": "Discoveries, from the strongest down",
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


def plot_sign_errors(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the bound `2 (1 - RSR)` on wrong signs, and their true share if it is known."""
    shown = table[table["discoveries"] > 0]
    found, estimate = shown["discoveries"], (2 * (1 - shown["rsp"])).clip(upper=1)
    ax.plot(found, shown["type_s_bound"], color=BLUE, lw=1, ls="--", label="Bound, from the band")
    ax.plot(found, estimate, color=BLUE, lw=1.6, label="Bound, estimated")
    if "true_sign_error" in shown:
        ax.plot(found, shown["true_sign_error"], color=VERMILION, lw=1.3, label="Truth (simulated)")
    for line in ax.lines:
        line.set_clip_on(False)
    ax.set_ylabel("Share of wrong signs")
    _frame(ax, "discoveries", empty=shown.empty)


def draw_overview(figure: Figure, analysis: "Analysis") -> None:
    """Draw the curve beside the sign errors, marking abs(z) = 3.29 and the certified set."""
    agreement, errors = figure.subplots(1, 2, sharex=True)
    table, level = analysis.curve, analysis.curve_settings.confidence_level
    plot_curve(agreement, table, label=f"Estimate and {level:.0%} band", color=BLUE)
    if analysis.outlook.draws:
        shown = table[table["discoveries"] > 0]
        everything = shown["discoveries"], shown["rsp_all_cells"]
        agreement.plot(*everything, color=GREY, lw=1, ls="--", label="All cells, unmatched")
    plot_sign_errors(errors, table)
    if analysis.certification and (certified := analysis.certification.n_certified):
        q = analysis.curve_settings.q
        errors.plot(certified, q, "D", color=GREEN, label=f"{certified:,} certified at {q:.0%}")
    titles = ("Do the calls keep their sign?", "How many have the wrong sign?")
    for ax, title in zip((agreement, errors), titles, strict=True):
        ax.set_title(title, pad=10)
        if strong := analysis.headline["discoveries"]:
            ax.axvline(strong, color="black", lw=0.5, label=f"|z| = {STRONG}")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=3, columnspacing=1.2)


def _frame(ax: Axes, x: str, *, empty: bool) -> None:
    ax.set(xlabel=AXIS_LABELS[x], ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if empty:
        ax.text(0.5, 0.6, "No discoveries", ha="center", color=GREY, transform=ax.transAxes)
        return
    ax.set_xscale("log")
    ax.margins(x=0)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
