"""Show how far a long step has come."""

import sys
import threading
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_SECONDS_TO_SHOW, _SECONDS_BETWEEN_LINES = 2, 10
_LINE = "{desc}: {percentage:.0f}% after {elapsed}, with about {remaining} to go\n"


class _Bar(tqdm):
    """A bar for threads alone. tqdm's own lock is a semaphore, which a failed job would leak."""


_Bar.set_lock(threading.RLock())


def progress(task: str, items: Iterable[Any] | None = None, **counting: Any) -> tqdm:
    """Follow `items`, or calls of `update`. Short steps show nothing.

    A terminal or a notebook gets a bar, which is wiped afterwards. A log gets a line now and then.
    `counting` takes tqdm's `total`, `initial` and `unit`.
    """
    options: dict[str, Any] = {"delay": _SECONDS_TO_SHOW, "unit_scale": counting.get("unit") == "B"}
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        pause = _SECONDS_BETWEEN_LINES
        options = {"delay": pause, "mininterval": pause, "miniters": 1, "bar_format": _LINE}
    return _Bar(items, task, leave=False, **options, **counting)
