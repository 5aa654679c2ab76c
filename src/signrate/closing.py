"""What a run says last: a few lines per analysis, or why it stopped."""

import errno
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from signrate.errors import InputError

ERROR_PREFIX = "signrate: "
_MAKE_ROOM = "Make room and run the same command again; finished steps are kept."

_watched: list[tuple[Any, float]] = []


def watch(workflow: Any) -> None:
    """Note the running Snakemake workflow, which calls no hook when it has nothing to do."""
    _watched[:] = [(workflow, time.time())]


def paragraphs(title: str, sentences: Iterable[str]) -> str:
    """Lay out sentences under a title, for a terminal."""
    wrapped = (
        textwrap.fill(text, 98, initial_indent="  ", subsequent_indent="    ") for text in sentences
    )
    return "\n".join(["", title, *wrapped, ""])


def tell_results() -> None:
    """Print, once, the summary of each analysis that the run was asked for."""
    while _watched:
        workflow, _ = _watched.pop()
        if workflow.execution_settings is None or workflow.dryrun or not workflow.is_main_process:
            return
        summaries = (job.output.get("summary") for job in workflow.dag.jobs)
        for path in filter(Path.exists, sorted(map(Path, filter(None, summaries)))):
            print(path.read_text(encoding="utf-8"), end="", flush=True)


def plain_message(error: BaseException) -> str | None:
    """Word an error that the user can mend. None means a bug, which needs its traceback."""
    cause: BaseException | None = error
    while cause:
        # HDF5 reports a failed write as one of several errors, with the system's words inside.
        for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            if reason in str(cause):
                return f"The disk is full ({reason}). {_MAKE_ROOM}"
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno):
        return str(error)
    return None


def tell_errors() -> None:
    """Repeat, once each, the failed jobs' messages, which Snakemake's own have scrolled away."""
    workflow, started = _watched.pop()
    logs = [Path(log) for job in workflow.dag.jobs for log in job.log]
    first_log: dict[str, Path] = {}
    for log in sorted(log for log in logs if log.exists() and log.stat().st_mtime >= started):
        text = log.read_text(encoding="utf-8", errors="replace")
        if message := text.partition(f"\n{ERROR_PREFIX}")[2].strip():
            first_log.setdefault(message, log)
    for message, log in first_log.items():
        print(f"\n{ERROR_PREFIX}{message}\n  (from {log})", file=sys.stderr)


def tell_if_full(folder: Path) -> None:
    """Name the cause when Snakemake failed with no room left for its own records or the logs."""
    if shutil.disk_usage(folder).free < 2**16:
        print(f"\n{ERROR_PREFIX}The disk is full at {folder}. {_MAKE_ROOM}", file=sys.stderr)
