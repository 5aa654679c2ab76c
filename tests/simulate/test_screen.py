import numpy as np
import pytest

from signrate import simulate_screen

SMALL = {"perturbations": 10, "genes": 12, "cells": 1500, "control_cells": 3000, "plates": 1}


def log_changes(screen, replicate):
    """Each gene's share in each perturbation against the controls, as in `varm["truth"]`."""
    screen = screen[screen.obs["replicate"] == replicate]
    totals = screen.to_df().groupby(screen.obs["perturbation"], observed=True).sum()
    shares = np.log(totals.div(totals.sum(axis=1), axis=0))
    return (shares.drop("control") - shares.loc["control"]).to_numpy().T[:-1]


@pytest.mark.parametrize("effect", [0.7, 2])
def test_the_truth_gives_each_change_of_share(effect):
    screen = simulate_screen(**SMALL, affected_genes=4, effect=effect, depth=5000)
    truth, changes = screen.varm["truth"].to_numpy()[:-1], log_changes(screen, "R2")
    assert np.abs(changes[truth == 0]).max() < 0.06
    assert (np.sign(changes) == truth)[np.abs(changes) > 0.06].all()
    assert (np.sign(changes) == truth)[truth != 0].mean() > 0.9


def test_flukes_appear_in_the_first_replicate_only():
    screen = simulate_screen(**SMALL, active=1, effect=1.5, flukes=0.3)
    flukes = ~screen.varm["truth"].any().to_numpy()
    first, second = (np.abs(log_changes(screen, name)).max(axis=0) for name in ("R1", "R2"))
    assert flukes.sum() == 3
    assert (first > 0.2).all() and np.array_equal(second < 0.2, flukes)


def test_a_failure_removes_all_of_a_perturbations_effects():
    screen = simulate_screen(**SMALL, active=1, effect=1.5, failure_rate=0.5)
    assert 2 <= (np.abs(log_changes(screen, "R1")).max(axis=0) < 0.2).sum() <= 8


def test_the_layout_and_depth_are_as_asked():
    options = {"perturbations": 6, "genes": 20, "cells": 100, "control_cells": 600, "plates": 2}
    screen = simulate_screen(**options, replicates=3, control_wells=5, control_depth=0.5)
    obs = screen.obs.assign(total=screen.X.sum(axis=1).A1)
    controls, treated = obs[obs["perturbation"] == "control"], obs[obs["perturbation"] != "control"]
    assert screen.uns["simulated"] and screen.shape == (3600, 20)
    assert controls.groupby("plate", observed=True)["well"].nunique().tolist() == [5, 5]
    assert controls["total"].median() / treated["total"].median() == pytest.approx(0.5, abs=0.04)


def test_the_seed_fixes_the_counts():
    first, again, other = (simulate_screen(**SMALL, seed=seed).X for seed in (1, 1, 2))
    assert not (first != again).nnz and (first != other).nnz
