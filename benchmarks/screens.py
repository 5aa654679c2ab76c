"""Simulated count matrices of a chosen shape, made quickly. They hold no effects."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse


def counts(cells: int, genes: int, depth: float, seed: int = 0) -> sparse.csr_matrix:
    """Draw overdispersed counts with lognormal gene means and cell depths."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1.5, genes)
    shares = (shares / shares.sum()).astype(np.float32)
    blocks = []
    for start in range(0, cells, 2000):
        depths = depth * rng.lognormal(-0.1, 0.45, (min(2000, cells - start), 1))
        noise = rng.standard_gamma(3, (len(depths), genes), np.float32) / 3
        blocks.append(sparse.csr_matrix(rng.poisson(depths * shares * noise).astype(np.float32)))
    return sparse.vstack(blocks, format="csr")


def labels(cells: int, groups: int, controls: float = 0.05, seed: int = 0) -> pd.DataFrame:
    """Assign cells at random to `groups` targets or the control, and to two replicates."""
    rng = np.random.default_rng(seed)
    codes = np.where(rng.random(cells) < controls, 0, rng.integers(1, groups + 1, cells))
    names = ["control", *(f"target{number}" for number in range(groups))]
    return pd.DataFrame(
        {
            "target": pd.Categorical.from_codes(codes, names).remove_unused_categories(),
            "replicate": pd.Categorical.from_codes(rng.integers(0, 2, cells), ["A", "B"]),
        },
        index=np.arange(cells).astype(str),
    )


def screen(matrix: object, obs: pd.DataFrame) -> ad.AnnData:
    """Wrap a matrix and its labels."""
    return ad.AnnData(matrix, obs=obs)
