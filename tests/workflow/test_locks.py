"""Only locks that can be shown to be a dead run's are cleared."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from signrate import InputError
from signrate.cli import locks

RUN = """
from signrate.cli.locks import LOCKS, claim
LOCKS.mkdir(parents=True, exist_ok=True)
(LOCKS / "0.output.lock").write_text("results/a/scores.h5ad")
claim({})
print("started", flush=True)
input()
"""
LOCK = locks.LOCKS / "0.output.lock"


@pytest.fixture
def first(tmp_path, monkeypatch):
    """A process that has taken its locks, as a run does."""
    monkeypatch.chdir(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", RUN], **pipes) as process:
        assert process.stdout.readline() == b"started\n"
        yield process
        process.kill()


def kill(process):
    process.kill()
    process.wait()


def test_a_run_keeps_its_locks_until_it_is_killed(first):
    with pytest.raises(InputError, match="cannot be locked"):
        locks.refuse_if_locked()
    assert LOCK.exists()
    kill(first)
    locks.refuse_if_locked()
    assert not LOCK.exists()


def test_a_run_on_another_machine_keeps_its_locks_though_flock_cannot_see_it(first, monkeypatch):
    kill(first)
    monkeypatch.setattr(locks.platform, "node", lambda: "login2")
    locks.clear_dead_locks()
    assert LOCK.exists()


def test_a_dead_runs_claim_does_not_reach_a_later_lock_of_the_same_name(first):
    kill(first)
    os.utime(LOCK, (0, 0))
    (other := Path(locks.LOCKS, "1.output.lock")).touch()
    locks.clear_dead_locks()
    assert LOCK.exists() and other.exists()
