"""The interval's coverage: on simulated screens with known rates, and on real splits."""

from dataclasses import replace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from signrate import analyze
from signrate.studies.agreement import agreement_interval
from signrate.studies.curve import curve_table

GENES = 150
DESIGNS = {
    "independent": {},
    "shared controls": {"controls": 3, "programs": 0.7, "alike": True},
    "one control": {"controls": 1, "programs": 0.7, "alike": True, "drugs": 100},
    "related doses": {"drugs": 10, "doses": 6, "programs": 0.7, "failing": 0.1},
    "few blocks": {"drugs": 4, "programs": 0.7, "failing": 0.15},
    "two blocks": {"drugs": 2, "changed": 0.4, "programs": 0.7, "failing": 0.15},
    "few calls": {"drugs": 20, "changed": 0.002},
    "perfect agreement, but for a rare failure": {"drugs": 12, "effect": 30, "failing": 0.1},
    "one drug holds most calls": {"drugs": 12, "dominant": True, "programs": 0.7, "failing": 0.1},
    "pooled": {"drugs": 6, "programs": 0.7, "pooled": True},
    "pooled, shared controls": {"controls": 2, "programs": 0.7, "alike": True, "pooled": True},
    "no effects": {"changed": 0, "programs": 0.7, "controls": 3, "drugs": 100},
}


def simulated(
    rng,
    *,
    drugs=40,
    doses=1,
    controls=20,
    changed=0.1,
    effect=2.5,
    programs=0.0,
    failing=0.0,
    alike=False,
    dominant=False,
    pooled=False,
):
    """Return an analysis's scores, and a function that draws a new replicate of them.

    Three `programs` that move many genes hold that share of a well's variance. A drug's doses share
    half of their noise, and are `failing` together. If `alike`, the drugs all move one program.
    """
    loadings = rng.normal(size=(3, GENES)) / np.sqrt(3)
    shares = np.where(np.arange(drugs) > 0, changed / 10, 0.8) if dominant else changed
    truth = rng.normal(0, effect, (drugs, GENES)) * (rng.random((GENES, drugs)) < shares).T
    truth += alike * 2 * loadings[0] * rng.random((drugs, 1))

    def noise(count):
        together = rng.normal(size=(count, 3)) @ loadings
        return np.sqrt(programs) * together + np.sqrt(1 - programs) * rng.normal(
            size=together.shape
        )

    def replicate():
        worked = rng.random((drugs, 1)) >= failing
        wells = np.repeat(truth * worked + noise(drugs) / 2**0.5, doses, axis=0)
        wells += noise(drugs * doses) / 2**0.5
        return ((wells - noise(controls).mean(axis=0)) / np.sqrt(1 + 1 / controls)).astype("f4")

    obs = pd.MultiIndex.from_product(
        [["a", "b"], range(drugs), range(doses)], names=["replicate", "drug", "dose"]
    ).to_frame(index=False)
    # Plain noise lays out the screen, since scores with so few controls may be refused.
    data = ad.AnnData(rng.normal(size=(len(obs), GENES)), obs.rename(index=str).astype(str))
    scores = analyze(data, kind="scores", perturbation=["drug", "dose"]).scores
    scores = replace(scores, z=np.array([replicate(), replicate()]))
    assay = replace(scores.assay, test="model") if pooled else scores.assay
    return replace(scores, places=scores.places.assign(controls=controls), assay=assay), replicate


def coverage_and_width(design, screens, validations):
    """Hold each screen's calls fixed, and validate them many times to learn their true rate."""
    covered, widths = [], []
    for seed in range(screens):
        scores, replicate = simulated(np.random.default_rng(seed), **design)
        calls, cut = np.abs(scores.train) >= 3.29, np.array([3.29])
        new = [replicate() for _ in range(10 * validations)]
        rate = np.mean([(scores.train * z > 0)[calls].mean() for z in new]) if calls.any() else 0
        for z in new[:validations]:
            again = replace(scores, z=np.array([scores.train, z]))
            (low,), (high,) = agreement_interval(again, cut, 0.95)
            if not np.isnan(low):
                covered.append(low <= rate <= high)
                widths.append(high - low)
    return np.mean(covered), np.median(widths)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_the_interval_covers_the_true_rate(design):
    assert coverage_and_width(design, screens=6, validations=15)[0] >= 0.93


@pytest.mark.system
@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_the_interval_covers_the_true_rate_in_many_screens(design):
    assert coverage_and_width(design, screens=20, validations=50)[0] >= 0.95


def test_lone_calls_get_about_the_binomial_interval():
    z = np.zeros((2, 200, 200), np.float32)
    z[:, range(200), range(200)] = np.random.default_rng(0).uniform(5, 6, (2, 200))
    z[1, :20] *= -1
    obs = {"drug": np.tile(range(200), 2), "replicate": np.repeat(["a", "b"], 200)}
    data = ad.AnnData(np.vstack(z), pd.DataFrame(obs).rename(index=str).astype(str))
    result = analyze(data, kind="scores", perturbation="drug", thresholds=[1])
    exact = stats.binomtest(180, 200).proportion_ci()
    assert result.headline["agreement_low"] == pytest.approx(exact.low, abs=0.01)
    assert result.headline["agreement_high"] == pytest.approx(exact.high, abs=0.01)
    assert np.isnan(result.curve.set_index("threshold").loc[1, "agreement_low"])


def test_the_doses_of_one_drug_give_no_interval():
    scores, _ = simulated(np.random.default_rng(0), drugs=1, doses=8)
    assert np.isnan(agreement_interval(scores, np.array([3.29]), 0.95)).all()


def test_real_intervals_are_narrow_and_hold_the_other_splits(mirror):
    folder = mirror / "rodriguez2021"
    driad = analyze(
        folder / "DGE2-counts.csv.gz",
        labels=folder / "DGE2-meta.csv",
        kind="bulk",
        perturbation=["Drug", "Concentration"],
        control="DMSO",
    )
    papalexi = analyze(
        mirror / "papalexi2021/papalexi2021.h5ad",
        perturbation="perturbation",
        control="non-targeting",
        normalize="total_umis",
        unit="cell",
    )
    for row in (driad.headline, papalexi.headline):
        assert row["agreement_low"] < row["rsp"] <= row["agreement_high"]
        assert row["agreement_high"] - row["agreement_low"] < 0.2
    first, second = (
        curve_table(replace(driad.scores, validating=[number]), driad.settings)
        .set_index("threshold")
        .loc[3.29]
        for number in (1, 2)
    )
    assert first["agreement_low"] < second["rsp"] < first["agreement_high"]
