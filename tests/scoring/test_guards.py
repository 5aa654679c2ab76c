"""Input that would agree between replicates with nothing behind it."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from kinds import KINDS
from screens import cells

import signrate as sr

SCORES = {"kind": "scores", "perturbation": "drug"}


def noise(seed=0, shape=(2, 60, 40)):
    return np.random.default_rng(seed).normal(size=shape)


def as_screen(z, **columns):
    labels = {
        "drug": np.tile(np.arange(z.shape[1]), len(z)),
        "replicate": np.repeat(np.arange(len(z)), z.shape[1]),
    }
    return cells(z.reshape(-1, z.shape[2]), **labels | columns)


@pytest.mark.parametrize("copy", [lambda z: z, lambda z: 3 * z, lambda z: z.round(2)])
def test_a_replicate_saved_twice_is_refused(copy):
    z = noise(shape=(3, 60, 3))
    z[2] = copy(z[0])
    with pytest.raises(sr.InputError, match="'0', '2' are copies"):
        sr.analyze(as_screen(z), **SCORES)


def test_one_copied_row_is_refused():
    z = noise()
    z[1, 7] = z[0, 7]
    with pytest.raises(sr.InputError, match="'7 in 0', '7 in 1' are copies"):
        sr.analyze(as_screen(z), **SCORES)


@pytest.mark.parametrize("kind", ["bulk", "profiles"])
def test_controls_given_to_both_replicates_are_refused(kind):
    data, settings, _ = KINDS[kind](0, 0)
    data.X[-10:] = data.X[60:70]
    with pytest.raises(sr.InputError, match="are copies of one another"):
        sr.analyze(data, **settings)


def test_control_cells_given_to_both_replicates_are_refused():
    data, settings, _ = KINDS["counts"](0, 0)
    controls = data[
        (data.obs["perturbation"] == "control") & (data.obs["replicate"] == "R1")
    ].copy()
    controls.obs["replicate"] = "R2"
    with pytest.raises(sr.InputError, match="1,600 cells are copies"):
        sr.analyze(ad.concat([data, controls], index_unique="-"), **settings)


@pytest.mark.parametrize("whole", [0, 1])
def test_tables_cut_to_what_is_significant_in_both_are_refused(whole):
    z = noise(shape=(2, 40, 4000))
    cut = (z.min(axis=0) < 1.96) & (z.max(axis=0) > -1.96)
    cut[:whole] = False
    with pytest.raises(sr.InputError, match="filtered on all of them"):
        sr.analyze(as_screen(np.where(cut, np.nan, z)), **SCORES)


@pytest.mark.parametrize("shift", [12, -12, 2.5, 0])
def test_levels_given_as_scores_are_refused(shift):
    levels = 0.4 * noise() + shift + 2 * noise(1, 40)
    levels[0, 0, 0] = -levels[0, 0, 0]
    with pytest.raises(sr.InputError, match="not signed scores"):
        sr.analyze(as_screen(levels), **SCORES)


@pytest.mark.parametrize("suffix", ["csv", "gct"])
def test_levels_are_refused_in_other_formats_too(tmp_path, suffix):
    data, path = as_screen(0.4 * noise() + 2.5 + 2 * noise(1, 40)), tmp_path / f"log_cpm.{suffix}"
    wide, settings = pd.concat([data.obs, data.to_df()], axis=1), dict(SCORES)
    if suffix == "csv":
        wide.melt(list(data.obs), var_name="gene").to_csv(path, index=False)
        settings["columns"] = {"gene": "gene", "statistic": "value"}
    else:
        path.write_text("#1.3\n40\t120\t0\t2\n" + wide.T.to_csv(sep="\t", index_label="id"))
    with pytest.raises(sr.InputError, match="not signed scores"):
        sr.analyze(path, **settings)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_a_repeated_gene_does_not_take_the_name_of_another():
    data = as_screen(noise())
    data.var_names = ["A", "A", "A (2)", *data.var_names[3:]]
    assert list(sr.analyze(data, **SCORES).scores.genes.index[:3]) == ["A", "A (3)", "A (2)"]


def test_one_noisy_control_well_that_all_drugs_share_makes_no_hits():
    screens = (as_screen(noise(seed) - 1.5 * noise(99 - seed, (2, 1, 40))) for seed in range(20))
    assert not any(sr.analyze(data, **SCORES, blocks="drug").n_hits for data in screens)


def test_a_reference_that_all_cultures_share_is_shown_by_the_control_guides():
    z = noise(shape=(3, 3000, 1)) - 2 * noise(1, (1, 3000, 1))
    guides = np.array([f"{'NTC' if n < 300 else 'sg'}{n}" for n in range(3000)])
    data = as_screen(z, drug=np.tile(guides, 3))
    result = sr.analyze(data, **SCORES, control="NTC*")
    assert result.n_hits == 0
    assert sr.analyze(data, **SCORES).n_hits > 500


def test_a_plate_effect_that_repeats_in_scores_makes_no_hits():
    plate = np.tile(np.arange(120) // 30, 2)
    z = noise(shape=(2, 120, 40)) + 3 * noise(1, (4, 40))[plate[:120]]
    assert sr.analyze(as_screen(z, plate=plate), **SCORES).n_hits == 0


def test_bulk_wells_given_as_cells_are_sent_to_their_kind():
    data, settings, _ = KINDS["bulk"](0, 1)
    with pytest.raises(sr.InputError, match="`kind: bulk`"):
        sr.analyze(data, **settings | {"kind": "counts"})


def test_a_single_readout_needs_library_sizes():
    data, settings, _ = KINDS["counts"](0, 1)
    with pytest.raises(sr.InputError, match="library sizes"):
        sr.analyze(data[:, -1:].copy(), **settings)


def test_the_kind_of_a_table_is_no_kind_of_screen():
    with pytest.raises(sr.InputError, match="'negative_controls' is not allowed"):
        sr.analyze(KINDS["counts"](0, 0)[0], kind="negative_controls", perturbation="perturbation")


def test_a_reversed_long_table_gives_the_same_result():
    rows = pd.MultiIndex.from_product(
        [["a", "b"], range(60), range(40)], names=["replicate", "drug", "gene"]
    )
    table = pd.DataFrame(
        {"z": (noise() + 6 * (noise(1, (60, 40)) > 1.5)).ravel()}, rows
    ).reset_index()
    table["gene"] = "g" + table["gene"].astype(str)
    one, other = (
        sr.analyze(own, **SCORES, columns={"gene": "gene", "statistic": "z"})
        for own in (table, table[::-1])
    )
    assert one.n_hits > 100
    pd.testing.assert_frame_equal(one.hits, other.hits)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_infinite_score_in_both_replicates_is_a_hit_and_no_copy():
    z = noise()
    z += np.random.default_rng(1).choice([-6, 0, 6], z.shape[1:], p=[0.04, 0.92, 0.04])
    z[:, 0, 10] = np.inf
    hits = sr.analyze(as_screen(z), **SCORES).hits
    assert hits.loc[np.isposinf(hits["effect"]), "certified"].tolist() == [True]
