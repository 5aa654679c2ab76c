import errno
import os
import subprocess
import sys

import pytest
from workflow_runs import ROOT, run

from signrate import InputError
from signrate.cli import main
from signrate.cli.failures import cause_in, plain_message
from signrate_paper.sources.catalog import SOURCES


@pytest.mark.system
def test_a_failed_download_leaves_the_rest_to_finish(tmp_path):
    (file,) = SOURCES["zhao2021"].files
    (tmp_path / "mirror/zhao2021").mkdir(parents=True)
    (tmp_path / "mirror/zhao2021" / file.name).write_text("cut short")
    broken = {"source": "zhao2021", "perturbation": "condition", "control": "ctrl"}
    config = {"extends": "config", "mirror": "mirror", "analyses": {"broken": broken}}

    printed = run(
        tmp_path, "--cores", "1", "--prioritize", "download", config=config, succeeds=False
    )
    assert printed.index("A step stopped") < printed.index("Drawing conclusions from example")
    assert printed.index("Report: results/example/") < printed.index("Replace the mirror's copy")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_not_blamed_on_the_input(code):
    error = InputError("screen.h5ad cannot be read")
    error.__cause__ = OSError(code, os.strerror(code))
    assert plain_message(error).startswith("The disk is full")
    assert plain_message(InputError("no such column")) == "no such column"


@pytest.mark.parametrize(
    ("fault", "message", "blames_memory"),
    [
        ("raise KeyError('gene')", "crashed with KeyError: 'gene'", False),
        ("os.abort()", "A step crashed", False),
        ("raise MemoryError", "ran out of memory", True),
        ("os.kill(os.getpid(), 9)", "ended without a message", True),
    ],
)
def test_only_what_may_be_a_lack_of_memory_is_blamed_on_it(tmp_path, fault, message, blames_memory):
    script = (
        "import os, sys, types\n"
        "snakemake = types.SimpleNamespace(log=['job.log'])\n"
        f"sys.path.append({str(ROOT / 'scripts')!r})\n"
        f"import job\n{fault}"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode
    cause = cause_in(tmp_path / "job.log")
    assert message in cause and ("memory" in cause) == blames_memory


def test_a_read_only_folder_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        os, "access", lambda path, mode: path != tmp_path
    )  # Root may write anywhere.
    assert main(["run", "--directory", str(tmp_path / "new")]) == 1
    assert f"{tmp_path} is read-only" in capsys.readouterr().err
