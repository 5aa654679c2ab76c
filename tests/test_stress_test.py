import numpy as np
import pytest
from scenarios import SCENARIOS
from scipy.stats import binom
from stress_test import count_hits, run_scenario, score_simulated

import signrate as sr

NULLS = [name for name, scenario in SCENARIOS.items() if scenario.null and not scenario.source]
NULL_RUNS = 25


@pytest.mark.parametrize("name", ["null_depth", "null_factors", "null_guides", "null_declared"])
def test_hard_nulls_name_no_hits(name):
    assert run_scenario(name, runs=2, seed=5).loc[0, "mean_hits"] == 0


@pytest.mark.parametrize("name", ["skewed", "positions", "borderline"])
def test_hard_screens_name_many_hits_and_few_wrong_ones(name):
    row = run_scenario(name, runs=2, seed=5).iloc[0]
    assert row["mean_hits"] > 700 and row["mean_error"] <= 0.05


@pytest.mark.parametrize("name", ["null_sparse", "null_depth"])
def test_agreement_is_a_half_where_the_papers_design_is_fooled(name):
    row = run_scenario(name, runs=8, seed=5).iloc[0]
    assert abs(row["null_rsp"] - 0.5) < 0.06 < abs(row["paper_rsp"] - 0.5)
    assert row["band_coverage"] >= 0.875 > row["paper_coverage"]


def test_real_controls_at_half_depth_give_no_hits(mirror):
    path = mirror / "papalexi2021/papalexi2021.h5ad"
    row = run_scenario("null_papalexi", runs=20, seed=5, data=path).iloc[0]
    assert row["runs_with_hits"] <= 0.05 and abs(row["null_rsp"] - 0.5) < 0.06


def simulated_runs(name, runs):
    scenario = SCENARIOS[name]
    for seed in range(runs):
        yield score_simulated(sr.simulate_screen(**scenario.screen, seed=seed), **scenario.settings)


def exceeded_levels(smallest):
    """List the levels q at which surely more than a share q of null screens had a hit.

    Few runs reach 0.05 even if q-values are too small by half, so higher levels are checked too.
    """
    counts = {q: np.sum(np.asarray(smallest) <= q) for q in (0.05, 0.2, 0.5)}
    return [q for q, count in counts.items() if binom.sf(count - 1, len(smallest), q) < 0.002]


def test_q_values_that_are_too_small_by_half_would_be_caught():
    honest = (np.arange(NULL_RUNS) + 0.5) / NULL_RUNS
    assert not exceeded_levels(honest) and exceeded_levels(honest / 2)


@pytest.fixture(scope="module")
def smallest_q_values():
    return {
        name: [np.nanmin(scores.hits.q_value) for scores in simulated_runs(name, NULL_RUNS)]
        for name in NULLS
    }


@pytest.mark.system
@pytest.mark.parametrize("name", NULLS)
def test_every_null_scenario_holds_q(smallest_q_values, name):
    assert not exceeded_levels(smallest_q_values[name])


@pytest.mark.system
def test_the_null_scenarios_hold_q_together(smallest_q_values):
    assert not exceeded_levels(np.concatenate(list(smallest_q_values.values())))


@pytest.mark.system
@pytest.mark.parametrize("name", [name for name in SCENARIOS if not SCENARIOS[name].null])
def test_every_scenario_with_effects_has_hits_and_holds_q(name):
    hits, wrong = np.transpose([count_hits(scores) for scores in simulated_runs(name, 6)])
    assert hits.min() > 20 and np.mean(wrong / hits) <= 0.05


def test_wrong_signs_are_counted_against_the_truth():
    screen = sr.simulate_screen(perturbations=12, genes=50, control_cells=600, plates=1, active=1)
    hits, wrong = count_hits(score_simulated(screen, unit="cell"))
    screen.varm["truth"] *= -1
    assert wrong < 0.05 * hits < 0.95 * hits < count_hits(score_simulated(screen, unit="cell"))[1]
