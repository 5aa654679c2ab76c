import re

import pandas as pd
import pytest
from screens import SETTINGS, SMALL
from workflow_runs import run, table

import signrate as sr
from signrate.cli import main

AWKWARD = ["CD4+/CD25 T", "a b", "#1", "10", "2", "=1+1", "NA", "$x_1^$", "<script>", "{part}"]
MINE = {"path": "my screen.h5ad", **SETTINGS, "parts": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    screen = sr.simulate_screen(**SMALL | {"perturbations": 10}, active=1)
    screen.obs["perturbation"] = screen.obs["perturbation"].cat.rename_categories(
        [*AWKWARD, "control"]
    )
    screen.uns.clear()
    screen.write_h5ad(folder / MINE["path"])
    run(folder, config={"analyses": {"mine": MINE}})
    return folder


def test_only_the_users_analysis_runs_and_nothing_is_copied(folder):
    assert [path.name for path in (folder / "results").iterdir()] == ["mine"]
    assert not (folder / "resources").exists()
    assert not (folder / "results/mine/work/input.h5ad").exists()


def test_scattered_jobs_give_the_librarys_numbers(folder):
    library = sr.analyze(folder / MINE["path"], **SETTINGS)
    written = pd.read_csv(folder / "results/mine/curve.tsv", sep="\t", float_precision="round_trip")
    pd.testing.assert_frame_equal(written, library.curve, check_exact=True)
    assert all(path.stat().st_size for path in (folder / "results/mine/work/tiles").iterdir())


def test_labels_stay_text(folder):
    labels = set(table(folder / "results/mine/hits.tsv")["perturbation"])
    assert labels == {*AWKWARD, "'=1+1"} - {"=1+1"}
    page = (folder / "results/mine/report.html").read_text()
    assert "<script>" not in page and "<strong>simulated" not in page


@pytest.mark.parametrize(
    ("change", "jobs"),
    [
        ({}, set()),
        ({"thresholds": [1.96]}, {"curve", "plot", "write_report", "all"}),
        ({"normalize": None}, {"plan", "score", "curve", "plot", "write_report", "all"}),
    ],
)
def test_a_setting_reruns_only_what_depends_on_it(folder, change, jobs):
    printed = run(folder, "--dry-run", config={"analyses": {"mine": MINE | change}})
    assert set(re.findall(r"^(?:local)?rule (\w+):", printed, re.MULTILINE)) == jobs


def test_a_run_with_nothing_to_do_still_gives_the_verdict(folder):
    printed = run(folder, config={"analyses": {"mine": MINE}})
    assert "Nothing to be done" in printed and "results/mine/report.html" in printed


def test_bad_labels_end_the_run_with_one_message(folder):
    printed = run(
        folder, config={"analyses": {"typo": MINE | {"control": "contol"}}}, succeeds=False
    )
    assert "Did you mean 'control'?" in "".join(printed.splitlines()[-8:])
    assert "Traceback" not in printed and not (folder / "logs/score/typo").exists()


def test_init_drafts_a_config_that_runs(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert main(["init", MINE["path"]]) == 0
    assert re.search(r"replicate +2 labels: 'R1', 'R2'", capsys.readouterr().out)
    draft = (folder / "my_screen.yaml").read_text()
    assert '# unit: "well"' in draft and "CONFIRM" in draft
    run(folder, "results/my_screen/curve.tsv", "--configfile", "my_screen.yaml")
    mine, drafted = (table(folder / f"results/{name}/curve.tsv") for name in ("mine", "my_screen"))
    pd.testing.assert_series_equal(mine["rsp_all_cells"], drafted["rsp_all_cells"])
    assert main(["init", MINE["path"]]) == 1
    assert (folder / "my_screen.yaml").read_text() == draft
