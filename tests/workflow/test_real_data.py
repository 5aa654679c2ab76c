import pytest
from workflow_runs import run, table


@pytest.fixture(scope="module")
def results(mirror, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    run(folder, "--config", f"mirror={mirror}", "--configfile", "config/examples.yaml")
    return folder / "results"


def strong(results, name):
    return table(results / name / "curve.tsv").set_index("threshold").loc[3.29]


def story(results, name):
    return " ".join((results / name / "summary.txt").read_text().split())


def test_papalexi_agrees_but_has_few_blocks(results):
    row = strong(results, "papalexi2021")
    assert (row["discoveries"], round(row["rsp_all_cells"], 3)) == (158, 0.975)
    assert "High agreement" in story(results, "papalexi2021")
    assert "The limit is the number of independent blocks (25)" in story(results, "papalexi2021")


def test_nine_control_guides_can_call_nothing(results):
    activity = table(results / "papalexi2021/activity.tsv").set_index("perturbation")
    assert activity.loc["JAK2", "p"] == activity.loc["JAK2", "smallest_p"] < 0.2
    assert not activity["active"].any()
    assert "too few control units" in story(results, "papalexi2021")


def test_rohban_agrees_poorly_and_lacks_wells(results):
    row = strong(results, "rohban2017")
    assert (row["discoveries"], row["discoveries"] - row["missing"]) == (11_382, 10_281)
    assert (round(row["rsp"], 3), round(row["rsp_measured"], 3)) == (0.513, 0.568)
    assert "Poor agreement" in story(results, "rohban2017")
    assert "no validation value" in story(results, "rohban2017")


def test_zhao_is_one_block_and_depends_on_the_training_patient(results):
    assert "independent blocks (1)" in story(results, "zhao2021")
    assert "depends on the training replicate" in story(results, "zhao2021")


def test_shuster_gives_the_published_rejections(results):
    adjusted = table(results / "shuster2022/hits.tsv")["adjusted"]
    assert [(adjusted <= level + 1e-12).sum() for level in (0.05, 0.1, 0.2)] == [56, 136, 214]
