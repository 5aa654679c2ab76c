"""Simulated screens without effects, made from a table of labels."""

import anndata as ad
import numpy as np
import pandas as pd

import signrate as sr
from signrate.io import open_screen
from signrate.scoring import pipeline

GENES = 80
DRUGS = {"perturbation": "drug", "control": "DMSO"}


def sheet(drugs=1, each=3, controls=3):
    """Label `each` row of each drug and the controls, and number them in `turn`."""
    names = [*np.repeat([f"d{number}" for number in range(drugs)], each), *["DMSO"] * controls]
    obs = pd.DataFrame({"drug": names})
    return obs, obs.groupby("drug").cumcount().to_numpy()


def offsets(rng, labels, size):
    """Give the rows that share a label one shift of each gene."""
    codes = pd.factorize(np.asarray(labels))[0]
    return rng.normal(0, size, (codes.max() + 1, GENES))[codes]


def measure(obs, kind, shifts=0, seed=0):
    """Draw values whose noise is 0.1, on the scale of natural logs and of `shifts`."""
    rng = np.random.default_rng([seed, 1])
    logs = shifts + rng.normal(0, 0.1, (len(obs), GENES))
    if kind in ("bulk", "counts"):
        level = 7 if kind == "bulk" else 0.5
        values = rng.poisson(np.exp(logs + rng.normal(level, 0.5, GENES))).astype(np.int32)
    else:
        values = 10 * logs
    return ad.AnnData(values, obs.set_axis([f"s{number}" for number in range(len(obs))]))


def design_of(data, kind="bulk", **settings):
    """Make every check that comes before scoring, and return the design."""
    data = measure(data, kind) if isinstance(data, pd.DataFrame) else data
    settings = sr.Settings.read(DRUGS | {"kind": kind} | settings)
    return pipeline.plan(open_screen(data, settings), settings).design


def analyze(data, kind="bulk", **settings):
    return sr.analyze(data, kind=kind, **DRUGS | settings)
