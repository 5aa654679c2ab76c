"""Rows that share a unit become one before anything is tested."""

import numpy as np
import pandas as pd
import pytest
from sheets import GENES, analyze, design_of, measure, offsets, sheet

import signrate as sr


def lanes(kind, drugs=2):
    """Measure each of three libraries of a treatment on four lanes."""
    obs, turn = sheet(drugs, 12, 12)
    obs = obs.assign(library=obs["drug"] + "_" + (turn // 4).astype(str), lane=turn % 4)
    return measure(obs, kind, offsets(np.random.default_rng(0), obs["library"], 0.2))


def values_of(design):
    rows = design.layout.rows.index.to_numpy()
    values = design.screen.matrix.dense(rows, np.arange(GENES))
    return pd.DataFrame(values, design.screen.obs.index[rows]).sort_index()


@pytest.mark.parametrize(("kind", "how"), [("bulk", "sum"), ("profiles", "mean")])
@pytest.mark.parametrize("strata", [[], ["lane"]])
def test_counts_add_up_and_profiles_are_averaged(kind, how, strata):
    data = lanes(kind)
    design = design_of(data, kind, unit="library", strata=strata)
    expected = data.to_df().groupby(data.obs["library"]).agg(how)
    np.testing.assert_allclose(values_of(design), expected, rtol=1e-6)
    assert design.settings.strata == []


def test_lanes_make_no_hits_and_are_accounted_for():
    result = analyze(lanes("bulk"), unit="library")
    facts = result.scores.assay.facts
    assert result.n_hits == 0 and (facts["input"]["rows"], facts["merged"]) == (36, 27)


def test_a_filter_applies_before_merging_and_library_sizes_add_up():
    data = lanes("bulk")
    data.obs["size"] = data.X.sum(axis=1)
    design = design_of(data, unit="library", drop={"lane": 3}, normalize="size")
    kept = data[data.obs["lane"] < 3]
    expected = kept.obs.groupby("library")["size"].sum()
    np.testing.assert_array_equal(values_of(design).sum(axis=1), expected)
    np.testing.assert_array_equal(design.screen.obs["size"].sort_index(), expected)


def test_scores_of_one_unit_are_averaged_first():
    obs = pd.DataFrame({"drug": np.repeat(range(20), 6), "replicate": [0, 0, 0, 1, 1, 1] * 20})
    data = measure(obs.assign(sample=list("aabccd") * 20), "scores")
    z = analyze(data, "scores", control=[], unit="sample").scores.z
    np.testing.assert_allclose(z[0, 0], (data.X[:2].mean(axis=0) + data.X[2]) / 2, rtol=1e-5)


def test_images_of_one_well_cannot_confirm_one_another():
    obs, turn = sheet(10, 4, 16)
    is_control = obs["drug"] == "DMSO"
    obs["well"] = np.where(
        is_control, "A" + (turn // 4).astype(str).astype(object), "B" + obs["drug"].str[1]
    )
    with pytest.raises(sr.InputError, match="too few wells"):
        design_of(obs, "profiles", unit="well")


def test_a_position_is_another_well_on_each_plate():
    obs, turn = sheet(4, 6, 6)
    obs["well"] = ["ABCDE"[code] + "01" for code in pd.factorize(obs["drug"])[0]]
    assert len(design_of(obs.assign(plate=turn // 2), "profiles", unit="well").layout.rows) == 15
    with pytest.raises(sr.InputError, match=r"`unit: \[tray, well\]`"):
        design_of(obs.assign(tray=turn // 2), "profiles", unit="well", strata="tray")


def test_lanes_of_a_plate_of_wells_are_asked_about():
    data = lanes("bulk")
    wells = pd.factorize(data.obs.pop("library"))[0]
    data.obs["well"] = [f"{'ABC'[well % 3]}0{1 + well // 3}" for well in wells]
    with pytest.raises(sr.InputError, match=r"`unit: \[well\]`"):
        design_of(data)
    assert len(design_of(data, unit="well").layout.rows) == 9


def test_technical_repeats_named_as_replicates_are_asked_about():
    data = lanes("bulk")
    data.obs = data.obs.rename(columns={"lane": "replicate"})
    with pytest.raises(sr.InputError, match=r"`unit: \[library\]`.*`ignore: \[replicate\]`"):
        design_of(data)
    with pytest.raises(sr.InputError, match="differ in 'replicate'"):
        design_of(data, unit="library")
    assert len(design_of(data, unit="library", ignore="replicate").layout.rows) == 9


def test_lanes_that_differ_between_treatments_are_still_seen_after_merging():
    data = lanes("bulk")
    data.obs["lane"] += 4 * (data.obs["drug"] == "DMSO")
    with pytest.raises(sr.InputError, match="'lane' could pass for the treatment"):
        design_of(data, unit="library")
