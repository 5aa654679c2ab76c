"""Sets, contrasts, and the account that a design gives of its input."""

from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from sheets import design_of, measure, sheet

import signrate as sr
from signrate.design.doses import read_doses
from signrate.design.facts import design_facts

INTERACTION = {"interaction": {"genotype": ["KO", "WT"]}}


def genotypes():
    obs, turn = sheet(2, 9, 9)
    return obs.assign(genotype=np.take(["WT", "KO", "rescue"], turn % 3))


def series():
    obs, turn = sheet(2, 6, 4)
    doses = np.take(["100 nM", "1 uM", "10uM"], turn % 3)
    return obs.assign(dose=np.where(obs["drug"] == "DMSO", "0", doses))


def test_a_design_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        design_of(sheet()[0]).split_by = None


@pytest.mark.parametrize("kind", ["bulk", "profiles", "counts"])
def test_no_name_or_order_decides_a_set(kind):
    obs, turn = sheet(3, *((40, 80) if kind == "counts" else (6, 12)))
    data = measure(obs.assign(plate=turn % 2), kind)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(data))
    other = data[order, rng.permutation(data.n_vars)].copy()
    other.obs_names, other.var_names = data.obs_names, data.var_names
    other.obs = other.obs.replace({"drug": {"d0": "z"}}).assign(plate=1 - other.obs["plate"])
    first, second = (design_of(own, kind).layout.rows["replicate"] for own in (data, other))
    assert first.iloc[order].tolist() == second.tolist()


def test_sets_cost_no_well_and_leave_the_declared_strata_whole():
    obs, turn = sheet(2, 6, 3)
    design = design_of(obs.assign(plate=turn % 3), strata="plate")
    assert len(design.layout.replicates) == 2 and design.declared.replicates == ["all"]
    assert design.declared.rows["stratum"].tolist() == (turn % 3).tolist()


def test_an_interaction_compares_within_its_two_groups():
    obs = genotypes()
    design = design_of(obs, perturbation=["drug", "genotype"], **INTERACTION)
    rows = design.layout.rows
    assert design.sides.tolist() == obs["genotype"][rows.index].map({"KO": 1, "WT": -1}).tolist()
    assert design.settings.strata == ["genotype"] and list(design.layout.perturbations) == ["drug"]
    assert (
        rows.assign(side=design.sides).groupby(["replicate", "perturbation", "side"]).ngroups == 18
    )


@pytest.mark.parametrize(
    ("drugs", "lack"), [(["DMSO"], "controls"), (["d0", "d1"], "treated rows")]
)
def test_an_interaction_names_what_a_group_lacks(drugs, lack):
    obs = genotypes().query("genotype != 'KO' or drug not in @drugs")
    with pytest.raises(sr.InputError, match=f"no usable {lack} whose 'genotype' is 'KO'"):
        design_of(obs, **INTERACTION)


def test_a_drug_in_one_group_is_skipped_and_named():
    design = design_of(genotypes().query("genotype != 'KO' or drug != 'd1'"), **INTERACTION)
    assert design_facts(design)["lost"] == {"in only one group of the interaction": ["d1"]}


def test_a_trend_is_of_a_drug_over_its_doses():
    design = design_of(series(), perturbation=["drug", "dose"], trend="dose")
    assert design.layout.perturbations.to_dict("list") == {"drug": ["d0", "d1"]}
    np.testing.assert_array_equal(design.doses, [0.1, 1, 10] * 4 + [np.nan] * 4)
    with pytest.raises(sr.InputError, match="fewer than 3 values of 'dose'"):
        design_of(series(), trend="dose", drop={"dose": "1 uM"})


def test_one_drug_needs_no_column_but_its_doses():
    obs = series().query("drug != 'd1'")[["dose"]]
    design = design_of(obs, perturbation="dose", control="0", trend="dose")
    assert design.layout.perturbations.to_numpy().tolist() == [["dose"]]


def test_times_with_their_own_controls_are_strata():
    obs, turn = sheet(1, 6, 6)
    design = design_of(obs.assign(t=np.take(["30 min", "2h", "1 day"], turn % 3)), trend="t")
    assert design.completed == {"strata": ["t"]}
    np.testing.assert_allclose(design.doses[:3] / design.doses[0], [1, 4, 48], rtol=1e-6)


@pytest.mark.parametrize(
    "labels", [["1 uM", "high"], ["1 uM", "2 ng/ml"], ["1,000", "10"], ["-1", "1"]]
)
def test_doses_that_cannot_be_compared_are_refused(labels):
    with pytest.raises(sr.InputError, match="`trend` needs doses"):
        read_doses(pd.Categorical(labels), "dose")


def test_covariates_are_numbers_or_labels():
    obs = sheet(1, 4, 4)[0].assign(age=[30, 41, 52, None, 35, 44, 61, 20], sex=list("FMFMMFMF"))
    covariates = design_of(obs, covariates=["age", "sex"]).covariates
    assert covariates["age"].tolist() == [30, 41, 52, 35, 44, 61, 20]
    assert covariates["sex"].dtype == "category"


@pytest.mark.parametrize("values", [list("aaaabbbb"), list("aabbccdd"), [5] * 4 + [7] * 4])
def test_a_covariate_that_is_the_treatment_is_refused(values):
    with pytest.raises(sr.InputError, match="'site' is confounded"):
        design_of(sheet(1, 4, 4)[0].assign(site=values), covariates="site")


def test_a_dose_with_two_spellings_is_named():
    obs, turn = sheet(2, 2, 2)
    obs = obs.assign(replicate=turn, amount=np.take(["0.5", "0.50"], turn))
    with pytest.raises(sr.InputError, match=r"both '0\.5' and '0\.50'"):
        design_of(obs, perturbation=["drug", "amount"])


def test_controls_without_a_label_are_pointed_out():
    obs, _ = sheet(2)
    obs = obs.assign(role=np.where(obs["drug"] == "DMSO", "neg", "test")).replace({"DMSO": None})
    with pytest.raises(sr.InputError, match=r"`perturbation: \[role, drug\]` and `control: \[neg"):
        design_of(obs, control="")


def test_every_perturbation_and_replicate_is_accounted_for():
    obs, turn = sheet(4, 3, 3)
    obs = obs.assign(replicate=turn, tray=np.where(obs["drug"] == "d1", "b", "a"))
    facts = design_facts(design_of(obs, strata="tray", drop={"drug": "d0", "replicate": 2}))
    assert facts["input"] == {"rows": 15, "perturbations": 4, "genes": 80}
    assert list(facts["lost"].values()) == [["d0"], ["d1"]]
    assert list(facts["lost_replicates"].values()) == [["2"]]
    assert facts["controls"] == {"labels": ["DMSO"], "rows": 2}
    assert facts["completed"] == {"replicate": "replicate"}
