"""Read labels such as '10 uM' and '24h' as numbers."""

import re

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.labels import MAYBE_THOUSANDS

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


def _parts(label: str, column: str) -> tuple[float, str, float]:
    """Split a label into its number, what its unit measures, and the size of that unit."""
    found = _DOSE.fullmatch(label.casefold())
    if not found or MAYBE_THOUSANDS.match(found[2]):
        raise InputError(
            f"`trend` needs doses or times, such as 0.5, '10 uM' or '24 h', but the column "
            f"{column!r} has {label!r}."
        )
    number, unit = float(found[2].replace(",", ".")), found[3].strip() or found[1]
    for spellings, hours in _HOURS.items():
        if re.fullmatch(spellings, unit):
            return number, "time", hours
    if metric := re.fullmatch(r"([pnuμm]?)(m|(?:mol|g)(?:/.*)?)", unit):
        return number, metric[2], _PREFIXES[metric[1]]
    return number, unit, 1.0
