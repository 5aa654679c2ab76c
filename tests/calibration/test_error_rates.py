"""Simulated screens with known truth."""

import numpy as np
import pytest

from signrate.calibration.calibrate import calibrate
from signrate.calibration.genes import calibrate_genes

NULL_SCREENS = {
    "larger perturbations": {"cells": (30, 6)},
    "smaller perturbations": {"cells": (4, 25), "noise": 0},
    "uneven wells on unlike plates": {"plates": 3, "spread": 0.8, "controls": 210},
    "several guides": {"guides": 4, "targets": 60, "spread": 0.6},
    "guides on different plates": {"guides": 3, "plates": 2, "targets": 60},
    "guides scattered over lanes": {"lanes": 12, "spread": 0.4},
}


@pytest.mark.parametrize("layout", NULL_SCREENS.values(), ids=NULL_SCREENS)
def test_null_perturbations_are_rejected_at_the_nominal_rate(simulate, planned, layout):
    rates = []
    for seed in range(8):
        data = simulate(**{"targets": 120, "controls": 140, **layout}, seed=seed)
        rates.append((calibrate(*planned(data)).activity["p"] <= 0.1).mean())
    # Tests share their controls, so a screen's rate has a standard deviation of up to 0.055.
    assert 0.04 < np.mean(rates) < 0.14


def test_active_perturbations_are_found_and_false_calls_are_few(simulate, planned):
    found, false = [], []
    for seed in range(8):
        layout = {"targets": 60, "active": 24, "controls": 200, "plates": 2, "spread": 0.5}
        activity = calibrate(*planned(simulate(**layout, noise=0.1, seed=seed))).activity
        calls, real = activity["active"], activity["target"].str[1:].astype(int) < 24
        found.append(calls[real].mean())
        false.append(calls[~real].sum() / max(calls.sum(), 1))
    assert np.mean(found) > 0.8
    assert np.mean(false) <= 0.1


def test_one_guide_of_four_does_not_make_its_target_active(simulate, planned):
    data = simulate(targets=8, guides=4, active=2, controls=60, noise=0.1)
    swap = {0: "T2", 8: "T0"}  # T0 keeps three working guides, and T2 gains one.
    data.obs["target"] = data.obs["guide"].map(swap).fillna(data.obs["target"])
    activity = calibrate(*planned(data), method="holm").activity
    assert activity.loc[activity["active"], "target"].tolist() == ["T0", "T1"]


def test_ranking_by_gene_finds_the_gene_and_spares_the_rest(simulate, planned):
    data = simulate(targets=24, active=12, controls=400, genes=12, cells=(8, 8))
    ranks = calibrate_genes(*planned(data, normalize=None))
    real = np.eye(24, 12, dtype=bool)
    assert ranks.p.index[:3].tolist() == ["T0", "T1", "T2"]
    assert (ranks.adjusted.to_numpy()[real] <= 0.1).all()
    assert 0.05 < (ranks.p.to_numpy()[~real] <= 0.1).mean() < 0.15


def test_a_recurring_artefact_lifts_the_control_curve(simulate, planned):
    result = calibrate(*planned(simulate(targets=4, controls=120, artefact=0.6, noise=0.1)))
    assert result.artefacts.reproduce
    assert result.artefacts.strong_rsp > 0.8
    assert result.curve["rsp_low"].max() > 0.5
    assert any(line.startswith("Artefacts reproduce") for line in result.summary())


@pytest.mark.parametrize("seed", range(4))
def test_guide_noise_that_does_not_recur_leaves_the_curve_at_chance(simulate, planned, seed):
    data = simulate(targets=4, active=4, controls=120, noise=0.6, spread=0.6, seed=seed)
    result = calibrate(*planned(data))
    assert result.artefacts.attainable > 0.8
    assert not result.artefacts.reproduce
    assert result.curve["rsp"].iloc[0] == pytest.approx(0.5, abs=0.05)
