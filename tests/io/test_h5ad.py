import os
import subprocess
import sys

import anndata as ad
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from matrix_files import cells, opened, values_of
from scipy import sparse
from screens import random_screen

from signrate.errors import InputError
from signrate.io.h5ad import likeliest_layer
from signrate.io.matrix import MemoryMatrix


@pytest.fixture
def path(tmp_path):
    screen = random_screen()
    screen.X = sparse.csr_matrix(screen.X)
    screen.write_h5ad(tmp_path / "screen.h5ad")
    return tmp_path / "screen.h5ad"


def counts(data, **settings):
    return values_of(opened(data, **settings))


def rewrite(path, key, change, **storage):
    with h5py.File(path, "r+") as file:
        values = change(file[key][:])
        del file[key]
        file.create_dataset(key, data=values, **storage)


def test_wide_indptr_with_narrow_indices_is_read(path):
    rewrite(path, "X/indptr", lambda indptr: indptr.astype(np.int64))
    np.testing.assert_array_equal(counts(path), random_screen().X)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("X/indptr", lambda indptr: np.r_[0, indptr[2], indptr[1], indptr[3:]]),
        ("X/indptr", lambda indptr: indptr[:-1]),
        ("X/indices", lambda indices: np.r_[indices[:-1], 40].astype(np.int32)),
        ("X/indices", lambda indices: np.r_[-1, indices[1:]].astype(np.int32)),
        ("X/data", lambda data: data[:-1]),
    ],
)
def test_a_corrupt_matrix_is_refused(path, key, change):
    rewrite(path, key, change)
    with pytest.raises(InputError, match=r"screen\.h5ad is corrupt"):
        counts(path)


@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"compression": "gzip"},
        {"compression": "gzip", "shuffle": True},
        {"compression": "lzf"},
        dict(hdf5plugin.Blosc()),
    ],
)
def test_chunks_give_the_same_counts(path, filters, monkeypatch):
    monkeypatch.setattr("signrate.io.hdf5._PIECE", 500)
    monkeypatch.setattr("signrate.io.hdf5._GAP", 0)
    for key in ("X/data", "X/indices"):
        rewrite(path, key, np.copy, chunks=(37,), **filters)
    np.testing.assert_array_equal(counts(path), random_screen().X)


def test_a_damaged_chunk_is_refused(path):
    rewrite(path, "X/data", np.copy, chunks=(37,), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["X/data"].id.write_direct_chunk((74,), b"not a gzip stream")
    with pytest.raises(InputError, match=r"screen\.h5ad cannot be read"):
        counts(path)


def test_a_file_that_is_cut_short_after_opening_is_refused(path):
    matrix = opened(path).matrix
    rows, genes = (np.arange(size) for size in matrix.shape)
    matrix.read(rows, genes, 1)
    with h5py.File(path) as file:
        start = file["X/data"].id.get_chunk_info(0).byte_offset
    os.truncate(path, start + 8)
    with pytest.raises(InputError, match=r"screen\.h5ad cannot be read.*truncated"):
        matrix.read(rows, genes, 1)


def test_repeated_entries_add_up():
    screen = random_screen()
    single = sparse.csr_matrix(screen.X)
    split = np.column_stack([single.data - 1, np.ones_like(single.data)]).ravel()
    screen.X = sparse.csr_matrix((split, single.indices.repeat(2), single.indptr * 2), single.shape)
    np.testing.assert_array_equal(counts(screen), random_screen().X)


def test_an_unused_layer_is_not_loaded(path):
    with h5py.File(path, "r+") as file:  # A terabyte, were it read.
        layer = file.require_group("layers").create_group("huge")
        layer.create_dataset("data", (1 << 38,), "f4", chunks=(1 << 10,))
    np.testing.assert_array_equal(counts(path), random_screen().X)


def test_a_file_that_another_job_has_locked_is_read(path):
    hold = f"import h5py; f = h5py.File({str(path)!r}, 'r+'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as other:
        other.stdout.readline()
        found = counts(path)
        other.communicate(b"\n")
    np.testing.assert_array_equal(found, random_screen().X)


def test_backed_data_and_raw_are_read(path, tmp_path):
    backed = ad.read_h5ad(path, backed="r")
    np.testing.assert_array_equal(counts(backed), random_screen().X)
    np.testing.assert_array_equal(counts(backed[:100]), counts(random_screen()[:100]))
    screen = random_screen()
    screen.raw = screen.copy()
    screen[:, :5].copy().write_h5ad(tmp_path / "raw.h5ad")
    np.testing.assert_array_equal(counts(tmp_path / "raw.h5ad", layer="raw"), random_screen().X)


@pytest.mark.parametrize("content", [b"", b"not HDF5"])
def test_other_files_are_refused_by_name(content, tmp_path):
    (tmp_path / "odd.h5ad").write_bytes(content)
    with pytest.raises(InputError, match=r"odd\.h5ad"):
        counts(tmp_path / "odd.h5ad")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", ["v0.5.0", "v0.7.0", "v0.7.8", "v0.11.4"])
def test_files_of_old_anndata_versions_open(version, mirror):
    path = mirror / "formats" / "h5ad" / version / "adata.h5ad"
    whole = ad.read_h5ad(path)
    if whole.X is None:
        with pytest.raises(InputError, match="has no matrix 'X'"):
            opened(path)
        return
    screen = opened(path)
    values, rows = screen.matrix.read(np.arange(whole.n_obs), np.arange(whole.n_vars), 1)
    np.testing.assert_array_equal(values[rows].toarray(), sparse.csr_matrix(whole.X).toarray())
    assert screen.obs.equals(whole.obs)


@pytest.mark.parametrize("form", ["memory", "coo", "file"])
def test_repeated_entries_do_not_overflow(form, path, monkeypatch):
    monkeypatch.setattr("signrate.io.hdf5._PIECE", 1)
    repeated = sparse.csr_matrix((np.uint8([1, 200, 200]), [0, 1, 1], [0, 1, 3]), (2, 3))
    data = ad.AnnData(repeated)
    data.write_h5ad(path)
    matrix = opened(path if form == "file" else data).matrix
    if form == "coo":
        matrix = MemoryMatrix(repeated.tocoo(), "X")
    for genes in (np.arange(2), np.arange(3)):
        assert matrix.dense(np.arange(2), genes)[:, :2].tolist() == [[1, 0], [0, 400]]


def test_a_backed_object_s_changes_are_used(path):
    backed = ad.read_h5ad(path, backed="r")
    backed.var_names = "new_" + backed.var_names
    backed.layers["doubled"] = 2 * random_screen().X
    assert opened(backed).var.index.equals(backed.var_names)
    np.testing.assert_array_equal(counts(backed, layer="doubled"), 2 * random_screen().X)


def test_a_user_s_own_notes_are_left_alone(path):
    data = random_screen()
    data.uns["notes"] = ["Ask about plate 2."]
    data.write_h5ad(path)
    assert opened(data).notes == opened(path).notes == []
    assert data.uns["notes"] == ["Ask about plate 2."]


def test_tables_that_seuratdisk_leaves_unmarked_are_read(path):
    data = random_screen()
    data.raw = data.copy()
    data.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        for key in ("var", "raw/var"):
            del file[key].attrs["encoding-type"], file[key].attrs["encoding-version"]
    for layer in ("X", "raw"):
        assert opened(path, layer=layer).var.index.equals(data.var_names)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_the_modality_is_asked_for_unless_one_is_rna(tmp_path):
    mudata = pytest.importorskip("mudata")

    data = cells()
    other = ad.AnnData(np.full((60, 1), 0.5), data.obs[["target"]], pd.DataFrame(index=["CD4"]))
    other.layers["counts"] = np.ones((60, 1))
    both = mudata.MuData({"first": data, "second": other})
    both.write(path := tmp_path / "a.h5mu")
    for source in (both, path):
        with pytest.raises(InputError, match="set `modality` to one of 'first', 'second'"):
            opened(source)
        screen = opened(source, modality="second", replicate="first:donor")
        assert screen.var.index.tolist() == ["CD4"]
        assert screen.obs["first:donor"].tolist() == data.obs["donor"].tolist()
    assert likeliest_layer(path, "second") == "counts"
