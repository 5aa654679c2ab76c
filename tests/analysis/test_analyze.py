import anndata as ad
import numpy as np
import pandas as pd
import pytest
from screens import SETTINGS, SMALL, cells

import signrate as sr


@pytest.fixture(scope="module")
def screen():
    return sr.simulate_screen(**SMALL, replicates=3)


@pytest.fixture(scope="module")
def reference(screen):
    return analyze(screen)


def analyze(data, **changes):
    return sr.analyze(data, **SETTINGS | changes)


def assert_same(one, other):
    for name in ("curve", "hits"):
        tables = (
            getattr(result, name).drop(columns="true_sign_error", errors="ignore")
            for result in (one, other)
        )
        pd.testing.assert_frame_equal(*tables, check_exact=True)
    pd.testing.assert_frame_equal(one.diagnostics.strata, other.diagnostics.strata)


def scores(values, **columns):
    return cells(np.array(values, float), **columns)


def test_the_papers_estimate_follows_from_the_rank_tests(screen):
    z = sr.rank_test(screen, "perturbation", "control", replicate="replicate", strata="plate")
    train, *others = z.X.reshape(3, 12, -1)
    strong = np.abs(train) >= 3.29
    agreement = np.mean((1 + np.sign(train) * np.sign(sum(others)))[strong] / 2)
    paper = analyze(screen, validation="paper")
    assert paper.headline["discoveries"] == strong.sum()
    assert paper.headline["rsp"] == pytest.approx(agreement)
    xi = strong.sum() ** 2 / (strong.sum(axis=1) ** 2).sum()
    assert paper.headline["rsp_low"] == pytest.approx(agreement - np.sqrt(np.log(40) / (2 * xi)))
    assert paper.hits["q_value"].isna().all() and "validation: paper" in paper.summary()[0]


def test_hits_are_ranked_and_carry_their_own_scores(screen, reference):
    z = pd.DataFrame(reference.scores.z[2], reference.scores.names, screen.var_names)
    assert reference.hits["q_value"].is_monotonic_increasing
    for hit in reference.hits.head(20).itertuples():
        assert hit.z_R3 == pytest.approx(z.loc[hit.perturbation, hit.gene])
        assert hit.sign == screen.varm["truth"].loc[hit.gene, hit.perturbation]


def test_a_file_per_replicate_is_joined_by_gene_name(screen, tmp_path):
    paths = {name: tmp_path / f"{name}.h5ad" for name in ("R1", "R2")}
    first, second = (screen[screen.obs["replicate"] == name] for name in paths)
    first.copy().write_h5ad(paths["R1"])
    second[:, np.arange(40, 4, -1)].copy().write_h5ad(paths["R2"])
    joined = analyze(paths, normalize=None)
    whole = analyze(screen, normalize=None, keep={"replicate": ["R1", "R2"]})
    np.testing.assert_array_equal(joined.scores.z[..., 5:41], whole.scores.z[..., 5:41])
    lost = ~joined.hits["gene"].isin(screen.var_names[5:41])
    assert joined.headline["missing"] == lost.sum() > 0


def test_missing_validation_fails_and_missing_training_discovers_nothing():
    data = scores(
        [[5, -5], [4, 6], [1, 0], [9, 9]], drug=list("abac"), replicate=["X1", "X1", "X2", "X2"]
    )
    result = sr.analyze(data, kind="scores", perturbation="drug")
    row = result.headline
    assert (row["discoveries"], row["missing"], row["rsp"], row["rsp_measured"]) == (
        4,
        2,
        0.375,
        0.75,
    )
    assert result.scores.n_blocks == 1


def test_repeated_rows_are_averaged_and_replicates_combined():
    data = scores([[2], [4], [5], [np.nan], [1]], drug="a", replicate=[1, 1, 2, 3, 4])
    result = sr.analyze(data, kind="scores", perturbation="drug", train=["1", 2.0, 3])
    assert result.scores.train[0, 0] == pytest.approx((3 + 5) / np.sqrt(2))
    assert result.scores.validating == [3]


def test_a_validation_table_cut_to_its_significant_rows_is_conservative_and_says_so(tmp_path):
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 3, 4000)
    rows = pd.MultiIndex.from_product([["A", "B"], range(20), range(200)]).to_frame(index=False)
    rows = rows.set_axis(["replicate", "drug", "gene"], axis=1)
    rows["z"] = np.tile(effects, 2) + rng.normal(size=8000)
    settings = {
        "kind": "scores",
        "perturbation": "drug",
        "columns": {"gene": "gene", "statistic": "z"},
    }
    rows.to_csv(tmp_path / "whole.csv", index=False)
    rows.query("replicate == 'A' or abs(z) > 1.96").to_csv(tmp_path / "cut.csv", index=False)
    whole, cut = (sr.analyze(tmp_path / name, **settings) for name in ("whole.csv", "cut.csv"))
    assert (cut.curve["rsp"] <= whole.curve["rsp"]).all() and cut.headline["missing"] > 0
    assert not whole.scores.warnings and "significant" in repr(cut)


def test_noise_says_so_and_claims_nothing():
    noise = np.random.default_rng(0).uniform(-2, 2, (20, 30))
    data = scores(noise, drug=list(range(10)) * 2, replicate=np.repeat(["A", "B"], 10))
    result = sr.analyze(data, kind="scores", perturbation="drug", blocks="drug")
    assert result.summary()[0].startswith("No hits") and "cannot be measured" in repr(result)
    assert np.isnan(result.headline["rsp"]) and result.hits.empty
    assert (result.headline["rsp_low"], result.headline["rsp_high"]) == (0, 1)
    assert result.plot().axes


def test_without_a_unit_each_plate_is_one_block(screen):
    result = sr.analyze(screen, perturbation="perturbation", control="control", strata="plate")
    assert result.scores.n_blocks == 2 and "`unit`" in repr(result)


def timed_screen():
    """No drug does anything, but the first gene rises with time."""
    rng = np.random.default_rng(0)
    time, drug = rng.choice([24, 72], 1600), rng.choice(["DMSO", "x"], 1600)
    dose = np.where(drug == "DMSO", 0, rng.choice([0.1, 10], 1600)).astype(np.float32)
    values = rng.poisson(np.column_stack([time, np.full(1600, 50)])).astype(np.int32)
    return cells(values, drug=drug, dose=dose, time=time, replicate=rng.choice([1, 2], 1600))


def test_controls_are_those_of_the_same_time_point():
    result = sr.analyze(timed_screen(), perturbation=["drug", "dose", "time"], control="DMSO")
    assert len(result.scores.names) == 4 and result.hits.empty
    assert result.scores.assay.facts["completed"]["strata"] == ["time"]


def test_filters_match_numbers_typed_as_text_and_spare_controls_of_their_own_dose():
    data = timed_screen()
    keep = {"time": ["24.0"], "dose": "0.1"}
    result = sr.analyze(data, perturbation=["drug", "dose"], control="DMSO", keep=keep)
    at_24 = data.obs[data.obs["time"] == 24]
    assert list(result.skipped["left"]) == [len(at_24), (at_24["dose"] < 1).sum()]
    assert result.scores.perturbations.to_numpy().tolist() == [["x", "0.1"]]


@pytest.mark.parametrize(("column", "slip"), [("perturbation", "Control"), ("replicate", "r1")])
def test_a_label_in_another_case_is_refused_where_it_would_mislead(screen, column, slip):
    obs = screen.obs.astype(str)
    obs.iloc[:5, obs.columns.get_loc(column)] = slip
    with pytest.raises(sr.InputError, match=slip):
        analyze(ad.AnnData(screen.X, obs=obs))


def test_a_panel_restricts_the_genes(screen, tmp_path):
    (tmp_path / "panel.txt").write_text("\ufeffG3\r\n\r\nG1\r\nabsent\r\n")
    result = analyze(screen, genes={"panel": tmp_path / "panel.txt"})
    assert list(result.scores.genes.index) == ["G1", "G3"]
    assert "'absent'" in result.scores.notes[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": "R1", "validate": ["R1", "R2"]}, "'R1' is under both"),
        ({"train": ["R1", "R2", "R3"]}, "No replicate is left to validate"),
        ({"validate": "r2"}, "Did you mean 'R2'"),
        ({"reference": "T0"}, "`reference` does not apply"),
        ({"orderings": True}, "Pass the result to order_replicates"),
        ({"keep": {"plate": "plate9"}}, "`keep` asks for 'plate9'"),
        ({"unit": "wells"}, "no column 'wells'"),
        ({"blocks": "plates"}, "Did you mean 'plate'"),
        ({"genes": {"min_cells": 10**6}}, "No gene of the AnnData is detected"),
        ({"genes": {"panel": ["STAT1"]}}, "No gene of the panel"),
        ({"normalise": None}, "Did you mean 'normalize'"),
        ({"q": 20}, "Under `q`"),
        ({"kind": "scores", "normalize": None}, "`normalize` does not apply"),
    ],
)
def test_bad_settings_name_their_cause(screen, changes, message):
    with pytest.raises(sr.InputError, match=message):
        analyze(screen, **changes)
