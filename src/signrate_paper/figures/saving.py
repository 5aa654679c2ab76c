"""Read the tables behind a figure, and save it as a journal wants it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from signrate.plots.style import figure

_PRINT: dict[Any, Any] = {
    "savefig.dpi": 300,
    "font.size": 8,
    "axes.titlesize": 9,
    "legend.fontsize": 7.5,
}


def read_tables(*paths: str | Path) -> tuple[list[pd.DataFrame], bool]:
    """Read result tables without their stamps, and say whether any is simulated."""
    # Unlike the default parser, Arrow's gives back every digit that was written.
    tables = [pd.read_csv(path, sep="\t", engine="pyarrow") for path in paths]
    simulated = any("data" in table for table in tables)
    return [table.drop(columns="data", errors="ignore") for table in tables], simulated


@contextmanager
def printed(*paths: str | Path, size: tuple[float, float], simulated: bool) -> Iterator[Figure]:
    """As `figure`, in smaller type and at 300 dpi."""
    with figure(*paths, size=size, simulated=simulated) as canvas:
        mpl.rcParams.update(_PRINT)  # Restored when `figure` ends.
        canvas.set_layout_engine("constrained", wspace=0.06, hspace=0.06)
        yield canvas


def letter_panels(canvas: Figure) -> None:
    """Put a letter before each panel's title."""
    for letter, ax in zip(ascii_lowercase, canvas.axes, strict=False):
        ax.annotate(
            letter, (0, 1), (-24, 10), "axes fraction", "offset points", weight="bold", size=11
        )
