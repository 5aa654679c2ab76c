"""The original scores and their reanalysis, which share one design."""

import gzip
import io
import re

import h5py
import numpy as np
import pandas as pd
import pytest
from stand_in_checks import StandIn, error_page, first_half

from signrate_paper.rehearsal.l1000_screen import Size
from signrate_paper.sources import l1000, l1000_bayesian
from signrate_paper.sources.l1000_design import WELLS

SIZE = Size(compound_plates=2, other_lines=1, landmarks=14, genes=20)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return StandIn.write(tmp_path_factory.mktemp("l1000"), "l1000", size=SIZE)


@pytest.fixture(scope="module")
def bayesian(tmp_path_factory):
    return StandIn.write(tmp_path_factory.mktemp("bayesian"), "l1000_bayesian", size=SIZE)


@pytest.fixture(scope="module")
def scores(original, tmp_path_factory):
    return original.prepare(tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def reanalysed(bayesian, tmp_path_factory):
    return bayesian.prepare(tmp_path_factory.mktemp("out"))


def edited(stand_in, folder, **changes):
    """The stand-in with datasets of its HDF5 file changed, or deleted by a change of None."""
    packed = stand_in.source == "l1000"

    def change(content):
        buffer = io.BytesIO(gzip.decompress(content) if packed else content)
        with h5py.File(buffer, "r+") as file:
            for name, edit in changes.items():
                values = file[name][()]
                del file[name]
                if edit:
                    file[name] = edit(values)
        return gzip.compress(buffer.getvalue(), 1) if packed else buffer.getvalue()

    return stand_in.with_bytes(folder, l1000.SCORES if packed else l1000_bayesian.SCORES, change)


def test_what_was_planted_is_recovered(original, bayesian, scores, reanalysed):
    original.assert_recovered(scores)
    bayesian.assert_recovered(reanalysed)
    facts = scores.uns["facts"]
    assert (facts["drugs_by_id"], facts["drugs_by_name"], facts["cell_lines"]) == (121, 119, 7)
    assert 0.03 < np.mean(scores.X == 0) < 0.07
    assert scores.obs["plate"].str.contains("X2.A2", regex=False).any()


def test_the_two_files_pair_up_and_discarded_wells_are_nan(bayesian, scores, reanalysed):
    pd.testing.assert_frame_equal(scores.obs, reanalysed.obs)
    pd.testing.assert_frame_equal(scores.var, reanalysed.var)
    assert l1000.SCORES not in bayesian.files
    truth = bayesian.planted.obs.loc[reanalysed.obs_names]
    discarded = truth["total"].isna().to_numpy()
    assert (np.isnan(reanalysed.X) == discarded[:, None]).all()
    assert reanalysed.uns["facts"]["discarded_wells"] == discarded.sum() > truth["failed"].sum() > 0


def test_the_reanalysis_follows_the_planted_effects_more_closely(original, scores, reanalysed):
    top = (scores.obs["dose_rank"] == 1).to_numpy()
    effects = original.planted.effects.loc[scores.obs["drug"][top]].to_numpy()
    first, second = (
        np.mean((data.X[top] * effects)[np.abs(effects) > 1] > 0) for data in (scores, reanalysed)
    )
    assert 0.7 < first < 0.9 < second


def test_gene_ids_may_be_text(original, scores, tmp_path):
    changed = edited(original, tmp_path, **{"0/META/ROW/id": lambda ids: ids.astype("S")})
    np.testing.assert_array_equal(changed.prepare(tmp_path).X, scores.X)


@pytest.mark.parametrize(
    "changes",
    [
        {"data": np.transpose},
        {"colid": lambda ids: np.char.replace(ids, b"_X3_", b"_X3_DUO52_")},
        {"colid": lambda ids: np.array([b":".join(name.rsplit(b"_", 1)) for name in ids])},
        {"colid": np.flip, "rowid": np.flip, "data": np.flip},
    ],
)
def test_other_layouts_of_the_reanalysis_read_alike(bayesian, reanalysed, tmp_path, changes):
    data = edited(bayesian, tmp_path, **changes).prepare(tmp_path)
    np.testing.assert_array_equal(data.X, reanalysed.X)


def test_options_choose_the_wells(bayesian, reanalysed, tmp_path):
    loose = bayesian.prepare(tmp_path, complete_only=False, dose_tolerance=0).obs
    assert len(loose) - reanalysed.n_obs == 2 * 360
    assert loose["dose"].nunique() > reanalysed.obs["dose"].nunique() == 7
    narrow = bayesian.prepare(tmp_path, cell_lines=["PC3", "MCF7"], replicates=["X1", "X4"]).obs
    assert set(narrow["cell_line"]) == {"PC3"}
    assert set(narrow["replicate"]) == {"X1", "X4"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell_lines": ["mcf7"]}, "Did you mean 'MCF7'"),
        ({"cell_lines": "MCF7"}, "must be a list"),
        ({"replicates": [1, 2]}, "no 24-hour drug well has 1"),
        ({"dose_tolerance": 5}, "dose_tolerance must be"),
    ],
)
def test_bad_options_are_explained(original, tmp_path, options, message):
    original.refused(tmp_path, message, **options)


@pytest.mark.parametrize("error", [0, 0.01])
def test_other_totals_and_values_are_shown_and_do_not_stop_it(
    original, scores, tmp_path, monkeypatch, capsys, error
):
    spot = (scores.obs_names[5], scores.var_names[3])
    spots = {spot: float(scores.X[5, 3]) + error, ("no such well", spot[1]): 1.0}
    monkeypatch.setattr(l1000, "SPOT_VALUES", spots)
    assert not original.prepare(tmp_path, published=True).uns["simulated"]
    said = capsys.readouterr().err
    assert "listed_genes is 20, not 12328" in said and "not 314422" in said
    assert "in no such well is absent" in said
    assert (f"gene {spot[1]} in {spot[0]} is" in said) == bool(error)


def test_the_reanalysis_must_have_its_published_shape(bayesian, reanalysed, tmp_path, monkeypatch):
    bayesian.refused(tmp_path, "not 335465; scored_genes is 14, not 978", published=True)
    shape = {fact: reanalysed.uns["facts"][fact] for fact in l1000_bayesian.PUBLISHED}
    monkeypatch.setattr(l1000_bayesian, "PUBLISHED", shape)
    assert not bayesian.prepare(tmp_path, published=True).uns["simulated"]


def test_unknown_ids_are_shown_and_not_counted_as_discarded(bayesian, reanalysed, tmp_path, capsys):
    kept = reanalysed.obs_names[~np.isnan(reanalysed.X).all(axis=1)][:5]
    renamed = kept.str.replace(":", "_").to_numpy().astype("S")

    def rename(ids):
        return np.where(np.isin(ids, renamed), np.char.add(b"ODD", ids), ids)

    facts = edited(bayesian, tmp_path, colid=rename).prepare(tmp_path).uns["facts"]
    assert (facts["unknown_wells"], facts["unmatched_wells"]) == (5, 5)
    assert facts["discarded_wells"] == reanalysed.uns["facts"]["discarded_wells"]
    assert re.search(r"5 of [\d,]+ wells are not in .*'ODD", capsys.readouterr().err)


@pytest.mark.parametrize("damage", [first_half, error_page])
def test_a_damaged_matrix_is_named(original, bayesian, tmp_path, damage):
    for stand_in, name in [(original, l1000.SCORES), (bayesian, l1000_bayesian.SCORES)]:
        stand_in.with_bytes(tmp_path, name, damage).refused(tmp_path, f"{name} is damaged")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text + text.splitlines(True)[1], "wells are repeated"),
        (lambda text: text.replace(":P01\t", ":Z01\t", 1), "lacks the wells .*Z01"),
        (lambda text: text.replace("_24H_X3_", "_24H_"), "name no replicate"),
    ],
)
def test_an_inconsistent_well_table_is_refused(original, tmp_path, change, message):
    original.with_text(tmp_path, WELLS, change).refused(tmp_path, message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"colid": lambda ids: np.char.replace(ids, b"PC3", b"PC-3")}, "wells are not in"),
        ({"rowid": np.char.lower}, "lacks the genes"),
        ({"data": lambda values: values[1:]}, "but data of"),
        ({"colid": None}, "unexpected layout.*colid"),
    ],
)
def test_an_inconsistent_reanalysis_is_refused(bayesian, tmp_path, changes, message):
    edited(bayesian, tmp_path, **changes).refused(tmp_path, message)
