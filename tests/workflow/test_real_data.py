"""The bundled examples, from their original files."""

import pytest
from workflow_runs import run, table

import signrate as sr

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def results(mirror, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    run(folder, "--config", f"mirror={mirror}", "--configfile", "config/examples.yaml")
    return folder / "results"


def hits(results, name):
    return table(results / name / "hits.tsv").query("certified")


@pytest.mark.parametrize("name", ["papalexi2021", "rodriguez2021", "hart2017", "rohban2017"])
def test_the_declared_tables_are_the_librarys(results, name):
    assert {path.stem for path in results.glob(f"{name}/*.tsv")} == set(
        sr.load(results / name).tables()
    )


def test_papalexi_finds_that_stat1_falls_in_its_knockout(results):
    found = hits(results, "papalexi2021")
    assert len(found) > 140 and {"effect_rep_3", "guides_agreeing"} <= set(found)
    assert found.set_index(["perturbation", "gene"]).loc[("STAT1", "STAT1"), "sign"] == -1


def test_papalexis_optional_steps_write_their_files(results):
    activity = table(results / "papalexi2021/activity.tsv").set_index("perturbation")
    assert activity.loc["JAK2", "p"] < 1e-6 and activity.loc["ATF2", "p"] > 0.05
    assert "cells" in set(table(results / "papalexi2021/planning.tsv")["change"])


@pytest.mark.parametrize(("name", "floor"), [("rodriguez2021", 4000), ("ljosa2013", 5000)])
def test_plates_are_read_in_place_and_give_hits(results, name, floor):
    assert len(hits(results, name)) > floor
    assert not any(results.parent.glob(f"resources/prepared/{name}*"))


def test_hart_finds_the_essential_genes(results, mirror):
    fallen = set(hits(results, "hart2017").query("sign == -1")["perturbation"])
    essential, others = (table(mirror / "hart2017" / name) for name in ("CEGv2.txt", "NEGv1.txt"))
    assert len(fallen & set(essential["GENE"])) >= 550 and len(fallen & set(others["GENE"])) <= 6


def test_rohban_agrees_poorly_and_lacks_wells(results):
    row = table(results / "rohban2017/curve.tsv").set_index("threshold").loc[3.29]
    assert (row["discoveries"], row["discoveries"] - row["missing"]) == (11_382, 10_281)
    assert (round(row["rsp"], 3), round(row["rsp_measured"], 3)) == (0.513, 0.568)
    verdict = " ".join((results / "rohban2017/summary.txt").read_text().split())
    assert "most of those calls are noise" in verdict


def test_zhao_has_a_score_for_each_patient(results):
    columns = table(results / "zhao2021/hits.tsv").columns
    assert columns.str.startswith("z_PW").sum() == 5


def test_shuster_gives_the_published_rejections(results):
    adjusted = table(results / "shuster2022/hits.tsv")["adjusted"]
    assert [(adjusted <= level + 1e-12).sum() for level in (0.05, 0.1, 0.2)] == [56, 136, 214]
