from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from screens import cells, random_screen, scipy_z

import signrate as sr
from signrate.scoring import counts, rank_sums, runs

DESIGN = {"perturbation": "target", "control": "ctrl", "replicate": "donor", "strata": "plate"}


def expected(screen, result, values, tie_correct=False):
    obs, rows = screen.obs, []
    for donor, target in result.obs[["donor", "target"]].to_numpy():
        places = [(obs["donor"] == donor) & (obs["plate"] == p) for p in obs["plate"].unique()]
        pairs = [
            (values[place & (obs["target"] == target)], values[place & (obs["target"] == "ctrl")])
            for place in places
        ]
        rows.append(scipy_z([pair for pair in pairs if len(pair[0])], tie_correct))
    return np.array(rows)


def messy_csr(values):
    """CSR with stored zeros and shuffled indices."""
    order = np.random.default_rng(0).permutation(values.shape[1]).astype(np.int32)
    indptr = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_matrix((values[:, order].ravel(), np.tile(order, len(values)), indptr))


LAYOUTS = {
    "dense": np.asarray,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_matrix,
    "messy": messy_csr,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("tie_correct", [False, True])
@pytest.mark.parametrize("normalize", ["total", None])
def test_every_layout_equals_scipy(layout, on_disk, tie_correct, normalize, tmp_path):
    screen = random_screen()
    values = screen.X / screen.X.sum(axis=1, keepdims=True) if normalize else screen.X
    data = ad.AnnData(LAYOUTS[layout](screen.X), obs=screen.obs.copy())
    if on_disk:
        data.write_h5ad(data := tmp_path / "screen.h5ad")
    z = sr.rank_test(data, **DESIGN, normalize=normalize, tie_correct=tie_correct)
    assert z.shape == (6, 40)
    np.testing.assert_allclose(z.X, expected(screen, z, values, tie_correct), atol=1e-12)
    assert not z.X[:, 0].any()


@pytest.mark.parametrize("by_cell", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_both_plans_equal_scipy_on_random_signed_values(seed, by_cell, monkeypatch):
    monkeypatch.setattr(runs, "_values_repeat", lambda *_: by_cell)
    monkeypatch.setattr(rank_sums, "_SWEEP", 50)
    monkeypatch.setattr(runs, "_PIECE", 200)
    rng, screen = np.random.default_rng(seed), random_screen(seed, n_genes=15)
    values = rng.normal(rng.normal(size=15), 2, screen.shape).round(seed % 3)
    screen.X = values = values * (rng.random(screen.shape) < rng.random(15))
    z = sr.rank_test(screen, **DESIGN, normalize=None, tie_correct=seed % 2 == 0)
    np.testing.assert_allclose(z.X, expected(screen, z, values, seed % 2 == 0), atol=1e-12)


def test_large_ties_do_not_overflow_and_give_scipys_p_value():
    values = np.random.default_rng(0).poisson([0.05, 0.5, 3], (3000, 3)).astype(np.int32)
    screen = cells(sparse.csr_matrix(values), target=["a", "ctrl"] * 1500)
    z = sr.rank_test(screen, "target", "ctrl", normalize=None, tie_correct=True)
    theirs = stats.mannwhitneyu(values[::2], values[1::2], use_continuity=False)
    np.testing.assert_allclose(2 * stats.norm.sf(np.abs(z.X[0])), theirs.pvalue, rtol=1e-10)


def test_huge_groups_stay_exact_and_extreme_scores_stay_ordered():
    values = np.repeat([[2, 2], [1, 1]], 40_000, axis=0).astype(np.int32)
    values[:10_000, 1] = 1
    z = sr.rank_test(cells(values, t=np.repeat(["a", "c"], 40_000)), "t", "c", normalize=None).X[0]
    np.testing.assert_allclose(z, scipy_z([(values[:40_000], values[40_000:])]), rtol=1e-12)
    assert z[0] > z[1] > 60


def test_equal_fractions_tie_and_nearly_equal_ones_do_not():
    values = np.array([[1, 999], [1, 999], [2, 1998], [2, 1998]], np.int32)
    labels = ["a", "a", "c", "c"]
    assert not sr.rank_test(cells(values, t=labels), "t", "c").X.any()
    values = np.array([[1, 2**26]] * 2 + [[1, 2**26 + 1]] * 2, np.int32)
    assert sr.rank_test(cells(values, t=labels), "t", "c").X[0, 0] > 0


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "i8", "f2", "f4", "f8", "bool"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_long_rows_of_any_type_equal_scipy(dtype, index_type):
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.lognormal(0, 1.2, 700), (30, 700)).astype(dtype)
    matrix = values if dtype == "f2" else sparse.csr_matrix(values)
    if dtype != "f2":
        matrix.indices = matrix.indices.astype(index_type)
    z = sr.rank_test(cells(matrix, t=["a", "c"] * 15), "t", "c", normalize=None)
    values = values.astype(float)
    np.testing.assert_allclose(z.X[0], scipy_z([(values[::2], values[1::2])]), atol=1e-12)


def test_values_that_differ_in_their_last_bits_are_told_apart():
    values = 1 + np.random.default_rng(0).integers(0, 40, (60, 5)) * 2.0**-52
    values *= [1, -1, 1e300, 1e-300, 3]
    z = sr.rank_test(cells(values, t=["a", "c"] * 30), "t", "c", normalize=None, tie_correct=True)
    np.testing.assert_allclose(z.X[0], scipy_z([(values[::2], values[1::2])], True), atol=1e-12)


def test_swapping_the_groups_flips_the_sign_exactly():
    screen = random_screen()
    screen = screen[screen.obs["target"].isin(["a", "ctrl"])]
    forth, back = (sr.rank_test(screen, **DESIGN | {"control": c}).X for c in ("ctrl", "a"))
    np.testing.assert_array_equal(forth, -back)


@pytest.mark.parametrize("layout", ["dense", "csr", "csc"])
def test_cell_order_threads_and_tile_size_change_nothing(layout, monkeypatch, tmp_path):
    screen = random_screen()
    whole = sr.rank_test(screen, **DESIGN, tie_correct=True, threads=1)
    shuffled = screen[np.random.default_rng(1).permutation(screen.n_obs)].copy()
    shuffled.X = LAYOUTS[layout](shuffled.X)
    shuffled.write_h5ad(tmp_path / "screen.h5ad", compression="gzip" if layout == "csc" else None)
    monkeypatch.setattr(counts, "_TILE_ENTRIES", 700)
    monkeypatch.setattr("signrate.io.hdf5._PIECE", 300)
    monkeypatch.setattr("signrate.io.hdf5._GAP", 25)
    for data, held_bytes in product((shuffled, tmp_path / "screen.h5ad"), (0, 1e9)):
        monkeypatch.setattr(runs, "_HELD_BYTES", held_bytes)
        tiled = sr.rank_test(data, **DESIGN, tie_correct=True, threads=3)
        np.testing.assert_array_equal(tiled.X, whole.X)


def test_what_cannot_be_tested_is_skipped_and_listed():
    screen = random_screen()
    obs = screen.obs
    obs.iloc[0, 0], obs.iloc[1:4, 0] = "lonely", None
    obs.iloc[4:8] = ["a", "D1", "bare plate"]
    obs["target"] = pd.Categorical(obs["target"]).add_categories("unused")
    screen.X[8] = 0
    z = sr.rank_test(screen, **DESIGN)
    assert z.uns["skipped"][["what", "reason", "dropped"]].to_numpy().tolist() == [
        ["target", "no label", 3],
        ["unused", "a category without rows", 0],
        ["rows", "no counts", 1],
        ["D1 / bare plate", "no controls with the same 'donor', 'plate'", 4],
        [f"lonely / {obs['donor'].iloc[0]}", "only one cell", 1],
    ]
    assert z.uns["skipped"]["left"].iloc[-1] == screen.n_obs - 9
    np.testing.assert_array_equal(z.X, sr.rank_test(screen[9:], **DESIGN).X)


def test_it_is_an_error_when_nothing_is_left():
    screen = cells(np.ones((4, 2)), t=["a", "a", "c", "c"], plate=[1, 1, 2, 2])
    with pytest.raises(sr.InputError, match="no controls with the same"):
        sr.rank_test(screen, "t", "c", strata="plate")


def test_negative_values_rank_as_dense_ones_but_are_not_normalised():
    values = np.array([[-1.0], [0], [0], [2], [0], [-1]])
    screen = cells(sparse.csr_matrix(values), t=list("aaaccc"))
    z = sr.rank_test(screen, "t", "c", normalize=None)
    np.testing.assert_allclose(z.X[0], scipy_z([(values[:3], values[3:])]))
    with pytest.raises(sr.InputError, match="negative values"):
        sr.rank_test(screen, "t", "c")


@pytest.mark.parametrize("on_disk", [False, True])
def test_log_values_are_refused_naming_the_layer_of_counts(on_disk, tmp_path):
    screen = data = random_screen()
    reference = sr.rank_test(screen, **DESIGN).X
    screen.layers["umis"], screen.X = screen.X, np.log1p(screen.X)
    if on_disk:
        screen.write_h5ad(data := tmp_path / "screen.h5ad")
    with pytest.raises(sr.InputError, match=r"log values.*'umis'"):
        sr.rank_test(data, **DESIGN)
    np.testing.assert_array_equal(sr.rank_test(data, **DESIGN, layer="umis").X, reference)
    with pytest.raises(sr.InputError, match="Did you mean 'umis'"):
        sr.rank_test(data, **DESIGN, layer="umi")


def test_library_sizes_can_come_from_a_column():
    screen = random_screen()
    screen.obs["size"] = sizes = np.random.default_rng(0).integers(100, 110, screen.n_obs)
    z = sr.rank_test(screen, **DESIGN, normalize="size")
    np.testing.assert_allclose(z.X, expected(screen, z, screen.X / sizes[:, None]), atol=1e-12)
    with pytest.raises(sr.InputError, match="must hold plain numbers"):
        sr.rank_test(screen, **DESIGN, normalize="plate")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_cannot_be_ranked_are_refused_by_row(value):
    screen = random_screen()
    screen.X = screen.X.astype(float)
    screen.X[17, 3] = value
    with pytest.raises(sr.InputError, match=r"NaN or infinite.*'17'"):
        sr.rank_test(screen, **DESIGN, normalize=None)


@pytest.mark.parametrize("genes", [{"min_cells": 120}, {"min_fraction": 0.5}])
def test_the_gene_filter_comes_after_normalising(genes):
    screen = random_screen()
    kept = (screen.X > 0).sum(axis=0) >= 120
    z = sr.rank_test(screen, **DESIGN, genes=genes)
    assert list(z.var_names) == list(screen.var_names[kept])
    np.testing.assert_array_equal(z.X, sr.rank_test(screen, **DESIGN).X[:, kept])


def test_results_stay_with_awkward_labels():
    labels = ["CD4+/CD25 T", "a b", "#1", "10", "2", "=1+1", "NA", "$x_1$"]
    treated = np.repeat(np.arange(8) + 0.5, 2)
    screen = cells(np.r_[treated, 1:9][:, None], t=[*np.repeat(labels, 2), *["c"] * 8])
    z = sr.rank_test(screen, "t", "c", normalize=None)
    assert list(z.obs["t"].iloc[np.argsort(z.X[:, 0])]) == labels


def test_a_misspelt_control_or_column_shows_the_nearest():
    with pytest.raises(sr.InputError, match="Did you mean 'ctrl'"):
        sr.rank_test(random_screen(), "target", "Ctrl")
    with pytest.raises(sr.InputError, match="Did you mean 'target'"):
        sr.rank_test(random_screen(), "targets", "ctrl")


def test_strided_and_read_only_arrays_are_read():
    screen = random_screen(n_genes=200)
    reference, matrix = sr.rank_test(screen, **DESIGN).X, sparse.csr_matrix(screen.X)
    matrix.indices = np.repeat(matrix.indices, 2)[::2]
    matrix.data.flags.writeable = False
    np.testing.assert_array_equal(
        sr.rank_test(ad.AnnData(matrix, screen.obs), **DESIGN).X, reference
    )


def test_the_input_is_not_modified():
    screen = random_screen()
    screen.X = messy_csr(screen.X)
    before = screen.copy()
    sr.rank_test(screen, **DESIGN)
    np.testing.assert_array_equal(screen.X.indices, before.X.indices)
    np.testing.assert_array_equal(screen.X.data, before.X.data)
    pd.testing.assert_frame_equal(screen.obs, before.obs)
