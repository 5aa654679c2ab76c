import numpy as np
import pandas as pd
import pytest
from real_cells import control_cells
from scipy import sparse
from screens import SETTINGS, SMALL, cells

import signrate as sr
from signrate.io import hdf5
from signrate.scoring import counts, runs

LABELS = {"perturbation": "target", "control": "NT"}


def pooled(seed=0, targets=("A", "B", "C"), genes=80, n_cells=2400):
    """Three guides a target, two replicates, and no effect."""
    rng = np.random.default_rng(seed)
    target = rng.choice([*targets, "NT"], n_cells)
    values = rng.poisson(rng.lognormal(0.5, 1, genes) * rng.lognormal(0, 0.3, (n_cells, 1)))
    data = cells(
        values.astype(np.int32),
        target=target,
        sgrna=np.char.add(target, rng.choice(["_1", "_2", "_3"], n_cells)),
        replicate=rng.choice(["r1", "r2"], n_cells),
    )
    data.var_names = [*targets, *(f"g{number}" for number in range(genes - len(targets)))]
    data.X[:, : len(targets)] += rng.poisson(6, (n_cells, len(targets))).astype(np.int32)
    return data


def knock_down(data, rows, gene, kept=0.25):
    column = data.var_names.get_loc(gene)
    data.X[rows, column] = np.random.default_rng(1).binomial(data.X[rows, column], kept)


def test_a_single_strong_effect_among_three_targets_is_found():
    knock_down(data := pooled(), (data.obs["target"] == "B").to_numpy(), "B")
    result = sr.analyze(data, **LABELS, guide="sgrna")
    (hit,) = result.hits[result.hits["certified"]].itertuples()
    assert (hit.perturbation, hit.gene, hit.sign, hit.guides_agreeing, hit.guides) == (
        "B",
        "B",
        -1,
        3,
        3,
    )
    assert abs(hit.effect + 2) < 3 * hit.effect_se < 0.4
    assert hit.n_treated == hit.n_r1 + hit.n_r2 == (data.obs["target"] == "B").sum()
    controls = data[data.obs["target"] == "NT"].X
    assert hit.control_level == pytest.approx(1e4 * controls[:, 1].sum() / controls.sum())
    assert result.ranking.loc[0, ["perturbation", "own_effect"]].tolist() == ["B", hit.effect]


def test_an_effect_in_one_replicate_is_no_hit():
    data = pooled()
    knock_down(
        data, ((data.obs["target"] == "B") & (data.obs["replicate"] == "r1")).to_numpy(), "B"
    )
    assert sr.analyze(data, **LABELS, unit="cell").n_hits == 0


def test_without_replicates_guides_confirm_one_another_and_else_cells_do():
    data = pooled()
    del data.obs["replicate"]
    knock_down(data, (data.obs["target"] == "B").to_numpy(), "B")
    knock_down(data, (data.obs["sgrna"] == "A_1").to_numpy(), "C")
    by_guide, by_cell = sr.analyze(data, **LABELS, guide="sgrna"), sr.analyze(data, **LABELS)
    found = [result.hits.query("certified")["gene"].tolist() for result in (by_guide, by_cell)]
    assert found == [["B"], ["B", "C"]]
    assert [result.scores.assay.split_by for result in (by_guide, by_cell)] == ["guide", "cell"]


def test_lanes_are_strata_without_being_named():
    data = pooled()
    data.obs["lane"] = np.where(
        np.random.default_rng(2).random(data.n_obs) < np.where(data.obs["target"] == "A", 0.8, 0.4),
        "L1",
        "L2",
    )
    knock_down(data, (data.obs["lane"] == "L1").to_numpy(), "C")
    result = sr.analyze(data, **LABELS, unit="cell")
    assert result.n_hits == 0 and result.settings.strata == ["lane"]


def test_perturbations_that_each_lie_on_one_plate_are_compared_within_it():
    data, column = pooled(targets=tuple("ABCDEFGH")), "plate"
    plate = data.obs["target"].map(dict(zip("ABCDEFGH", "11223344", strict=True)))
    data.obs[column] = plate.fillna(pd.Series(np.resize(list("1234"), data.n_obs), data.obs_names))
    for gene in ("A", "B", "C"):
        knock_down(data, (data.obs[column] == "1").to_numpy(), gene)
    result = sr.analyze(data, **LABELS, unit="cell")
    assert result.n_hits == 0 and result.settings.strata == [column]


def test_times_without_controls_are_skipped_and_listed():
    data = pooled()
    time = np.random.default_rng(3).choice([0, 6, 24, 48], data.n_obs)
    data.obs["time"] = np.where(data.obs["target"] == "NT", time % 12, time)
    knock_down(data, (data.obs["time"] > 12).to_numpy(), "A")
    result = sr.analyze(data, perturbation=["target", "time"], control="NT", unit="cell")
    assert result.n_hits == 0 and set(result.scores.perturbations["time"]) == {"0", "6"}
    assert result.skipped["what"].str.endswith(("24", "48")).sum() == 4


def test_one_abundant_gene_does_not_make_hits_of_the_rest():
    data = pooled(genes=30)
    data.X[:, 5] += np.random.default_rng(4).poisson(np.where(data.obs["target"] == "A", 200, 50))
    hits = sr.analyze(data, **LABELS, unit="cell").hits.query("certified")
    assert list(zip(hits["perturbation"], hits["gene"], strict=True)) == [("A", "g2")]


@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_log_values_get_hits_too(layout):
    knock_down(data := pooled(), (data.obs["target"] == "B").to_numpy(), "B")
    data.X = layout(np.log1p(data.X / data.X.sum(axis=1, keepdims=True) * 300))
    hits = sr.analyze(data, **LABELS, unit="cell", normalize=None).hits.query("certified")
    assert (hits["gene"].iloc[0], hits["sign"].iloc[0]) == ("B", -1)


def test_one_treatment_in_two_replicates_is_tested():
    knock_down(data := pooled(targets=("A",)), (data.obs["target"] == "A").to_numpy(), "A")
    del data.obs["sgrna"]
    result = sr.analyze(data, **LABELS)
    assert result.hits.query("certified")[["gene", "sign"]].to_numpy().tolist() == [["A", -1]]


@pytest.mark.parametrize("held_bytes", [0, 1e9])
def test_the_same_cells_in_two_files_are_refused(held_bytes, monkeypatch):
    monkeypatch.setattr(runs, "_HELD_BYTES", held_bytes)
    data = pooled()
    data.X[:, 7] = np.arange(data.n_obs) % 20 > 0  # The copy lacks this gene of low counts.
    copy = data[::-1, np.delete(np.arange(data.n_vars), 7)[::-1]].copy()
    with pytest.raises(sr.InputError, match="cells are copies"):
        sr.analyze({"a": data, "b": copy}, perturbation="target", control=LABELS["control"])


def assert_same_scores(one, other, rows=slice(None), genes=slice(None)):
    """Compare `one` with these `rows` and `genes` of the `other`."""
    for name, layer in one.layers().items():
        expected = other.layers()[name][rows][:, genes]
        np.testing.assert_allclose(layer, expected, rtol=1e-5, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(one.level, other.level[genes])
    np.testing.assert_allclose(one.decoys.evidence, other.decoys.evidence[..., genes], atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "held_bytes"),
    [(np.array, 0), (sparse.csr_matrix, 0), (sparse.csc_matrix, 0), (sparse.csr_matrix, 1e9)],
)
def test_order_threads_and_tiles_change_nothing(layout, held_bytes, monkeypatch, tmp_path):
    screen = sr.simulate_screen(**SMALL, replicates=3)
    values = screen.X.toarray()
    values[
        screen.obs["perturbation"] == screen.varm["truth"].columns[0], values.sum(axis=0).argmax()
    ] *= 8
    screen.X = values
    whole = sr.analyze(screen, **SETTINGS, threads=2).scores
    assert len(whole.decoys.labels) and whole.assay.facts["totals_corrected"]

    shuffled = screen[np.random.default_rng(0).permutation(screen.n_obs)].copy()
    shuffled.X = layout(shuffled.X)
    shuffled.write_h5ad(tmp_path / "screen.h5ad")
    monkeypatch.setattr(counts, "_TILE_ENTRIES", 12_000)
    monkeypatch.setattr(runs, "_HELD_BYTES", held_bytes)
    tiles, load = [], counts.Counts.load
    monkeypatch.setattr(
        counts.Counts, "load", lambda *given: tiles.append(given[1]) or load(*given)
    )
    tiled = sr.analyze(tmp_path / "screen.h5ad", **SETTINGS, threads=1).scores
    of_controls = sum(not len(tile.perturbations) for tile in tiles)
    assert of_controls > 1 and len(tiles) - of_controls > 2
    assert_same_scores(tiled, whole)
    pd.testing.assert_frame_equal(tiled.places, whole.places)


def test_a_screen_that_is_split_by_cell_ignores_names_and_order():
    knock_down(data := pooled(), (data.obs["target"] == "B").to_numpy(), "B")
    data.obs = data.obs[["target"]]
    rng = np.random.default_rng(0)
    genes = rng.permutation(data.n_vars)
    other = data[rng.permutation(data.n_obs), genes].copy()
    other.obs_names = [f"cell{number}" for number in range(other.n_obs)]
    other.obs["target"] = other.obs["target"].map({"A": "z", "B": "y", "C": "x", "NT": "NT"})
    scores = (sr.analyze(screen, **LABELS).scores for screen in (other, data))
    assert_same_scores(*scores, rows=slice(None, None, -1), genes=genes)


def test_a_file_is_read_once_if_it_fits_in_memory(monkeypatch, tmp_path):
    data = pooled()
    data.X = sparse.csr_matrix(data.X)
    data.write_h5ad(tmp_path / "screen.h5ad")
    sizes, read = [], hdf5._read_entries

    def counted(array, starts, stops, places):
        sizes.append((stops - starts).sum())
        return read(array, starts, stops, places)

    monkeypatch.setattr(hdf5, "_read_entries", counted)
    sr.analyze(tmp_path / "screen.h5ad", **LABELS, guide="sgrna", genes={"min_cells": 1500})
    assert 1 <= sum(sizes) / (2 * data.X.nnz) < 1.1


@pytest.mark.parametrize("genes", [6, 80])
def test_counts_in_any_type_give_the_same_scores(genes):
    """So few genes are held entry by entry, in the file's own type."""
    data = pooled(genes=genes)
    expected = sr.analyze(data, **LABELS, unit="cell").scores
    data.X = data.X.astype(np.float32)
    assert_same_scores(sr.analyze(data, **LABELS, unit="cell").scores, expected)


def test_each_replicates_z_is_standard_normal_in_real_control_cells(mirror):
    values, labels = control_cells(mirror, 2300), np.random.default_rng(1).integers(-10, 10, 2300)
    screen = cells(values, target=np.where(labels < 0, "NT", labels), replicate=[1, 2] * 1150)
    z = sr.analyze(screen, **LABELS, unit="cell").scores.z[..., (values > 0).mean(axis=0) > 0.1]
    assert abs(z.mean()) < 0.05 and z.std() == pytest.approx(1, abs=0.05)
    assert np.mean(np.abs(z) > 2.576) == pytest.approx(0.01, abs=0.005)
