"""A simulated stand-in for Schmidt 2022, whose activations have strong effects on single genes."""

import io
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from signrate_paper.rehearsal.cells import Expression, abundance
from signrate_paper.rehearsal.planted import Planted, barcodes, sparse_effects, symbols
from signrate_paper.sources.schmidt2022 import ARCHIVE, CONTROL, MEMBERS

# Some symbols hold a hyphen, as the guides' numbers do.
_TARGETS = [f"SIMCA{n}" if n % 9 else f"SIMCA-{n}" for n in range(1, 70)]
_DONORS = {"Donor1": 0.49, "Donor2": 0.49, "unassigned": 0.02}
_CELL_TYPES = {"CD4": 0.65, "CD8": 0.3, "unassigned": 0.05}


def write(
    folder: Path, *, seed: int = 0, threads: int = 1, cells: int = 14_000, genes: int = 800
) -> Planted:
    """Write the archive, with `cells` re-stimulated cells and fewer resting ones."""
    rng = np.random.default_rng([seed, 5])
    ranks = rng.permutation(genes)
    names = symbols(ranks)
    effects = 0.7 * sparse_effects(rng, len(_TARGETS) + 1, genes, share=0.2, spread=0.6)
    effects[-1] = 0
    levels = abundance(ranks, genes // 2) * rng.lognormal(0, 0.2, (len(_CELL_TYPES), genes))
    expression = Expression.of(rng, levels, effects, noise=0.05)
    shift = np.r_[rng.normal(0, 0.15, len(_TARGETS)), 0]
    share = np.r_[np.full(len(_TARGETS), 0.9 / len(_TARGETS)), 0.1]
    tables, gene_sums = [], np.zeros(genes, np.int64)
    with zipfile.ZipFile(folder / ARCHIVE, "w") as archive:
        for condition, file_name in MEMBERS.items():
            resting = condition == "resting"
            count = cells // 5 if resting else cells
            number = rng.choice(len(share), count, p=share)
            donor, kind = (rng.choice(3, count, p=[*p.values()]) for p in (_DONORS, _CELL_TYPES))
            counts = expression.draw(
                rng,
                depth=rng.lognormal(np.log(900) + shift[number], 0.35),
                cell_type=kind,
                perturbation=number,
                strength=np.full(count, 0.3 if resting else 1.0),
                batch=rng.integers(1 << 30, size=(len(share), 3))[number, donor],
            )
            # Each file lacks some genes of the other, and lists the rest in its own order.
            listed = rng.permutation(np.flatnonzero(np.arange(genes) % 50 != resting))
            counts = counts[:, listed].sorted_indices()
            target = np.array([*_TARGETS, CONTROL], object)[number]
            labels = pd.DataFrame(
                {
                    "target": target,
                    "guide": target + rng.choice(np.array(["-1", "-2"], object), count),
                    "donor": np.array([*_DONORS])[donor],
                    "cell_type": np.array([*_CELL_TYPES])[kind],
                    "condition": condition,
                    "total": counts.sum(axis=1),
                },
                barcodes(rng, count) + [f"-{n % 4 + (1 if resting else 5)}" for n in range(count)],
            )
            content = _h5seurat(counts, names[listed], labels, factors=not resting)
            member = zipfile.ZipInfo(f"Perturb-seq/data/{file_name}")
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
            known = (labels["donor"] != "unassigned").to_numpy()
            tables.append(labels.set_axis(f"{condition}:" + labels.index)[known])
            gene_sums[listed] += known @ counts
        archive.writestr(zipfile.ZipInfo("Perturb-seq/README.txt"), "Simulated data.\n")
    var = pd.DataFrame({"symbol": names, "total": gene_sums}, names)
    return Planted(pd.concat(tables), var, pd.DataFrame(effects[:-1], _TARGETS, names))


def _h5seurat(
    counts: csr_array, genes: np.ndarray, labels: pd.DataFrame, *, factors: bool
) -> bytes:
    """One file. Text columns are R factors or plain, with either spelling of the CD4 column."""
    buffer, text = io.BytesIO(), h5py.string_dtype()
    with h5py.File(buffer, "w") as file:
        file.attrs["active.assay"] = "SCT"
        file.create_dataset("cell.names", data=labels.index.to_numpy(object), dtype=text)
        # Depth-corrected counts lie beside the raw ones, to be mistaken for them.
        for assay, data in [("RNA", counts.data), ("SCT", np.minimum(counts.data, 2))]:
            file.create_dataset(f"assays/{assay}/features", data=genes, dtype=text)
            group = file.create_group(f"assays/{assay}/counts")
            group.update(data=data.astype(float), indices=counts.indices, indptr=counts.indptr)
            group.attrs["dims"] = np.array(counts.shape[::-1], np.int32)
        table = file.create_group("meta.data")
        table["nCount_RNA"] = labels["total"].to_numpy(float)
        table["nFeature_RNA"] = np.diff(counts.indptr)
        table["percent.mt"] = np.zeros(len(labels))
        columns = {
            "gene": labels["target"],
            "guide_id": labels["guide"],
            "crispr": np.where(labels["target"] == CONTROL, "NT", "perturbed"),
            "donor": labels["donor"],
            "CD4.or.CD8" if factors else "CD4_or_CD8": labels["cell_type"],
            "condition": "simulated " + labels["condition"],
        }
        for name, column in columns.items():
            values = np.asarray(column, object)
            if factors:
                levels, codes = np.unique(values, return_inverse=True)
                table.create_dataset(f"{name}/levels", data=levels, dtype=text)
                table[f"{name}/values"] = codes.astype(np.int32) + 1
            else:
                table.create_dataset(name, data=values, dtype=text)
    return buffer.getvalue()
