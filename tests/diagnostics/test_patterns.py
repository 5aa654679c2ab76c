"""The checks that flag a pattern: falls, shifts, depth, shared controls and missing values."""

import numpy as np
import pytest
from diagnostics.screens import counts, culprits, diagnosed, rows_of, scored, scores

from signrate.diagnostics.diagnose import diagnose
from signrate.settings import STRONG


def test_wild_training_wells_make_agreement_fall():
    data, rng = scores(), np.random.default_rng(0)
    for name in ("P07", "P50"):
        data.X[rows_of(data, replicate="R1", perturbation=name)] = rng.normal(0, 15, data.n_vars)
    (finding,) = (one for one in diagnosed(data).findings if one.kind == "falling_agreement")
    assert set(finding.culprits) == {"P07", "P50"}
    assert "'P50' in replicate 'R1' on 'plate3'" in finding.text


def test_a_shift_is_one_sided_only_if_it_recurs():
    data = scores()
    data.X[rows_of(data, perturbation="P05")] += 4
    data.X[rows_of(data, perturbation="P09", replicate="R1")] += 4
    assert culprits(data, "one_sided_shift") == [("P05",)]


def test_normalising_removes_a_global_shift_but_not_the_depth_behind_it():
    data = counts(active=0)
    data.X = data.X.multiply(1 + 2 * rows_of(data, perturbation="P05")[:, None]).tocsr()
    raw, normalized = diagnosed(data, normalize=None), diagnosed(data)
    assert [(finding.kind, finding.culprits) for finding in raw.findings] == [
        ("depth_imbalance", ("P05",)),
        ("one_sided_shift", ("P05",)),
    ]
    (check,) = (check for check in normalized.checks if check.kind == "depth_imbalance")
    deepest = f"{normalized.perturbations['depth_ratio'][4]:.2f} times"
    assert deepest in check.detail and deepest in normalized.findings[0].text
    assert normalized.perturbations["flag"][4] == "depth_imbalance"
    assert normalized.perturbations["depth_ratio"][4] == pytest.approx(3, rel=0.15)


def test_shallow_controls_are_flagged_in_every_stratum():
    strata = diagnosed(counts(control_depth=0.5)).strata
    assert strata["depth_ratio"].to_numpy() == pytest.approx(2, rel=0.1)
    assert set(strata["flag"]) == {"depth_imbalance"}


def test_shared_controls_matter_only_where_the_band_ignores_them():
    data = scores(active=0, plates=1)
    data.X += 2 * np.random.default_rng(0).standard_normal(data.n_vars)
    paper = {"blocks": "perturbation", "validation": "paper"}
    assert culprits(data, "shared_controls", **paper) == [("R2",)]
    assert "shared_controls" not in [check.kind for check in diagnosed(scores()).checks]
    assert culprits(scores(), "shared_controls", **paper) == []


def test_mismatched_agreement_equals_a_plain_loop():
    data = scores(families=3, perturbations=24, plates=2)
    data.X[np.random.default_rng(0).random(data.shape) < 0.1] = np.nan
    result, agreements = scored(data, validation="paper"), []
    for row, gene in np.argwhere(np.abs(result.train) >= STRONG):
        others = [other for other in range(24) if other // 12 == row // 12 and other != row]
        mean = np.nanmean(np.sign(result.validation[others, gene]))
        agreements.append((1 + np.sign(result.train[row, gene]) * mean) / 2)
    (check,) = (check for check in diagnose(result).checks if check.kind == "shared_controls")
    assert np.mean(agreements) > 0.55
    assert f"agree {np.mean(agreements):.0%} of" in check.detail


def test_missing_validation_names_the_lost_wells_or_genes():
    data = scores(active=1, families=1)
    lost = rows_of(data, replicate="R2") & data.obs["perturbation"].isin(["P03", "P04"])
    (names,) = culprits(data[~lost].copy(), "missing_validation")
    assert set(names) == {"P03", "P04"}
    strongest = np.abs(data.X).mean(axis=0).argmax()
    data.X[rows_of(data, replicate="R2"), strongest] = np.nan
    assert culprits(data, "missing_validation") == [(data.var_names[strongest],)]


def test_a_replicate_with_effects_of_its_own_is_the_worst_to_train_on():
    data = scores(replicates=4)
    data.X[rows_of(data, replicate="R3")] += scores(seed=1).X[:96]
    assert culprits(data, "training_dependence") == [("R3",)]
