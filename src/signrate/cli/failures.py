"""Say why a job failed: the job writes the cause in its log, and the run ends by repeating it."""

import errno
import os
from pathlib import Path

from signrate.errors import InputError

ERROR_PREFIX = "signrate: "
MAKE_ROOM = "Make room and run the same command again; finished steps are kept."
_CRASHED = "That is a fault in signrate or a library that it uses; the log has the details."


def plain_message(error: BaseException) -> str | None:
    """Word an error that the user can mend. None means a bug, which needs its traceback."""
    cause: BaseException | None = error
    while cause:
        # HDF5 reports a failed write as one of several errors, with the system's words inside.
        for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            if reason in str(cause):
                return f"The disk is full ({reason}). {MAKE_ROOM}"
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, MemoryError):
        return "A step ran out of memory. Give it more, or run fewer at once with `--cores 1`."
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno):
        return str(error)
    return None


def crash_message(error: BaseException) -> str:
    """Word an error that is no fault of the input."""
    return f"A step crashed with {type(error).__name__}: {error}\n  {_CRASHED}"


def cause_in(log: Path) -> str:
    """Read from a failed job's log why it stopped."""
    text = log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""
    if message := text.partition(f"\n{ERROR_PREFIX}")[2].strip():
        return message
    if "Fatal Python error" in text:  # As `faulthandler` reports a segmentation fault.
        return f"A step crashed. {_CRASHED}"
    return (
        "A step ended without a message. Snakemake's log in .snakemake/log/ says how. If it was "
        "killed, the usual cause is a lack of memory or, on a cluster, of time."
    )


def refuse_read_only(folder: Path) -> None:
    """Stop if a run could not write in a folder, or could not make it."""
    existing = next(own for own in (folder, *folder.absolute().parents) if own.exists())
    if not os.access(existing, os.W_OK):
        raise InputError(
            f"The folder {existing.absolute()} is read-only. Run signrate in one that you can "
            "write to; the config may name data anywhere."
        )
