"""What the perturbations did. Each function draws one view of a result on an `Axes`."""

import textwrap
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from signrate.conclusions.screen import Conclusions
from signrate.errors import InputError, counted, listing
from signrate.plots import views
from signrate.plots.style import DOWN, GREY, PALE, UP, capital, literal, say_empty, short
from signrate.plots.views import Subject

LONGEST_NAME = 44  # Letters of a gene's name. Those of image features run long, and differ little.
_NAMED, _NAME_SIZE, _TICK_SIZE = 10, 7, 7
_MOST_HIDDEN = 3  # A name that would hide more dots could not be read.
_MOST_VECTOR_POINTS = 3000  # More are embedded as an image, which keeps a PDF small.
# Where a name may stand, in points from its dot, nearest first.
_OFFSETS = [(side * 4, rise) for rise in (0, 7, -7, 14, -14, 22, -22) for side in (1, -1)]


def plot_ranking(ax: Axes, conclusions: Conclusions, *, top: int = 15) -> None:
    """Draw the `top` perturbations' numbers of hits, down to the left and up to the right.

    A screen of one perturbation, or of a few readouts, gets `plot_effects` instead.
    """
    if views.is_narrow(conclusions):
        plot_effects(ax, conclusions)
        return
    shown = views.ranked(conclusions).query("up + down > 0").head(top)
    if conclusions.n_hits:
        label = f"Hits at q ≤ {conclusions.settings.q:g}"
        ax.set_title("Perturbations with the most hits")
    else:
        label = "Calls whose sign recurred (not hits)"
        ax.set_title("No q-values" if conclusions.obstacle else "No hits")
    if shown.empty:
        say_empty(ax, "No hits, and no call recurred")
        return
    places = np.arange(len(shown))
    for lengths, color in ((-shown["down"], DOWN), (shown["up"], UP)):
        ax.hlines(places, 0, lengths, color=color, lw=min(9, 110 / len(shown)), capstyle="butt")
    ax.axvline(0, color="black", lw=0.6)
    ax.set_yticks(places, [short(name, 26) for name in shown["perturbation"]], size=_TICK_SIZE)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlabel=label, ylim=(max(len(shown), 6) - 0.4, -1.7))
    reach = 1.05 * shown[["up", "down"]].max(axis=None)
    ax.set_xlim(-reach, reach)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.xaxis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")
    for word, color, side in (("Down ", DOWN, "right"), (" Up", UP, "left")):
        ax.text(0, -1, word, color=color, ha=side, va="center", size=_TICK_SIZE + 1)


def plot_heatmap(ax: Axes, conclusions: Conclusions, *, rows: int = 20, columns: int = 40) -> None:
    """Draw the leading perturbations' effects on the genes that they change most, clustered.

    A dot marks a hit. With one perturbation or one readout, the rows are the replicates.
    """
    grid = views.heatmap(conclusions, rows, columns)
    if grid is None:
        ax.set_title("Effects")
        say_empty(ax, "No hits, and no call recurred")
        return
    effects = grid.effects
    colors = mpl.colormaps["RdBu_r"].with_extremes(bad=PALE)
    cells = ax.pcolormesh(effects.to_numpy(float), cmap=colors, vmin=-grid.limit, vmax=grid.limit)
    down, along = np.nonzero(grid.hits)
    ax.plot(along + 0.5, down + 0.5, "o", color="black", mec="white", ms=2.2, mew=0.3)
    for axis, names, width in (
        (ax.xaxis, effects.columns, LONGEST_NAME),
        (ax.yaxis, effects.index, 26),
    ):
        axis.set_ticks(np.arange(len(names)) + 0.5, [short(name, width) for name in names])
    if len(effects) < 5:
        ax.set(box_aspect=0.15 * len(effects))
    ax.tick_params(length=0, labelsize=_TICK_SIZE)
    ax.tick_params(axis="x", labelrotation=90 if effects.shape[1] > 3 else 0)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    if not conclusions.n_hits:
        ax.set_title("Effects of the calls that recurred (not hits)")
    elif grid.hits.any():
        ax.set_title("Effects, clustered; dots are hits")
    else:
        ax.set_title(f"The strongest hits in each {conclusions.scores.assay.replicate}")
    scale = ax.figure.colorbar(cells, ax=ax, shrink=0.7, aspect=25, pad=0.015, extend="both")
    scale.set_label(_effect_name(conclusions), size=_TICK_SIZE + 1)
    scale.set_ticks([-grid.limit, 0, grid.limit])
    scale.ax.tick_params(labelsize=_TICK_SIZE)


def plot_volcano(
    ax: Axes, conclusions: Conclusions, perturbation: str | None = None, *, gene: str | None = None
) -> None:
    """Draw effects against q-values: one perturbation's on all genes, or all on one `gene`.

    By default it is the leading perturbation. Without q-values, this is `plot_effects`.
    """
    subject = _subject(conclusions, perturbation, gene)
    pairs = subject.pairs(conclusions)
    q_values = pairs["q_value"].to_numpy(float)
    if np.isnan(q_values).all():
        plot_effects(ax, conclusions, perturbation, gene=gene)
        return
    # A q-value can be too small for a float. Those stand level with the smallest other.
    least = np.min(q_values[q_values > 0], initial=conclusions.settings.q / 10)
    heights = -np.log10(np.maximum(q_values, least))
    ax.axhline(-np.log10(conclusions.settings.q), color=GREY, lw=0.6, ls=":")
    ax.axvline(0, color=GREY, lw=0.5)
    ax.set(xlabel=_effect_name(conclusions), ylabel="\N{MINUS SIGN}log10 q-value")
    ax.set_title(_title(subject, pairs))
    _scatter(ax, pairs, subject, pairs["effect"], heights)


def plot_effects(
    ax: Axes, conclusions: Conclusions, perturbation: str | None = None, *, gene: str | None = None
) -> None:
    """Draw effects from the lowest to the highest: one perturbation's, or those on one `gene`."""
    subject = _subject(conclusions, perturbation, gene)
    pairs = subject.pairs(conclusions)
    noun = conclusions.scores.assay.readout if subject.across == "gene" else conclusions.noun
    ax.axhline(0, color=GREY, lw=0.5)
    ax.set(xlabel=literal(f"{capital(noun)}s, by effect"), ylabel=_effect_name(conclusions))
    ax.set_title(_title(subject, pairs))
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    _scatter(ax, pairs, subject, pairs["effect"].rank(method="first"), pairs["effect"])


def plot_replicates(
    ax: Axes,
    conclusions: Conclusions,
    perturbation: str | None = None,
    *,
    gene: str | None = None,
    replicates: Sequence[str] | None = None,
) -> None:
    """Draw the effects in one replicate against those in another, by default the first two."""
    subject = _subject(conclusions, perturbation, gene)
    columns = views.replicate_columns(conclusions)
    chosen = list(columns)[:2] if replicates is None else [str(name) for name in replicates]
    if len(chosen) != 2 or not set(chosen) <= set(columns):
        raise InputError(f"`replicates` takes two of {listing(columns)}.")
    pairs = subject.pairs(conclusions)
    ax.axhline(0, color=GREY, lw=0.5)
    ax.axvline(0, color=GREY, lw=0.5)
    for axis, name in zip((ax.xaxis, ax.yaxis), chosen, strict=True):
        replicate = short(views.name_replicate(conclusions, name))
        axis.set_label_text(_effect_name(conclusions, f", {replicate}"))
    ax.set_title(f"One {conclusions.scores.assay.replicate} against another")
    _scatter(ax, pairs, subject, *(pairs[columns[name]] for name in chosen), diagonal=True)


def _subject(conclusions: Conclusions, perturbation: str | None, gene: str | None) -> Subject:
    if perturbation is not None and gene is not None:
        raise InputError("Name a perturbation or a gene, but not both.")
    if perturbation is not None:
        return Subject("perturbation", perturbation)
    return views.leading_subject(conclusions) if gene is None else Subject("gene", gene)


def _effect_name(conclusions: Conclusions, ending: str = "") -> str:
    return textwrap.fill(literal(capital(conclusions.scores.assay.effect)) + ending, 36)


def _title(subject: Subject, pairs: pd.DataFrame) -> str:
    name, hits = short(subject.name), pairs["certified"].sum()
    if pairs["q_value"].isna().all():
        return f"{name}: no q-values"
    return f"{name}: {counted(hits, 'hit')}"


def _scatter(
    ax: Axes,
    pairs: pd.DataFrame,
    subject: Subject,
    x: pd.Series | np.ndarray,
    y: pd.Series | np.ndarray,
    *,
    diagonal: bool = False,
) -> None:
    """Draw the pairs at `x` and `y`, with hits in colour and the strongest named."""
    points = pairs[
        [subject.across, "effect", "effect_se", "p_value", "q_value", "certified", "sign"]
    ]
    points = points.assign(x=np.asarray(x, float), y=np.asarray(y, float))
    points = points[np.isfinite(points["x"]) & np.isfinite(points["y"])]
    if points.empty:
        say_empty(ax, "Not measured")
        return
    hit = points["certified"]
    for rows, color in (
        (points[~hit], PALE),
        (points[hit & (points["sign"] < 0)], DOWN),
        (points[hit & (points["sign"] > 0)], UP),
    ):
        many = len(rows) > _MOST_VECTOR_POINTS
        size = 2 if many else 3.2
        ax.plot(rows["x"], rows["y"], "o", color=color, ms=size, mew=0, rasterized=many)
    ax.margins(0.12)
    if diagonal:
        both = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
        ax.plot(both, both, color=GREY, lw=0.6, ls=":")
        ax.set(xlim=both, ylim=both)
    named = views.in_turns(points[hit if hit.any() else points["sign"] != 0], ["sign"]).head(_NAMED)
    _name_points(ax, named[subject.across], named[["x", "y"]].values, points[["x", "y"]].values)


def _name_points(ax: Axes, labels: pd.Series, named: np.ndarray, dots: np.ndarray) -> None:
    """Write each label near its dot, where it hides the fewest `dots` and no other label."""
    # The layout is not final yet, and will shrink the axes, so sizes are estimates, in points.
    size = 0.88 * np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    anchors, dots = ((places - low) / (high - low) * size for places in (named, dots))
    reserved = [Bbox.from_bounds(x - 1.5, y - 1.5, 3, 3) for x, y in anchors]
    written: list[Bbox] = []
    for label, where, (x, y) in zip(labels, named, anchors, strict=True):
        name = short(label, 36)
        width, height = _NAME_SIZE * (0.58 * len(name) + 0.9), 1.3 * _NAME_SIZE
        free = []
        for right, rise in _OFFSETS:
            left = x + right if right > 0 else x + right - width
            box = Bbox.from_bounds(left, y + rise - height / 2, width, height)
            pointer = Bbox.from_bounds(x, y, right, rise)
            inside = min(box.min) >= 0 and (box.max <= size).all()
            if inside and not box.count_overlaps(reserved) + pointer.count_overlaps(written):
                free.append((box.count_contains(dots), right, rise, box, pointer))
        if not free:
            continue
        hidden, right, rise, box, pointer = min(free, key=lambda place: place[0])
        if hidden > _MOST_HIDDEN:
            continue
        written.append(box)
        reserved += [box, pointer]
        line = {"arrowstyle": "-", "color": GREY, "lw": 0.4, "shrinkA": 0, "shrinkB": 0}
        # Matplotlib's clipping of the line at the text is slow, and not needed.
        line |= {"relpos": (0 if right > 0 else 1, 0.5), "patchA": None}
        ax.annotate(
            name,
            where,
            (right, rise),
            textcoords="offset points",
            ha="left" if right > 0 else "right",
            va="center",
            size=_NAME_SIZE,
            arrowprops=line if rise else None,
        ).set_in_layout(False)
