"""Measure how noisy each gene, perturbation and unit is, and collect the negative controls.

A negative control is a unit's score that the pair's other units contradict. Noise is contradicted
half of the time, whatever its size, and a real effect seldom is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from signrate.hits.decoys import repeating_variance
from signrate.hits.evidence import by_block
from signrate.hits.kernels import BIN_EDGES, add_scatter, survey_rows
from signrate.stats.noise import as_normal, moderate
from signrate.store.evidence import Evidence
from signrate.store.hits import Layer

_MOST_DEGREES = 1000.0
_PRIOR_CONTROLS = 30  # A unit is taken to be typical until it has more negative controls than this.
_MEDIAN_SIZE = 0.6745  # Of a standard normal score.
_TAIL_POWER = 3.0  # Beyond the last negative control, a tail falls as this power of the size.


class GeneNoise(NamedTuple):
    """Each gene's spread, its degrees of freedom, and the variance that repeats in its decoys.

    That variance is relative to the square of the spread.
    """

    spread: np.ndarray
    degrees: np.ndarray
    repeating: np.ndarray


class RowNoise(NamedTuple):
    """What one pass over the scores shows, once they are divided by their gene's spread.

    Attributes
    ----------
    controls
        The negative controls, counted in bins of their size: downward, and upward.
    disagreement
        For each row, how many times more its units differ than is usual; at least 1.
    excess
        For each row, how many times larger its typical t is than noise gives; at least 1.
    unit_spread
        By unit and row, the same for the size of its negative controls.
    unit_scale
        What each unit had been divided by.
    """

    controls: np.ndarray
    disagreement: np.ndarray
    excess: np.ndarray
    unit_spread: np.ndarray
    unit_scale: np.ndarray


def gene_noise(evidence: Evidence, threads: int | None) -> GeneNoise:
    """Pool the differences between units over all perturbations, and moderate them over genes."""
    n_genes = evidence.shape[1]
    level = np.full(n_genes, np.nan) if evidence.level is None else evidence.level
    residuals = np.zeros((0, n_genes)) if evidence.residuals is None else evidence.residuals
    further = np.nansum(np.square(residuals), axis=0, dtype=float)

    def pooled(usual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        real, decoys = (
            by_block(lambda _, values: add_scatter(values, usual), units, threads)
            for units in (evidence.units, evidence.matched_decoys)
        )
        squares, degrees = real + decoys
        degrees = degrees + evidence.residual_degrees
        # A few degrees of freedom cannot show that the genes are all much alike.
        most_prior = 4 * np.median(degrees[degrees > 0]) if (degrees > 0).any() else 1.0
        return moderate(squares + further, degrees, level, float(most_prior))

    # The second round keeps a few wild perturbations from setting every gene's scale.
    variance, degrees = pooled(pooled(np.full(n_genes, np.inf))[0])
    if evidence.modelled or evidence.sampled:
        variance = np.fmax(variance, 1)
    if evidence.modelled:
        # Only the part beyond the model's variance was estimated.
        degrees = np.minimum(degrees / np.maximum(1 - 1 / variance, 1e-6) ** 2, _MOST_DEGREES)
    spread = np.sqrt(np.where(variance > 0, variance, np.nan))
    repeating = repeating_variance(evidence.matched_decoys / spread)
    return GeneNoise(*(own.astype(np.float32) for own in (spread, degrees, repeating)))


def row_noise(
    units: Sequence[Layer] | np.ndarray,
    genes: GeneNoise,
    threads: int | None,
    unit_scale: np.ndarray | None = None,
) -> RowNoise:
    """Survey the scores, each divided by its gene's spread and by `unit_scale[unit, row]`."""
    scale = np.ones((len(units), len(units[0]))) if unit_scale is None else unit_scale
    scatter, typical = np.ones((2, scale.shape[1]))
    squares, counts = np.zeros((2, *scale.shape))

    def survey(rows: slice, values: np.ndarray) -> np.ndarray:
        controls, scatter[rows], typical[rows], squares[:, rows], counts[:, rows] = survey_rows(
            values, genes.spread, np.ascontiguousarray(scale[:, rows])
        )
        return controls

    controls = by_block(survey, units, threads)
    disagreement = np.sqrt(np.fmax(scatter, 1))
    degrees = max(float(np.median(genes.degrees)), 1)
    excess = np.fmax(as_normal(typical / disagreement, degrees) / _MEDIAN_SIZE, 1)
    usual = controls.sum(axis=0) @ np.minimum(BIN_EDGES, 5) ** 2 / max(controls.sum(), 1) or 1.0
    variance = (squares / usual + _PRIOR_CONTROLS) / (counts + _PRIOR_CONTROLS)
    return RowNoise(controls, disagreement, excess, np.sqrt(np.maximum(variance, 1)), scale)


def rank_scores(controls: np.ndarray) -> np.ndarray:
    """Give each of `BIN_EDGES` its normal score among the negative controls of each sign."""
    as_large = np.cumsum(controls[:, ::-1], axis=1)[:, ::-1]
    last = np.maximum(BIN_EDGES[np.count_nonzero(as_large, axis=1)], 1.0)[:, None]
    beyond = (last / np.maximum(BIN_EDGES, last)) ** _TAIL_POWER
    p = (as_large + beyond / 2) / (as_large[:, :1] + 0.5)
    return -ndtri(p / 2).astype(np.float32)
