import pytest
from scenarios import SCENARIOS
from stress_test import count_hits, run_scenario, score_simulated

import signrate as sr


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


@pytest.mark.system
@pytest.mark.parametrize("name", [name for name in SCENARIOS if not SCENARIOS[name].source])
def test_every_scenario_holds_q(name):
    row = run_scenario(name, runs=8, seed=11).iloc[0]
    # In a null, a run with any hit is all wrong, so eight runs can show only gross failure.
    assert row["mean_error"] <= (0.125 if row["global_null"] else 0.05)


def test_wrong_signs_are_counted_against_the_truth():
    screen = sr.simulate_screen(perturbations=12, genes=50, control_cells=600, plates=1, active=1)
    hits, wrong = count_hits(score_simulated(screen, unit="cell"))
    screen.varm["truth"] *= -1
    assert wrong < 0.05 * hits < 0.95 * hits < count_hits(score_simulated(screen, unit="cell"))[1]
