"""What a run says last: a few lines per analysis, or why it stopped."""

import sys
import textwrap
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ERROR_PREFIX = "signrate: "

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
        for path in sorted(map(str, filter(None, summaries))):
            print(Path(path).read_text(encoding="utf-8"), end="", flush=True)


def tell_errors() -> None:
    """Repeat the failed jobs' messages, which Snakemake's own have scrolled away."""
    workflow, started = _watched.pop()
    logs = [Path(log) for job in workflow.dag.jobs for log in job.log]
    for log in sorted(log for log in logs if log.exists() and log.stat().st_mtime >= started):
        _, found, message = log.read_text(encoding="utf-8").partition(f"\n{ERROR_PREFIX}")
        if found:
            print(f"\n{ERROR_PREFIX}{message.strip()}\n  (from {log})", file=sys.stderr)
