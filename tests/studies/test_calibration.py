"""Activity on simulated screens with known truth, and on Papalexi's."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from guide_screens import simulate
from scipy import stats

from signrate import InputError, analyze
from signrate.plots.calibration import CALIBRATION_SIZE, draw_calibration
from signrate.plots.style import figure

NULL_SCREENS = {
    "larger perturbations": {"cells": (30, 6)},
    "uneven wells on unlike plates": {"plates": 3, "spread": 0.8, "controls": 210},
    "guides scattered over lanes": {"lanes": 12, "spread": 0.4},
    "guide effects": {"artefact": 0.3, "noise": 0},
    "guide effects, four guides": {"artefact": 0.3, "noise": 0, "guides": 4, "targets": 60},
    "weak guide effects, nine controls": {"artefact": 0.15, "noise": 0, "controls": 9},
    "weak guide effects, small controls": {"artefact": 0.1, "noise": 0, "cells": (30, 6)},
}


def calibrated(data, calibrate=None, **settings):
    design = {"perturbation": "target", "control": "control", "strata": "plate", "guide": "guide"}
    return analyze(data, **design | settings, calibrate=calibrate or {}).calibration


def drawn(calibration):
    with figure(size=CALIBRATION_SIZE) as canvas:
        draw_calibration(canvas, calibration)
    return canvas


def is_real(activity, count):
    return activity["target"].str[1:].astype(int) < count


def check_level(layout, seeds):
    screens = (simulate(**{"targets": 120, "controls": 140} | layout, seed=seed) for seed in seeds)
    tables = [calibrated(screen).activity for screen in screens]
    assert np.mean([(table["p"] <= 0.1).mean() for table in tables]) < 0.12
    assert sum(table["active"].any() for table in tables) <= stats.binom.isf(0.02, len(seeds), 0.1)


@pytest.mark.parametrize("name", [name for name in NULL_SCREENS if "weak" in name])
def test_guide_effects_do_not_pass_for_activity(name):
    check_level(NULL_SCREENS[name], range(3))


@pytest.mark.system
@pytest.mark.parametrize("layout", NULL_SCREENS.values(), ids=NULL_SCREENS)
def test_null_screens_hold_the_level(layout):
    check_level(layout, range(200, 220))


@pytest.mark.parametrize("artefact", [0, 0.3])
def test_active_perturbations_are_found(artefact):
    found = calibrated(simulate(targets=60, active=24, controls=120, noise=0, artefact=artefact))
    active, real = found.activity["active"], is_real(found.activity, 24)
    assert active[real].all() and active[~real].sum() <= 4
    assert found.artefacts.reproduce == bool(artefact)
    assert found.activity["adjusted"].to_numpy() == pytest.approx(
        stats.false_discovery_control(found.activity["p"])
    )
    assert sum(len(dots.get_offsets()) for dots in drawn(found).axes[0].collections) == 180


def test_with_artefacts_and_few_controls_it_cannot_tell():
    found = calibrated(simulate(active=2, controls=6, noise=0, artefact=0.6), normalize=None)
    assert found.activity["active"].isna().all() and not found.rejection_possible
    assert found.resolution.smallest_p == pytest.approx(1 / 7)
    assert (found.resolution.units_for_any, found.resolution.units_for_one) == (9, 399)
    assert found.summary()[0].startswith("Cannot tell") and "399" in found.summary()[1]


def test_a_perturbation_in_one_replicate_is_not_inactive():
    data = simulate(active=4, noise=0)
    data = data[(data.obs["target"] != "T0") | (data.obs["replicate"] == "R1")].copy()
    found = calibrated(data)
    row = found.activity.set_index("target").loc["T0"]
    assert row["status"] == "cannot tell" and row["active"] is pd.NA and np.isnan(row["p"])
    assert "Cannot tell for 1." in found.summary()[0]


def test_the_papers_design_cannot_tell():
    found = calibrated(simulate(active=4), validation="paper")
    assert set(found.activity["status"]) == {"cannot tell"}
    assert "validation: paper" in found.summary()[0] and not drawn(found).axes[0].collections


@pytest.mark.parametrize("control", [["control", "safe"], "control"])
def test_a_second_kind_of_control_is_only_compared(control):
    data = simulate(targets=60, active=20, noise=0)
    second = data.obs["guide"] < 20
    data.obs["target"] = data.obs["target"].mask(second, "safe")
    found = calibrated(data, {"second_control": "safe"}, control=control, normalize=None)
    assert len(found.activity) == 40
    assert (found.controls["kind"] == "second").sum() == (20 if "safe" in control else 1)
    assert (found.falsification_p < 0.01) == ("safe" in control)
    with pytest.raises(InputError, match="Did you mean 'safe'"):
        calibrated(data, {"second_control": "save"}, control=control)


def test_ready_made_scores_need_no_controls():
    z = np.random.default_rng(0).normal(size=(3, 80, 40))
    z[:, :10, :8] += 6
    obs = {"target": [f"T{n}" for n in range(80)] * 3, "replicate": np.repeat(list("abc"), 80)}
    data = ad.AnnData(z.reshape(240, 40), pd.DataFrame(obs, np.arange(240).astype(str)))
    found = analyze(data, kind="scores", perturbation="target", calibrate={}).calibration
    active, real = found.activity["active"], is_real(found.activity, 10)
    assert active[real].all() and active[~real].sum() <= 2
    assert found.artefacts is None and "would pass for activity" in found.summary()[-1]


def test_papalexis_strong_knockouts_are_active(mirror):
    found = analyze(
        mirror / "papalexi2021/papalexi2021.h5ad",
        perturbation="perturbation",
        control="non-targeting",
        normalize="total_umis",
        unit="cell",
        calibrate={"unit": "guide"},
    ).calibration
    active = set(found.activity.loc[found.activity["active"], "perturbation"])
    assert {"STAT1", "JAK2", "IFNGR1", "IFNGR2", "SMAD4", "IRF1"} <= active and len(active) < 20
    assert len(found.controls) == 9 and not found.artefacts.reproduce
