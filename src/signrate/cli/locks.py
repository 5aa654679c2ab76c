"""Tell the locks of a killed run from a live one's, so that the same command simply resumes."""

import fcntl
import json
import os
import platform
from contextlib import suppress
from pathlib import Path

from signrate.errors import InputError

STATE = Path(".snakemake", "signrate")
LOCKS = Path(".snakemake", "locks")


def show_life() -> None:
    """Hold, until this process ends, the lock that keeps the run from being taken for dead."""
    with suppress(OSError):  # The file system has no locks, or no room.
        STATE.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(STATE / "alive", os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_SH)


def claim(earlier: dict[str, int]) -> None:
    """Put this run's name to the locks that Snakemake has taken since the `earlier` ones."""
    show_life()
    own = dict(held().items() - earlier.items())
    with suppress(OSError):  # The first job will report a full disk.
        _claims().mkdir(parents=True, exist_ok=True)
        (_claims() / f"{os.getpid()}.json").write_text(json.dumps(own))


def clear_dead_locks() -> None:
    """Remove the locks of a killed run, which Snakemake cannot tell from a live one's.

    Only a run on this machine can be shown to be dead: `flock` may not reach any other.
    """
    with suppress(OSError), (STATE / "alive").open("r+") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for file in _claims().glob("*.json"):
            with suppress(ValueError):
                for name, _ in json.loads(file.read_text()).items() & held().items():
                    (LOCKS / name).unlink()
            file.unlink()


def refuse_if_locked() -> None:
    """Stop beside another run, whose locks Snakemake would delete together with this one's."""
    clear_dead_locks()
    if held():
        raise InputError(
            "Directory cannot be locked: another run, or a job that outlived one, is working in "
            f"{Path.cwd()}. Wait for it, or end it. If none is, on this machine or any other, "
            "repeat the command with --unlock."
        )


def _claims() -> Path:
    return STATE / "runs" / platform.node()


def held() -> dict[str, int]:
    """Map Snakemake's lock files to when they were written, since their names are reused."""
    found = {}
    for path in LOCKS.glob("*.lock"):
        with suppress(FileNotFoundError):
            found[path.name] = path.stat().st_mtime_ns
    return found
