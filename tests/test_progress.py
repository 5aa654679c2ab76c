import io
import itertools
import subprocess
import sys

import pytest

from signrate import progress
from signrate.kernels import in_threads


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, seconds_a_step, threads=1):
    clock = itertools.count(step=seconds_a_step)
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    monkeypatch.setattr(progress.sys, "stderr", stream)
    assert in_threads(abs, [-1, -2, -3, -4], threads, "Counting") == [1, 2, 3, 4]
    return stream.getvalue()


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_a_short_step_shows_nothing(stream, monkeypatch):
    assert shown(monkeypatch, stream(), 0.001) == ""


@pytest.mark.parametrize("threads", [1, 2])
def test_a_terminal_gets_a_bar_and_no_lines(threads, monkeypatch):
    text = shown(monkeypatch, Terminal(), 3, threads)
    assert "Counting:  50%|" in text and "\n" not in text


def test_a_log_gets_whole_lines(monkeypatch):
    lines = [line.strip() for line in shown(monkeypatch, io.StringIO(), 11).split("\n")]
    assert [line.split(" after ")[0] for line in lines if line] == [
        f"Counting: {share}%" for share in (25, 50, 75, 100)
    ]


def test_a_process_that_ends_abruptly_leaks_nothing():
    program = (
        "import multiprocessing, os; multiprocessing.set_start_method('spawn')\n"
        "from signrate.progress import progress\n"
        "list(progress('Counting', range(3))); os._exit(1)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b""
