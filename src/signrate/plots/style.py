"""The look that all figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
GREY = "#777777"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
}


def literal(text: object) -> str:
    """Escape a user's label, so that Matplotlib does not read `$x_1$` as mathematics."""
    return str(text).replace("$", r"\$")


@contextmanager
def figure(
    *paths: str | Path, size: tuple[float, float], simulated: bool = False
) -> Iterator[Figure]:
    """Yield a styled figure of `size` inches, then save it to each path."""
    with mpl.rc_context(_STYLE):
        canvas = Figure(figsize=size, layout="constrained")
        yield canvas
        if simulated:
            canvas.suptitle("SIMULATED DATA", x=0.995, ha="right", color=VERMILION, size=8)
        for path in paths:
            undated = {"CreationDate": None} if str(path).endswith(".pdf") else None
            canvas.savefig(path, metadata=undated)
