"""Follow a run from start to end: its locks, its steps, and the verdicts or why it stopped."""

import errno
import fcntl
import json
import os
import platform
import sys
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from signrate.cli.provenance import Step
from signrate.errors import InputError

ERROR_PREFIX = "signrate: "
MAKE_ROOM = "Make room and run the same command again; finished steps are kept."
STATE = Path(".snakemake", "signrate")
LOCKS = Path(".snakemake", "locks")


class Run:
    """The run that the Snakefile is describing. Snakemake's hooks and the command call on it."""

    latest: "Run | None" = None

    def __init__(self, results: Path, logs: Path) -> None:
        Run.latest = self
        self.explained = False
        self._results, self._logs = results, logs
        self._steps: dict[Path, Step] = {}
        self._summaries: set[Path] = set()
        self._started = time.time()
        clear_dead_locks()
        self._earlier_locks = _locks()

    def add(self, rule: str, outputs: Mapping[str, str], params: Mapping[str, Any]) -> Step:
        """Take note of a step that the targets rest on, unless it would replace a user's file."""
        step = Step(rule, list(outputs.values()), params)
        step.refuse_foreign()
        self._steps[step.path] = step
        if "summary" in outputs:
            self._summaries.add(Path(outputs["summary"]))
        return step

    def start(self) -> None:
        """Put this run's name to the locks that Snakemake has just taken."""
        show_life()
        own = dict(_locks().items() - self._earlier_locks.items())
        with suppress(OSError):  # The first job will report a full disk.
            _claims().mkdir(parents=True, exist_ok=True)
            (_claims() / f"{os.getpid()}.json").write_text(json.dumps(own))

    def tell_results(self) -> None:
        """Print, once, the verdict of each analysis that the run was asked for."""
        outdated = {
            step.folder / name
            for step in self._steps.values()
            if step.why_outdated()
            for name in step.names
        }
        for path in sorted(self._summaries - outdated):
            if path.exists():
                print(path.read_text(encoding="utf-8"), end="", flush=True)
        self._summaries.clear()

    def fail(self) -> None:
        """Delete what the run failed to bring up to date, and end on each failure's cause."""
        for step in self._steps.values():
            if step.why_outdated():
                step.discard(self._results)
        self.tell_results()
        first_log: dict[str, Path] = {}
        for log in sorted(self._logs.rglob("*.log")):
            if log.stat().st_mtime >= self._started:
                text = log.read_text(encoding="utf-8", errors="replace")
                if message := text.partition(f"\n{ERROR_PREFIX}")[2].strip():
                    first_log.setdefault(message, log)
        for message, log in first_log.items():
            print(f"\n{ERROR_PREFIX}{message}\n  (from {log})", file=sys.stderr)
        self.explained = bool(first_log)


def trigger(step: Step, reason: str | None) -> str:
    """Return a file for the step's rule to depend on, written anew if it has a reason to rerun."""
    # Each has a folder to itself, since Snakemake lists a folder only once.
    output = step.folder / step.names[0]
    path = STATE / "steps" / f"{output.name}.{zlib.crc32(bytes(output)):08x}" / "outdated"
    if reason or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{time.time_ns()} {reason or ''}\n", encoding="utf-8")
    return str(path)


def show_life() -> None:
    """Hold, until this process ends, the lock that keeps the run from being taken for dead."""
    with suppress(OSError):  # The file system has no locks, or no room.
        STATE.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(STATE / "alive", os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_SH)


def clear_dead_locks() -> None:
    """Remove the locks of a killed run, which Snakemake cannot tell from a live one's.

    Only a run on this machine can be shown to be dead: `flock` may not reach any other.
    """
    with suppress(OSError), (STATE / "alive").open("r+") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for claim in _claims().glob("*.json"):
            with suppress(ValueError):
                for name, _ in json.loads(claim.read_text()).items() & _locks().items():
                    (LOCKS / name).unlink()
            claim.unlink()


def refuse_if_locked() -> None:
    """Stop beside another run, whose locks Snakemake would delete together with this one's."""
    clear_dead_locks()
    if _locks():
        raise InputError(
            "Directory cannot be locked: another run, or a job that outlived one, is working in "
            f"{Path.cwd()}. Wait for it, or end it. If none is, on this machine or any other, "
            "repeat the command with --unlock."
        )


def _claims() -> Path:
    return STATE / "runs" / platform.node()


def _locks() -> dict[str, int]:
    """Map Snakemake's lock files to when they were written, since their names are reused."""
    found = {}
    for path in LOCKS.glob("*.lock"):
        with suppress(FileNotFoundError):
            found[path.name] = path.stat().st_mtime_ns
    return found


def plain_message(error: BaseException) -> str | None:
    """Word an error that the user can mend. None means a bug, which needs its traceback."""
    cause: BaseException | None = error
    while cause:
        # HDF5 reports a failed write as one of several errors, with the system's words inside.
        for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            if reason in str(cause):
                return f"The disk is full ({reason}). {MAKE_ROOM}"
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno):
        return str(error)
    return None
