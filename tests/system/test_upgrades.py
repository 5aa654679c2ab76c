"""Results that earlier releases really made open with their own hits, and survive an upgrade."""

import io
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
import yaml
from workflow_runs import ROOT, planned, run, table

import signrate as sr

pytestmark = pytest.mark.system

RELEASES = {"0.1": "8be1e39", "0.2": "2034b74"}
# Neither `validate` nor `q` is the default, so that reading them wrongly changes the hits.
SETTINGS = {
    "path": "screen.h5ad",
    "perturbation": "perturbation",
    "control": "control",
    "replicate": "replicate",
    "validate": ["R2"],
    "strata": ["plate"],
    "unit": "cell",
    "q": 0.25,
}


def config(**changes):
    return {"analyses": {"mine": SETTINGS | changes}}


@pytest.fixture(scope="module", params=RELEASES)
def old_run(request, tmp_path_factory):
    """The folder of a finished run of an earlier release, taken from this clone's history."""
    archive = subprocess.run(
        ["git", "archive", RELEASES[request.param]], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this clone lacks the commit of release {request.param}")
    release, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("run")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(release, filter="data")

    size = {"perturbations": 120, "genes": 60, "cells": 40, "control_cells": 2400, "replicates": 3}
    sr.simulate_screen(**size, plates=1, active=1).write_h5ad(folder / "screen.h5ad")
    (folder / "my.yaml").write_text(yaml.safe_dump(config()))
    program = "import sys; from signrate.cli import main; sys.exit(main())"
    subprocess.run(
        [sys.executable, "-c", program, "run", "--configfile", "my.yaml"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(release / "src")},
        check=True,
    )
    return folder


def hits_in(rows):
    return set(rows[rows["certified"]][["perturbation", "gene", "sign"]].itertuples(index=False))


def files(folder):
    paths = folder.rglob("*")
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


def test_old_results_open_with_the_hits_that_they_reported(old_run):
    reported = hits_in(table(old_run / "results/mine/hits.tsv"))
    assert len(reported) > 100
    assert hits_in(sr.load(old_run / "results/mine").hits) == reported


def test_an_upgrade_scores_again_and_loses_nothing(old_run, tmp_path):
    folder = shutil.copytree(old_run, tmp_path / "copy")
    results = folder / "results/mine"
    (results / "notes.txt").write_text("mine")
    with (results / "hits.tsv").open("a") as hits:
        hits.write("Follow these up.\n")
    before = files(results)

    assert "earlier settings" in run(folder, config=config(control="contol"), succeeds=False)
    assert files(results) == before

    assert "Scoring mine" in run(folder, config=config())
    (kept,) = results.glob("earlier/*")
    assert (files(results) | files(kept)).items() >= before.items()
    assert (results / "notes.txt").exists() and (kept / "scores.h5ad").exists()
    assert hits_in(table(results / "hits.tsv")) == hits_in(sr.load(results).hits)
    assert not planned(folder, config=config())
