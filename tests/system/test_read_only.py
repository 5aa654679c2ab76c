"""Kernels on a read-only installation, with no home folder to write to."""

import os
import subprocess
import sys

import pytest
from workflow_runs import ROOT

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("as_root")]

ANALYSIS = """
import signrate as sr
screen = sr.simulate_screen(perturbations=8, genes=30, control_cells=200)
print(sr.rank_test(screen, perturbation="perturbation", control="control").X.tolist())
"""
READ_ONLY = 'for folder in "$1" "$HOME"; do mount -o bind,ro "$folder" "$folder"; done; "${@:2}"'


def test_scores_are_the_same_when_nothing_can_be_cached(tmp_path):
    python = [sys.executable, "-c", ANALYSIS]
    env = {
        key: os.environ[key] for key in os.environ.keys() - {"NUMBA_CACHE_DIR", "XDG_CACHE_HOME"}
    }
    confined = ["unshare", "--mount", "bash", "-ec", READ_ONLY, "bash", ROOT / "src", *python]
    scores = subprocess.check_output(confined, env=env | {"HOME": str(tmp_path)})
    assert scores == subprocess.check_output(python)
    assert not any(tmp_path.iterdir())
