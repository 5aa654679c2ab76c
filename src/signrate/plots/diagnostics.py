"""Where calls reproduce and where they do not: a panel per table of `Diagnostics`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from signrate.diagnostics.result import Diagnostics, measure, names
from signrate.errors import InputError
from signrate.plots.curve import AGREEMENT
from signrate.plots.style import BLUE, GREY, VERMILION, short

_Panel = Callable[[Axes, Diagnostics], None]
_MOST_LABELS, _MOST_BARS, _MOST_CELLS_WITH_TEXT, _MOST_TICKS = 5, 16, 8, 16


def diagnostics_size(diagnostics: Diagnostics) -> tuple[float, float]:
    """Return the width and height, in inches, that `draw_diagnostics` needs."""
    count = len(_panels(diagnostics))
    return (9.0, 6.6) if count == 4 else (1.5 + 3 * count, 3.4)


def draw_diagnostics(figure: Figure, diagnostics: Diagnostics, readout: str = "gene") -> None:
    """Fill a figure with every panel that applies. `readout` names what was measured."""
    panels = _panels(diagnostics, readout)
    grid = (2, 2) if len(panels) == 4 else (1, len(panels))
    for ax, plot in zip(figure.subplots(*grid, squeeze=False).flat, panels, strict=True):
        plot(ax, diagnostics)


def _panels(diagnostics: Diagnostics, readout: str = "gene") -> list[_Panel]:
    panels: list[_Panel] = [plot_strata]
    # With one perturbation or one readout, these two would be a lone dot and a heap of dots.
    if min(len(diagnostics.perturbations), len(diagnostics.genes)) > 1:
        panels = [plot_perturbations, plot_strata, partial(plot_genes, readout=readout)]
    return panels if diagnostics.replicates.empty else [*panels, plot_replicates]


def plot_perturbations(ax: Axes, diagnostics: Diagnostics) -> None:
    """Plot each perturbation's agreement against its calls, and label the culprits."""
    table = diagnostics.perturbations
    _scatter(ax, table, measure(table, "flag").to_numpy() != "")
    ax.set_title("Each perturbation")


def plot_genes(ax: Axes, diagnostics: Diagnostics, readout: str = "gene") -> None:
    """Plot each gene's agreement against its calls."""
    _scatter(ax, diagnostics.genes, np.zeros(len(diagnostics.genes), bool))
    ax.set_title(f"Each {readout}")


def plot_strata(ax: Axes, diagnostics: Diagnostics) -> None:
    """Plot how often each stratum confirms other replicates and, for few strata, the reverse."""
    table = diagnostics.strata
    flagged, agreement = measure(table, "flag").to_numpy() != "", measure(table, "agreement")
    ax.set_title("Each replicate or plate")
    if len(table) > _MOST_BARS or agreement.isna().all():
        _scatter(ax, table, flagged)
        return
    places, colors = np.arange(len(table)), np.where(flagged, VERMILION, BLUE)
    ax.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
    own = measure(table, "own_agreement")
    ax.hlines(places, own, agreement, colors=list(colors), linewidth=1)
    ax.scatter(own, places, facecolors="white", edgecolors=list(colors), s=44, zorder=2)
    ax.scatter(agreement, places, c=colors, s=16, zorder=3)
    ax.plot([], [], "o", color=GREY, ms=4, label="confirms others")
    ax.plot([], [], "o", color=GREY, mfc="white", label="is confirmed")
    ax.legend(loc="lower left", handletextpad=0, borderpad=0, borderaxespad=0.2)
    ax.set_yticks(places, [short(name) for name in names(table)])
    for label, culprit in zip(ax.get_yticklabels(), flagged, strict=True):
        label.set_color(VERMILION if culprit else "black")
    ax.set(xlim=(-0.03, 1.03), ylim=(len(table) - 0.5, -0.5), xlabel=AGREEMENT)
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def plot_replicates(ax: Axes, diagnostics: Diagnostics) -> None:
    """Show the agreement of every ordered pair of replicates. It takes three or more."""
    table = diagnostics.replicates
    if table.empty:
        raise InputError("There is no matrix of pairs with only two replicates.")
    order = table["train"].unique()
    matrix = table.pivot(index="train", columns="validate", values="agreement")
    values = matrix.loc[order, order].to_numpy()
    image = ax.imshow(
        values, cmap="Blues", vmin=0.5, vmax=1, aspect="auto", interpolation="nearest"
    )
    if len(order) > _MOST_CELLS_WITH_TEXT:
        ax.figure.colorbar(image, ax=ax, format=PercentFormatter(1))
    else:
        for row, column in np.argwhere(~np.isnan(values)):
            value = values[row, column]
            color = "white" if value > 0.8 else "black"
            ax.text(column, row, f"{value:.0%}", ha="center", va="center", color=color)
    shown = np.arange(0, len(order), -(-len(order) // _MOST_TICKS))
    labels = [short(name) for name in order[shown]]
    ax.set_xticks(shown, labels, rotation=30, ha="right", rotation_mode="anchor")
    ax.set_yticks(shown, labels)
    ax.set(title="Each pair of replicates", xlabel="Checked in", ylabel="Called in")


def _scatter(ax: Axes, table: pd.DataFrame, flagged: np.ndarray) -> None:
    counts, agreement = (measure(table, name).to_numpy() for name in ("discoveries", "agreement"))
    shown = ~np.isnan(agreement)
    ax.set(xlabel="Calls", ylabel=AGREEMENT, ylim=(-0.04, 1.04))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if not shown.any():
        ax.set_xticks([])
        ax.text(0.5, 0.5, "No calls to check", ha="center", color=GREY)
        return
    # A plain axis of logarithms draws much faster than a logarithmic one.
    x = np.log10(np.maximum(counts, 1))
    right = max(x[shown].max(), 0.7) * 1.06
    steps = [1, 3] if right < 3 else [1]
    ticks = [step * 10**power for power in range(int(right) + 1) for step in steps]
    ticks = ticks[:: 1 + int(right) // 5]
    ax.set_xticks(np.log10(ticks), [f"{tick:,}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlim(-0.04 * right, right)
    ax.axhline(0.5, color=GREY, linestyle=":", linewidth=1)
    faint = float(np.clip(8 / np.sqrt(shown.sum()), 0.12, 0.9))
    for rows, color, alpha in ((shown & ~flagged, BLUE, faint), (shown & flagged, VERMILION, 0.9)):
        ax.plot(x[rows], agreement[rows], "o", color=color, alpha=alpha, ms=4, mew=0)

    culprits = np.flatnonzero(shown & flagged)
    culprits = culprits[np.argsort(-counts[culprits], kind="stable")[:_MOST_LABELS]]
    culprits = culprits[np.argsort(-x[culprits], kind="stable")]
    # Labels stack in the lower corner, where few points fall, so that they never overlap.
    for place, (row, name) in enumerate(zip(culprits, names(table.iloc[culprits]), strict=True)):
        ax.annotate(
            short(name),
            (x[row], agreement[row]),
            (float(np.clip(x[row] / right, 0.55, 1)), 0.03 + 0.065 * place),
            textcoords="axes fraction",
            ha="right",
            color=VERMILION,
            size=8,
            arrowprops={"arrowstyle": "-", "color": VERMILION, "linewidth": 0.4, "relpos": (1, 1)},
        ).set_in_layout(False)
