import pickle

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from signrate.calibration.calibrate import calibrate, check_calibration
from signrate.errors import InputError
from signrate.plots.calibration import CALIBRATION_SIZE, draw_calibration
from signrate.plots.style import figure
from signrate.ranc.pvalues import ranc_pvalues


def plates_of_scores(*, plates=1, lasting=0.0, empty_noise=1.0):
    """Simulate z-scores of 20 drugs, 39 vehicle and 20 empty wells a plate; half the drugs act."""
    rng = np.random.default_rng(0)
    obs = pd.MultiIndex.from_product(
        [["R1", "R2"], range(plates), range(79)], names=["replicate", "plate", "well"]
    ).to_frame(index=False)
    kind = np.select([obs["well"] < 20, obs["well"] < 59], ["drug", "control"], "empty")
    drug = "D" + (obs["plate"] * 20 + obs["well"]).astype(str)
    obs = obs.assign(kind=kind, target=np.where(kind == "drug", drug, kind))
    z = rng.normal(size=(len(obs), 30)) * np.where(kind == "empty", empty_noise, 1)[:, None]
    z += np.tile(rng.normal(0, lasting, (len(obs) // 2, 30)), (2, 1))
    z[obs["well"] < 10, 0] += 10
    return ad.AnnData(z, obs=obs.set_axis(obs.index.astype(str)))


@pytest.fixture
def scored(planned):
    def run(data, options=(), **settings):
        usual = {"kind": "scores", "control": ["control", "empty"], "keep": {"kind": "drug"}}
        return calibrate(*planned(data, **{**usual, **settings}), unit="well", **dict(options))

    return run


def test_scores_are_ranked_among_all_vehicle_wells_of_their_plate(scored):
    data = plates_of_scores(plates=2)
    result = scored(data)
    wells = data.obs.assign(statistic=-np.abs(data.X).max(axis=1)).query("replicate == 'R1'")
    expected = np.concatenate(
        [
            ranc_pvalues(plate["statistic"].iloc[:20], plate["statistic"].iloc[20:])
            for _, plate in wells.groupby("plate")
        ]
    )
    np.testing.assert_allclose(result.activity["p"], expected)
    np.testing.assert_allclose(result.activity["adjusted"], stats.false_discovery_control(expected))
    assert result.activity["active"].to_numpy()[np.arange(40) % 20 < 10].all()
    assert (result.held_out, result.reference, result.artefacts.blocks) == (118, 0, 118)
    assert not result.artefacts.reproduce


def test_position_effects_in_scores_reproduce(scored):
    assert scored(plates_of_scores(lasting=1)).artefacts.reproduce


def test_declared_blocks_join_the_controls_too(scored):
    artefacts = scored(plates_of_scores(plates=2, lasting=1), blocks="plate").artefacts
    assert artefacts.blocks == 2
    assert artefacts.attainable < 0.5


def test_a_failed_control_well_is_not_counted(scored):
    data = plates_of_scores()
    data.X[30] = np.nan
    assert set(scored(data).activity["controls"]) == {58}


@pytest.mark.parametrize("control", [["control", "empty"], ["control"]])
@pytest.mark.parametrize("noise", [1, 2])
def test_a_second_kind_of_control_only_checks_the_first(scored, control, noise):
    data = plates_of_scores(plates=2, empty_noise=noise)
    result = scored(data, {"second_control": "empty"}, control=control, keep={})
    assert (result.falsification_p < 0.05) == (noise == 2)
    assert ("kinds of control differ" in " ".join(result.summary())) == (noise == 2)
    assert result.activity["controls"].tolist() == [39] * 40
    assert result.controls["kind"].value_counts().to_dict() == {"held out": 78, "second": 40}


def test_controls_that_a_filter_removed_are_named_as_the_cause(scored):
    data = plates_of_scores()
    with pytest.raises(InputError, match=r"second_control.* after filtering"):
        scored(data, {"second_control": "empty"}, control="control")
    data.obs["kind"] = data.obs["kind"].mask(data.obs["well"] == 0, "control")
    with pytest.raises(InputError, match=r"No control .* Check `keep`"):
        scored(data)


def test_units_with_no_label_in_common_give_calls_but_no_curve(scored):
    data = plates_of_scores()
    data.obs["well"] = data.obs_names
    result = scored(data)
    assert result.activity["active"].sum() >= 10
    assert result.artefacts is None
    assert result.curve.empty
    assert any("were not checked" in line for line in result.summary())
    with figure(size=CALIBRATION_SIZE) as canvas:
        draw_calibration(canvas, result)
    assert not canvas.axes[2].axison


def test_the_resolution_is_what_the_calls_need(simulate, planned):
    def run(held_out, active):
        data = simulate(targets=10, controls=120, active=active, noise=0)
        return calibrate(*planned(data), held_out=held_out)

    few = run(8, active=10)
    assert (few.resolution.units_for_any, few.resolution.units_for_one) == (9, 99)
    assert not few.rejection_possible
    assert not few.activity["active"].any()
    assert "too few control units" in few.summary()[0]
    assert run(9, active=10).activity["active"].all()
    assert run(24, active=4).resolution.least_calls == 4
    assert run(99, active=1).activity["active"][0]


def test_a_plate_without_spare_controls_is_listed_as_untested(simulate, planned):
    data = simulate(targets=6, plates=2)
    data = data[(data.obs["plate"] == 0) | (data.obs["guide"] <= 7)].copy()
    result = calibrate(*planned(data))
    assert result.activity["p"].isna().tolist() == [False, True] * 3
    assert "'T1', 'T3', 'T5'" in result.summary()[-1]


def test_the_order_of_cells_and_the_validation_data_do_not_change_the_calls(simulate, planned):
    data = simulate(plates=2, spread=0.5, guides=2)
    expected = calibrate(*planned(data)).activity
    other = data[np.random.default_rng(0).permutation(data.n_obs)].copy()
    other.X = other.X.toarray()
    other.X[other.obs["replicate"] == "R2", :3] += 5
    pd.testing.assert_frame_equal(calibrate(*planned(other), threads=1).activity, expected)
    assert not calibrate(*planned(data, seed=1)).activity.equals(expected)


def test_a_result_survives_pickling_and_a_column_called_p(simulate, planned):
    data = simulate(targets=8, active=8, noise=0)
    data.obs = data.obs.rename(columns={"target": "p"})
    result = pickle.loads(pickle.dumps(calibrate(*planned(data, perturbation="p"))))
    assert result.activity.columns[:3].tolist() == ["p_", "statistic", "p"]
    assert result.summary()[0].startswith("SIMULATED DATA. Active against held-out controls: 8 of")
    with figure(size=CALIBRATION_SIZE) as canvas:
        draw_calibration(canvas, result)
    assert [len(dots.get_offsets()) for dots in canvas.axes[0].collections] == [28, 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": "guide"}, "no option 'units'. Did you mean 'unit'"),
        ({"unit": "gide"}, "Did you mean 'guide'"),
        ({"unit": "cell"}, "Single cells will not do"),
        ({"unit": "plate"}, "controls beside other cells"),
        ({"unit": "target"}, "a single unit"),
        ({"method": "fallback"}, "cannot be 'fallback'"),
        ({"level": 5}, "between 0 and 1, not 5"),
        ({"held_out": 2.5}, "share between 0 and 1 or a number"),
        ({"held_out": "half"}, "not 'half'"),
        ({"second_control": "contorl"}, "Did you mean 'control'"),
        ({"second_control": "control"}, "Check `second_control`"),
        ({"second_control": ["T0", "T1"]}, "No perturbation"),
    ],
)
def test_bad_options_are_refused_before_scoring(simulate, planned, options, message):
    with pytest.raises(InputError, match=message):
        check_calibration(*planned(simulate(targets=2, controls=4)), **options)


def test_papalexis_nine_guides_show_the_known_hits_but_cannot_call_them(mirror, planned):
    screen, plan = planned(
        mirror / "papalexi2021" / "papalexi2021.h5ad",
        perturbation="perturbation",
        control="non-targeting",
        normalize="total_umis",
        strata=(),
    )
    result = calibrate(screen, plan)
    activity = result.activity.set_index("perturbation")
    strongest = activity.nsmallest(4, "statistic")
    assert set(strongest.index) == {"IFNGR1", "IFNGR2", "JAK2", "STAT1"}
    assert (strongest["p"] == strongest["smallest_p"]).all()
    assert (result.held_out, result.reference, activity["active"].sum()) == (6, 3, 0)
    assert result.artefacts.attainable < 0.5


def test_rohbans_vector_wells_survive_the_filter_and_calibrate(mirror, planned):
    vectors = ["BRDN0000412228", "BRDN0000412231", "BRDN0000412234"]
    screen, plan = planned(
        mirror / "rohban2017" / "rohban2017_level4.h5ad",
        kind="scores",
        perturbation="pert_id",
        control=[*vectors, "CMAP-000"],
        keep={"pert_type": "trt_oe"},
        strata=(),
    )
    result = calibrate(screen, plan, unit="det_well", second_control="CMAP-000")
    assert result.controls["kind"].value_counts().to_dict() == {"held out": 24, "second": 30}
    assert (result.resolution.smallest_p, result.resolution.least_calls) == (0.04, 127)
