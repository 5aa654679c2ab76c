"""How the time to read a screen grows with ten times one of its sizes, or with a stray line."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy import io, sparse
from timing import report, seconds

from signrate.io import open_screen
from signrate.io.panel import read_panel
from signrate.settings import Settings

# Each function below writes its files into a folder, and returns the reading of them.
Reading = Callable[[], object]
_RESULTS = {"kind": "scores", "columns": {name: name for name in ("gene", "effect", "pvalue")}}


def opening(data: Any, **settings: Any) -> Reading:
    return partial(open_screen, data, Settings.read(settings))


def names(stem: str, count: int) -> np.ndarray:
    return np.array([f"{stem}{number}" for number in range(count)], object)


def barcodes(count: int) -> np.ndarray:
    numbers = np.random.default_rng(0).choice(4**16, count, replace=False)
    bases = (numbers[:, None] >> np.arange(0, 32, 2)) & 3
    return np.array(list("ACGT"))[bases].view("U16").ravel().astype(object)


def counts(cells: int, genes: int) -> sparse.csr_array:
    """Every cell has a tenth of the genes."""
    rng, each = np.random.default_rng(0), genes // 10
    indices = 10 * np.arange(each, dtype=np.int32) + rng.integers(
        10, size=(cells, each), dtype="i4"
    )
    values = rng.integers(1, 20, cells * each, np.int32)
    return sparse.csr_array((values, indices.ravel(), each * np.arange(cells + 1)), (cells, genes))


def save(path: Path, table: pd.DataFrame, title: str = "", footnote: str = "") -> Path:
    if path.suffix == ".parquet":
        table.to_parquet(path)
    elif path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    else:
        with path.open("wb") as file:
            file.write(title.encode())
            pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), file)
            file.write(footnote.encode())
    return path


def tenx_folder(folder: Path, cells: int, genes: int) -> Reading:
    io.mmwrite(folder / "matrix.mtx", counts(cells, genes).T)
    (folder / "barcodes.tsv").write_text("\n".join(barcodes(cells)))
    (folder / "features.tsv").write_text("\n".join(names("gene", genes)))
    return opening(folder)


def write_tenx_hdf5(path: Path, ids: np.ndarray, genes: int) -> Path:
    matrix = counts(len(ids), genes)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file.create_dataset(f"matrix/{name}", data=getattr(matrix, name), compression=1)
        file["matrix/shape"], file["matrix/barcodes"] = (genes, len(ids)), ids.astype("S")
        file["matrix/features/id"] = names("gene", genes).astype("S")
    return path


def tenx_hdf5(folder: Path, cells: int, genes: int) -> Reading:
    read = opening(write_tenx_hdf5(folder / "matrix.h5", barcodes(cells), genes))
    return lambda: sum(piece.nnz for _, _, piece in read().matrix.blocks(None))


def gct(folder: Path, wells: int, genes: int) -> Reading:
    row = "\t".join(map(str, np.random.default_rng(0).normal(size=wells).round(4)))
    lines = ["#1.3", f"{genes}\t{wells}\t0\t0", "\t".join(["id", *names("well", wells)])]
    (path := folder / "z.gct").write_text("\n".join([*lines, *names("gene", genes) + f"\t{row}"]))
    return opening(path, kind="scores")


def gctx(folder: Path, wells: int, genes: int) -> Reading:
    with h5py.File(path := folder / "z.gctx", "w") as file:
        file["0/DATA/0/matrix"] = np.random.default_rng(0).random((wells, genes), np.float32)
        file["0/META/COL/id"] = names("well", wells).astype("S")
        file["0/META/ROW/id"] = names("gene", genes).astype("S")
    return opening(path, kind="scores")


def results(perturbations: int, genes: int, replicates: int) -> pd.DataFrame:
    levels = [names("r", replicates), names("drug", perturbations), names("gene", genes)]
    table = pd.MultiIndex.from_product(levels, names=["replicate", "drug", "gene"]).to_frame(False)
    rng = np.random.default_rng(0)
    return table.assign(effect=rng.normal(size=len(table)), pvalue=rng.random(len(table)))


def long_table(
    folder: Path, perturbations: int, genes: int, replicates: int, suffix: str = "csv", **lines: str
) -> Reading:
    path = save(folder / f"results.{suffix}", results(perturbations, genes, replicates), **lines)
    return opening(path, perturbation="drug", **_RESULTS)


def read_counts(rows: int, samples: int) -> pd.DataFrame:
    values = np.random.default_rng(0).integers(5000, size=(rows, samples))
    return pd.DataFrame(values, columns=names("sample", samples))


def bulk(folder: Path, samples: int, genes: int, **lines: str) -> Reading:
    table = read_counts(genes, samples)
    table.insert(0, "gene", names("gene", genes))
    sheet = pd.DataFrame({"sample": names("sample", samples), "drug": names("drug", samples)})
    path, labels = save(folder / "counts.csv", table, **lines), save(folder / "sheet.csv", sheet)
    return opening(path, kind="bulk", labels=labels, perturbation="drug")


def guide_table(folder: Path, guides: int, samples: int, **lines: str) -> Reading:
    labels = {"sgRNA": names("s", guides), "Gene": names("G", guides // 4).repeat(4)}
    table = pd.DataFrame(labels).join(read_counts(guides, samples))
    return opening(save(folder / "guides.csv", table, **lines), kind="guides")


def profiles(folder: Path, wells: int, features: int, **lines: str) -> Reading:
    plate, well = np.divmod(np.arange(wells), 384)
    places = pd.DataFrame({"Metadata_Plate": plate, "Metadata_Well": names("A", 384)[well]})
    values = np.random.default_rng(0).normal(size=(wells, features)).round(6)
    table = places.join(pd.DataFrame(values, columns=names("Cells_", features)))
    labels = save(folder / "map.csv", places.assign(drug=names("drug", wells)))
    path = save(folder / "wells.csv", table, **lines)
    return opening(path, kind="profiles", labels=labels, perturbation="drug")


def empty_cells(ids: np.ndarray) -> ad.AnnData:
    return ad.AnnData(sparse.csr_matrix((len(ids), 1)), pd.DataFrame(index=ids))


def label_join(folder: Path, cells: int, suffix: str) -> Reading:
    ids = barcodes(cells)
    table = pd.DataFrame({"cell": ids + suffix, "target": np.resize(names("G", 1000), cells)})
    labels = save(folder / "labels.csv", table.sample(frac=1, random_state=0))
    return opening(empty_cells(ids + "-1"), labels=labels, perturbation="target")


def guide_calls(folder: Path, cells: int, guides: int) -> Reading:
    ids, library = barcodes(cells) + "-1", names("G", guides // 2)[:, None] + ["_1", "_2"]
    table = pd.DataFrame({"cell_barcode": ids, "feature_call": np.resize(library, cells)})
    return opening(empty_cells(ids), labels=save(folder / "calls.csv", table))


def lanes(folder: Path, files: int) -> Reading:
    """One table labels all of the lanes, as after `cellranger aggr`."""
    ids = barcodes(2000 * files).reshape(files, -1)
    paths = [write_tenx_hdf5(folder / f"{n}.h5", own + "-1", 500) for n, own in enumerate(ids)]
    table = pd.DataFrame({"cell": (ids + names("-", files)[:, None]).ravel(), "target": "G"})
    return opening(paths, labels=save(folder / "labels.csv", table), perturbation="target")


def table_per_drug(folder: Path, files: int) -> Reading:
    table = results(1, 2000, 2).drop(columns="drug")
    paths = [
        {"path": save(folder / f"{drug}.csv", table), "constants": {"drug": drug}}
        for drug in names("drug", files)
    ]
    return opening(paths, perturbation="drug", **_RESULTS)


def table_per_sample(folder: Path, files: int) -> Reading:
    table, samples = read_counts(5000, 1).set_axis(names("gene", 5000)), names("sample", files)
    for sample in samples:
        table.to_csv(folder / f"{sample}.txt", sep="\t", header=False)
    labels = save(folder / "sheet.csv", pd.DataFrame({"sample": samples, "drug": "DMSO"}))
    paths = [folder / f"{sample}.txt" for sample in samples]
    return opening(paths, kind="bulk", labels=labels, perturbation="drug")


def panel(folder: Path, genes: int) -> Reading:
    table = pd.DataFrame({"gene": names("gene", genes), "remark": "a kinase"})
    return partial(read_panel, save(folder / "panel.csv", table), table["gene"].tolist())


_LONG = {"perturbations": 100, "genes": 4000, "replicates": 2}
CASES: dict[str, tuple[Callable[..., Reading], dict[str, int]]] = {
    "10x folder": (tenx_folder, {"cells": 20_000, "genes": 2000}),
    "10x HDF5": (tenx_hdf5, {"cells": 70_000, "genes": 2000}),
    "GCT": (gct, {"wells": 2000, "genes": 1000}),
    "GCTX": (gctx, {"wells": 400_000, "genes": 100}),
    "results, CSV": (long_table, _LONG),
    "results, Parquet": (partial(long_table, suffix="parquet"), _LONG | {"genes": 8000}),
    "results, xlsx": (partial(long_table, suffix="xlsx"), _LONG | {"genes": 200}),
    "bulk counts": (bulk, {"samples": 100, "genes": 40_000}),
    "guide counts": (guide_table, {"guides": 150_000, "samples": 12}),
    "profiles": (profiles, {"wells": 1536, "features": 800}),
    "labels of the same barcodes": (partial(label_join, suffix="-1"), {"cells": 300_000}),
    "labels of bare barcodes": (partial(label_join, suffix=""), {"cells": 150_000}),
    "guide calls": (guide_calls, {"cells": 200_000, "guides": 10_000}),
    "10x lanes": (lanes, {"files": 20}),
    "a table per drug": (table_per_drug, {"files": 20}),
    "a table per sample": (table_per_sample, {"files": 20}),
    "panel": (panel, {"genes": 50_000}),
}
CSV_CASES = ("results, CSV", "bulk counts", "guide counts", "profiles")
STRAY_LINES = {"title": "Table S1\n", "footnote": "* Measured twice\n"}


def timed(make: Callable[..., Reading], **options: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds(make(Path(folder), **options), repeats=3, warm=False)


def main() -> None:
    for title, (make, sizes) in CASES.items():
        base = timed(make, **sizes)
        growth = {name: timed(make, **sizes | {name: 10 * sizes[name]}) / base for name in sizes}
        measured = ", ".join(f"{name} {factor:.1f}x" for name, factor in growth.items())
        report(f"{title} ({base:.2f} s)", measured, "at most 12x", max(growth.values()) <= 12)
        if title in CSV_CASES:
            slower = {
                n: timed(make, **sizes, **{n: line}) / base for n, line in STRAY_LINES.items()
            }
            measured = ", ".join(f"{name} {factor:.1f}x" for name, factor in slower.items())
            report(f"{title}, with a stray line", measured, "at most 2x", max(slower.values()) <= 2)


if __name__ == "__main__":
    main()
