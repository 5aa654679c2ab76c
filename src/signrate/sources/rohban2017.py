"""Rohban 2017: L1000 z-scores of genes overexpressed in U2OS cells, on three plates."""

from collections.abc import Mapping
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

from signrate.sources.checks import expect
from signrate.sources.r_files import labels, read_r

_ANNOTATIONS = (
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


def prepare(
    files: Mapping[str, Path], output: Path, *, threads: int = 1, published: bool = True
) -> None:
    """Write the z-scores of wells x landmark genes; ``replicate`` is X1, X2 or X3."""
    path = files["TA.OE005_U2OS_72H_ZSPCQNORM_n1092x978.rds"]
    gct = read_r(path)
    scores = np.ascontiguousarray(np.asarray(gct.mat).T, dtype=np.float32)
    if published:
        expect(path, {"the shape": scores.shape}, {"the shape": (1092, 978)})
    wells = gct.cdesc.set_index("id").loc[gct.cid]
    probes = gct.rdesc.set_index("id").loc[gct.rid]
    obs = pd.DataFrame({name: labels(wells[name]) for name in _ANNOTATIONS}, index=gct.cid.tolist())
    obs.insert(0, "replicate", labels(wells["det_plate"].str.extract(r"_(X\d+)")[0]))
    var = pd.DataFrame(
        {"probe_id": gct.rid.tolist(), "entrez_id": probes["pr_gene_id"].to_numpy(np.int64)},
        index=[str(symbol) for symbol in probes["pr_gene_symbol"]],
    )
    ad.AnnData(scores, obs, var).write_h5ad(output)
