"""Figure 1: the three bounds against the tail of a Gaussian copula."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from signrate.plots.style import BLUE, GREEN, GREY, VERMILION
from signrate.stats import tail_bounds
from signrate_paper.figures.saving import letter_panels

SIZE = (7.2, 3.0)
_ERRORS = np.arange(1, 161) / 400
_LINES: dict[str, dict[str, Any]] = {
    "bound_i": {"label": "Bound I", "color": BLUE},
    "bound_ii": {"label": "Bound II", "color": VERMILION},
    "bound_iii": {"label": "Bound III", "color": GREEN},
    "bound_minimised": {"label": "Theorem 3 at its best $s$", "color": GREY, "ls": "--", "lw": 1},
    "sampled": {"label": "Sampled probability", "color": "black"},
}


def tabulate(*, regimes: Sequence[Mapping[str, Any]], samples: int, seed: int = 0) -> pd.DataFrame:
    """Return a row per regime and error `t`, with each bound and the sampled probability."""
    tables = []
    for regime in regimes:
        blocks, epsilon = regime["blocks"], regime["epsilon"]
        correlation = tail_bounds.copula_correlation(epsilon)
        divergence = tail_bounds.copula_divergence(blocks, epsilon)
        columns = {
            **regime,
            "correlation": correlation,
            "divergence": divergence,
            "t": _ERRORS,
            "bound_i": tail_bounds.bound_i(_ERRORS, blocks, correlation),
            "bound_ii": tail_bounds.bound_ii(_ERRORS, blocks, divergence),
            "bound_iii": tail_bounds.bound_iii(_ERRORS, blocks, divergence),
            "bound_minimised": tail_bounds.bound_minimised(_ERRORS, blocks, divergence),
            "sampled": tail_bounds.copula_tail(
                _ERRORS, blocks, epsilon, samples=samples, seed=seed
            ),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def draw(canvas: Figure, table: pd.DataFrame) -> None:
    """Draw a panel per regime."""
    regimes = table.groupby(["blocks", "epsilon", "divergence"], sort=False)
    (axes,) = canvas.subplots(1, len(regimes), sharey=True, squeeze=False)
    for ax, ((blocks, epsilon, divergence), rows) in zip(axes, regimes, strict=True):
        for column, style in _LINES.items():
            ax.plot(rows["t"], rows[column].where(rows[column] > 0), **{"lw": 1.5, **style})
        title = rf"$m$ = {blocks:,}, $\epsilon$ = {_number(epsilon)}"
        ax.set_title(title, pad=10)
        ax.set(xlabel="Error $t$", xlim=(0, _ERRORS[-1]), yscale="log", ylim=(1e-7, 2))
        absent = "\nBounds II and III do not apply" if np.isinf(divergence) else ""
        note = rf"$D_\chi$ = {_number(divergence)}{absent}"
        ax.text(0.04, 0.03, note, transform=ax.transAxes, size=7.5)
    axes[0].set_ylabel(r"$P\,(\,|\mathrm{RSP} - \mathrm{RSR}| \geq t\,)$")
    canvas.legend(handles=axes[0].lines, loc="outside lower center", ncols=len(_LINES))
    letter_panels(canvas)


def _number(value: float) -> str:
    digits, _, exponent = f"{value:.2g}".partition("e")
    if not exponent:
        return digits.replace("inf", r"$\infty$")
    return rf"${digits} \times 10^{{{int(exponent)}}}$".replace(r"$1 \times ", "$")
