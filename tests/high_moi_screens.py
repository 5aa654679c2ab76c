"""Simulate screens whose cells each hold many guides."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse


def high_moi_screen(cells=3000, targets=20, genes=60, moi=5, effects=(), seed=0):
    """Return counts of genes and guides, laid out as Cell Ranger does.

    Each target has two guides, and there are ten control guides. Cells with more guides are deeper
    and differ in state; batches differ in both, and in their guides. `effects` holds triples of
    the start of some guides' names, a gene's number and a log2 fold change.
    """
    rng = np.random.default_rng(seed)
    names = [f"G{target}_{guide}" for target in range(targets) for guide in (1, 2)]
    names = pd.Index([*names, *(f"NTC_{number}" for number in range(10))])
    state, batch = rng.normal(size=cells), rng.integers(2, size=cells)
    shares = rng.dirichlet(np.full(len(names), 8), 2)[batch]
    held = rng.poisson(moi * np.exp(0.5 * state)[:, None] * shares) > 0
    logs = rng.normal(-0.5, 1.5, genes) + np.outer(state, rng.normal(0, 0.3, genes))
    logs += rng.normal(0, 0.3, (2, genes))[batch]
    logs += (0.3 * state + 0.3 * batch + rng.normal(0, 0.3, cells))[:, None]
    for start, gene, effect in effects:
        logs[held[:, names.str.startswith(start)].any(axis=1), gene] += effect * np.log(2)
    counts = rng.poisson(np.exp(logs) * rng.gamma(5, 1 / 5, logs.shape))
    umis = held * rng.integers(5, 40, held.shape) + (rng.random(held.shape) < 0.02)
    symbols = [f"G{number}" for number in range(genes)]
    of_guides = names.str.split("_").str[0].str.replace("NTC", "non-targeting")
    var = {
        "symbol": [*symbols, *names],
        "feature_types": ["Gene Expression"] * genes + ["CRISPR Guide Capture"] * len(names),
        "target_gene_name": [""] * genes + list(of_guides),
    }
    return ad.AnnData(
        sparse.csr_matrix(np.hstack([counts, umis]), dtype=np.int32),
        pd.DataFrame({"batch": np.take(["A", "B"], batch)}).rename(index="cell{}".format),
        pd.DataFrame(var, [*(f"ENSG{number:011}" for number in range(genes)), *names]),
        uns={"simulated": True},
    )
