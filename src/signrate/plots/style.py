"""The look that all figures share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY, PALE = "#777777", "#BBBBBB"
UP, DOWN = VERMILION, BLUE
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)

# Matplotlib's own font has no Chinese, Japanese or Korean. It turns to these, where installed.
_EAST_ASIAN = ("Noto Sans CJK JP", "WenQuanYi Micro Hei", "Arial Unicode MS", "Microsoft YaHei")
_INSTALLED = font_manager.get_font_names()

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.family": ["DejaVu Sans", *(name for name in _EAST_ASIAN if name in _INSTALLED)],
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 150,
}


def literal(text: object) -> str:
    """Escape a user's label, so that Matplotlib does not read `$x_1$` as mathematics."""
    return str(text).replace("$", r"\$")


def short(name: object, width: int = 22) -> str:
    """Fit a user's label on one short line, keeping both ends, which tell labels apart."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[1 - width // 2 :]}"
    return literal(text)


def capital(text: str) -> str:
    """Start a phrase with a capital, unless it starts with a symbol.

    >>> capital("mean of DAPI"), capital("log2 fold change"), capital("z")
    ('Mean of DAPI', 'log2 fold change', 'z')
    """
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if len(first) > 1 and first.isalpha() else text


def say_empty(ax: Axes, message: str) -> None:
    """Put a message where a panel has nothing to draw."""
    ax.text(0.5, 0.5, message, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])


class Canvas(Figure):
    """A figure that keeps its look when saved later, and shows in Jupyter without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context(_STYLE):
            super().savefig(*arguments, **options)

    def fix_layout(self) -> None:
        """Lay the panels out now and for good, which spares each save a second drawing."""
        if engine := self.get_layout_engine():
            with mpl.rc_context(_STYLE):
                self.set_dpi(_STYLE["savefig.dpi"])  # Small type is wider at some resolutions.
                engine.execute(self)
                self.set_layout_engine(None)

    def encoded(self, extension: str) -> bytes:
        """Return the contents of a file such as a "png" or a "pdf"."""
        file = io.BytesIO()
        dpi = 400 if extension == "pdf" else None  # For any part of a PDF that is an image.
        self.savefig(file, format=extension, dpi=dpi, metadata=_undated(extension))
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


@contextmanager
def figure(
    *paths: str | Path, size: tuple[float, float], simulated: bool = False
) -> Iterator[Canvas]:
    """Yield a styled figure of `size` inches, then save it to each path."""
    with mpl.rc_context(_STYLE):
        canvas = Canvas(figsize=size, layout="constrained")
        yield canvas
        if simulated:
            canvas.suptitle("SIMULATED DATA", x=0.995, ha="right", color=VERMILION, size=8)
        for path in paths:
            # Not the canvas's own method, which would undo a caller's changes to the style.
            Figure.savefig(canvas, path, metadata=_undated(str(path)))


def _undated(name: str) -> dict[str, None] | None:
    return {"CreationDate": None} if name.endswith("pdf") else None
