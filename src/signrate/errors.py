"""The error for bad input, and the phrases and checks that messages share."""

import difflib
from collections.abc import Iterable
from typing import Any

# How `init` starts the value of a setting that the user has yet to choose.
OPEN_CHOICE = "FILL IN"


class InputError(ValueError):
    """A file or setting cannot be used. The message names the cause and needs no traceback."""


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values, and count the rest.

    >>> listing(["a", "b", "c"], limit=2)
    "'a', 'b' and 1 more"
    """
    texts = [repr(str(value)) for value in values]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def nearest(wanted: object, known: Iterable[object]) -> str:
    """Suggest the known names that are closest to a misspelt one.

    >>> nearest("dmso ", ["DMSO", "aspirin"])
    "Did you mean 'DMSO'?"
    """
    names = {str(name).casefold(): str(name) for name in known}
    close = difflib.get_close_matches(str(wanted).casefold(), names, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(names[name]) for name in close)}?"
    return f"The choices are {listing(names.values(), limit=12)}." if names else "There are none."


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse an option that is not among its choices."""
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, len(choices))}, not {value!r}")


def check_probability(name: str, value: float) -> None:
    """Refuse a level that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}")


def as_numbers(values: Any, name: str, dtype: Any = float) -> Any:
    """Return `values` as a NumPy array, refusing text and rows of unequal length."""
    import numpy as np

    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, in rows of one length: {error}") from None


def counted(count: float, noun: str) -> str:
    """Put a count before a regular noun.

    >>> counted(1, "gene"), counted(2000, "gene")
    ('1 gene', '2,000 genes')
    """
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"
