"""Whole figures of a result: its overview, its hits as a journal wants them, and its curve."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from signrate.conclusions.screen import Conclusions
from signrate.errors import counted
from signrate.plots import hits, views
from signrate.plots.curve import AGREEMENT, plot_curve
from signrate.plots.style import BLUE, VERMILION

SIZE = (11.0, 3.7)
_WIDTH = 7.2  # Two columns of a journal's page.
CURVE_SIZE = (_WIDTH, 3.4)
_LOWER_HEIGHT = 3.1


def draw_overview(figure: Figure, conclusions: Conclusions) -> None:
    """Draw the ranking, the leading perturbation and the curve. Best at `SIZE`."""
    ranking, leading, agreement = figure.subplots(1, 3)
    hits.plot_ranking(ranking, conclusions)
    if has_volcano(conclusions):
        hits.plot_volcano(leading, conclusions)
    else:
        hits.plot_replicates(leading, conclusions)
    plot_agreement(agreement, conclusions)


def hits_size(conclusions: Conclusions) -> tuple[float, float]:
    """Return the inches that `draw_hits` needs, with room for long names under the heatmap."""
    longest = min(max(map(len, conclusions.scores.genes.index)), hits.LONGEST_NAME)
    return _WIDTH, _LOWER_HEIGHT + 3.7 + 0.05 * max(longest - 16, 0)


def draw_hits(figure: Figure, conclusions: Conclusions) -> None:
    """Draw the ranking, heatmap, volcano and replicates as lettered panels."""
    heights = hits_size(conclusions)[1] - _LOWER_HEIGHT, _LOWER_HEIGHT
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    upper, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    ranking, heatmap = upper.subplots(1, 2, width_ratios=(1, 1.7))
    hits.plot_ranking(ranking, conclusions, top=18)
    hits.plot_heatmap(heatmap, conclusions, rows=18, columns=24)
    if has_volcano(conclusions):
        volcano, replicates = lower.subplots(1, 2)
        hits.plot_volcano(volcano, conclusions)
        panels = [ranking, heatmap, volcano, replicates]
    else:
        replicates = lower.subplots()
        panels = [ranking, heatmap, replicates]
    hits.plot_replicates(replicates, conclusions)
    for letter, ax in zip("abcd", panels, strict=False):
        ax.set_title(ax.get_title("left"), size=9)
        ax.annotate(letter, (0, 1), (-14, 6), "axes fraction", "offset points", size=12)


def draw_curve(figure: Figure, conclusions: Conclusions) -> None:
    """Draw the curve, with the bound on wrong signs that it implies. Best at `CURVE_SIZE`."""
    ax = figure.subplots()
    plot_agreement(ax, conclusions)
    shares = [1, 0.9, 0.8, 0.7, 0.6, 0.5]
    bound = ax.secondary_yaxis("right")
    bound.set_yticks(shares, [f"{2 * (1 - share):.0%}" for share in shares])
    bound.spines["right"].set_bounds(0.5, 1)
    bound.set_ylabel("Estimated bound on wrong calls", loc="top")
    shown = conclusions.curve.query("discoveries > 0")
    if "true_sign_error" in shown and len(shown):
        truth = shown["discoveries"], 1 - shown["true_sign_error"] / 2
        ax.plot(*truth, color=VERMILION, lw=1, label="Truly wrong (right axis)")
        ax.legend(loc="lower right")


def plot_agreement(ax: Axes, conclusions: Conclusions) -> None:
    """Draw how many of the strongest calls keep their sign, and mark the verdict's figure."""
    curve = conclusions.curve
    plot_curve(ax, curve, color=BLUE, label="Agreement", band=False)
    ax.set_ylabel(AGREEMENT)
    ax.set_title("Do the calls keep their sign?", pad=8)
    ax.xaxis.set_minor_locator(NullLocator())
    shown = curve[(curve["discoveries"] > 0) & curve["rsp"].notna()]
    if shown.empty:
        return
    if not np.isnan(conclusions.interval[0]):
        band = f"{conclusions.settings.confidence_level:.0%} confidence interval"
        limits = shown["agreement_low"], shown["agreement_high"]
        ax.fill_between(shown["discoveries"], *limits, color=BLUE, alpha=0.18, lw=0, label=band)
    calls, agreement = conclusions.headline["discoveries"], conclusions.headline["rsp"]
    if calls:
        label = f"{agreement:.1%} of the {counted(calls, 'strong call')}"
        ax.plot(calls, agreement, "o", color="black", ms=5, label=label, clip_on=False)
    ax.legend(loc="lower right")


def has_volcano(conclusions: Conclusions) -> bool:
    """Without q-values, a narrow screen's volcano would only repeat its ranking."""
    return not (conclusions.obstacle and views.is_narrow(conclusions))
