"""A column that could pass for the treatment stops a run, and no other column does."""

import re
import string

import numpy as np
import pandas as pd
import pytest
import yaml
from sheets import analyze, design_of, measure, offsets, sheet

import signrate as sr

POOLED = {"kind": "counts", "unit": "cell"}


def random_names(rng, labels):
    """Give a column, and each of its labels, a name that means nothing."""
    codes = pd.factorize(np.asarray(labels))[0]
    letters = rng.choice(list(string.ascii_lowercase), (codes.max() + 2, 7))
    names = np.array(["".join(own) for own in letters])
    return str(names[-1]), names[codes]


def line_for(key, error):
    return yaml.safe_load(re.search(rf"`({key}: .*?)`", str(error))[1])


def controls_apart(rng, kind):
    obs, _ = sheet(rng.choice([1, 2, 3, 14]), *(2 * [150 if kind == "counts" else 4]))
    return obs, obs["drug"] == "DMSO"


def each_drug_apart(rng, kind):
    obs, _ = controls_apart(rng, kind)
    return obs, obs["drug"]


def drugs_in_batches_with_controls(rng, kind):
    obs, turn = sheet(8, *((60, 400) if kind == "counts" else (3, 8)))
    return obs, np.where(obs["drug"] == "DMSO", turn % 2, pd.factorize(obs["drug"])[0] % 2)


def one_late_drug(rng, kind):
    obs, turn = sheet(8, *((60, 400) if kind == "counts" else (3, 9)))
    return obs, np.where(obs["drug"] == "d0", 3, turn % 3)


def lopsided(rng, kind):
    obs, turn = sheet(1, *(2 * [400 if kind == "counts" else 12]))
    return obs, (turn % 6 == 0) ^ (obs["drug"] == "DMSO")


def repeats_of_samples(rng, kind):
    samples, repeats = rng.integers(2, 4), 60 if kind == "counts" else rng.integers(2, 5)
    obs, turn = sheet(rng.choice([1, 3, 15]), samples * repeats, samples * repeats)
    return obs, obs["drug"] + (turn // repeats).astype(str)


@pytest.mark.parametrize("kind", ["bulk", "profiles", "counts"])
@pytest.mark.parametrize(
    "arrange",
    [
        controls_apart,
        each_drug_apart,
        drugs_in_batches_with_controls,
        one_late_drug,
        lopsided,
        repeats_of_samples,
    ],
)
def test_what_would_pass_for_the_treatment_is_asked_about_under_any_name(arrange, kind):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        obs, labels = arrange(rng, kind)
        column, obs["nuisance"] = random_names(rng, labels)
        data = measure(obs.rename(columns={"nuisance": column}), kind, offsets(rng, labels, 0.3))
        data.obs_names = random_names(rng, data.obs_names)[1]
        with pytest.raises(sr.InputError, match=column):
            analyze(data[rng.permutation(len(obs))].copy(), kind)


@pytest.mark.parametrize("kind", ["bulk", "counts"])
def test_the_printed_lines_settle_the_question(kind):
    rng = np.random.default_rng(0)
    obs, batch = drugs_in_batches_with_controls(rng, kind)
    data = measure(obs.assign(**{"run: no": batch}), kind, offsets(rng, batch, 0.5))
    with pytest.raises(sr.InputError) as caught:
        analyze(data, kind)
    assert analyze(data, kind, **line_for("strata", caught.value)).n_hits <= 1
    assert design_of(data, kind, **line_for("ignore", caught.value)).settings.strata == []


def test_a_covariate_settles_the_question_for_its_synonyms_too():
    obs, batch = drugs_in_batches_with_controls(None, "bulk")
    design = design_of(obs.assign(kit=batch, xyz=batch + 5), covariates="kit")
    assert list(design.covariates) == ["kit"]


def test_a_plate_is_a_stratum_only_if_no_row_is_lost():
    obs, plate = drugs_in_batches_with_controls(None, "bulk")
    assert design_of(obs.assign(plate=plate)).completed == {"strata": ["plate"]}
    assert design_of(obs.assign(plate=plate), ignore="plate").completed == {}
    with pytest.raises(sr.InputError, match="leaves 1 of 8 perturbations without controls"):
        design_of(obs.assign(plate=np.where(obs["drug"] == "d0", 2, plate)))


@pytest.mark.parametrize("drugs", [1, 4, 30])
def test_annotations_and_balanced_columns_change_nothing(drugs):
    obs, turn = sheet(drugs, 4, 8)
    rng, number = np.random.default_rng(0), pd.factorize(obs["drug"])[0]
    is_control = obs["drug"] == "DMSO"
    obs = obs.assign(
        moa=np.where(is_control, "inert", number // 3),
        smiles=[f"CC{own}" for own in number],
        category=np.where(is_control, "vehicle", "test"),
        amount=np.where(is_control, 0, 10),
        supplier=pd.Series(number % 2).mask(is_control),
        is_treated=~is_control,
        group=obs["drug"] + "_24h",
        name=[f"x{row}" for row in obs.index],
        spot=[f"{'ABCD'[own % 4]}{1 + own // 4:02}" for own in number],
        sex=np.array(["F", "M"])[turn % 2],
        person=turn % 4,
        rin=rng.normal(8, 0.5, len(obs)).round(1),
        n_genes=rng.poisson(np.where(is_control, 900, 800)),
        order=np.arange(len(obs)),
        intensity=rng.random(len(obs)) + is_control,
    )
    design = design_of(obs)
    assert design.settings.strata == [] and len(design.layout.rows) == len(obs)


def test_batches_drawn_at_random_are_seldom_asked_about():
    rng, asked = np.random.default_rng(0), 0
    for drugs, each, controls in 10 * [(1, 3, 6), (1, 8, 8), (4, 3, 6), (10, 2, 6), (40, 4, 16)]:
        obs, _ = sheet(drugs, each, controls)
        try:
            design_of(obs.assign(kit=rng.integers(0, 3, len(obs))))
        except sr.InputError:
            asked += 1
    assert asked <= 1


def test_a_skew_that_chance_could_give_is_asked_about_only_if_it_shows():
    obs, turn = sheet(1, 3, 6)
    obs["kit"] = (obs["drug"] == "DMSO") & (turn < 3)
    assert design_of(obs).settings.strata == []
    with pytest.raises(sr.InputError, match=r"`strata: \[kit\]`"):
        design_of(measure(obs, "bulk", offsets(np.random.default_rng(0), obs["kit"], 0.2)))


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ("frozen", ["no", "yes"]),
        ("read_length", [50, 100]),
        ("library_type", ["polyA", "total"]),
        ("genotype", ["WT", "KO"]),
    ],
)
def test_a_harmless_sounding_column_is_asked_about(column, labels):
    obs, _ = sheet(1, 4, 4)
    with pytest.raises(sr.InputError, match=f"'{column}' could pass"):
        design_of(obs.assign(**{column: np.where(obs["drug"] == "DMSO", *labels)}))


@pytest.mark.parametrize("column", ["RIN", "xyz"])
def test_numbers_that_differ_between_treatments_and_change_genes_are_asked_about(column):
    rng, (obs, _) = np.random.default_rng(0), sheet(1, 6, 6)
    obs[column] = rng.normal(np.where(obs["drug"] == "DMSO", 9, 6), 0.5).round(2)
    data = measure(obs, "bulk", np.outer(obs[column] - 8, 0.3 * (np.arange(80) < 12)))
    with pytest.raises(sr.InputError) as caught:
        analyze(data)
    assert analyze(data, **line_for("ignore", caught.value)).n_hits >= 10
    assert analyze(data, **line_for("covariates", caught.value)).n_hits == 0


def test_a_slight_gap_in_rna_quality_is_not_asked_about():
    obs, turn = sheet()
    design = design_of(obs.assign(replicate=turn, RIN=[8.8, 8.9, 9.0, 9.2, 9.3, 9.4]))
    assert len(design.layout.rows) == 6


def test_the_samples_of_single_cells_are_asked_about():
    obs, _ = sheet(1, 400, 400)
    sample = np.arange(800) // 100
    ages = np.take([23, 31, 28, 35, 66, 71, 59, 80], sample)
    with pytest.raises(sr.InputError, match=r"`covariates: \[age\]`"):
        design_of(obs.assign(sample=sample, age=ages), "counts", unit="sample")
    with pytest.raises(sr.InputError, match=r"`unit: \[sample\]`"):
        design_of(obs.assign(sample=sample // 4), "counts")


@pytest.mark.parametrize("doses", [["0", "0,1", "1", "10"], ["0 uM", "100 nM", "1 uM", "10 uM"]])
def test_pooled_doses_are_pointed_out(doses):
    obs, turn = sheet(2, 6, 6)
    obs["xyz"] = np.take(doses, np.where(obs["drug"] == "DMSO", 0, 1 + turn % 3))
    assert "`perturbation: [drug, xyz]`" in design_of(obs).warnings[0]


def test_a_likelier_control_and_technical_replicates_are_pointed_out():
    obs, turn = sheet(2)
    obs = obs.replace({"d0": "siNT", "DMSO": "untreated"}).assign(injection=turn)
    assert "'siNT' was tested as a treatment" in design_of(obs, control="untreated").warnings[-1]
    assert not design_of(obs, control="siNT", ignore="injection").warnings
    assert "`unit`" in design_of(obs, control="siNT").warnings[0]
    assert "`unit`" in design_of(obs, control="siNT", replicate="injection").warnings[0]


def test_samples_that_are_numbered_straight_through_are_not_paired():
    obs = sheet()[0].assign(replicate=range(6))
    assert design_of(obs).split_by == "well"
    with pytest.raises(sr.InputError, match=r"`unit: \[replicate\]` in place of"):
        design_of(obs, replicate="replicate")


@pytest.mark.parametrize("name", ["leiden", "cell_type", "xyz"])
def test_a_cluster_that_a_knockout_moves_into_is_no_stratum(name):
    rng, (obs, turn) = np.random.default_rng(0), sheet(8, 100, 600)
    moved = (obs["drug"] == "d0").to_numpy()
    plain = measure(obs, "counts", np.outer(moved, np.arange(80) < 10))
    processed = plain.copy()
    processed.obs = processed.obs.assign(
        **{name: np.where(moved, 4, rng.integers(0, 5, len(obs))).astype(str)},
        **{f"metric_{number}": rng.random(len(obs)) + moved for number in range(20)},
        n_genes=rng.poisson(50 + 20 * moved),
        phase=np.where(moved, "G1", rng.choice(["G1", "S", "G2M"], len(obs))),
        predicted_doublet=rng.random(len(obs)) < 0.05,
        sgRNA=[
            f"g{code}_{own % 3}"
            for code, own in zip(pd.factorize(obs["drug"])[0], turn, strict=True)
        ],
    )
    result = analyze(processed, **POOLED)
    assert result.scores.settings.strata == []
    assert result.n_hits >= max(10, 0.9 * analyze(plain, **POOLED).n_hits)


def test_a_sample_for_each_treatment_and_donor_is_no_batch():
    obs, turn = sheet(1, 300, 300)
    obs = obs.assign(donor=turn % 3, xyz=pd.factorize(obs["drug"] + (turn % 3).astype(str))[0])
    assert design_of(obs, "counts", replicate="donor").settings.strata == []


def test_a_balanced_column_that_hides_effects_gets_advice():
    rng, (obs, turn) = np.random.default_rng(0), sheet(1, 6, 6)
    data = measure(
        obs.assign(sex=turn % 2), "bulk", offsets(rng, turn % 2, 1) * (np.arange(80) < 9)
    )
    assert "`strata: [sex]`" in " ".join(analyze(data).scores.warnings)
    assert not analyze(data, strata="sex").scores.warnings


def scores_of(drugs, replicates=2):
    names = [f"d{number}" for number in range(drugs)]
    return pd.DataFrame(
        {"drug": names * replicates, "replicate": np.repeat(range(replicates), drugs)}
    )


def test_plates_of_scores_are_asked_about_only_if_they_shift_the_scores():
    rng, obs = np.random.default_rng(0), scores_of(120)
    obs["xyz"] = np.tile(np.arange(120) // 30, 2)
    data = measure(obs, "scores", offsets(rng, obs["xyz"], 0.2))
    with pytest.raises(sr.InputError, match=r"`strata: \[xyz\]`"):
        analyze(data, "scores", control=[])
    assert design_of(obs, "scores", control=[]).settings.strata == []


@pytest.mark.parametrize("drugs", [3, 8, 60])
def test_scores_against_one_shared_control_are_asked_about(drugs):
    rng, obs = np.random.default_rng(0), scores_of(drugs)
    shared = measure(obs, "scores", offsets(rng, np.zeros(len(obs)), 0.1))
    with pytest.raises(sr.InputError, match="the same control samples"):
        analyze(shared, "scores", control=[])
    assert design_of(shared, "scores", control=[], own_controls=True).layout.replicates == [
        "0",
        "1",
    ]
    separate = measure(obs, "scores", offsets(rng, obs["replicate"], 0.1))
    assert design_of(separate, "scores", control=[]).layout.replicates == ["0", "1"]


@pytest.mark.parametrize("name", ["samples", "samples_controls_in_one_batch"])
def test_the_kinase_screen_stops_on_its_batches(mirror, name):
    folder = mirror / "zelezniak2018"
    settings = {"kind": "profiles", "perturbation": "gene", "control": "WT"}
    with pytest.raises(
        sr.InputError, match=r"column 'batch.* could pass for the treatment"
    ) as caught:
        sr.analyze(folder / "proteins.csv.gz", labels=folder / f"{name}.csv", **settings)
    assert all(column.startswith("batch") for column in line_for("ignore", caught.value)["ignore"])


def test_a_pooled_screen_of_many_small_targets_and_uneven_batches_runs():
    rng = np.random.default_rng(0)
    targets = np.repeat(np.arange(1500), rng.integers(2, 25, 1500)).astype(str)
    obs = pd.DataFrame({"drug": [*targets, *["DMSO"] * 300]})
    shares = 0.7 ** np.arange(25)
    for name in ("batch", "xyz"):
        obs[name] = rng.choice(25, len(obs), p=shares / shares.sum())
    assert len(design_of(obs, **POOLED).settings.strata) == 0
