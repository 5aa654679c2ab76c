"""Show how far a long step has come."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_SECONDS_TO_SHOW, _SECONDS_BETWEEN_LINES = 2, 10
_LINE = "{desc}: {percentage:.0f}% after {elapsed}, with about {remaining} to go\n"


def progress(task: str, items: Iterable[Any] | None = None, **counting: Any) -> tqdm:
    """Follow `items`, or calls of `update`. Short steps show nothing.

    A terminal or a notebook gets a bar, which is wiped afterwards. A log gets a line now and then.
    `counting` takes tqdm's `total`, `initial` and `unit`.
    """
    options: dict[str, Any] = {"delay": _SECONDS_TO_SHOW, "unit_scale": counting.get("unit") == "B"}
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        pause = _SECONDS_BETWEEN_LINES
        options = {"delay": pause, "mininterval": pause, "miniters": 1, "bar_format": _LINE}
    return tqdm(items, task, leave=False, **options, **counting)
