"""Comparisons, orderings of replicates, coverage and entropy, each drawn from its table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from signrate.plots.curve import AGREEMENT, count_axis, plot_curve
from signrate.plots.style import BLUE, GREY, PALETTE, literal
from signrate.studies.compare import Comparison
from signrate.studies.orderings import Orderings

ONE_PANEL, TWO_PANELS, THREE_PANELS = (6.0, 3.6), (7.2, 3.3), (10.5, 3.3)
MEDIAN = "median_discoveries"
_METHODS = {"hoeffding": "Hoeffding bound", "product": "Product bound"}
_DASHES = ("-", "--", ":", "-.")


def along(table: pd.DataFrame, x: str = MEDIAN) -> pd.DataFrame:
    """Keep the strictest threshold that gives each count `x` from one up, as comparisons do."""
    return table[table[x] >= 1].sort_values("threshold", ascending=False).drop_duplicates(x)


def plot_compared(ax: Axes, curve: pd.DataFrame, x: str = MEDIAN, **options: Any) -> None:
    """As `plot_curve`, shading a one-sided band from the estimate to its only limit."""
    closed = {end: curve[end].fillna(curve["rsp"]) for end in ("rsp_low", "rsp_high")}
    plot_curve(ax, along(curve.assign(**closed), x), x=x, **options)


def plot_difference(ax: Axes, table: pd.DataFrame, x: str = MEDIAN) -> None:
    """Draw a comparison's difference and its limits, in percentage points."""
    shown = table.dropna(subset="difference")
    middle, low, high = (100 * shown[f"difference{end}"] for end in ("", "_low", "_high"))
    ax.vlines(shown["at"], low.fillna(middle), high.fillna(middle), color="black", lw=0.9)
    ax.plot(shown["at"], middle, "o", color="black", ms=3)
    ax.axhline(0, color=GREY, lw=0.8, ls=":")
    ax.set_ylabel("Difference (percentage points)")
    count_axis(ax, x)


def plot_overlap(ax: Axes, comparison: Comparison) -> None:
    """Draw how many hits each analysis has at each q, and how many of them they share."""
    table = comparison.hits
    colors = {"hits_first": PALETTE[0], "hits_second": PALETTE[1]}
    for column, color in colors.items():
        ax.plot(table["q"], table[column], "o-", color=color, ms=3, clip_on=False)
    ax.plot(table["q"], table["shared"], "o--", c=GREY, ms=3, label="Hits in both", clip_on=False)
    ax.axvline(comparison.q, color=GREY, lw=0.8, ls=":")
    ax.set(xlabel="q", ylabel="Hits", xscale="log", ylim=(0, max(ax.get_ylim()[1], 1)))
    ax.set_xticks(table["q"], [f"{q:g}" for q in table["q"]])
    ax.minorticks_off()
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set_title("Hits at the same q", pad=10)


def comparison_size(comparison: Comparison) -> tuple[float, float]:
    """Return the width and height, in inches, that `draw_comparison` needs."""
    return TWO_PANELS if comparison.hits.empty else THREE_PANELS


def draw_comparison(figure: Figure, comparison: Comparison) -> None:
    """Draw the hits, if both analyses name any, then both curves and their difference."""
    *first, curves, difference = figure.subplots(1, 2 if comparison.hits.empty else 3)
    if first:
        plot_overlap(first[0], comparison)
    x, table = comparison.matched_on, comparison.curves
    for name, color in zip(comparison.names, PALETTE, strict=False):
        plot_compared(curves, table[table["analysis"] == name], x, label=name, color=color)
    plot_difference(difference, comparison.table, x)
    curves.set_ylabel(AGREEMENT)
    if x == MEDIAN:
        for ax in (curves, difference):
            ax.set_xlabel("Median calls per perturbation")
    sides = "" if comparison.alternative == "two-sided" else "one-sided "
    limits = f"{sides}{comparison.confidence_level:.0%}"
    curves.set_title(f"Agreement, {limits} intervals", pad=10)
    difference.set_title(f"First minus second, {limits} limits", pad=10)
    figure.legend(loc="outside lower center", ncols=3)


def frame_curves(ax: Axes, curves: pd.DataFrame, x: str = MEDIAN) -> None:
    """Set up the axes of `plot_curve` for several curves, which the caller then draws."""
    plot_curve(ax, curves[curves[x] >= 1], x=x, color="none", band=False)


def draw_orderings(figure: Figure, orderings: Orderings) -> None:
    """Draw every ordering: a colour per training replicate, and dashes per validating one."""
    ax, curves = figure.subplots(), orderings.curves
    frame_curves(ax, curves, "discoveries")
    ax.set_ylabel(AGREEMENT)
    names = list(curves["train"].unique())
    for (train, validate), curve in curves.groupby(["train", "validate"], sort=False):
        color = PALETTE[names.index(train) % len(PALETTE)]
        dashes = _DASHES[names.index(validate) % len(_DASHES)]
        label = literal(f"{train} \N{RIGHTWARDS ARROW} {validate}")
        shown = along(curve, "discoveries")
        ax.plot(shown["discoveries"], shown["rsp"], dashes, c=color, label=label, clip_on=False)
    ax.set_title("Every ordering of the replicates", pad=10)
    if len(names) <= len(_DASHES):
        figure.legend(loc="outside right center", title="Train \N{RIGHTWARDS ARROW} validate")


def plot_coverage(ax: Axes, bands: pd.DataFrame, method: str) -> None:
    """Draw one method's limits in every simulated replicate, around the true RSR."""
    name, own = _METHODS[method], bands[bands["method"] == method]
    truth = along(own[own["replicate"] == 0])
    wide = own.pivot(index="threshold", columns="replicate").loc[truth["threshold"]]
    opacity = float(np.clip(15 / own["replicate"].nunique(), 0.02, 1))
    for column, shade in (("rsp_low", BLUE), ("rsp_high", BLUE), ("rsp", GREY)):
        ax.plot(truth[MEDIAN], wide[column].to_numpy(float), color=shade, lw=0.5, alpha=opacity)
    plot_curve(ax, truth.assign(rsp=truth["rsr"]), x=MEDIAN, color="black", band=False)
    ax.set_title(name, pad=10)


def draw_coverage(figure: Figure, bands: pd.DataFrame) -> None:
    """Draw the coverage study for each method."""
    for ax, method in zip(figure.subplots(1, 2), _METHODS, strict=True):
        plot_coverage(ax, bands, method)
    estimates = f"Estimates from {bands['replicate'].nunique():,} simulated replicates"
    keys = [("True RSR", "black"), (estimates, GREY), ("Their confidence limits", BLUE)]
    handles = [Line2D([], [], color=color, label=label) for label, color in keys]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))


def plot_entropy(ax: Axes, curve: pd.DataFrame, x: str = MEDIAN, **line: Any) -> None:
    """Draw a curve table's conditional entropy of signs."""
    shown = along(curve, x)
    ax.plot(shown[x], shown["entropy"], lw=1.6, clip_on=False, **line)
    ax.set(ylabel="Entropy of reproduced signs (bits)", ylim=(0, 1))
    ax.margins(x=0)
    count_axis(ax, x)
