"""What every rule's script starts with: the library, a log, and bad input told in one message."""

import importlib.util
import pickle
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any

snakemake: Any = sys.modules["__main__"].snakemake

# A rule's conda environment holds only the dependencies; the library lies beside the scripts.
if importlib.util.find_spec("signrate") is None:
    sys.path.append(str(Path(snakemake.scriptdir).parent / "src"))


class _Tee:
    """Standard error, copied to the rule's log."""

    def __init__(self, log: Path) -> None:
        self._log = log.open("w", encoding="utf-8", buffering=1)

    def write(self, text: str) -> int:
        self._log.write(text)
        return sys.__stderr__.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.__stderr__, name)


def _tell(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    from signrate.closing import ERROR_PREFIX
    from signrate.errors import InputError

    if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno):
        print(f"\n{ERROR_PREFIX}{error}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


sys.stderr, sys.excepthook = _Tee(Path(snakemake.log[0])), _tell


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
