"""Write small screens in each format, and read them back whole."""

import gzip
import io

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite

from signrate.io import open_screen
from signrate.io.matrix import MemoryMatrix
from signrate.scoring.runs import read_runs
from signrate.settings import Settings

GENE, GUIDE = "Gene Expression", "CRISPR Guide Capture"


def opened(data, **settings):
    return open_screen(data, Settings.read(settings), 1)


def values_of(screen):
    """Return the matrix, after checking that every way of reading it agrees."""
    matrix = screen.matrix
    rows, genes = (np.arange(size) for size in matrix.shape)
    dense = matrix.dense(rows, genes)
    whole = np.zeros(matrix.shape)
    for own_rows, own_genes, piece in matrix.blocks(2):
        whole[np.ix_(own_rows, own_genes)] += _array(piece)
    np.testing.assert_array_equal(np.nan_to_num(whole), np.nan_to_num(dense))
    for some_rows in (rows, rows[1::3], rows[:0]):
        for some_genes in (genes, genes[::2]):
            piece, places = matrix.read(some_rows, some_genes, 2)
            expected = whole[np.ix_(some_rows, some_genes)]
            np.testing.assert_array_equal(_array(piece)[places], expected)
    mixed = np.r_[rows[::-2], 0]
    np.testing.assert_array_equal(matrix.dense(mixed, genes[::-1]), dense[mixed, ::-1])
    return dense


def runs_of(values):
    rows, genes = (np.arange(size) for size in values.shape)
    return read_runs(MemoryMatrix(values, "X"), rows, genes, np.count_nonzero(values, 1), 2)[0]


def _array(piece):
    return sparse.csr_array((piece.data, piece.indices, piece.indptr), piece.shape).toarray()


def barcodes(n, seed=0):
    letters = np.random.default_rng(seed).choice(list("ACGT"), (n, 16))
    return ["".join(row) for row in letters]


def cells(n=60, seed=0):
    """A simulated screen with eight genes, and two guides among its features."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(
        {"target": rng.choice(["ctl", "A", "B"], n), "donor": rng.choice(["d1", "d2"], n)},
        index=[f"{bases}-1" for bases in barcodes(n, seed)],
    )
    var = pd.DataFrame(
        {
            "symbol": [*"ABCD", "first", *"EFGH", "second"],
            "feature_types": ([GENE] * 4 + [GUIDE]) * 2,
        },
        index=[f"id{number}" for number in range(10)],
    )
    return ad.AnnData(sparse.csr_matrix(rng.poisson(2, (n, 10)).astype(np.float32)), obs, var)


def write_tenx_folder(folder, data, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    text = io.BytesIO()
    mmwrite(text, sparse.coo_matrix(data.X.T), symmetry="general")
    (folder / f"{prefix}matrix.mtx.gz").write_bytes(gzip.compress(text.getvalue()))
    features = data.var[["symbol", "feature_types"]]
    features.to_csv(folder / f"{prefix}features.tsv.gz", sep="\t", header=False)
    data.obs[[]].to_csv(folder / f"{prefix}barcodes.tsv.gz", header=False)
    return folder


def write_tenx_hdf5(path, data, **annotations):
    path.parent.mkdir(parents=True, exist_ok=True)
    counts = sparse.csr_matrix(data.X)
    numbers = {
        "data": counts.data.astype(np.int32),
        "indices": counts.indices.astype(np.int64),
        "indptr": counts.indptr,
        "shape": counts.shape[::-1],
    }
    features = {"id": data.var_names, "name": data.var["symbol"], **annotations}
    features["feature_type"] = data.var["feature_types"]
    with h5py.File(path, "w") as file:
        for name, values in numbers.items():
            storage = {"chunks": (50,), "maxshape": (None,), "compression": "gzip", "shuffle": True}
            file.create_dataset(f"matrix/{name}", data=values, **storage)
        file["matrix/barcodes"] = np.array(list(data.obs_names), "S")
        for name, values in features.items():
            file[f"matrix/features/{name}"] = np.array(list(values), "S")
    return path
