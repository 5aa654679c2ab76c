"""The hits that a smaller or larger screen should give."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from signrate.plots.style import BLUE, GREEN, PURPLE, VERMILION, capital, say_empty
from signrate.studies.planning import Planning

_COLORS = {"cells": BLUE, "controls": GREEN, "replicates": VERMILION, "depth": PURPLE}


def plot_planning(ax: Axes, planning: Planning) -> None:
    """Draw a line for each thing that could be scaled, with its likely range."""
    table = planning.table
    ax.set_title("What would a larger screen find?")
    if table.empty:
        say_empty(ax, "This design gives no q-values")
        return
    for change, rows in table.groupby("change", sort=False):
        color, label = _COLORS[change], capital(planning.nouns[change])
        ax.plot(rows["factor"], rows["hits"], "o-", c=color, ms=3.5, label=label, clip_on=False)
        limits = rows["hits_low"], rows["hits_high"]
        ax.fill_between(rows["factor"], *limits, color=color, alpha=0.1, lw=0)
    now = table.loc[table["factor"] == 1, "hits"].iloc[0]
    ax.plot(1, now, "o", color="black", ms=6, label="This screen", clip_on=False)
    ax.set(
        xlabel="Amount, relative to this screen",
        ylabel=f"Hits expected at q ≤ {planning.q:g}",
        xlim=(0, None),
        ylim=(0, max(1.05 * table["hits_high"].max(), 1)),
    )
    ax.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.legend(loc="upper left")
