"""The truth behind a stand-in, and the invented genes and effects that all of them share."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from isal import igzip_threaded


@dataclass(frozen=True)
class Planted:
    """What a source's reader should recover with its default options.

    Attributes
    ----------
    obs, var
        The labels of each row and gene, by id, and the `total` of its values.
    effects
        The signed effect of each drug or target (rows) on each gene (columns); 0 for none.
    """

    obs: pd.DataFrame
    var: pd.DataFrame
    effects: pd.DataFrame


def symbols(ranks: np.ndarray) -> np.ndarray:
    """Name genes by their rank in expression, so that the sources share their commonest ones."""
    return np.array([f"SIM{rank + 1}" for rank in ranks], dtype=object)


def sparse_effects(
    rng: np.random.Generator, perturbations: int, genes: int, *, share: float, spread: float
) -> np.ndarray:
    """Draw effects of about unit size, on a log-normal share of the genes with median `share`."""
    reach = np.minimum(rng.lognormal(np.log(share), spread, (perturbations, 1)), 0.8)
    shape = (perturbations, genes)
    size = rng.standard_normal(shape, np.float32)
    return np.where(rng.random(shape, np.float32) < reach, size, np.float32(0))


def dose_response(dose: np.ndarray, half_dose: np.ndarray) -> np.ndarray:
    """The share of a drug's full effect that a dose has."""
    return dose / (dose + half_dose)


def gzipped(path: Path, threads: int = 1) -> IO[bytes]:
    """Open a gzip file for writing."""
    return igzip_threaded.open(path, "wb", compresslevel=2, threads=threads)


def barcodes(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw distinct cell barcodes, sorted, from a pool small enough that samples share some."""
    numbers = np.sort(rng.choice(20 * count, count, replace=False))
    bases = (numbers[:, None] >> np.arange(30, -1, -2)) & 3
    return np.array(list("ACGT"))[bases].view("U16").ravel().astype(object)
