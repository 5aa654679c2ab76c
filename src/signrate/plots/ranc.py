"""Figures of a test against negative controls."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from signrate.conclusions.table_result import TableResult
from signrate.plots.style import BLUE, GREEN, GREY, VERMILION, literal

OVERVIEW_SIZE = (11.5, 6.6)
_ROLES = {
    "control": ("Negative controls", GREY),
    "tested": ("Tested", BLUE),
    "second_control": ("Second kind of control", GREEN),
}
_POINTS = 1500  # Enough for any printed curve, however many rows there are.


def draw_overview(figure: Figure, analysis: TableResult) -> None:
    """Draw all six panels on `figure`, which looks best at `OVERVIEW_SIZE`."""
    axes = figure.subplots(2, 3)
    axes[1, 1].sharey(axes[0, 1])
    panels = (
        plot_distributions,
        plot_cumulative,
        plot_normal_pvalues,
        plot_ranc_pvalues,
        plot_estimated_fdr,
        plot_local_fdr,
    )
    for ax, panel in zip(axes.T.flat, panels, strict=True):
        panel(ax, analysis)
    figure.align_ylabels()


def plot_distributions(ax: Axes, analysis: TableResult) -> None:
    """Draw histograms of the tested and control statistics, with the thresholds."""
    low, high = _span(analysis)
    bins = int(np.clip(2.5 * len(analysis.values["tested"]) ** 0.5, 15, 100))
    for role, values in _by_role(analysis):
        name, color = _ROLES[role]
        counts, edges = np.histogram(values, bins, (low, high))
        density = counts / (len(values) * np.diff(edges))
        look: dict[str, Any] = {"fill": True, "alpha": 0.4} if role == "control" else {"lw": 1.2}
        ax.stairs(density, edges, color=color, label=f"{name} ({len(values):,})", **look)
    _finish(ax, analysis, "Distributions", "Density", hung=True)
    ax.set_ylim(0, 1.45 * ax.get_ylim()[1])


def plot_cumulative(ax: Axes, analysis: TableResult) -> None:
    """Draw the share of each role in the tail. Hung's cut-off is where the gap is widest."""
    grid = np.linspace(*_span(analysis), _POINTS)
    upper = analysis.result.alternative == "greater"
    for role, values in _by_role(analysis):
        below = np.searchsorted(np.sort(values), grid, "left" if upper else "right") / len(values)
        name, color = _ROLES[role]
        ax.plot(grid, 1 - below if upper else below, color=color, label=name)
    share = f"Share of rows at or {'above' if upper else 'below'}"
    _finish(ax, analysis, "Cumulative distributions", share, hung=True)


def plot_normal_pvalues(ax: Axes, analysis: TableResult) -> None:
    """Draw p-values from a normal null with mean 0 and the controls' robust spread.

    If that null were right, the controls' histogram would be flat.
    """
    controls = analysis.values["control"]
    quartiles = np.quantile(controls, [0.25, 0.75], method="nearest")
    spread = np.ptp(quartiles) / (2 * ndtri(0.75)) if np.isfinite(quartiles).all() else 0
    ax.set_title("Normal-theory p-values")
    if spread == 0:
        ax.text(0.5, 0.5, "The controls give no usable spread", ha="center", transform=ax.transAxes)
        return
    edges = np.linspace(0, 1, 21)
    looks: dict[str, Any] = {"tested": {"fill": True, "alpha": 0.6}, "control": {"lw": 1.5}}
    for role, look in looks.items():
        z = analysis.values[role] / spread
        if analysis.result.alternative == "two-sided":
            p = 2 * ndtr(-np.abs(z))
        else:
            p = ndtr(z if analysis.result.alternative == "less" else -z)
        name, color = _ROLES[role]
        ax.stairs(np.histogram(p, edges, density=True)[0], edges, color=color, label=name, **look)
    _finish_pvalues(ax, f"p-value if the null were normal, mean 0 and SD {spread:.2g}")


def plot_ranc_pvalues(ax: Axes, analysis: TableResult) -> None:
    """Draw the histogram of RANC p-values, with the called rows marked."""
    result = analysis.result
    steps = (result.controls + 1) / (2 if result.alternative == "two-sided" else 1)
    # Bins hold whole steps of the p-value, or few controls would give a comb.
    edges = np.unique(np.minimum(np.ceil(np.linspace(0, steps, 21)), steps)) / steps
    bins = np.searchsorted(edges, result.p * (1 - 1e-9)) - 1
    for name, members, look in (
        ("Tested", bins, {"color": BLUE, "alpha": 0.6}),
        (f"Called ({result.discoveries:,})", bins[result.rejected], {"color": VERMILION}),
    ):
        density = np.bincount(members, minlength=len(edges) - 1) / (len(bins) * np.diff(edges))
        ax.stairs(density, edges, fill=True, label=name, **look)
    ax.set_title("RANC p-values")
    _finish_pvalues(ax, "p-value from the rank among negative controls")


def plot_estimated_fdr(ax: Axes, analysis: TableResult) -> None:
    """Draw the empirical-process estimate of the FDR against the threshold."""
    _draw_curve(ax, analysis, "estimated_fdr", drawstyle="default")
    result = analysis.result
    if result.method in ("bh", "empirical-process"):
        ax.axhline(result.level, color=GREY, ls=":", lw=1, label=f"Level {result.level:g}")
    _finish(ax, analysis, "Estimated FDR", "False share of rows up to here", hung=False)


def plot_local_fdr(ax: Axes, analysis: TableResult) -> None:
    """Draw the CDF-based estimate of the local FDR."""
    _draw_curve(ax, analysis, "local_fdr", drawstyle="steps-pre")
    _finish(ax, analysis, "Local FDR", "Chance that a row here is null", hung=True)


def _draw_curve(ax: Axes, analysis: TableResult, name: str, drawstyle: str) -> None:
    grid = np.linspace(*_span(analysis), _POINTS)
    for tail, curve in analysis.curves.groupby("tail"):
        if len(curve) > _POINTS:
            sign = 1 if tail == "low" else -1
            nearest = np.searchsorted(sign * curve["threshold"].to_numpy(), sign * grid)
            curve = curve.iloc[np.unique(np.minimum(nearest, len(curve) - 1))]
        marker = "." if len(curve) < 50 else ""
        ax.plot(curve["threshold"], curve[name], color=BLUE, drawstyle=drawstyle, marker=marker)
    ax.set_ylim(-0.02, 1.02)


def _by_role(analysis: TableResult) -> list[tuple[str, np.ndarray]]:
    return [(role, analysis.values[role]) for role in _ROLES if role in analysis.values]


def _span(analysis: TableResult) -> tuple[float, float]:
    """The range to show: every finite value, short of outliers that would squash the rest."""
    ends = []
    for values in analysis.values.values():
        finite = values[np.isfinite(values)]
        if len(finite):
            sample = finite[:: 1 + len(finite) // 20_000]
            low, high = np.quantile(sample, [0.02, 0.98], method="nearest")
            reach = 0.5 * (high - low) or np.inf
            ends += [max(finite.min(), low - reach), min(finite.max(), high + reach)]
    ends += [limit for limit in analysis.result.threshold if np.isfinite(limit)]
    low, high = min(ends, default=0), max(ends, default=0)
    margin = 0.02 * (high - low) or 0.5 * max(1, abs(low))
    return low - margin, high + margin


def _finish(ax: Axes, analysis: TableResult, title: str, ylabel: str, *, hung: bool) -> None:
    result = analysis.result
    lines = [(result.threshold, "Threshold for calls", VERMILION, "-")]
    if hung:
        lines.append((result.hung_threshold, "Hung cut-off", "black", "--"))
    for limits, name, color, style in lines:
        for index, limit in enumerate(filter(np.isfinite, limits)):
            ax.axvline(limit, color=color, ls=style, lw=1, label=None if index else name)
    ax.set(xlim=_span(analysis), xlabel=literal(analysis.statistic), ylabel=ylabel, title=title)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", frameon=True, edgecolor="none", framealpha=0.85)


def _finish_pvalues(ax: Axes, xlabel: str) -> None:
    ax.axhline(1, color="black", ls=":", lw=1, label="Uniform")
    ax.set(xlim=(0, 1), xlabel=xlabel, ylabel="Density")
    ax.legend(loc="upper center")
