"""What every scorer must do."""

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, right_and_wrong

import signrate as sr
from signrate.api import conclude
from signrate.io import open_screen
from signrate.scoring import pipeline
from signrate.store.files import read_scores

each_kind = pytest.mark.parametrize("kind", pipeline.SCORERS)
plate_kinds = pytest.mark.parametrize("kind", ["counts", "scores", "bulk", "profiles"])


def scorer_of(data, settings, survey=None):
    settings = sr.Settings.read(settings)
    return pipeline.plan(open_screen(data, settings), settings, survey=survey)


def hit_set(result):
    hits = result.hits[result.hits["certified"]]
    return set(zip(hits["perturbation"], hits["gene"], hits["sign"], strict=True))


@each_kind
def test_a_null_screen_has_no_hits_and_agrees_half_the_time(kind):
    results = [
        sr.analyze(data, **settings) for data, settings, _ in (KINDS[kind](s, 0) for s in range(6))
    ]
    assert sum(result.n_hits > 0 for result in results) <= 1
    assert np.mean([result.curve["rsp"].iloc[0] for result in results]) == pytest.approx(
        0.5, abs=0.03
    )


@each_kind
def test_planted_effects_are_found_with_their_signs(kind):
    data, settings, truth = KINDS[kind](1, 1)
    result = sr.analyze(data, **settings)
    right, wrong = right_and_wrong(result, truth)
    assert right >= 0.7 * np.count_nonzero(truth) and wrong <= 0.08 * right
    hits = result.hits[result.hits["certified"]]
    assert (np.sign(hits["effect"]) == hits["sign"]).all() and (hits["effect_se"] > 0).all()
    assert result.summary()[0].startswith(f"{len(hits):,} hits at q ≤ 0.05")
    assert result.ranking["hits"].sum() == len(hits) == (result.q_values <= 0.05).sum()


@each_kind
def test_the_order_of_rows_changes_no_hit(kind):
    data, settings, _ = KINDS[kind](2, 1)
    order = np.random.default_rng(0).permutation(len(data))
    shuffled = data.iloc[order] if isinstance(data, pd.DataFrame) else data[order].copy()
    assert hit_set(sr.analyze(shuffled, **settings)) == hit_set(sr.analyze(data, **settings))


@pytest.mark.parametrize("kind", ["scores", "bulk", "profiles"])
@pytest.mark.parametrize("declared", [True, False])
def test_the_order_and_names_of_genes_samples_and_drugs_change_no_q_value(kind, declared):
    data, settings, _ = KINDS[kind](2, 1, drugs=20, replicates=3)
    if not declared and kind != "scores":
        data.obs = data.obs.rename(columns={"replicate": "plate"})
    rng = np.random.default_rng(0)
    other = data[rng.permutation(data.n_obs), rng.permutation(data.n_vars)].copy()
    other.obs_names = [f"s{number}" for number in range(data.n_obs)]
    names = dict(
        zip(data.obs["drug"].unique()[:20], map("x{}".format, range(20, 0, -1)), strict=True)
    )
    other.obs["drug"] = other.obs["drug"].replace(names)
    before, after = (sr.analyze(each, **settings).to_anndata() for each in (data, other))
    after = after[before.obs_names.map(names), before.var_names]
    assert (before.layers["q_value"] <= 0.05).sum() > 100
    np.testing.assert_allclose(after.layers["statistic"], before.layers["statistic"], atol=5e-3)


@each_kind
def test_parts_and_the_stored_file_give_the_same_analysis(kind, tmp_path):
    data, settings, _ = KINDS[kind](3, 1)
    whole, planned = sr.analyze(data, **settings), scorer_of(data, settings)
    paths = [tmp_path / f"{part}.h5" for part in range(3)]
    for part, path in enumerate(paths):
        pipeline.write_part(scorer_of(data, settings, planned.survey), path, part, 3)
    pipeline.join_parts(planned, paths, tmp_path / "scores.h5ad")
    loaded = sr.load(tmp_path)
    for name, table in whole.tables().items():
        pd.testing.assert_frame_equal(
            loaded.tables()[name], table, check_dtype=False, check_categorical=False, obj=name
        )
    assert loaded.summary() == whole.summary() and loaded.methods() == whole.methods()
    lazy = conclude(read_scores(tmp_path / "scores.h5ad", lazy=True), loaded.settings)
    pd.testing.assert_frame_equal(lazy.hits, loaded.hits)


@plate_kinds
def test_replicates_take_part_alike_and_a_third_costs_no_hits(kind):
    data, settings, truth = KINDS[kind](4, 1, replicates=3)
    names = sorted(data.obs["replicate"].unique())
    three, two = (sr.analyze(data, **settings, keep={"replicate": names[:n]}) for n in (3, 2))
    assert right_and_wrong(three, truth)[0] >= 0.99 * right_and_wrong(two, truth)[0]
    data.obs["replicate"] = (
        data.obs["replicate"].astype(str).map(dict(zip(names, "zxy", strict=True)))
    )
    np.testing.assert_allclose(sr.analyze(data, **settings).q_values, three.q_values, rtol=0.02)


@plate_kinds
def test_a_dead_replicate_is_named_and_not_dropped(kind):
    (data, settings, _), (null, *_) = (KINDS[kind](5, active, replicates=3) for active in (1, 0))
    names = sorted(data.obs["replicate"].unique())
    dead = (data.obs["replicate"] == names[0]).to_numpy()
    values = [np.array(part.X.toarray() if kind == "counts" else part.X) for part in (data, null)]
    data.X = np.where(dead[:, None], values[1], values[0])
    result = sr.analyze(data, **settings)
    assert result.scores.used == [0, 1, 2] and names[0] in " ".join(result.problems)
    assert result.n_hits < sr.analyze(data, **settings, keep={"replicate": names[1:]}).n_hits


@pytest.mark.parametrize("kind", ["scores", "profiles"])
@pytest.mark.parametrize("factor", [5, 0.01])
def test_units_change_no_hit(kind, factor):
    data, settings, _ = KINDS[kind](6, 1)
    before = sr.analyze(data, **settings)
    data.X = data.X * factor
    after = sr.analyze(data, **settings)
    assert hit_set(after) == hit_set(before)
    assert after.headline["rsp"] == pytest.approx(before.headline["rsp"], abs=0.03)


@pytest.mark.parametrize("kind", ["bulk", "profiles"])
@pytest.mark.parametrize("drugs", [1, 8, 60])
def test_wells_without_replicates_are_dealt_into_sets(kind, drugs):
    data, settings, truth = KINDS[kind](7, 4, drugs=drugs, replicates=4, controls=2)
    data.obs = data.obs.rename(columns={"replicate": "plate"})
    result = sr.analyze(data, **settings)
    right, wrong = right_and_wrong(result, truth)
    assert result.scores.replicates == ["set1", "set2", "set3", "set4"]
    assert right >= 0.6 * np.count_nonzero(truth) and wrong <= max(0.06 * right, 2)
    assert result.scores.assay.split_by == "well"


def test_bulk_effects_are_log2_fold_changes_with_honest_errors():
    data, settings, truth = KINDS["bulk"](8, 0)
    data.X[(data.obs["drug"] == "d3").to_numpy(), 5] *= 4
    result = sr.analyze(data, **settings)
    row = result.perturbation("d3").set_index("gene").loc["g5"]
    assert row["effect"] == pytest.approx(2, abs=0.4) and row["n_treated"] == 2
    nulls = result.pairs(*np.nonzero(truth.to_numpy() == 0))
    assert 0.93 < (nulls["effect"].abs() < 1.96 * nulls["effect_se"]).mean() < 0.995


def test_a_failed_well_is_set_aside_and_named():
    data, settings, _ = KINDS["bulk"](9, 1)
    data.X[3] //= 100
    result = sr.analyze(data, **settings)
    assert result.skipped["what"].tolist() == ["w3"]
    assert set(result.perturbation("d3")["status"]) == {"cannot tell"}
    assert "Cannot tell for 1 perturbation" in " ".join(result.summary())


def test_guide_conditions_are_readouts_with_their_own_references():
    table, settings, truth = KINDS["guides"](10, 1)
    null = KINDS["guides"](11, 0)[0]
    table = table.set_axis(["sgRNA", "Gene", "A375_T0", "A375_R1", "A375_R2", "A375_R3"], axis=1)
    table[["HT29_T0", "HT29_R1", "HT29_R2"]] = null[["plasmid", "day14A", "day14B"]]
    result = sr.analyze(table, **settings | {"reference": ["A375_T0", "HT29_T0"]})
    assert result.scores.genes["reference"].to_dict() == {"A375": "A375_T0", "HT29": "HT29_T0"}
    hits = result.hits[result.hits["certified"]]
    assert (
        (hits["gene"] == "A375").sum()
        > 0.8 * np.count_nonzero(truth)
        > 10 * (hits["gene"] == "HT29").sum()
    )
    assert (hits["guides"] == 4).all() and hits["guides_agreeing"].median() == 4


def test_one_wild_guide_makes_no_hit():
    table, settings, truth = KINDS["guides"](12, 1)
    wild = table.index[table["Gene"].isin(truth.index[truth["day14"] == 0][:100])][::4]
    table.loc[wild, ["day14A", "day14B", "day14C"]] //= 50
    right, wrong = right_and_wrong(sr.analyze(table, **settings), truth)
    assert right > 60 and wrong <= 0.08 * right


def test_counts_and_their_sample_sheet_can_both_be_data_frames():
    data, settings, _ = KINDS["bulk"](13, 1)
    framed = sr.analyze(data.to_df().T, labels=data.obs[::-1], **settings)
    assert hit_set(framed) == hit_set(sr.analyze(data, **settings)) != set()


def test_spare_controls_numbered_as_further_replicates_are_left_out():
    data, settings, truth = KINDS["bulk"](14, 1)
    data.obs["replicate"] = data.obs.groupby("drug").cumcount()
    result = sr.analyze(data, **settings)
    assert result.scores.replicates == ["0", "1"] and result.skipped["dropped"].sum() == 18
    assert right_and_wrong(result, truth)[0] > 0.6 * np.count_nonzero(truth)


def test_perturbations_may_each_be_in_a_few_of_many_replicates():
    data, settings, truth = KINDS["scores"](15, 1, drugs=240)
    batch = data.obs.groupby("replicate").cumcount() % 3
    data.obs["replicate"] = data.obs["replicate"] + batch.astype(str)
    right, wrong = right_and_wrong(sr.analyze(data, **settings, train=["r00", "r01", "r02"]), truth)
    assert right > 0.8 * np.count_nonzero(truth) and wrong < 0.06 * right
