"""What every rule's script starts with: the library, a log, and bad input told in one message."""

import fcntl
import importlib.util
import os
import pickle
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

snakemake: Any = sys.modules["__main__"].snakemake

# A rule's conda environment holds only the dependencies; the library lies beside the scripts.
if importlib.util.find_spec("signrate") is None:
    sys.path.append(str(Path(snakemake.scriptdir).parent / "src"))


class _Tee:
    """Standard error, copied to the rule's log as far as the disk has room."""

    def __init__(self, log: Path) -> None:
        self._log = log.open("wb", buffering=0)
        # This line also claims the disk block that a message about a full disk will need.
        self._copy(f"Python {platform.python_version()} at {sys.prefix}, on {platform.node()}\n")

    def _copy(self, text: str) -> None:
        with suppress(OSError):
            self._log.write(text.encode(errors="replace"))

    def write(self, text: str) -> int:
        self._copy(text)
        return sys.__stderr__.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.__stderr__, name)


def _tell(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    from signrate.closing import ERROR_PREFIX, plain_message

    if message := plain_message(error):
        print(f"\n{ERROR_PREFIX}{message}", file=sys.stderr, flush=True)
        os._exit(1)  # After a failed write, HDF5 would crash in an orderly exit.
    sys.__excepthook__(kind, error, trace)


# A job that outlives a killed run keeps the next run from taking the folder over.
with suppress(OSError):
    fcntl.flock(os.open(".snakemake/signrate.lock", os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)

sys.excepthook = _tell
sys.stderr = _Tee(Path(snakemake.log[0]))


def save(path: str, items: Iterable[Any]) -> None:
    """Hand objects to later rules, one at a time. They are remade whenever the code changes."""
    with Path(path).open("wb") as file:
        for item in items:
            pickle.dump(item, file, protocol=5)


def load(*paths: str) -> Iterator[Any]:
    """Yield what `save` wrote to each path."""
    for path in paths:
        with Path(path).open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
