"""Read labels such as '10 uM' and '24h' as numbers."""

import re

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.guesses import is_named
from signrate.labels import MAYBE_THOUSANDS, PLACEHOLDERS

LEAST_DOSES = 3  # Fewer make no trend.
_DOSE = re.compile(r"([^\W\d]*)[ _]?((?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d+)?)[ _]?(\D*)")
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
_HOURS = {"s|secs?": 1 / 3600, "mins?|minutes?": 1 / 60, "h|hrs?|hours?": 1.0}
_HOURS |= {"d|days?": 24.0, "w|wks?|weeks?": 168.0}


def read_doses(labels: pd.Categorical, column: str, series: np.ndarray | None = None) -> np.ndarray:
    """Return each row's dose or time in the commonest unit; NaN where it has no label.

    The rows of one `series`, such as a drug's, must have units that can be converted.

    >>> read_doses(pd.Categorical(["100 nM", "1 uM", "10uM", None]), "dose").tolist()
    [0.1, 1.0, 10.0, nan]
    """
    labels = labels.remove_unused_categories()
    # Beside '0,125' or '2,5', the comma of '1,250' marks no thousands.
    commas = [
        found[2] for found in map(_DOSE.fullmatch, labels.categories) if found and "," in found[2]
    ]
    if commas and all(map(MAYBE_THOUSANDS.match, commas)):
        raise _unreadable_error(commas[0], column)
    parts = [_parts(label, column) for label in labels.categories]
    table = pd.DataFrame(parts, columns=["number", "quantity", "scale"])
    rows = table.reindex(labels.codes).assign(series=0 if series is None else series)
    # A dose of zero is the same in any unit.
    quantities = rows[rows["number"] > 0].groupby("series")["quantity"].nunique()
    if (quantities > 1).any():
        mixed = labels[(rows["series"] == quantities.idxmax()).to_numpy()].dropna().unique()
        raise InputError(
            f"`trend` needs doses in units that can be converted, but the column {column!r} has "
            f"{listing(mixed)} for one treatment."
        )
    usual = rows.groupby("quantity")["scale"].agg(lambda scales: scales.mode().max())
    converted = table["number"] * table["scale"] / table["quantity"].map(usual)
    # Rounding lets 1000 nM equal 1 uM.
    return np.array([*(float(f"{dose:.9g}") for dose in converted), np.nan])[labels.codes]


def are_doses(column: str, labels: pd.Categorical, is_control: np.ndarray) -> bool:
    """Say whether a column holds doses: by its name, or as a series that starts from nothing."""
    of_controls, of_treated = (labels[rows].dropna().unique() for rows in (is_control, ~is_control))
    if is_named(column, "quality"):
        return False
    if is_named(column, "dose") or (is_named(column, "measure of dose") and len(of_controls) < 2):
        # A concentration of RNA, unlike a dose, differs in every row.
        return 2 * len(of_treated) <= (~is_control).sum() or len(of_controls) < 2
    is_zero = all(label in PLACEHOLDERS or not re.search("[1-9]", label) for label in of_controls)
    if not (is_control.any() and is_zero and all(label[0].isdigit() for label in of_treated)):
        return False
    try:
        doses = np.unique(read_doses(of_treated, column))
    except InputError:
        return False
    # Batches and wells are numbered 1, 2, 3, but doses rise in larger steps.
    is_series = len(doses) > 1 and doses[0] > 0 and np.all(doses[1:] >= 1.5 * doses[:-1])
    return bool(is_series and np.any(np.diff(doses) != 1))


def _unreadable_error(label: str, column: str) -> InputError:
    return InputError(
        f"`trend` needs doses or times, such as 0.5, '10 uM' or '24 h', but the column {column!r} "
        f"has {label!r}."
    )


def _parts(label: str, column: str) -> tuple[float, str, float]:
    """Split a label into its number, what its unit measures, and the size of that unit."""
    found = _DOSE.fullmatch(label.casefold())
    if not found:
        raise _unreadable_error(label, column)
    number, unit = float(found[2].replace(",", ".")), found[3].strip() or found[1]
    for spellings, hours in _HOURS.items():
        if re.fullmatch(spellings, unit):
            return number, "time", hours
    if metric := re.fullmatch(r"([pnuμm]?)(m|(?:mol|g)(?:/.*)?)", unit):
        return number, metric[2], _PREFIXES[metric[1]]
    return number, unit, 1.0
