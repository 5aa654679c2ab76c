import numpy as np
import pandas as pd
import pytest
from stand_in_checks import StandIn, error_page, first_half

from signrate_paper.rehearsal.sciplex3 import Size
from signrate_paper.sources import sciplex3
from signrate_paper.sources.sciplex3 import CELLS, GENES, MATRIX

SIZE = Size(cells=5000, drugs=47, human_genes=80, mouse_genes=20, expressed_genes=40, depth=100)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return StandIn.write(tmp_path_factory.mktemp("sciplex3"), "sciplex3", size=SIZE)


@pytest.fixture(scope="module")
def data(stand_in, tmp_path_factory):
    return stand_in.prepare(tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def cells(stand_in):
    return pd.read_csv(stand_in.files[CELLS], sep=" ")


def test_what_was_planted_is_recovered(stand_in, data):
    stand_in.assert_recovered(data)
    assert (data.obs["drug_name"] == data.obs["drug_name"].str.strip()).all()
    assert data.uns["facts"]["drugs_by_id"] == data.uns["facts"]["drugs_by_name"] == 47


def test_counts_equal_those_that_pandas_reads(stand_in, data, cells):
    gene, cell, count = pd.read_table(stand_in.files[MATRIX], header=None).to_numpy().T
    counts = np.zeros((SIZE.cells, 100), int)
    counts[cell - 1, gene - 1] = count
    rows = cells.index.get_indexer(data.obs_names)
    np.testing.assert_array_equal(data.X.toarray(), counts[rows, :80])
    assert counts[:, 80:].any()
    assert gene.max() < 100


def test_the_planted_effects_show_at_the_top_dose(stand_in, data):
    counts = pd.DataFrame(data.X.toarray(), data.obs_names, data.var_names)
    top = counts[data.obs["dose_rank"] == 1].groupby(data.obs["drug"], observed=True).mean()
    change = np.log((top + 0.1) / (counts[data.obs["drug"] == "Vehicle"].mean() + 0.1))
    effects = stand_in.planted.effects.loc[change.index]
    clear = ((effects.abs() > 1) & (counts.mean() > 1)).to_numpy()
    assert clear.sum() > 15
    assert np.mean((change * effects).to_numpy()[clear] > 0) > 0.9


def test_without_hash_qc_only_unassigned_cells_go(stand_in, cells, tmp_path):
    data = stand_in.prepare(tmp_path, hash_qc=False)
    assert cells.shape[1] == 39
    assert not cells["vehicle"][cells["cell_type"].isna()].any()
    assert data.obs_names.tolist() == cells.index[cells["cell_type"].notna()].tolist()
    assert data.n_obs > len(stand_in.planted.obs)


def test_other_totals_are_shown_and_do_not_stop_it(stand_in, data, tmp_path, capsys):
    assert not stand_in.prepare(tmp_path, published=True).uns["simulated"]
    said = capsys.readouterr().err
    for fact, value in sciplex3.PUBLISHED.items():
        assert f"{fact} is {data.uns['facts'][fact]}, not {value}" in said


def test_a_few_odd_cells_are_named_and_do_not_stop_it(stand_in, data, tmp_path, capsys):
    changed = stand_in.with_text(tmp_path, CELLS, lambda text: text.replace('"rep2"', "NA", 9))
    changed = changed.with_text(tmp_path, MATRIX, lambda text: text.partition("\n")[2])
    assert 0 < data.n_obs - changed.prepare(tmp_path).n_obs <= 9
    said = capsys.readouterr().err
    assert "cells have no replicate" in said and "cells do not sum to their n.umi" in said


@pytest.mark.parametrize("name", [MATRIX, GENES, CELLS])
@pytest.mark.parametrize("damage", [first_half, error_page])
def test_a_damaged_file_is_named(stand_in, tmp_path, name, damage):
    stand_in.with_bytes(tmp_path, name, damage).refused(tmp_path, f"{name} is damaged")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (MATRIX, lambda text: text.replace("\t1\n", "\t2\n"), "do not sum to their n.umi"),
        (GENES, lambda text: text.partition("\n")[2], "lacks the columns 'id'"),
        (GENES, lambda text: text + text.splitlines(True)[1], "genes are repeated"),
        (CELLS, lambda text: text.replace('"plate_oligo"', '"plate"'), "lacks .*'plate_oligo'"),
        (CELLS, lambda text: text.replace(" FALSE ", " TRUE "), "a vehicle and dose that disagree"),
        (CELLS, lambda text: text.replace('"rep2"', "NA"), "cells have no replicate"),
    ],
)
def test_an_inconsistent_file_is_refused(stand_in, tmp_path, name, change, message):
    stand_in.with_text(tmp_path, name, change).refused(tmp_path, message)
