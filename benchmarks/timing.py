"""Clocks and the result row that all benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence


def seconds(work: Callable[[], object], repeats: int = 3, warm: bool = True) -> float:
    """Return the best time of `work`, by default after one untimed call."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(command: Sequence[object], cwd: object = None) -> tuple[float, float]:
    """Run a command; return its seconds, and the peak GB of it and its children together."""
    import psutil

    start, peak = time.perf_counter(), 0
    folder = None if cwd is None else str(cwd)
    with psutil.Popen(
        [str(word) for word in command],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=None if os.environ.get("VERBOSE") else subprocess.DEVNULL,
    ) as child:
        while child.poll() is None:
            try:
                family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                child.wait(0.1)
            except (psutil.NoSuchProcess, psutil.TimeoutExpired):
                continue
    if child.returncode:
        sys.exit(f"failed, rerun with VERBOSE=1: {command}")
    return time.perf_counter() - start, peak / 1e9


def report(case: str, measured: str, target: str = "", met: bool | None = None) -> None:
    """Print one row of the Markdown table in docs/performance.md."""
    verdict = {True: "met", False: "**missed**", None: ""}[None if met is None else bool(met)]
    print(f"| {case} | {measured} | {target} | {verdict} |", flush=True)
