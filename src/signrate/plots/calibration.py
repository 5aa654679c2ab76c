"""Perturbations against held-out control units, and the controls against each other."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from signrate.calibration.result import Calibration
from signrate.plots.curve import plot_curve
from signrate.plots.style import BLUE, GREY, ORANGE, VERMILION

CALIBRATION_SIZE = (11.0, 3.9)


def plot_statistics(ax: Axes, calibration: Calibration) -> None:
    """Draw each unit's largest abs(z), with the controls of each comparison beside its tests."""
    tested, controls = calibration.activity.dropna(subset="p"), calibration.controls
    groups = (
        (controls[controls["kind"] == "held out"], -0.2, GREY, "Held-out control"),
        (controls[controls["kind"] == "second"], -0.2, ORANGE, "Second control"),
        (tested[~tested["active"]], 0.2, BLUE, "Not called"),
        (tested[tested["active"]], 0.2, VERMILION, "Active"),
    )
    rng, size = np.random.default_rng(0), 16 if len(tested) < 200 else 5
    for rows, shift, color, label in groups:
        if len(rows):
            x = rows["comparison"].to_numpy(float) + shift + rng.uniform(-0.13, 0.13, len(rows))
            ax.scatter(x, -rows["statistic"], size, color, alpha=0.75, lw=0, label=label)
    cells = controls.groupby("comparison")["cells"].first()
    if len(cells) <= 12:
        ax.set_xticks(cells.index, [f"{count:,}" for count in cells])
        ax.set_xlabel("Comparisons, labelled by rows or cells per unit")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel("Comparison")
    ax.set(ylabel="Largest |z| of any gene", xlim=(-0.6, cells.index.max() + 0.6))
    ax.set_ylim(bottom=0)


def plot_pvalues(ax: Axes, calibration: Calibration) -> None:
    """Draw the sorted p-values, their adjusted values, and the least that each could have been."""
    tested = calibration.activity.dropna(subset="p").sort_values(["p", "smallest_p"])
    order = np.arange(1, len(tested) + 1)
    ax.plot(order, tested["smallest_p"], "_", color=GREY, ms=6, label="Least possible")
    ax.plot(order, tested["p"], ".", color=BLUE, ms=4, label="p-value", clip_on=False)
    ax.plot(order, tested["adjusted"], color=VERMILION, drawstyle="steps-mid", label="Adjusted")
    ax.axhline(calibration.level, color="black", lw=0.8, ls=":", label="Level")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Perturbations, by p-value", ylabel="p-value", yscale="log")
    ax.set_ylim(min(calibration.resolution.smallest_p, calibration.level) / 1.5, 1.1)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="y", which="minor", labelleft=False)


def plot_control_curve(ax: Axes, calibration: Calibration) -> None:
    """Draw the RSR curve of held-out controls, which stays at one half if nothing reproduces."""
    if calibration.artefacts is None:
        message = "No control unit is in both\ntraining and validation"
        ax.text(0.5, 0.5, message, ha="center", color=GREY, transform=ax.transAxes)
        ax.set_axis_off()
    else:
        plot_curve(ax, calibration.curve, label="Estimate and pointwise 95% band", color=GREY)


def draw_calibration(figure: Figure, calibration: Calibration) -> None:
    """Draw the three panels side by side."""
    calls = (
        "Which are called?" if calibration.rejection_possible else "Too few controls to call any"
    )
    panels = {
        "Do perturbations stand out from controls?": plot_statistics,
        calls: plot_pvalues,
        "Do the controls' own signs recur?": plot_control_curve,
    }
    for ax, (title, plot) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        plot(ax, calibration)
        ax.set_title(title, pad=10)
        if ax.axison:
            ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2)
