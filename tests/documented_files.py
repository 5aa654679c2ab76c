"""Write small simulated files under the names that the manual's examples use."""

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from high_moi_screens import high_moi_screen
from matrix_files import write_tenx_hdf5
from scipy import io, stats

import signrate as sr

DRUGS = ["vorinostat", "sirolimus", *(f"drug{number}" for number in range(14))]


def write_documented_files(folder):
    size = {"perturbations": 16, "genes": 50, "cells": 40, "control_cells": 640, "plates": 2}
    screen = sr.simulate_screen(**size, active=1)
    labels, treated = screen.obs["perturbation"], screen.obs["perturbation"] != "control"
    screen.obs = screen.obs.assign(
        target=labels.cat.rename_categories({"control": "non-targeting"}),
        drug=labels.cat.rename_categories([*DRUGS, "DMSO"]),
        donor=screen.obs["replicate"].cat.rename_categories(["D1", "D2"]),
        guide=screen.obs["well"],
        dose=10 * treated,
        time=24,
    ).drop(columns="perturbation")
    screen.write_h5ad(folder / "screen.h5ad")
    _write_10x(folder, screen)
    _write_lanes(folder, screen)
    _write_scores(folder, sr.rank_test(screen, "drug", "DMSO", replicate="donor", strata="plate"))
    _write_proteins(folder)
    _write_wide_tables(folder)
    _write_series(folder)
    _write_high_moi(folder)


def _write_lanes(folder, screen):
    screen = screen.copy()
    screen.var = screen.var.assign(symbol=screen.var_names, feature_types="Gene Expression")
    for lane in (1, 2):
        cells, outs = screen[lane - 1 :: 2], folder / f"lane{lane}/outs"
        write_tenx_hdf5(outs / "filtered_feature_bc_matrix.h5", cells)
        targets = cells.obs["target"].astype(str).replace("non-targeting", "Non-Targeting")
        calls = targets + [f"_{number % 4 + 1}" for number in range(len(cells))]
        (outs / "crispr_analysis").mkdir()
        path = outs / "crispr_analysis/protospacer_calls_per_cell.csv"
        calls.rename("feature_call").to_csv(path, index_label="cell_barcode")


def _write_10x(folder, screen: ad.AnnData):
    first, second = (screen[screen.obs["donor"] == donor].copy() for donor in ("D1", "D2"))
    genes = list(screen.var_names)
    (matrix := folder / "d2/filtered_feature_bc_matrix").mkdir(parents=True)
    io.mmwrite(matrix / "matrix.mtx", second.X.T)
    (matrix / "features.tsv").write_text("".join(f"{g}\t{g}\tGene Expression\n" for g in genes))
    (matrix / "barcodes.tsv").write_text("".join(f"{name}-1\n" for name in second.obs_names))
    (folder / "d1").mkdir()
    with h5py.File(folder / "d1/filtered_feature_bc_matrix.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(first.X, name)
        file["matrix/shape"], file["matrix/barcodes"] = first.shape[::-1], _bytes(first.obs_names)
        features = {"id": genes, "name": genes, "feature_type": "Gene Expression", "genome": "hg"}
        for name, values in pd.DataFrame(features).items():
            file[f"matrix/features/{name}"] = _bytes(values)
    for name, cells in (("d1", first), ("d2", second)):
        cells.obs[["target"]].to_csv(folder / name / "guides.csv", index_label="barcode")


def _write_scores(folder, z: ad.AnnData):
    wells = z.obs.rename(columns={"donor": "batch"}).set_axis("well" + z.obs_names)
    wells = wells.assign(pert_id=wells["drug"], pert_iname=wells["drug"], pert_dose=10)
    ids = np.arange(z.n_vars) + 100
    with h5py.File(folder / "level4.gctx", "w") as file:
        file["0/DATA/0/matrix"] = z.X.astype(np.float32)
        file["0/META/ROW/id"], file["0/META/COL/id"] = ids, _bytes(wells.index)
    for name in ("wells.txt", "inst_info.txt"):
        wells.drop(columns="drug").to_csv(folder / name, sep="\t", index_label="inst_id")
    genes = pd.DataFrame({"pr_gene_id": ids, "pr_gene_symbol": z.var_names})
    for name in ("landmarks.txt", "gene_info.txt"):
        genes.to_csv(folder / name, sep="\t", index=False)

    long = z.to_df().set_axis(pd.MultiIndex.from_frame(wells[["drug", "batch"]]))
    long = long.rename_axis(columns="symbol").stack().rename("log2FoldChange").reset_index()
    long["pvalue"] = 2 * stats.norm.sf(long["log2FoldChange"].abs())
    long.to_csv(folder / "results.csv", index=False)
    for drug in DRUGS[:2]:
        rows = long[(long["drug"] == drug) & (long["batch"] == "D2")].set_index("symbol")
        rows[["log2FoldChange", "pvalue"]].rename_axis(None).to_csv(folder / f"{drug}.csv")


def _write_proteins(folder):
    table = sr.simulate_table(second_controls=0)
    roles = table["role"].map({"tested": "investigation", "control": "negative_control"})
    columns = {"id": table["id"], "role": roles, "cnt.127C": table["statistic"], "trt.129C": 0}
    columns |= {"cnt.2.127N": table["statistic"], "trt.2.128C": 0}
    pd.DataFrame(columns).to_csv(folder / "protein.tsv", sep="\t", index=False)


def _write_wide_tables(folder):
    rng = np.random.default_rng(0)
    drugs = pd.Categorical((["DMSO"] * 8 + DRUGS) * 3, ["DMSO", *DRUGS])
    effects = rng.choice([-2, 0, 2], (17, 200), p=[0.04, 0.92, 0.04])[drugs.codes]
    effects[drugs == "DMSO"] = 0
    wells = pd.DataFrame({"drug": drugs, "dose": 10}).rename(index="well{}".format)
    wells.to_csv(folder / "samples.csv", index_label="well")
    counts = pd.DataFrame(rng.poisson(300 * 2.0**effects), wells.index).add_prefix("gene")
    counts.T.to_csv(folder / "counts.csv.gz", index_label="gene")
    sets = [[f"pathway{n}", "simulated", *counts.columns[effects[8 + n] > 0]] for n in range(8)]
    (folder / "sets.gmt").write_text("".join("\t".join(line) + "\n" for line in sets))

    profiles = pd.DataFrame(rng.normal(4 * effects)).add_prefix("Cells_")
    labels = {"Metadata_Plate": np.repeat([1, 2, 3], 24), "Metadata_Compound": drugs}
    profiles.assign(**labels).to_csv(folder / "wells.csv.gz", index=False)

    growth = np.repeat(np.where(np.arange(400) < 40, 0.1, 1), 4)
    guides = {"Gene": np.repeat([f"gene{n}" for n in range(400)], 4)}
    guides["plasmid"] = rng.poisson(500, 1600)
    guides |= {f"day21_{n}": rng.poisson(500 * growth) for n in (1, 2)}
    guides = pd.DataFrame(guides).rename(index="sg{}".format)
    guides.to_csv(folder / "library.count.txt", sep="\t", index_label="sgRNA")


def _write_series(folder):
    """Doses of a drug that raises 20 genes, but only in the wild type."""
    rng = np.random.default_rng(0)
    levels = {"genotype": ["WT", "KO"], "dose": [0, 1, 10, 100], "sex": list("FMFM")}
    samples = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    samples["drug"] = np.where(samples["dose"] > 0, DRUGS[0], "DMSO")
    samples["age"] = rng.integers(8, 20, len(samples))
    samples = samples.rename(index="sample{}".format)
    samples.to_csv(folder / "series_samples.csv", index_label="sample")
    response = np.log10(1 + samples["dose"]) * (samples["genotype"] == "WT")
    means = 300 * 2 ** np.outer(np.arange(200) < 20, response)
    counts = pd.DataFrame(rng.poisson(means), columns=samples.index).rename(index="gene{}".format)
    counts.to_csv(folder / "series.csv", index_label="gene")


def _write_high_moi(folder):
    high_moi_screen(effects=[(f"G{n}_", n, -2) for n in range(10)]).write_h5ad(folder / "moi.h5ad")
    pairs = [(f"G{target}", f"G{target + step}") for target in range(20) for step in range(5)]
    pd.DataFrame(pairs, columns=["target", "gene"]).to_csv(folder / "pairs.csv", index=False)


def _bytes(names):
    return np.array(list(names), dtype="S")
