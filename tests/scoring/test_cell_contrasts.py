"""Interactions, trends and covariates in single cells."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from real_cells import control_cells, thinned
from scipy import sparse, stats
from screens import cells

import signrate as sr
from signrate.scoring import counts

POOLED = {"perturbation": "target", "control": "NT", "unit": "cell", "normalize": "size"}
BY_GENOTYPE = POOLED | {"interaction": {"genotype": ["KO", "WT"]}}


def labels(sizes, column):
    """Lay out two replicates, each with `sizes[target, level]` cells."""
    rows = [(*key, replicate) for replicate in "12" for key, n in sizes.items() for _ in range(n)]
    return pd.DataFrame(rows, columns=["target", column, "replicate"]).assign(size=1000.0)


def poisson_screen(obs, folds, genes=40, seed=0):
    """Simulated counts, of which the first gene's are multiplied by `folds`."""
    means = np.column_stack([20 * folds, np.full((len(obs), genes - 1), 5)])
    return cells(np.random.default_rng(seed).poisson(means), **obs)


@pytest.fixture(scope="module")
def two_groups():
    sizes = {("A", "KO"): 60, ("A", "WT"): 90, ("B", "KO"): 50, ("B", "WT"): 50}
    obs = labels(sizes | {("NT", "KO"): 100, ("NT", "WT"): 200}, "genotype")
    folds = np.where(obs["target"] == "A", np.where(obs["genotype"] == "KO", 0.25, 2), 1)
    obs["guide"] = obs["target"] + (obs.index % 4).astype(str)
    return poisson_screen(obs, folds * np.where(obs["genotype"] == "KO", 3, 1))


@pytest.fixture(scope="module")
def series():
    sizes = {(drug, dose): 60 for drug in "AB" for dose in ("10 nM", "0.1 uM", "1 uM", "10 uM")}
    obs = labels(sizes | {("NT", "0"): 30}, "dose")
    rising = obs["dose"].map({"1 uM": 2, "10 uM": 4}).fillna(1)
    return poisson_screen(
        obs, np.select([obs["target"] == "A", obs["target"] == "B"], [rising, 3], 1)
    )


def test_an_interaction_is_the_difference_of_two_log_fold_changes(two_groups):
    result = sr.analyze(two_groups, **BY_GENOTYPE, guide="guide")
    (hit,) = result.hits.query("certified").itertuples()
    assert (hit.perturbation, hit.gene, hit.sign) == ("A", "0", -1)
    assert (hit.effect_first, hit.effect_second) == pytest.approx((-2, 1), abs=0.1)
    assert hit.effect == pytest.approx(hit.effect_first - hit.effect_second, abs=1e-4)

    # In Poisson noise, Woolf's test of an odds ratio is the same test.
    obs = two_groups.obs
    sums = two_groups.to_df().groupby([obs["replicate"], obs["target"], obs["genotype"]]).sum()
    table, n = sums.loc["1"].loc[["B", "NT"]].to_numpy(), np.array([[50], [50], [100], [200]])
    woolf = [1, -1, -1, 1] @ np.log(table / n) / np.sqrt((1 / table).sum(axis=0))
    np.testing.assert_allclose(result.scores.z[0, 1], woolf, rtol=0.12, atol=0.02)
    assert result.scores.decoys.evidence.shape == (2, 4, 40)
    assert result.scores.decoys.evidence.std() == pytest.approx(1, abs=0.12)


def test_equal_effects_are_no_interaction_however_unequal_the_groups(mirror):
    sizes = {(target, "KO"): 20 for target in "ABCD"} | {(target, "WT"): 140 for target in "ABCD"}
    obs = labels(sizes | {("NT", "KO"): 100, ("NT", "WT"): 400}, "genotype")
    rng, values = np.random.default_rng(0), control_cells(mirror, len(obs))
    changes = -rng.uniform(1, 4, (5, 299)) * (rng.random((5, 299)) < 0.5)
    changes[4] = 0
    depth = np.where(obs["genotype"] == "KO", 0.4, 1)
    obs["size"] = values.sum(axis=1) * depth
    values = thinned(values, changes[pd.factorize(obs["target"])[0]] + np.log2(depth)[:, None])
    result = sr.analyze(cells(values, **obs), **BY_GENOTYPE)
    z = result.scores.z[:, (changes[:4] < 0) & (values.mean(axis=0) > 0.2)]
    assert result.n_hits == 0 and abs(z.mean()) < 0.15 and 0.8 < z.std() < 1.05


def test_a_trend_gives_each_dose_and_a_flat_effect_is_none(series):
    result = sr.analyze(series, **POOLED, trend="dose")
    (hit,) = result.hits.query("certified").itertuples()
    assert (hit.perturbation, hit.gene, hit.sign, hit.lowest_active_dose) == ("A", "0", 1, 1)
    assert hit.effect == pytest.approx(stats.linregress(range(4), [0, 0, 1, 2]).slope, abs=0.05)
    doses = result.tables()["doses"]
    assert doses["dose"].tolist() == [0.01, 0.1, 1, 10]
    assert (np.abs(doses["effect"] - [0, 0, 1, 2]) < 3 * doses["effect_se"]).all()
    assert (doses["q_value"] <= 0.05).tolist() == [False, False, True, True]
    # The few controls are the same for every dose, so their noise must not weaken the test.
    assert result.scores.z[..., 1:].std() == pytest.approx(1, abs=0.15)


def test_a_gene_that_the_controls_lack_can_have_a_trend(series):
    series = series.copy()
    series.X[(series.obs["target"] == "NT").to_numpy(), 0] = 0
    hits = sr.analyze(series, **POOLED, trend="dose").hits.query("certified")
    assert hits[["perturbation", "gene"]].to_numpy().tolist() == [["A", "0"]]


def test_values_that_are_not_counts_give_differences_of_means(two_groups):
    logs = ad.AnnData(np.log2(two_groups.X + 0.5), two_groups.obs)
    (hit,) = (
        sr.analyze(logs, **BY_GENOTYPE | {"normalize": None}).hits.query("certified").itertuples()
    )
    assert (hit.perturbation, hit.gene) == ("A", "0") and hit.effect == pytest.approx(-3, abs=0.15)


@pytest.mark.parametrize("question", ["interaction", "trend"])
def test_tiles_change_no_contrast(question, two_groups, series, monkeypatch):
    data, settings = (
        (series, POOLED | {"trend": "dose"}) if question == "trend" else (two_groups, BY_GENOTYPE)
    )
    whole = sr.analyze(data, **settings).scores
    monkeypatch.setattr(counts, "_TILE_ENTRIES", 6000)
    tiled = sr.analyze(data, **settings).scores
    for name, layer in whole.layers().items():
        np.testing.assert_allclose(tiled.layers()[name], layer, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("normalize", ["total", None])
def test_with_covariates_the_wells_are_summed_and_analysed_as_samples(normalize):
    rng = np.random.default_rng(0)
    wells = pd.DataFrame(
        {"target": ["A", "NT"] * 6, "sex": [*"FFFMFMMMFMMF"], "well": [*"abcdefghijkl"]}
    )
    of_cell = rng.integers(0, 12, 900)
    means = rng.lognormal(1, 0.5, 60) * rng.lognormal(0, 0.05, (12, 60))
    means[::2, :10] *= 3
    data = cells(
        sparse.csr_matrix(rng.poisson(means[of_cell])), **wells.iloc[of_cell].reset_index(drop=True)
    )
    design = {"perturbation": "target", "control": "NT", "covariates": "sex"}
    found = sr.analyze(data, **design, unit="well", normalize=normalize).scores

    sums = data.to_df().groupby(of_cell).sum().to_numpy()
    summed = ad.AnnData(sums, wells.assign(n=np.bincount(of_cell)).set_index("well"))
    expected = sr.analyze(summed, **design, kind="bulk", normalize=normalize or "n").scores
    np.testing.assert_allclose(found.hits.statistic, expected.hits.statistic, rtol=1e-4)

    data.obs["sex"] = rng.choice(["F", "M"], 900)
    with pytest.raises(sr.InputError, match="differ in the covariate 'sex'"):
        sr.analyze(data, **design, unit="well")
