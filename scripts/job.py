"""What every rule's script starts with: the library, a log, and bad input told in one message."""

import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace, TracebackType
from typing import Any

snakemake: Any = sys.modules["__main__"].snakemake

# A rule's conda environment holds only the dependencies; the library lies beside the scripts.
if importlib.util.find_spec("signrate") is None:
    sys.path.append(str(Path(snakemake.scriptdir).parent / "src"))

from signrate.cli import runs
from signrate.cli.command import collect_garbage_rarely
from signrate.cli.provenance import Step


class _Tee:
    """Standard error, copied to the rule's log as far as the disk has room."""

    def __init__(self, log: Path) -> None:
        self._log = log.open("wb", buffering=0)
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
    if message := runs.plain_message(error):
        # The run ends by printing the message, once the other steps have finished.
        print(f"A step stopped. The cause is in {snakemake.log[0]}.", file=sys.stderr, flush=True)
        _stderr.log(f"\n{runs.ERROR_PREFIX}{message}\n")
        os._exit(1)  # After a failed write, HDF5 would crash in an orderly exit.
    if kind is not KeyboardInterrupt:
        sys.__excepthook__(kind, error, trace)


collect_garbage_rarely()
runs.show_life()  # A job may outlive a killed run.
sys.excepthook = _tell
sys.stderr = _stderr = _Tee(Path(snakemake.log[0]))


@contextmanager
def writing(task: str, *, whole_folder: bool = False) -> Iterator[SimpleNamespace]:
    """Announce the job, and give it a path for each output, inside a `folder` for further files.

    Earlier results go first: the job's own, or with `whole_folder` all that lie beside them.
    What the job adds to `facts` goes into its record.
    """
    print(f"{task} ...", file=sys.stderr, flush=True)
    step = Step(snakemake.rule, list(snakemake.output), dict(snakemake.params.items()))
    step.discard(Path(snakemake.config["pathvars"]["results"]), whole_folder=whole_folder)
    inputs = [path for path in snakemake.input if path != snakemake.input.provenance]
    inputs += snakemake.params.get("files") or []
    facts: dict[str, Any] = {}
    with step.writing(inputs, facts) as folder:
        paths = {name: folder / Path(path).name for name, path in snakemake.output.items()}
        yield SimpleNamespace(folder=folder, facts=facts, **paths)
