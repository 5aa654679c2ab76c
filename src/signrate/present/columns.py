"""Pack a table for the page: per column, its distinct values and a compressed code for each row.

Numbers are rounded to the digits that the page shows, so a column has few distinct values and a
row takes a byte or two. `static/columns.js` unpacks them.
"""

import base64
from typing import Any

import numpy as np
import pandas as pd
from isal import isal_zlib

Packed = dict[str, Any]


def pack(
    values: pd.Series, title: str, *, about: str = "", missing: str = "", style: str = ""
) -> Packed:
    """Pack one column.

    Parameters
    ----------
    title, about
        Its heading, and the heading's tooltip.
    missing
        What an empty cell says, if not a dash.
    style
        "percent" for shares, "signed" for effects, "chance" for p-values and q-values, or "exact"
        for a user's own numbers, which may be ids and so keep every digit before the point.
    """
    if pd.api.types.is_bool_dtype(values):
        values = values.map({True: "yes", False: "no"})
    numeric = pd.api.types.is_numeric_dtype(values)
    if numeric:
        coarsest = 1 if style == "exact" else np.inf
        rounded = _rounded(values.to_numpy(float, na_value=np.nan), coarsest)
        codes, numbers = pd.factorize(rounded, sort=True)
        # As text, because JSON has no infinity.
        levels = [f"{number:.15g}".replace("inf", "Infinity") for number in numbers]
    else:
        labels = values.astype("category").cat
        codes, levels = labels.codes.to_numpy(), [str(label) for label in labels.categories]
    # The code after the last level's means missing.
    codes = np.where(codes < 0, np.intp(len(levels)), codes)
    width = np.min_scalar_type(len(levels)).itemsize
    # The rows' first bytes, then their second: alike bytes compress better side by side.
    planes = codes.astype(f"<u{width}").view(np.uint8).reshape(-1, width).T
    return {
        "title": title,
        "about": about,
        "missing": missing or "\N{EN DASH}",
        "style": style,
        "numeric": numeric,
        "levels": levels,
        "width": width,
        "codes": base64.b64encode(isal_zlib.compress(planes.tobytes())).decode(),
    }


def pack_table(table: pd.DataFrame) -> list[Packed]:
    """Pack every column under its own name."""
    return [pack(values, str(name), style="exact") for name, values in table.items()]


def _rounded(numbers: np.ndarray, coarsest_step: float) -> np.ndarray:
    """Keep three significant digits, or two below 0.001. A column of whole numbers stays exact."""
    ordinary = np.isfinite(numbers) & (numbers != 0)
    kept = numbers[ordinary]
    if (kept == np.rint(kept)).all():
        return numbers + 0.0  # No negative zero.
    power = np.floor(np.log10(np.abs(kept))).clip(min=-300)
    step = np.minimum(10.0 ** (power - np.where(power < -3, 1, 2)), coarsest_step)
    rounded = numbers + 0.0
    rounded[ordinary] = np.rint(kept / step) * step
    return rounded
