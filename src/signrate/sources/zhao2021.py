"""Zhao 2021: glioblastoma slices of five patients, with and without panobinostat."""

from collections.abc import Mapping
from pathlib import Path

import anndata as ad
import pandas as pd

from signrate.sources.checks import expect
from signrate.sources.r_files import cell_counts, cell_names, labels, read_r


def prepare(
    files: Mapping[str, Path], output: Path, *, threads: int = 1, published: bool = True
) -> None:
    """Write the counts of 300 genes; ``patient_id`` is the replicate, ``sample_id`` the slice."""
    path = files["glioblastoma_example_data.rda"]
    experiment = read_r(path)
    counts = cell_counts(experiment.assays.data.listData["counts"])
    if published:
        found = {"the shape": counts.shape, "the total count": counts.sum()}
        expect(path, found, {"the shape": (5000, 300), "the total count": 5_981_290})
    cells, genes = experiment.colData.listData, experiment.rowRanges.elementMetadata.listData
    obs = pd.DataFrame(
        {name: labels(cells[name]) for name in ("patient_id", "condition", "sample_id")},
        index=cell_names(counts.shape[0]),
    )
    var = pd.DataFrame({"symbol": genes["symbol"].tolist()}, index=genes["gene_id"].tolist())
    ad.AnnData(counts, obs, var).write_h5ad(output)
