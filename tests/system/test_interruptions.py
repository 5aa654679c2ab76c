"""A run that is killed, or fills its disk, ends with the same results when it is repeated."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml
from workflow_runs import ROOT, SIGNRATE, run

pytestmark = pytest.mark.system

FIRST_LOG = "logs/score/mine/scores.h5ad.log"


@contextmanager
def frozen_at(folder, config, path, program=(SIGNRATE, "run")):
    """Start a run, stop all its processes as soon as `path` appears, and kill them afterwards."""
    (folder / "my.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    assert not (folder / path).exists()
    with (folder / "output.txt").open("w") as output:
        command = [*program, "--configfile", "my.yaml"]
        main = psutil.Popen(
            command, cwd=folder, stdout=output, stderr=output, start_new_session=True
        )
    processes = [main]
    try:
        while not (folder / path).exists():
            assert main.poll() is None, (folder / "output.txt").read_text()
            time.sleep(0.001)
        os.killpg(main.pid, signal.SIGSTOP)
        processes += main.children(recursive=True)
        yield main
    finally:
        with suppress(ProcessLookupError):
            os.killpg(main.pid, signal.SIGKILL)
        psutil.wait_procs(processes, timeout=10)


def state_of(config):
    path = Path(config["analyses"]["mine"]["path"])
    return path.read_bytes(), path.stat().st_mtime_ns, sorted(path.parent.iterdir())


def test_a_run_killed_at_every_stage_ends_with_the_same_results(
    tmp_path, own_config, own_run, tables
):
    before = state_of(own_config)
    outputs = ["scores.h5ad", "hits.tsv", "report.html"]
    for path in [FIRST_LOG, *(f"results/mine/{name}" for name in outputs)]:
        with frozen_at(tmp_path, own_config, path):
            if (tmp_path / path).is_file():  # A crash also loses what had not reached the disk.
                os.truncate(tmp_path / path, 0)
        assert any((tmp_path / ".snakemake" / "locks").iterdir())

    run(tmp_path, config=own_config)
    assert tables(tmp_path) == tables(own_run)
    for name in ("curve.png", "summary.txt"):
        assert Path(tmp_path, "results/mine", name).read_bytes() == (
            Path(own_run, "results/mine", name).read_bytes()
        )
    assert (tmp_path / "results/mine/report.html").read_text().rstrip().endswith("</html>")
    assert state_of(own_config) == before

    for record in (tmp_path / ".snakemake" / "metadata").iterdir():
        os.truncate(record, record.stat().st_size // 2)
    (tmp_path / "results/mine/report.html").unlink()
    run(tmp_path, config=own_config)
    assert tables(tmp_path) == tables(own_run)


def test_a_live_bare_snakemake_keeps_its_locks_and_a_killed_one_does_not(tmp_path, own_config):
    bare = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "1"]
    other = {"analyses": {"other": own_config["analyses"]["mine"]}}
    with frozen_at(tmp_path, own_config, FIRST_LOG, bare):
        locks = sorted(tmp_path.glob(".snakemake/locks/*"))
        run(tmp_path, "--dry-run", config=own_config)
        for config in (own_config, other):
            assert "cannot be locked" in run(tmp_path, config=config, succeeds=False)
        assert locks and sorted(tmp_path.glob(".snakemake/locks/*")) == locks
    run(tmp_path, "results/mine/scores.h5ad", config=own_config)


def test_a_second_run_is_refused_while_a_job_outlives_the_first(tmp_path, own_config):
    with frozen_at(tmp_path, own_config, FIRST_LOG) as main:
        jobs = main.children(recursive=True)
        main.kill()
        main.wait()
        assert all(job.status() == psutil.STATUS_STOPPED for job in jobs)
        assert "cannot be locked" in run(tmp_path, config=own_config, succeeds=False)


@pytest.fixture
def disk(as_root, tmp_path):
    """A small file system, and a function that sets its size in bytes."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", tmp_path], check=True)
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", tmp_path], check=True)
    subprocess.run(["umount", tmp_path], check=True)


def test_a_full_disk_is_named_and_the_rerun_gives_the_same_results(tmp_path, disk, example, tables):
    def run_with_room(room, *targets):
        disk(psutil.disk_usage(str(tmp_path)).used + room)
        said = run(tmp_path, *targets, succeeds=False)
        assert "signrate: The disk is full" in "".join(said.splitlines()[-8:]), said
        return said

    run_with_room(1)  # Not even Snakemake's own records fit.
    for path in ["results/example/scores.h5ad", "results/example/report.html"]:
        said = run_with_room(2**16 + (example / path).stat().st_size // 2, path)
        assert "Traceback" not in said and "died with" not in said, said
        disk(2**30)
        run(tmp_path, path)

    run(tmp_path)
    assert tables(tmp_path) == tables(example)
