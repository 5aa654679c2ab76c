"""Turn files and objects of any format into a `Screen`.

The readers load on first use, since the workflow imports `signrate.io.files` at start-up.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signrate.io.opening import convert, open_screen

__all__ = ["convert", "open_screen"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("signrate.io.opening"), name)
