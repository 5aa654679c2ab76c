"""The small example data sets that are published as R files."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from signrate.errors import InputError

_ROHBAN_LABELS = (
    "det_plate",
    "det_well",
    "bead_batch",
    "pert_id",
    "pert_type",
    "pert_mfc_desc",
    "x_genesymbol_mutation",
    "cell_id",
    "pert_itime",
)


def papalexi2021(files: Mapping[str, Path], output: Path) -> None:
    """Write counts from CRISPR knockouts, giving each cell its most abundant guide.

    The genes hold under 2% of a cell's UMIs, so normalise by the column ``total_umis``.
    """
    path = files["lowmoi_example_data.rda"]
    covariates_path = files["covariate_data_frame_lowmoi.rda"]
    screen, covariates = _read_r(path), _read_r(covariates_path)
    counts = _cell_counts(screen["response_matrix"])
    # Neither file has barcodes, so the replicate labels are the only check on the order of cells.
    if list(covariates["bio_rep"]) != list(screen["extra_covariates"]["bio_rep"]):
        raise InputError(f"{covariates_path}: the cells are not those of {path}.")

    guide_counts = _cell_counts(screen["grna_matrix"]).toarray()
    guides = screen["grna_matrix"].Dimnames[0][guide_counts.argmax(axis=1)]
    targets = screen["grna_target_data_frame"].set_index("grna_id")["grna_target"]
    guide_umis = guide_counts.max(axis=1)
    obs = pd.DataFrame(
        {
            "replicate": _labels(covariates["bio_rep"]),
            "perturbation": _labels(targets.loc[guides]),
            "guide": _labels(guides),
            "guide_umis": guide_umis,
            "guide_fraction": (guide_umis / guide_counts.sum(axis=1)).astype(np.float32),
            "total_umis": covariates["response_n_umis"].to_numpy(np.int32),
            "n_genes": covariates["response_n_nonzero"].to_numpy(np.int32),
            "mito_fraction": covariates["p_mito"].to_numpy(np.float32),
        },
        index=_cell_names(len(guides)),
    )
    var = pd.DataFrame(index=screen["response_matrix"].Dimnames[0].tolist())
    ad.AnnData(counts, obs, var).write_h5ad(output)


def rohban2017(files: Mapping[str, Path], output: Path) -> None:
    """Write the L1000 z-scores of wells x landmark genes; ``replicate`` is X1, X2 or X3."""
    path = files["TA.OE005_U2OS_72H_ZSPCQNORM_n1092x978.rds"]
    gct = _read_r(path)
    scores = np.ascontiguousarray(np.asarray(gct.mat).T, dtype=np.float32)
    wells = gct.cdesc.set_index("id").loc[gct.cid]
    probes = gct.rdesc.set_index("id").loc[gct.rid]
    obs = pd.DataFrame(
        {name: _labels(wells[name]) for name in _ROHBAN_LABELS}, index=gct.cid.tolist()
    )
    obs.insert(0, "replicate", _labels(wells["det_plate"].str.extract(r"_(X\d+)")[0]))
    var = pd.DataFrame(
        {"probe_id": gct.rid.tolist(), "entrez_id": probes["pr_gene_id"].to_numpy(np.int64)},
        index=[str(symbol) for symbol in probes["pr_gene_symbol"]],
    )
    ad.AnnData(scores, obs, var).write_h5ad(output)


def zhao2021(files: Mapping[str, Path], output: Path) -> None:
    """Write counts from tumour slices: ``patient_id`` is the replicate, ``sample_id`` the slice."""
    path = files["glioblastoma_example_data.rda"]
    experiment = _read_r(path)
    counts = _cell_counts(experiment.assays.data.listData["counts"])
    cells, genes = experiment.colData.listData, experiment.rowRanges.elementMetadata.listData
    obs = pd.DataFrame(
        {name: _labels(cells[name]) for name in ("patient_id", "condition", "sample_id")},
        index=_cell_names(counts.shape[0]),
    )
    var = pd.DataFrame({"symbol": genes["symbol"].tolist()}, index=genes["gene_id"].tolist())
    ad.AnnData(counts, obs, var).write_h5ad(output)


def shuster2022(files: Mapping[str, Path], output: Path) -> None:
    """Write a Parquet table with a row per protein of the Purkinje cells' surface proteome.

    The file has no protein names, so ``row`` numbers them from 1. ``role`` is ``investigation``
    (plasma membrane), ``negative_control`` (inside the cell) or ``unannotated``. The channels are
    on a log scale, and a negative ``logTMTRatio`` means enriched.
    """
    path = files["protein.rds"]
    table = pd.DataFrame({str(name): values for name, values in _read_r(path).items()})
    flags = [table["TP"], table["FP"]]
    table.insert(0, "role", np.select(flags, ["investigation", "negative_control"], "unannotated"))
    table.insert(0, "row", np.arange(1, len(table) + 1))
    table.to_parquet(output, index=False)


def _read_r(path: Path) -> Any:
    """Return the object in an .rds file, or the one that an .rda file is named after."""
    import rdata

    with warnings.catch_warnings():
        # Classes that rdata does not know come back as their slots, which is all that is needed.
        warnings.filterwarnings("ignore", "Missing constructor|Unknown")
        try:
            return (
                rdata.read_rds(path) if path.suffix == ".rds" else rdata.read_rda(path)[path.stem]
            )
        except (KeyError, NotImplementedError, OSError, EOFError, ValueError) as error:
            raise InputError(f"{path}: this is not the expected R file: {error!r}") from None


def _cell_counts(matrix: Any) -> sparse.csr_matrix:
    """Turn a genes x cells dgCMatrix or dgTMatrix into int32 counts of cells x genes."""
    counts, shape = matrix.x.astype(np.int32), tuple(matrix.Dim[::-1])
    if hasattr(matrix, "p"):
        return sparse.csr_matrix((counts, matrix.i, matrix.p), shape)
    return sparse.csr_matrix((counts, (matrix.j, matrix.i)), shape)


def _labels(values: Any) -> pd.Categorical:
    """Turn R text or a factor into categories, in alphabetical order and all in use."""
    return pd.Categorical(np.asarray(values, dtype=str).tolist())


def _cell_names(count: int) -> list[str]:
    """Number the cells from 1, for sources whose barcodes are absent or repeat."""
    return [f"cell_{n:0{len(str(count))}}" for n in range(1, count + 1)]
