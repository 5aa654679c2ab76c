"""Real cells in which nothing differs, to plant effects into."""

from functools import cache

import anndata as ad
import numpy as np


@cache
def _controls(mirror):
    screen = ad.read_h5ad(mirror / "papalexi2021" / "papalexi2021.h5ad")
    return screen[screen.obs["perturbation"] == "non-targeting"].X.toarray().astype(int)


def control_cells(mirror, count, seed=0):
    """Draw the counts of Papalexi's control cells, each at most once."""
    return np.random.default_rng(seed).choice(_controls(mirror), count, replace=False)


def thinned(counts, changes, seed=0):
    """Apply log2 fold changes of zero or less by dropping molecules, which keeps the noise real."""
    return np.random.default_rng(seed).binomial(counts, 2.0**changes)
