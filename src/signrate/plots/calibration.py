"""Perturbations beside the control guides or wells, and the controls against each other."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from signrate.plots.curve import AGREEMENT, plot_curve
from signrate.plots.style import BLUE, GREY, ORANGE, PALE, VERMILION, say_empty
from signrate.studies.calibration import Calibration

CALIBRATION_SIZE = (11.0, 3.6)
_LEAST_P = 1e-6  # Smaller p-values are drawn here, so that those near the level stay apart.


def plot_statistics(ax: Axes, calibration: Calibration) -> None:
    """Draw the level of each perturbation's best pair, beside the controls'."""
    tested, controls = calibration.activity.dropna(subset="p"), calibration.controls
    groups = (
        ("Controls", GREY, controls[controls["kind"] == "first"]),
        ("Second\ncontrols", ORANGE, controls[controls["kind"] == "second"]),
        ("Cannot tell", PALE, tested[tested["active"].isna()]),
        ("Not shown\nto be active", BLUE, tested[~tested["active"]]),
        ("Active", VERMILION, tested[tested["active"]]),
    )
    shown = [group for group in groups if len(group[2])]
    if not shown:
        say_empty(ax, "Nothing could be tested")
        return
    rng, size = np.random.default_rng(0), 16 if len(tested) < 200 else 4
    for place, (_, color, rows) in enumerate(shown):
        x = place + rng.uniform(-0.25, 0.25, len(rows))
        ax.scatter(x, rows["statistic"], size, color, alpha=0.75, lw=0, clip_on=False)
    ax.set_xticks(range(len(shown)), [f"{label}\n({len(rows):,})" for label, _, rows in shown])
    ax.set(ylabel="Best score over the replicates", xlim=(-0.6, len(shown) - 0.4), ylim=(0, None))


def plot_pvalues(ax: Axes, calibration: Calibration) -> None:
    """Draw the sorted p-values, and their adjusted values."""
    tested = calibration.activity.dropna(subset="p").sort_values("p")
    if tested.empty:
        say_empty(ax, "Nothing could be tested")
        return
    order = np.arange(1, len(tested) + 1)
    p, adjusted = (tested[name].clip(lower=_LEAST_P) for name in ("p", "adjusted"))
    ax.plot(order, p, ".", color=BLUE, ms=4, label="p-value", clip_on=False)
    ax.plot(order, adjusted, color=VERMILION, drawstyle="steps-mid", label="Adjusted")
    ax.axhline(calibration.level, color="black", lw=0.8, ls=":", label="Level")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    floor = f" (cut at {_LEAST_P:g})" if tested["p"].min() < _LEAST_P else ""
    ax.set(xlabel="Perturbations, by p-value", ylabel=f"p-value{floor}", yscale="log")
    ax.set_ylim(min(p.min(), calibration.level) / 1.5, 1.1)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="y", which="minor", labelleft=False)
    ax.legend(loc="lower right")


def plot_control_curve(ax: Axes, calibration: Calibration) -> None:
    """Draw the controls' curve, which stays at one half if nothing repeats."""
    if calibration.artefacts is None:
        say_empty(ax, "No control guide or well\nis in two replicates")
    else:
        plot_curve(ax, calibration.curve, label="Agreement and its 95% interval", color=GREY)
        ax.set_ylabel(AGREEMENT)
        ax.legend(loc="lower right")


def draw_calibration(figure: Figure, calibration: Calibration) -> None:
    """Draw the three panels side by side."""
    panels = {
        "Do perturbations stand out from controls?": plot_statistics,
        "Which are active?": plot_pvalues,
        "Do the controls' own signs recur?": plot_control_curve,
    }
    for ax, (title, plot) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        plot(ax, calibration)
        ax.set_title(title, pad=10)
