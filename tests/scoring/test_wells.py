"""Contrasts between wells, against statsmodels and simulated truth."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import signrate as sr
from signrate.scoring.linear_model import Wells

GENES, ACTIVE = 400, 40


def screen(kind, obs, effects, seed=0, noise=0.2):
    """Simulate wells whose first `ACTIVE` genes change by `effects`, half of them downwards."""
    rng = np.random.default_rng(seed)
    signs = np.append(np.resize([1, -1], ACTIVE), np.zeros(GENES - ACTIVE))
    logs = np.outer(effects, signs) + rng.normal(0, noise, (len(obs), GENES))
    if kind == "bulk":
        depth = rng.lognormal(0, 0.3, (len(obs), 1))
        logs = rng.poisson(rng.lognormal(6, 0.5, GENES) * depth * 2**logs)
    data = ad.AnnData(logs, obs.rename(index="w{}".format))
    controls = {} if kind == "scores" else {"control": "DMSO"}
    return data, {"kind": kind, "perturbation": "drug", **controls}, signs


def crossed(**columns):
    return pd.MultiIndex.from_product(columns.values(), names=list(columns)).to_frame(index=False)


def right_and_wrong(result, signs):
    found = np.sign(result.scores.hits.statistic[0]) * (result.q_values[0] <= 0.05)
    right = np.count_nonzero(found * signs > 0)
    return right, np.count_nonzero(found) - right


@pytest.mark.parametrize("slope", [False, True])
def test_contrasts_match_a_regression_even_with_missing_values(slope):
    rng = np.random.default_rng(0)
    values, x = rng.normal(size=(12, 3)).astype(np.float32), np.tile([0, 1, 3.0], 4)
    values[7, 1] = values[2, 2] = np.nan
    is_control, ones = np.arange(12) < 4, np.ones((12, 1), np.float32)
    wells = Wells.centred(values, ones, np.zeros(12, int), is_control, np.inf)
    found = wells.contrast(np.arange(4, 12), np.zeros(8, int), 1, x[4:] if slope else None)
    for gene in range(3):
        table = pd.DataFrame({"y": values[:, gene], "x": x if slope else 1.0 * ~is_control})
        fit = smf.ols("y ~ x", table[4 * slope :]).fit()
        assert found.effect[0, gene] == pytest.approx(fit.params["x"], rel=1e-4)
        expected = fit.normalized_cov_params.loc["x", "x"]
        assert found.variance[0, gene] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("x", [None, np.array([0, 0, 1, 2, 5.0])])
def test_units_that_share_controls_get_independent_standard_scores(x):
    values = np.random.default_rng(1).normal(size=(7, 40_000)).astype(np.float32)
    is_control, ones = np.arange(7) < 2, np.ones((7, 1), np.float32)
    wells = Wells.centred(values, ones, np.zeros(7, int), is_control, np.inf)
    arguments = np.arange(2, 7), np.zeros(5, int)
    units = wells.by_unit(*arguments, np.arange(5), 1, x)[0][:, 0]
    z = wells.contrast(*arguments, 1, x).z[0]
    np.testing.assert_allclose(units.sum(axis=0) / np.sqrt(5), z, atol=1e-4)
    assert units.var(axis=0, ddof=1).mean() == pytest.approx(1, abs=0.02)
    if x is None:
        np.testing.assert_allclose(np.cov(units), np.eye(5), atol=0.03)


@pytest.mark.parametrize("kind", ["bulk", "profiles"])
@pytest.mark.parametrize(("treated", "controls"), [(2, 2), (3, 3), (6, 2), (2, 6)])
def test_small_designs_are_tested(kind, treated, controls):
    obs = pd.DataFrame({"drug": ["a"] * treated + ["DMSO"] * controls})
    data, settings, signs = screen(kind, obs, 1.5 * (obs["drug"] == "a"))
    right, wrong = right_and_wrong(sr.analyze(data, **settings), signs)
    assert right >= 0.9 * ACTIVE and wrong <= 4


@pytest.mark.parametrize("wild", [0, -1])
def test_one_wild_sample_makes_no_hit(wild):
    obs = pd.DataFrame({"drug": ["a"] * 3 + ["DMSO"] * 3})
    data, settings, _ = screen("profiles", obs, 6 * (obs.index == obs.index[wild]))
    assert sr.analyze(data, **settings).n_hits == 0


@pytest.mark.parametrize("kind", ["bulk", "profiles"])
def test_an_interaction_is_a_difference_of_effects(kind):
    obs = crossed(drug=["a", "DMSO"], genotype=["KO", "WT"], copy=range(3)).drop(columns="copy")
    drug, knockout = obs["drug"] == "a", obs["genotype"] == "KO"
    asked = {"interaction": {"genotype": ["KO", "WT"]}}
    data, settings, signs = screen(kind, obs, 2.0 * drug + 1.0 * knockout)
    assert sr.analyze(data, **settings, **asked).n_hits == 0
    data, settings, signs = screen(kind, obs, drug * (0.5 + 1.5 * knockout))
    result = sr.analyze(data, **settings, **asked)
    right, wrong = right_and_wrong(result, signs)
    assert right >= 0.9 * ACTIVE and wrong <= 4
    hits = result.hits.query("certified and sign > 0")
    assert (hits["effect_first"] / hits["effect_second"]).median() == pytest.approx(4, rel=0.25)
    np.testing.assert_allclose(hits["effect"], hits["effect_first"] - hits["effect_second"], 0.05)


@pytest.mark.parametrize("kind", ["bulk", "profiles", "scores"])
def test_a_trend_is_a_slope_on_log_dose(kind):
    obs = crossed(drug=["a", "b", "DMSO"], dose=[0.1, 1, 10], replicate=["r1", "r2", "r3"])
    obs = obs[(obs["drug"] != "DMSO") | (kind != "scores")]
    effects = np.select([obs["drug"] == "a", obs["drug"] == "b"], [np.log10(obs["dose"]) + 1, 0.8])
    data, settings, signs = screen(
        kind, obs.assign(dose=obs["dose"] * (obs["drug"] != "DMSO")), effects
    )
    result = sr.analyze(data, **settings, trend="dose")
    right, wrong = right_and_wrong(result, signs)
    assert right == ACTIVE and wrong + (result.q_values[1] <= 0.05).sum() <= 5
    hits = result.hits.query("certified and perturbation == 'a' and sign > 0")
    assert hits["effect"].median() == pytest.approx(5 if kind == "profiles" else 1, rel=0.2)
    assert hits["lowest_active_dose"].median() == 1
    assert len(result.tables()["doses"]) == 3 * (result.q_values <= 0.25).sum()


@pytest.mark.parametrize("kind", ["bulk", "profiles"])
def test_covariates_are_allowed_for(kind):
    rng = np.random.default_rng(2)
    obs = pd.DataFrame({"drug": ["a"] * 8 + ["DMSO"] * 8, "sex": [*"mmmmmmff", *"mmffffff"]})
    obs["age"] = rng.uniform(20, 60, 16) + 15 * (obs["drug"] == "a")
    nuisance = 1.5 * (obs["sex"] == "m") + 0.05 * obs["age"]
    data, settings, signs = screen(kind, obs, nuisance - nuisance.mean())
    unadjusted = sr.analyze(data, **settings, ignore=["sex", "age"]).scores.hits.statistic[0]
    assert np.median((unadjusted * signs)[:ACTIVE]) > 1.5
    assert sr.analyze(data, **settings, covariates=["sex", "age"]).n_hits == 0
    data, settings, signs = screen(kind, obs, nuisance - nuisance.mean() - (obs["drug"] == "a"))
    right, wrong = right_and_wrong(sr.analyze(data, **settings, covariates=["sex", "age"]), -signs)
    assert right >= 0.9 * ACTIVE and wrong <= 4


def test_log_intensities_are_corrected_for_loading():
    rng = np.random.default_rng(3)
    logs = rng.normal(25, 2, (200, 1)) + rng.normal(0, 0.2, (200, 8)) + np.repeat([0.8, 0], 4)
    table = pd.DataFrame(logs, map("P{}".format, range(200)), map("s{}".format, range(8)))
    sheet = pd.DataFrame({"drug": np.repeat(["a", "DMSO"], 4)}, table.columns)
    table.iloc[:20, :4] += 2
    result = sr.analyze(table, kind="profiles", labels=sheet, perturbation="drug", control="DMSO")
    assert 20 <= result.n_hits <= 23 and result.scores.assay.facts["loading_corrected"]


@pytest.mark.parametrize("replicates", [1, 3])
def test_scores_of_one_guide_make_no_hit(replicates):
    obs = crossed(drug=[f"t{n}" for n in range(30)], guide=range(3), replicate=range(replicates))
    effects = 2.0 * (obs["drug"] == "t0") + 9.0 * (obs["drug"] == "t1") * (obs["guide"] == 0)
    obs["guide"] = obs["drug"] + "_" + obs["guide"].astype(str)
    data, settings, signs = screen("scores", obs, effects)
    result = sr.analyze(data, **settings, guide="guide")
    assert right_and_wrong(result, signs)[0] == ACTIVE
    assert (result.q_values[1] <= 0.05).sum() <= 2
