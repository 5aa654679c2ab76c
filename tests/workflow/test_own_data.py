import os
import re
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest
import yaml
from workflow_runs import ROOT, planned, run, table

import signrate as sr
from signrate.cli import main

AWKWARD = ["CD4+/CD25 T", "a b", "#1", "10", "2", "=1+1", "010", "$x_1^$", "<script>", "{part}"]
SETTINGS = {"perturbation": "perturbation", "control": "control", "strata": "plate", "unit": "cell"}
MINE = {"path": "my screen.h5ad", **SETTINGS, "parts": 2, "entropy": True}
TOMORROW = time.time() + 86_400
BARE = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "1"]
CONCLUDING = {"curve_entropy"}
EVERYTHING = {"plan", "score", "join_parts", *CONCLUDING}


def config(**changes):
    return {"analyses": {"mine": MINE | changes}}


def write_screen(path, seed=0):
    size = {"perturbations": 10, "genes": 60, "cells": 40, "control_cells": 400, "plates": 2}
    screen = sr.simulate_screen(**size, active=1, seed=seed)
    screen.obs["perturbation"] = screen.obs["perturbation"].cat.rename_categories(
        [*AWKWARD, "control"]
    )
    screen.uns.clear()
    screen.write_h5ad(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write_screen(folder / MINE["path"])
    os.utime(folder / MINE["path"], (TOMORROW, TOMORROW))  # No date may matter.
    run(folder, config=config())
    return folder


@pytest.fixture
def copy(folder, tmp_path):
    """The finished run, with its dates and Snakemake's records."""
    return shutil.copytree(folder, tmp_path / "copy")


def files(folder):
    paths = (folder / "results").rglob("*")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_only_the_users_analysis_runs_and_nothing_is_copied(folder):
    assert [path.name for path in (folder / "results").iterdir()] == ["mine"]
    assert not (folder / "resources").exists()
    assert not (folder / "results/mine/work/counts.h5").exists()


def test_scattered_jobs_and_the_loaded_folder_give_the_librarys_numbers(folder):
    library = sr.analyze(folder / MINE["path"], **SETTINGS, entropy=True)
    written = pd.read_csv(folder / "results/mine/curve.tsv", sep="\t", engine="pyarrow")
    pd.testing.assert_frame_equal(written, library.curve, check_exact=True)
    pd.testing.assert_frame_equal(sr.load(folder / "results/mine").curve, library.curve)
    assert len(table(folder / "results/mine/hits.tsv")) == len(library.hits)


def test_labels_stay_text(folder):
    labels = set(table(folder / "results/mine/hits.tsv")["perturbation"])
    assert labels == {*AWKWARD, "'=1+1"} - {"=1+1"}


@pytest.mark.parametrize(
    ("change", "jobs"), [({"thresholds": [1.96]}, CONCLUDING), ({"normalize": None}, EVERYTHING)]
)
def test_a_setting_reruns_only_what_depends_on_it(copy, change, jobs):
    before = files(copy)
    assert planned(copy, config=config(**change)) == jobs
    assert files(copy) == before


def test_an_input_replaced_by_an_older_file_is_scored_again(copy):
    write_screen(copy / MINE["path"], seed=1)
    os.utime(copy / MINE["path"], (0, 0))
    assert planned(copy, config=config()) == EVERYTHING


def test_resources_for_curve_reach_its_variants(copy):
    options = ["--dry-run", "--set-resources", "curve:mem_mb=1234"]
    printed = run(copy, *options, config=config(q=0.1))
    assert "rule curve_entropy" in printed and "mem_mb=1234" in printed


@pytest.mark.system
def test_a_file_of_gene_sets_is_an_input_and_gives_its_table(copy):
    (sets := copy / "sets.gmt").write_text(
        "\t".join(["first", "", *(f"G{n}" for n in range(1, 21))])
    )
    changed = config(gene_sets="sets.gmt", parts=1, entropy=False)
    run(copy, "results/mine/gene_sets.tsv", config=changed)
    assert "q_value" in table(copy / "results/mine/gene_sets.tsv")
    sets.write_text(sets.read_text() + "\tG21")
    os.utime(sets, (0, 0))
    assert planned(copy, config=changed) == {"score", "curve_gene_sets"}


def test_with_nothing_to_do_only_a_run_gives_the_verdict(copy):
    printed = run(copy, config=config())
    assert "Nothing to be done" in printed and "results/mine/report.html" in printed
    assert "Report:" not in run(copy, "--d3dag", config=config())


def test_results_that_snakemake_has_no_record_of_are_not_trusted(copy):
    shutil.rmtree(copy / ".snakemake")
    assert planned(copy, "results/mine/ranking.tsv", config=config()) >= {"join_parts", *CONCLUDING}


def test_every_file_is_a_declared_output(copy):
    listed = run(copy, "--summary", config=config())
    declared = {copy / name for name in re.findall(r"^(results/\S+)\t", listed, re.MULTILINE)}
    assert {path.parent if "all_pairs" in path.parts else path for path in files(copy)} == declared


def test_a_failed_rerun_ends_with_one_message_and_changes_nothing(copy):
    (copy / "results/mine/notes.txt").write_text("mine")
    (copy / "results/mine/hits.tsv").write_text("annotated")
    before, typo = files(copy), config(control="contol", parts=1)
    printed = run(copy, config=typo, succeeds=False)
    assert printed.count("Did you mean 'control'?") == 1
    assert "Did you mean 'control'?" in "".join(printed.splitlines()[-3:])
    assert "from the earlier settings" in printed and "Report:" not in printed
    assert "Traceback" not in printed and "Error in rule" not in printed
    assert files(copy) == before
    assert "score" in planned(copy, config=typo)
    assert not planned(copy, config=config())


def test_a_rerun_keeps_only_what_the_user_wrote_and_drops_a_removed_study(copy):
    results = copy / "results/mine"
    for name in ("notes.txt", "guides.tsv", "hits.tsv", "all_pairs/sorted.tsv"):
        (results / name).write_text("mine")
    printed = run(copy, config=config(entropy=False))
    (kept,) = results.glob("earlier/*")
    assert str(kept.relative_to(copy)) in printed
    assert {path.name for path in kept.iterdir()} == {"hits.tsv", "all_pairs"}
    mine = {path for path, content in files(copy).items() if content == b"mine"}
    assert mine == {
        *(results / "notes.txt", results / "guides.tsv"),
        *(kept / "hits.tsv", kept / "all_pairs/sorted.tsv"),
    }
    assert len(table(results / "hits.tsv")) and not (results / "entropy.png").exists()


@pytest.mark.system
def test_bare_snakemake_loses_nothing_either(copy):
    before = files(copy)
    (copy / "my.yaml").write_text(yaml.safe_dump(config(control="contol", parts=1)))
    done = subprocess.run([*BARE, "--configfile", "my.yaml"], cwd=copy, capture_output=True)
    assert done.returncode and b"from the earlier settings" in done.stderr
    assert files(copy) == before


@pytest.mark.system
def test_bare_snakemake_checks_labels_as_typed_without_scoring(tmp_path):
    screen = sr.simulate_screen(perturbations=12, genes=30, control_cells=600, plates=3)
    screen.obs["batch"] = screen.obs["plate"].cat.codes.mod(3).map({0: "007", 1: "010", 2: "008"})
    screen.obs["2024-01-05"] = "NO"
    screen.write_h5ad(tmp_path / "screen.h5ad")
    (tmp_path / "my.yaml").write_text(
        """
        analyses:
          mine:
            path: screen.h5ad
            perturbation: perturbation
            control: control
            keep: {batch: [007, 010], 2024-01-05: NO}
        """
    )
    bare = [*BARE, "--configfile", "my.yaml"]
    done = subprocess.run([*bare, "--until", "plan"], cwd=tmp_path, capture_output=True, text=True)
    assert "mine, before scoring" in done.stderr
    assert not (tmp_path / "results/mine/scores.h5ad").exists()
    subprocess.run(bare, cwd=tmp_path, check=True)
    kept = screen.obs[screen.obs["batch"] != "008"]["perturbation"]
    scored = table(tmp_path / "results/mine/perturbations.tsv")["perturbation"]
    assert set(scored) == set(kept) - {"control"}


@pytest.mark.system
def test_init_drafts_a_config_that_runs(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(folder / MINE["path"], tmp_path)
    assert main(["init", MINE["path"]]) == 0
    assert re.search(r"replicate +2 labels: 'R1', 'R2'", capsys.readouterr().out)
    draft = (tmp_path / "my_screen.yaml").read_text()
    run(tmp_path, "results/my_screen/curve.tsv", "--configfile", "my_screen.yaml")
    assert set(table(tmp_path / "results/my_screen/hits.tsv")["perturbation"]) >= {"a b", "010"}
    assert main(["init", MINE["path"]]) == 1
    assert (tmp_path / "my_screen.yaml").read_text() == draft
