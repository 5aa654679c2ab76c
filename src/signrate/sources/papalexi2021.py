"""Papalexi 2021: CRISPR knockouts in THP-1 cells, as counts of 299 genes in three replicates."""

from collections.abc import Mapping
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

from signrate.errors import InputError
from signrate.sources.checks import expect
from signrate.sources.r_files import cell_counts, cell_names, labels, read_r


def prepare(
    files: Mapping[str, Path], output: Path, *, threads: int = 1, published: bool = True
) -> None:
    """Write the counts, giving each cell its most abundant guide.

    The genes hold under 2% of a cell's UMIs, so normalise by the column ``total_umis``.
    """
    path, covariates_path = (
        files["lowmoi_example_data.rda"],
        files["covariate_data_frame_lowmoi.rda"],
    )
    screen, covariates = read_r(path), read_r(covariates_path)
    counts = cell_counts(screen["response_matrix"])
    if published:
        found = {"the shape": counts.shape, "the total count": counts.sum()}
        expect(path, found, {"the shape": (20_729, 299), "the total count": 4_299_765})
    # Neither file has barcodes, so the replicate labels are the only check on the order of cells.
    if list(covariates["bio_rep"]) != list(screen["extra_covariates"]["bio_rep"]):
        raise InputError(f"{covariates_path}: the cells are not those of {path}.")

    guide_counts = cell_counts(screen["grna_matrix"]).toarray()
    guides = screen["grna_matrix"].Dimnames[0][guide_counts.argmax(axis=1)]
    targets = screen["grna_target_data_frame"].set_index("grna_id")["grna_target"]
    guide_umis = guide_counts.max(axis=1)
    obs = pd.DataFrame(
        {
            "replicate": labels(covariates["bio_rep"]),
            "perturbation": labels(targets.loc[guides]),
            "guide": labels(guides),
            "guide_umis": guide_umis,
            "guide_fraction": (guide_umis / guide_counts.sum(axis=1)).astype(np.float32),
            "total_umis": covariates["response_n_umis"].to_numpy(np.int32),
            "n_genes": covariates["response_n_nonzero"].to_numpy(np.int32),
            "mito_fraction": covariates["p_mito"].to_numpy(np.float32),
        },
        index=cell_names(len(guides)),
    )
    var = pd.DataFrame(index=screen["response_matrix"].Dimnames[0].tolist())
    ad.AnnData(counts, obs, var).write_h5ad(output)
