"""The split of the controls, the matching, and the scores of the matched samples."""

import numpy as np
import pytest
from scipy import stats

from signrate.calibration.options import read_options
from signrate.calibration.roles import HELD_OUT, REFERENCE, TESTED, assign_roles
from signrate.calibration.samples import draw_samples
from signrate.calibration.scoring import score_samples
from signrate.scoring import counts


def design(screen, plan, **options):
    roles = assign_roles(screen, plan, read_options(plan.settings, options))
    return roles, draw_samples(plan, roles)


@pytest.mark.parametrize(("wanted", "held"), [(0.7, 7), (0.01, 1), (4, 4), (500, 9)])
def test_each_plate_holds_out_whole_units_and_keeps_a_reference(simulate, planned, wanted, held):
    roles, _ = design(*planned(simulate(plates=4)), held_out=wanted)
    assert (roles.cells.groupby("unit")["role"].nunique() == 1).all()
    units = roles.cells.groupby(["role", "stratum"])["unit"].nunique()
    assert units[HELD_OUT].tolist() == [held] * 8
    assert units[REFERENCE].tolist() == [10 - held] * 8


def test_a_comparison_has_one_plate_and_size_and_never_pools_units(simulate, planned):
    data = simulate(guides=4, plates=2, spread=1, cells=(15, 30))
    _, samples = design(*planned(data))
    cells = samples.members.join(samples.table, on="sample")
    cells = cells.join(data.obs.reset_index(drop=True), on="row")
    assert set(cells["replicate"]) == {"R1"}
    assert (cells.groupby("sample")["guide"].nunique() == 1).all()
    assert (cells.groupby("sample")["row"].nunique() == samples.table["cells"]).all()
    assert (cells.groupby("comparison")[["plate", "cells"]].nunique() == 1).all(axis=None)
    tested = samples.table[samples.table["role"] == TESTED].groupby("subexperiment")
    assert tested["comparison"].nunique().tolist() == [1] * 40
    assert samples.table["cells"].nunique() > 2


def test_controls_shrink_to_perturbations_smaller_than_any_of_them(simulate, planned):
    _, samples = design(*planned(simulate(cells=(3, 40))))
    assert samples.table["cells"].tolist() == [3] * (40 + 28)


def test_units_in_several_training_replicates_are_drawn_evenly_from_them(simulate, planned):
    data = simulate(cells=(30, 10))
    third = (data.obs["replicate"] == "R2") & (np.arange(data.n_obs) % 2 == 0)
    data.obs["replicate"] = data.obs["replicate"].mask(third, "R3")
    _, samples = design(*planned(data, train=["R1", "R2"]))
    replicates = data.obs["replicate"].to_numpy()[samples.members["row"]]
    sizes = samples.members.groupby(["sample", replicates]).size().unstack()
    assert (sizes["R1"] + sizes["R2"] == 15).all()
    assert sizes["R2"].iloc[:40].between(7, 8).all()


@pytest.mark.parametrize("tile_entries", [1 << 27, 1500])
def test_samples_score_as_in_scipy_however_they_are_tiled(
    simulate, planned, monkeypatch, tmp_path, tile_entries
):
    monkeypatch.setattr(counts, "TILE_ENTRIES", tile_entries)
    data = simulate(targets=12, controls=16, plates=2, spread=0.8)
    data.write_h5ad(tmp_path / "screen.h5ad")
    screen, plan = planned(tmp_path / "screen.h5ad")
    roles, samples = design(screen, plan)
    z, pieces = np.full((len(samples.table), 12), np.nan), 0
    for numbers, genes, part in score_samples(plan, roles, samples, 2):
        z[numbers, genes], pieces = part, pieces + 1
    assert (pieces > 1) == (tile_entries == 1500)
    assert samples.members["row"].duplicated().any()

    values = data.X.toarray() / data.X.toarray().sum(axis=1, keepdims=True)
    reference = roles.cells[roles.cells["role"] == REFERENCE]
    for sample, rows in samples.members.groupby("sample")["row"]:
        others = reference.index[reference["stratum"] == roles.cells.loc[rows.iloc[0], "stratum"]]
        u = stats.mannwhitneyu(values[rows], values[others], method="asymptotic").statistic
        pairs, total = len(rows) * len(others), len(rows) + len(others)
        expected = (u - pairs / 2) / np.sqrt(pairs * (total + 1) / 12)
        np.testing.assert_allclose(z[sample], expected, atol=1e-5)
