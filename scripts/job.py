"""What every rule's script starts with: the library, a log, and bad input told in one message."""

import faulthandler
import importlib.util
import os
import platform
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

snakemake: Any = sys.modules["__main__"].snakemake

# A rule's conda environment holds only the dependencies; the library lies beside the scripts.
if importlib.util.find_spec("signrate") is None:
    sys.path.append(str(Path(snakemake.scriptdir).parent / "src"))

from signrate.cli import failures, locks
from signrate.cli.command import collect_garbage_rarely


class _Tee:
    """Standard error, copied to the rule's log as far as the disk has room."""

    def __init__(self, log: Path) -> None:
        self._log = log.open("wb", buffering=0)
        faulthandler.enable(self._log)
        # This line also claims the disk block that a message about a full disk will need.
        self.log(f"Python {platform.python_version()} at {sys.prefix}, on {platform.node()}\n")

    def log(self, text: str) -> None:
        with suppress(OSError):
            self._log.write(text.encode(errors="replace"))

    def write(self, text: str) -> int:
        if text.endswith("\n") or not text.startswith("\r"):  # Not a progress bar's redrawing.
            self.log(text.lstrip("\r"))
        return sys.__stderr__.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.__stderr__, name)


def _tell(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Log the cause of a failure. The run ends by printing it, once the other steps finish."""
    if kind is KeyboardInterrupt:
        return
    message = failures.plain_message(error)
    if not message:
        _stderr.log("".join(traceback.format_exception(error)))
    print(f"A step stopped. The cause is in {snakemake.log[0]}.", file=sys.stderr, flush=True)
    _stderr.log(f"\n{failures.ERROR_PREFIX}{message or failures.crash_message(error)}\n")
    os._exit(1)  # After a failed write, HDF5 would crash in an orderly exit.


def announce(task: str) -> None:
    """Say on the terminal, and in the log, what the job is starting on."""
    print(f"{task} ...", file=sys.stderr, flush=True)


collect_garbage_rarely()
locks.show_life()  # A job may outlive a killed run.
sys.excepthook = _tell
sys.stderr = _stderr = _Tee(Path(snakemake.log[0]))
