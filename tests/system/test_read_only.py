"""A read-only installation, with no home folder to write to."""

import os
import subprocess
import sys

import pytest
import yaml
from workflow_runs import ROOT, SIGNRATE

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("as_root")]

ANALYSIS = """
import signrate as sr
screen = sr.simulate_screen(perturbations=8, genes=30, control_cells=200)
print(sr.rank_test(screen, perturbation="perturbation", control="control").X.tolist())
"""
READ_ONLY = 'for folder in "$1" "$HOME"; do mount -o bind,ro "$folder" "$folder"; done; "${@:2}"'


def confined(folder, *command):
    """Return the output of a command that can write to neither the checkout nor its home."""
    (folder / "home").mkdir()
    caches = {"NUMBA_CACHE_DIR", "XDG_CACHE_HOME"}
    env = {key: os.environ[key] for key in os.environ.keys() - caches}
    return subprocess.check_output(
        ["unshare", "--mount", "bash", "-ec", READ_ONLY, "bash", ROOT, *command],
        cwd=folder,
        env=env | {"HOME": str(folder / "home")},
    )


def test_scores_are_the_same_when_nothing_can_be_cached(tmp_path):
    python = [sys.executable, "-c", ANALYSIS]
    assert confined(tmp_path, *python) == subprocess.check_output(python)
    assert not any(tmp_path.rglob("*.nbc"))


def test_a_run_keeps_its_kernels_in_its_own_folder(tmp_path, own_config, own_run, tables):
    (tmp_path / "my.yaml").write_text(yaml.safe_dump(own_config))
    confined(tmp_path, SIGNRATE, "run", "--configfile", "my.yaml")
    assert tables(tmp_path) == tables(own_run)
    assert any((tmp_path / ".snakemake/cache/numba").rglob("*.nbc"))
