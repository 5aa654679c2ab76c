"""Draw Figures 2 to 6, each from its table in `signrate_paper.figures.tables` and nothing else."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatterMathtext

from signrate.plots import studies
from signrate.plots.curve import plot_curve
from signrate.plots.studies import MEDIAN, along
from signrate.plots.style import BLUE, GREEN, GREY, ORANGE, PURPLE, VERMILION
from signrate_paper.figures.saving import letter_panels

ONE_ROW, TWO_ROWS = (7.2, 3.1), (7.2, 5.6)
_SMALLEST_ALPHA = 1e-10
# A data set keeps its colour in every figure. An analysis takes the first key that starts its name.
_DATA_SETS = {
    "sciplex": ("Sci-Plex", BLUE),
    "l1000_bayesian": ("L1000, Bayesian", GREEN),
    "l1000": ("L1000, original", VERMILION),
    "shifrut": ("Shifrut 2018", PURPLE),
    "schmidt": ("Schmidt 2022", ORANGE),
}


def figure2(canvas: Figure, table: pd.DataFrame) -> None:
    """Sci-Plex against the threshold, and against the median number of discoveries."""
    by_alpha, by_count = canvas.subplots(1, 2)
    alphas = table[table["alpha"] >= _SMALLEST_ALPHA].assign(threshold=table["alpha"])
    for ax, shown, x in ((by_alpha, alphas, "threshold"), (by_count, along(table), MEDIAN)):
        plot_curve(ax, shown, x=x, label="Sci-Plex, with its confidence band", color=BLUE)
        ax.plot(shown[x], shown["naive"], "k:", lw=1.5, label=r"Naive prediction, $1 - \alpha$")
        _from_chance(ax, pd.concat([alphas, along(table)])["rsp_low"])
    by_alpha.set_xlabel(r"Threshold $\alpha$ on the nominal $p$-value")
    by_alpha.xaxis.set_major_formatter(LogFormatterMathtext())
    _finish(canvas, "By threshold", "By number of discoveries")


def figure3(canvas: Figure, table: pd.DataFrame) -> None:
    """The coverage study."""
    studies.draw_coverage(canvas, table)
    for ax in canvas.axes:
        _from_chance(ax, table.loc[table[MEDIAN] >= 1, "rsp_low"])
    letter_panels(canvas)


def figure4(canvas: Figure, table: pd.DataFrame) -> None:
    """Sci-Plex against L1000."""
    axes = canvas.subplot_mosaic("ab")
    for panel, ax in axes.items():
        _plot_curves(ax, table[table["panel"] == panel])
        _from_chance(ax, table["rsp"])
    _note_test(axes["a"], table.dropna(subset="at").iloc[0], "Theorem 4")
    _finish(canvas, "Top two doses, one-sided bands", "Top dose, shared cell line and genes")


def figure5(canvas: Figure, table: pd.DataFrame) -> None:
    """The original L1000 scores against the Bayesian ones."""
    axes = canvas.subplot_mosaic("ab;cc")
    curves, test, orderings = (table[table["panel"] == panel] for panel in "abc")
    _plot_curves(axes["a"], curves)
    studies.plot_difference(axes["b"], test)
    axes["b"].margins(y=0.15)
    _note_test(axes["b"], test.iloc[0], "Theorem 5")
    studies.frame_curves(axes["c"], orderings)
    for (name, *_), curve in orderings.groupby(["analysis", "train", "validate"]):
        axes["c"].plot(curve[MEDIAN], curve["rsp"], color=_style(name)[1], lw=0.9, alpha=0.8)
    for panel in "ac":
        _from_chance(axes[panel], table["rsp"])
    _finish(
        canvas,
        "All cell lines, top dose",
        "Bayesian minus original",
        "One cell line, top dose: every ordering of the replicates",
    )


def figure6(canvas: Figure, table: pd.DataFrame) -> None:
    """Normalized against unnormalized counts."""
    agreement, entropy = canvas.subplots(1, 2)
    studies.frame_curves(agreement, table)
    for name, curve in table.groupby("analysis", sort=False):
        (label, color), question = _style(name), name.partition("_")[2]
        line = {"color": color, "ls": "-" if question == "normalized" else "--"}
        label = f"{label}, {question}"
        agreement.plot(curve[MEDIAN], curve["rsp"], lw=1.6, clip_on=False, label=label, **line)
        studies.plot_entropy(entropy, curve, **line)
    _from_chance(agreement, table["rsp"])
    _finish(canvas, "Reproducibility", "Balance of up and down")


def _finish(canvas: Figure, *titles: str) -> None:
    """Title and letter the panels, and put the first one's legend below, where it hides nothing."""
    for ax, title in zip(canvas.axes, titles, strict=True):
        ax.set_title(title, pad=10)
    handles = canvas.axes[0].get_legend_handles_labels()[0]
    handles.append(Line2D([], [], color=GREY, lw=0.8, ls=":", label="Chance"))
    canvas.legend(handles=handles, loc="outside lower center", ncols=3)
    letter_panels(canvas)


def _style(analysis: str) -> tuple[str, str]:
    return next(style for start, style in _DATA_SETS.items() if analysis.startswith(start))


def _plot_curves(ax: Axes, table: pd.DataFrame) -> None:
    for name, curve in table.groupby("analysis", sort=False):
        label, color = _style(name)
        studies.plot_compared(ax, curve, label=label, color=color)


def _from_chance(ax: Axes, shares: pd.Series) -> None:
    """Start the axis a little below chance, or the lowest of `shares`, and leave room for 100%."""
    ax.set_ylim(max(np.floor(10 * min(shares.min(), 0.5) - 0.3) / 10, 0), 1.008)
    ax.spines["left"].set_bounds(ax.get_ylim()[0], 1)


def _note_test(ax: Axes, row: pd.Series, theorem: str) -> None:
    if pd.isna(row["log10_p"]):
        return
    exponent = int(np.ceil(row["log10_p"]))
    value = f"= {row['p_value']:.2g}" if exponent > -3 else f"< $10^{{{exponent}}}$"
    note = f"{theorem} at a median of {row['at']:g}: $p$ {value}"
    ax.text(0.03, 0.03, note, transform=ax.transAxes, size=7.5)
