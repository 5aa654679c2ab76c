import subprocess
import sys
import tracemalloc
from pathlib import Path

import anndata as ad
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from matrix_files import GENE, cells, opened, values_of, write_tenx_folder, write_tenx_hdf5
from scipy import io, sparse

from signrate.errors import InputError
from signrate.io import convert, open_screen
from signrate.io.files import input_files
from signrate.settings import Settings

Z = {"gene": "gene", "statistic": "z"}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, genes, counts in (("d1", "ab", [[1, 2], [0, 3]]), ("d2", "ca", [[4, 5], [6, 0]])):
        Path(name).mkdir()
        io.mmwrite(f"{name}/matrix.mtx", sparse.coo_matrix(counts).T, symmetry="general")
        Path(name, "genes.tsv").write_text("".join(f"{gene}\t{gene.upper()}\n" for gene in genes))
        Path(name, "barcodes.tsv").write_text("AA-1\nCC-1\n")
    with h5py.File("s.gctx", "w") as file:
        file["0/DATA/0/matrix"] = np.float32([[1, 2, 3], [4, 5, 6]])
        file["0/META/ROW/id"] = [11, 12, 13]
        file["0/META/COL/id"] = [b"w1", b"w2"]
    texts = {
        "cells.csv": "Donor,cell,Drug,a/b\nD2,CC,y,1\nD1,AA,x,1\nD2,AA,z,1\n",
        "one.csv": "cell,drug\nAA,x\n",
        "wells.csv": "inst_id,pert_iname,dose\nw2,y,10.0\nw1,x,0.5\n",
        "genes.csv": "id,symbol\n13,C\n11,A\n",
        "x.csv": "gene,z\nA,-1\nD,2\n",
        "y.csv": "gene,z\nC,7\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text)


def converted(path, **given):
    """Open directly, and check that the converted file holds the same."""
    screen, settings = opened(path, **given), Settings.read({"path": path, **given})
    convert(settings, "counts.h5")
    for matrix in Path().glob("*/matrix.mtx"):
        matrix.write_text("This is not parsed again.")
    stored = open_screen(None, settings, converted="counts.h5")
    np.testing.assert_array_equal(values_of(stored), values_of(screen))
    return screen


def in_h5ad(data, layout=sparse.csr_matrix, **storage):
    data.X = layout(data.X)
    data.write_h5ad("a.h5ad", **storage)
    return "a.h5ad"


def in_mudata(data):
    mudata = pytest.importorskip("mudata")

    protein = ad.AnnData(np.ones((len(data), 1)), data.obs[["donor"]].iloc[::-1])
    both = mudata.MuData({"prot": protein, "rna": ad.AnnData(data.X, data.obs[[]], data.var)})
    both.obs["target"] = data.obs["target"]
    return both


def in_h5mu(data):
    in_mudata(data).write("a.h5mu", compression="gzip")
    return "a.h5mu"


def in_gct(data):
    table = pd.concat([data.var, data.to_df().T], axis=1).to_csv(sep="\t", index_label="id")
    Path("a.gct").write_text(f"#1.3\n{data.n_vars}\t{data.n_obs}\t2\t0\n{table}")
    return {"path": "a.gct", "labels": "obs.csv"}


def in_gctx(data):
    with h5py.File("a.gctx", "w") as file:
        file["0/DATA/0/matrix"] = data.X.toarray()
        for axis, table in (("ROW", data.var), ("COL", data.obs)):
            for name, values in table.reset_index(names="id").items():
                file[f"0/META/{axis}/{name}"] = np.array(list(values), "S")
    return "a.gctx"


def in_two_files(data):
    first = write_tenx_hdf5(Path("a.h5"), data[:25])
    return [
        {"path": first, "labels": "obs.csv"},
        in_h5ad(data[25:, ::-1].copy(), sparse.csc_matrix),
    ]


FORMS = {
    "memory": lambda data: data,
    "dense": lambda data: ad.AnnData(data.X.toarray(), data.obs, data.var),
    "csc": lambda data: ad.AnnData(data.X.tocsc(), data.obs, data.var),
    "h5ad": in_h5ad,
    "dense h5ad": lambda data: in_h5ad(data, sparse.csr_matrix.toarray),
    "csc h5ad": lambda data: in_h5ad(data, sparse.csc_matrix),
    "gzip": lambda data: in_h5ad(data, compression="gzip"),
    "dense gzip": lambda data: in_h5ad(data, sparse.csr_matrix.toarray, compression="gzip"),
    "zstd": lambda data: in_h5ad(data, compression=hdf5plugin.FILTERS["zstd"]),
    "backed": lambda data: ad.read_h5ad(in_h5ad(data), backed="r"),
    "mudata": in_mudata,
    "h5mu": in_h5mu,
    "10x": lambda data: {"path": write_tenx_folder(Path("a"), data), "labels": "obs.csv"},
    "10x h5": lambda data: {"path": write_tenx_hdf5(Path("a.h5"), data), "labels": "obs.csv"},
    "gct": in_gct,
    "gctx": in_gctx,
    "two files": in_two_files,
}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_screen_without_its_guides(form, monkeypatch):
    monkeypatch.setattr("signrate.io.hdf5._PIECE", 90)
    monkeypatch.setattr("signrate.io.hdf5._GAP", 18)
    data = cells()
    data.obs.sample(frac=1, random_state=0).to_csv("obs.csv")
    screen = opened(FORMS[form](data.copy()), perturbation="target", replicate="donor")
    genes = data[:, data.var["feature_types"] == GENE]
    np.testing.assert_array_equal(values_of(screen), genes.X.toarray())
    assert screen.var["symbol"].to_dict() == genes.var["symbol"].to_dict()
    for name in ("target", "donor"):
        assert screen.obs[name].tolist() == data.obs[name].tolist()


@pytest.mark.parametrize(
    ("types", "kept"),
    [
        (["GEX", "ADT", "GEX"], [0, 2]),
        (["Antibody Capture", "CRISPR Guide Capture", "Antibody Capture"], [0, 2]),
        (["protein_coding", "lncRNA", "protein_coding"], [0, 1, 2]),
        (["Gene Expression", None, "Peaks"], [0, 1]),
    ],
)
def test_which_features_are_genes(types, kept):
    var = pd.DataFrame({"feature_type": types, "gene_name": list("abc")}, index=list("xyz"))
    screen = opened(ad.AnnData(np.arange(3.0)[None], var=var))
    assert values_of(screen).tolist() == [kept]
    assert screen.var["symbol"].tolist() == ["abc"[n] for n in kept]


def test_counts_of_replicates_with_different_genes():
    path = {"D1": "d1", "D2": "d2"}
    screen = converted(path, perturbation="drug", replicate="donor", labels="cells.csv")
    assert np.nan_to_num(values_of(screen)).tolist() == [[1, 2, 0], [0, 3, 0], [5, 0, 4], [0, 0, 6]]
    assert screen.var["symbol"].to_dict() == {"a": "A", "b": "B", "c": "C"}
    assert screen.obs["donor"].tolist() == ["D1", "D1", "D2", "D2"]
    assert screen.obs["file"].tolist() == ["d1", "d1", "d2", "d2"]
    assert screen.obs["drug"].tolist() == ["x", np.nan, "z", "y"]
    assert screen.obs["a/b"].tolist() == ["1", np.nan, "1", "1"]
    assert screen.measured.to_dict("list") == {"D1": [1, 1, 0], "D2": [1, 0, 1]}
    assert "stay unlabelled" in screen.notes[0]


def test_a_layer_of_an_h5ad_joins_10x_counts_without_loss():
    obs = pd.DataFrame({"Drug": ["x"]}, index=["c"])
    data = ad.AnnData(np.zeros((1, 2)), obs, pd.DataFrame(index=["B", "A"]))
    data.layers["raw"] = np.array([[0.1, 7]])
    data.write_h5ad("c.h5ad")
    first = {"path": "d1", "labels": "one.csv", "columns": {"gene": "symbol"}}
    screen = converted({1: first, 2: "c.h5ad"}, perturbation="drug", layer="raw")
    assert values_of(screen).tolist() == [[1, 2], [0, 3], [7, 0.1]]
    assert screen.obs["replicate"].tolist() == ["1", "1", "2"]


def test_a_gctx_for_training_and_a_table_per_drug_for_validation():
    first = {
        "path": "s.gctx",
        "gene_labels": "genes.csv",
        "columns": {"gene": "symbol", "drug": "pert_iname"},
    }
    follow_up = [
        {"path": "x.csv", "constants": {"drug": "x", "dose": 0.5}},
        {"path": "y.csv", "constants": {"drug": "y", "dose": 10}},
    ]
    given = {"path": {"screen": first, "check": follow_up}, "labels": "wells.csv", "columns": Z}
    screen = opened(None, kind="scores", perturbation=["drug", "dose"], **given)
    nan = np.nan
    expected = [[1, 3, nan], [4, 6, nan], [-1, nan, 2], [nan, 7, nan]]
    np.testing.assert_array_equal(values_of(screen), expected)
    assert screen.var.index.tolist() == ["A", "C", "D"]
    assert screen.obs["drug"].tolist() == ["x", "y", "x", "y"]
    assert screen.obs["dose"].tolist() == ["0.5", "10", "0.5", "10"]
    assert screen.obs["replicate"].cat.categories.tolist() == ["screen", "check"]
    listed = input_files(Settings.read(given))
    assert listed == ["s.gctx", "wells.csv", "genes.csv", "x.csv", "y.csv"]


def test_replicates_in_columns_of_one_wide_table():
    Path("w.csv").write_text("gene,t1,t2\nA,1,2\nB,-3,4\n")
    path = {n: {"path": "w.csv", "columns": {"gene": "gene", "statistic": f"t{n}"}} for n in (1, 2)}
    assert values_of(opened(path, kind="scores")).tolist() == [[1, -3], [2, 4]]


def clones(*labels):
    obs = pd.DataFrame({"clone": labels}, index=[f"w{n}" for n in range(len(labels))])
    return ad.AnnData(np.ones((len(labels), 1)), obs)


@pytest.mark.parametrize(("one", "other"), [("2.1", "2.10"), ("1", "1,000"), ("Myc", "MYC")])
def test_labels_that_look_alike_in_separate_files_are_never_merged(one, other):
    with pytest.raises(InputError, match=f"has '{one}' in .* and '{other}' in"):
        opened([clones(one), clones(other)], kind="scores", perturbation="clone")
    screen = opened([clones(one, other), clones(other)], kind="scores", perturbation="clone")
    assert screen.obs["clone"].tolist() == [one, other, other]


def test_a_dose_is_one_label_however_wide_its_float():
    parts = [clones(*np.array([0.1, 10], kind)) for kind in (np.float32, np.float64)]
    assert opened(parts, kind="scores").obs["clone"].tolist() == [0.1, 10, 0.1, 10]


def test_hashed_samples_may_share_a_matrix():
    data = cells()
    for name, rows in data.obs.groupby("donor"):
        rows[["target"]].to_csv(f"{name}.csv")
    write_tenx_hdf5(Path("a.h5"), data)
    path = {name: {"path": "a.h5", "labels": f"{name}.csv"} for name in ("d1", "d2")}
    obs = opened(path, perturbation="target").obs.dropna()
    assert obs["replicate"].value_counts().to_dict() == data.obs["donor"].value_counts().to_dict()


COUNTS = {"perturbation": "drug"}
SCORES = {"kind": "scores", "columns": Z}


@pytest.mark.parametrize(
    ("path", "settings", "message"),
    [
        ({"a": "x.csv", "b": "./x.csv"}, SCORES, "listed twice"),
        ({"a": "x.csv", "b": "s.gctx"}, SCORES, "shares no gene .*'A'.*'11'"),
        ({"a": "x.csv", "b": "z.csv"}, SCORES, "z.csv: there is no such file"),
        ({"a": {"path": "x.csv", "shet": "s"}}, SCORES, "Did you mean 'sheet'"),
        ({"path": "x.csv", "constants": "x"}, SCORES, "`constants` must be a mapping"),
        ({"a": None}, SCORES, "must be a path"),
        ("x.csv", SCORES | {"columns": Z | {"pval": "p"}}, "Did you mean 'pvalue'"),
        ("x.csv", SCORES | {"genome": "hg"}, "`genome` does not apply"),
        ("x.csv", COUNTS, "is a table, which cannot be read as counts.*'scores'"),
        ("d1", SCORES, "is 10x output"),
        ("d1", COUNTS, "no column 'drug'.*`labels`"),
        (".", COUNTS, "one of the folders 'd1', 'd2'"),
        ({"a": "d1", "b": "d2"}, COUNTS | {"labels": "one.csv"}, "cells of both d1 and d2"),
        ("a.RDS", COUNTS, "an R object.*write10xCounts"),
        ("a.loom", COUNTS, "a loom file.*write_h5ad"),
        ("a.h5seurat", COUNTS, "SeuratDisk::Convert"),
        ("a.zarr", COUNTS, "a Zarr store.*read_zarr"),
        ("a.h5ad.gz", COUNTS, "gunzip"),
    ],
)
def test_mistakes_are_named(path, settings, message):
    with pytest.raises(InputError, match=message):
        opened(path, **settings)


def test_a_failed_conversion_leaves_no_output():
    Path("d2/matrix.mtx").write_text("cut short")
    with pytest.raises(InputError, match="d2: this cannot be read as 10x output"):
        convert(Settings(path=["d1", "d2"]), "new/counts.h5")
    assert not list(Path("new").iterdir())


def test_converting_holds_one_file_at_a_time():
    for n in range(6):
        counts = np.random.default_rng(n).poisson(5, (300, 500))
        var = pd.DataFrame({"symbol": "a", "feature_types": GENE}, [f"g{n}" for n in range(500)])
        write_tenx_folder(Path(f"lane{n}"), ad.AnnData(counts, var=var))
    peaks = []
    for count in (2, 2, 6):
        tracemalloc.start()
        convert(Settings(path=[f"lane{n}" for n in range(count)]), "o.h5ad")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_what_the_workflow_imports_at_start_up_is_light():
    script = "import sys, signrate.cli.checking; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_two_modalities_of_one_file_can_be_replicates():
    mudata = pytest.importorskip("mudata")
    mudata.MuData({"d1": cells(), "d2": cells(seed=1)}, axis=1).write("a.h5mu")
    screen = opened({name: {"path": "a.h5mu", "modality": name} for name in ("d1", "d2")})
    assert screen.obs["replicate"].value_counts().to_dict() == {"d1": 60, "d2": 60}


def test_measurements_choose_among_the_features_of_a_matrix():
    screen = opened(cells(), kind="profiles", measurements=["id[12]", "id7"])
    np.testing.assert_array_equal(values_of(screen), cells().X[:, [1, 2, 7]].toarray())
