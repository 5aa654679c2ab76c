import pickle
import subprocess
import sys

import numpy as np
import pytest
from diagnostics.screens import counts, diagnosed, scores

from signrate.simulate.screen import simulate_screen


def statuses(diagnostics):
    return {check.kind: check.status for check in diagnostics.checks}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replicates": 3},
        {"active": 0},
        {"active": 0.1},
        {"noise": 2, "programmes": 3},
        {"noise": 2, "programmes": 5, "active": 0, "replicates": 3},
        {"families": 6, "noise": 1.5, "replicates": 3},
        {"spanning": True},
        {"perturbations": 1, "plates": 1, "replicates": 5},
    ],
    ids=str,
)
def test_clean_scores_raise_no_finding(options):
    assert [diagnosed(scores(seed=seed, **options)).findings for seed in range(5)] == [[]] * 5


@pytest.mark.parametrize(
    "options",
    [
        {"active": 0},
        {"active": 0, "well_effect": 0.3},
        {"well_effect": 0.2, "control_wells": 1},
        {"spanning": True, "replicates": 3},
    ],
    ids=str,
)
def test_clean_counts_raise_no_finding(options):
    assert [diagnosed(counts(seed=seed, **options)).findings for seed in range(2)] == [[]] * 2


def test_the_example_passes_every_check_that_two_replicates_allow():
    outcome = statuses(diagnosed(simulate_screen(), unit="well"))
    assert outcome.pop("training_dependence") == "not run"
    assert set(outcome.values()) == {"passed"}


def test_nothing_passes_without_discoveries():
    found = diagnosed(scores(active=0, noise=0.1, replicates=3))
    assert set(statuses(found).values()) == {"not run"}
    assert found.perturbations["agreement"].isna().all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(30))
def test_ragged_screens_are_diagnosed_without_warnings(seed):
    rng = np.random.default_rng(seed)
    data = scores(
        perturbations=rng.choice([2, 5, 40]),
        genes=rng.choice([1, 3, 200]),
        replicates=rng.choice([2, 3, 4]),
        plates=rng.choice([1, 2, 5]),
        spanning=rng.random() < 0.3,
        seed=seed,
    )
    data.X = np.abs(data.X) if rng.random() < 0.3 else data.X
    data.X[rng.random(data.shape) < rng.choice([0, 0.3])] = np.nan
    data = data[(rng.random(data.n_obs) < 0.8) | (data.obs["perturbation"] == "P01")].copy()
    found = diagnosed(data)
    assert found.perturbations["discoveries"].sum() == found.genes["discoveries"].sum()
    flagged = {kind for kind, status in statuses(found).items() if status == "flagged"}
    assert flagged == {finding.kind for finding in found.findings}


def test_a_pickled_result_loads_and_draws_without_the_heavy_libraries():
    code = (
        "import pickle, sys, signrate.plots.diagnostics; "
        "print(len(pickle.load(sys.stdin.buffer).genes), {'scipy', 'numba'} & set(sys.modules))"
    )
    stored = pickle.dumps(diagnosed(scores()))
    run = subprocess.run([sys.executable, "-c", code], input=stored, capture_output=True)
    assert run.stdout.decode().strip() == "300 set()"
