"""Small simulated screens and an independent rank test, for the tests."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import stats

SMALL = {"perturbations": 12, "genes": 60, "cells": 30, "control_cells": 480, "plates": 2}
SETTINGS = {"perturbation": "perturbation", "control": "control", "strata": "plate", "unit": "well"}


def cells(values, **columns):
    """Wrap a matrix and its label columns."""
    obs = pd.DataFrame(columns, index=range(values.shape[0]))
    return ad.AnnData(values, obs=obs.set_axis(obs.index.astype(str)))


def random_screen(seed=0, n_cells=240, n_genes=40):
    """Counts with an all-zero gene and a 95%-zero gene, two replicates and two plates."""
    rng = np.random.default_rng(seed)
    values = rng.poisson(rng.lognormal(-0.3, 1, n_genes), (n_cells, n_genes))
    values[:, 0], values[:, 1], values[:, 2] = 0, rng.random(n_cells) < 0.05, values[:, 2] + 1
    return cells(
        values.astype(np.int32),
        target=rng.choice(["a", "b", "c", "ctrl"], n_cells),
        donor=rng.choice(["D1", "D2"], n_cells),
        plate=rng.choice(["p1", "p2"], n_cells),
    )


def scipy_z(strata, tie_correct=False):
    """Combine (treated, control) pairs of arrays by van Elteren's weights, through SciPy."""
    excess = variance = 0
    for treated, control in strata:
        n1, n0 = len(treated), len(control)
        u = stats.mannwhitneyu(treated, control, method="asymptotic").statistic
        ranks = stats.rankdata(np.vstack([treated, control]), axis=0)
        shrink = np.array([stats.tiecorrect(gene) for gene in ranks.T]) if tie_correct else 1
        excess = excess + (u - n1 * n0 / 2) / (n1 + n0 + 1)
        variance = variance + shrink * n1 * n0 / (12 * (n1 + n0 + 1))
    return np.divide(excess, np.sqrt(variance), out=np.zeros_like(excess), where=variance > 0)
