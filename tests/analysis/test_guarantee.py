import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from signrate import certify, simulate_screen
from signrate.analysis.guarantee import run_scenario, score_simulated, true_signs
from signrate.plots.guarantee import GUARANTEE_SIZE, draw_guarantee
from signrate.plots.style import figure
from signrate.simulate.scenarios import SCENARIOS
from signrate.stats.curve import rsr_curve_from_votes

TWO_BLOCKS = ["null_shared", "null_split"]


@pytest.fixture(scope="module")
def study():
    rows = [run_scenario(name, runs=6 if name in TWO_BLOCKS else 3) for name in SCENARIOS]
    return pd.concat(rows).set_index("scenario")


def test_the_certificate_rarely_fails_and_often_certifies(study):
    failures = (study["certificate_failures"] * study["runs"]).round()
    assert failures.max() <= 1 and failures.sum() <= stats.binom.isf(
        0.05, study["runs"].sum(), 0.05
    )
    assert study.loc[~study["global_null"], "certified_any"].mean() > 0.4
    assert 0.12 < study.loc["many_blocks", "worst_error"] <= 0.2
    assert study.loc["borderline", "estimate_failures"] > 0


def test_the_default_band_covers_one_half(study):
    assert np.average(study["band_coverage"], weights=study["runs"]) >= 0.95
    many = study.drop(TWO_BLOCKS)
    assert many["blocks"].min() >= 100
    assert (many["null_rsp"] - 0.5).abs().max() < 0.08


@pytest.mark.parametrize("name", ["null_sparse", "null_depth", "null_skewed"])
def test_the_papers_design_is_biased(study, name):
    assert abs(study.loc[name, "shortcut_rsp"] - 0.5) > 0.1
    assert study.loc[name, "shortcut_coverage"] < 0.7


@pytest.mark.parametrize("name", TWO_BLOCKS)
def test_bands_that_ignore_shared_wells_undercover(study, name):
    assert study.loc[name, "shortcut_coverage"] < 0.7
    assert study.loc[name, "blocks"] == 2


def test_the_figure_has_a_row_per_scenario(study, tmp_path):
    with figure(tmp_path / "coverage.png", size=GUARANTEE_SIZE, simulated=True) as canvas:
        draw_guarantee(canvas, study)
    assert len(canvas.axes[0].get_yticklabels()) == len(SCENARIOS)
    assert canvas.axes[1].lines[0].get_xdata().tolist() == study["certificate_failures"].tolist()


@pytest.mark.parametrize(("name", "runs"), [("nul", 1), ("null", 0)])
def test_bad_arguments_are_refused(name, runs):
    with pytest.raises(ValueError, match=r"must be"):
        run_scenario(name, runs=runs)


def test_the_defaults_certify_a_good_share_of_true_hits_whatever_the_seed():
    size = {"perturbations": 300, "cells": 100, "control_cells": 10_000, "plates": 1}
    screen = simulate_screen(**size, affected_spread=1.5, seed=77)
    estimates = []
    for seed in range(3):
        scores = score_simulated(screen, unit="cell", seed=seed)
        right = np.sign(scores.train) == true_signs(screen, scores)
        certified = certify(scores.train, scores.votes, scores.plan.blocks).certified
        assert certified[right & (np.abs(scores.train) > 3)].mean() >= 0.3
        assert right[certified].mean() >= 0.8
        estimates.append(rsr_curve_from_votes(scores.train, scores.votes, None, [3.29]).rsp[0])
    assert np.ptp(estimates) < 0.01


@pytest.fixture(scope="module")
def papalexi(mirror):
    return ad.read_h5ad(mirror / "papalexi2021" / "papalexi2021.h5ad")


def relabelled(screen, cells):
    """Deal 100 false perturbations of `cells` cells in each replicate; the rest are controls."""
    screen = screen[np.random.default_rng(0).permutation(len(screen))].copy()
    group = screen.obs.groupby("replicate", observed=True).cumcount() // cells
    screen.obs["perturbation"] = np.where(group < 100, group.astype(str), "control")
    screen.obs["plate"] = "only"
    return screen


def null_curves(screen):
    for validation in ("matched", "paper"):
        scores = score_simulated(screen, unit="cell", normalize="total_umis", validation=validation)
        assert scores.plan.n_blocks == 100
        cuts = np.quantile(np.abs(scores.train[scores.train != 0]), [0, 0.9, 0.99])
        yield rsr_curve_from_votes(scores.train, scores.votes, scores.plan.blocks, cuts)


def assert_null(curve):
    low, high = curve.confidence_interval()
    assert (low < 0.5).all() and (high > 0.5).all()
    assert (np.abs(curve.rsp - 0.5) < [0.01, 0.02, 0.06]).all()


def test_real_cells_with_shuffled_labels_agree_by_chance(papalexi):
    matched, paper = null_curves(relabelled(papalexi, 20))
    assert_null(matched)
    assert paper.rsp[0] > 0.515


def test_real_controls_against_controls_at_half_depth_agree_by_chance(papalexi):
    screen = relabelled(papalexi[papalexi.obs["perturbation"] == "non-targeting"], 3)
    rng, counts = np.random.default_rng(1), screen.X.toarray()
    kept = np.where(screen.obs["perturbation"] == "control", 0.5, 1)
    elsewhere = screen.obs["total_umis"].to_numpy(int) - counts.sum(axis=1)
    screen.X = rng.binomial(counts, kept[:, None]).astype(counts.dtype)
    screen.obs["total_umis"] = screen.X.sum(axis=1) + rng.binomial(elsewhere, kept)
    matched, paper = null_curves(screen)
    assert_null(matched)
    assert paper.rsp[-1] > 0.6
