"""Which perturbations resemble one another?

Within a replicate, perturbations share the noise of their controls and their plate, which passes
for a likeness. So one's profile is only ever compared with the other's in a different replicate.
"""

import numpy as np
import pandas as pd

from signrate.stats.curve import ratio
from signrate.store.scores import Scores

_NEIGHBOURS, _LEAST_GENES = 5, 10
# These bound the time, so that it grows no faster than the screen.
_MOST_GENES, _MOST_CANDIDATES, _ROWS_TO_CHOOSE_GENES = 1_000, 2_000, 500
_LARGEST = 1e6


def neighbours(scores: Scores) -> pd.DataFrame:
    """List the perturbations most like each one, leaving out its own other doses.

    `similarity` is the correlation of two mean profiles, with their covariance taken only from
    pairs of different replicates. The table is empty with under ten genes.
    """
    if len(scores.genes) < _LEAST_GENES:
        rows = others = ranks = np.zeros(0, int)
        similarity = np.zeros(0, np.float32)
    else:
        rows, others, ranks, similarity = _nearest(scores)
    names = pd.Categorical(scores.names)
    return pd.DataFrame(
        {
            "perturbation": names[rows],
            "neighbour": names[others],
            "rank": ranks + 1,
            "similarity": similarity,
        }
    )


def _nearest(scores: Scores) -> tuple[np.ndarray, ...]:
    genes = _telling_genes(scores)
    profiles = _profiles(np.array([scores.z[number][:, genes] for number in scores.used]))
    present, total = np.asarray(profiles.any(axis=2), np.float32), profiles.sum(axis=0)
    # A perturbation whose own replicates do not agree cannot be much like another.
    repeating = (total**2).sum(axis=1) - present.sum(axis=0)
    candidates = _largest(repeating, _MOST_CANDIDATES)

    # All pairs of replicates, less those of a replicate with itself.
    similarity = total @ total[candidates].T
    for own in profiles:
        similarity -= own @ own[candidates].T
    similarity /= np.maximum((present.sum(axis=0) - present).T @ present[:, candidates], 1)
    lengths = np.linalg.norm(total, axis=1) / np.maximum(present.sum(axis=0), 1)
    lengths[lengths == 0] = 1
    similarity /= lengths[:, None]
    similarity /= lengths[candidates]
    treatments = pd.factorize(scores.perturbations.iloc[:, 0])[0]
    similarity[treatments[:, None] == treatments[candidates]] = 0

    best = np.argsort(-similarity, axis=1)[:, :_NEIGHBOURS]
    values = np.take_along_axis(similarity, best, axis=1).clip(max=1)
    rows, ranks = np.nonzero(values > 1e-6)
    return rows, candidates[best[rows, ranks]], ranks, values[rows, ranks]


def _telling_genes(scores: Scores) -> np.ndarray:
    """Choose the genes with the largest scores, in an even sample of the perturbations.

    Choosing those that repeat best would pick the genes whose controls happened to agree.
    """
    rows = slice(None, None, -(-len(scores.names) // _ROWS_TO_CHOOSE_GENES))
    sample = _profiles(scores.z[scores.used, rows])
    return _largest((sample**2).sum(axis=(0, 1)), _MOST_GENES)


def _own_noise(z: np.ndarray) -> np.ndarray:
    """Measure each gene's noise anew, by differences in which the controls cancel.

    A scale that came from few controls favours the genes where they happened to agree.
    """
    differences = pd.DataFrame(z[0] - z[1])
    sizes = (differences - differences.median()).abs()
    usual = np.nan_to_num(sizes.mean().median()) or 1.0
    return ((sizes.sum() + usual) / (sizes.count() + 1)).to_numpy(z.dtype)


def _profiles(z: np.ndarray) -> np.ndarray:
    """Centre and scale each row, so that products are correlations. What is missing becomes 0."""
    known, values = ~np.isnan(z), z.clip(-_LARGEST, _LARGEST)
    values = np.nan_to_num(values / _own_noise(values), copy=False)
    values -= known * ratio(values.sum(axis=2), known.sum(axis=2), 0.0).astype(z.dtype)[..., None]
    lengths = np.linalg.norm(values, axis=2, keepdims=True)
    return values / np.where(lengths > 0, lengths, 1)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(-values, kind="stable")[:count])
