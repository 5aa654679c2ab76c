"""The error for bad input, and the phrases that its messages share."""

import difflib
from collections.abc import Iterable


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
