"""Check both intervals on synthetic replicates of real scores: the paper's Figure 3."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from signrate.errors import InputError
from signrate.kernels import in_threads
from signrate.stats import inputs
from signrate.stats.counting import count_blocks
from signrate.stats.curve import ratio, rsr_curve_from_votes
from signrate.stats.intervals import METHODS, Interval, block_intervals, error_of
from signrate.stats.thresholds import default_thresholds

_THRESHOLDS = 60
_QUADRATURE_NODES = 8


@dataclass(frozen=True, eq=False, repr=False)
class CoverageStudy:
    """The outcome of `coverage_study`.

    Attributes
    ----------
    thresholds, discoveries, median_discoveries, rsr
        The cuts, what passes each, and the model's true RSR (NaN without discoveries).
    potency
        Each row's chance of working in a replicate: the paper's U.
    rsp
        The estimates, with a row per replicate and a column per threshold.
    bands
        For each method, the limits in the shape of `rsp`.
    """

    thresholds: np.ndarray
    discoveries: np.ndarray
    median_discoveries: np.ndarray
    rsr: np.ndarray
    potency: np.ndarray
    rsp: np.ndarray
    bands: dict[str, Interval]

    def __repr__(self) -> str:
        return f"CoverageStudy({len(self.rsp):,} replicates, {len(self.thresholds):,} thresholds)"

    @property
    def summary(self) -> pd.DataFrame:
        """A row per method, over the thresholds that have discoveries.

        ``pointwise_coverage`` is the share of intervals that cover, and ``worst_coverage`` that
        share at the worst threshold. ``bands_covering`` counts the replicates whose band covers
        at every threshold, and ``band_coverage`` is their share.
        """
        rows = []
        some = self.discoveries > 0
        for method, (low, high) in self.bands.items():
            covered = ((low <= self.rsr) & (self.rsr <= high))[:, some]
            rows.append(
                {
                    "method": method,
                    "replicates": len(covered),
                    "pointwise_coverage": covered.mean(),
                    "worst_coverage": covered.mean(axis=0).min(),
                    "bands_covering": covered.all(axis=1).sum(),
                    "band_coverage": covered.all(axis=1).mean(),
                    "mean_width": (high - low)[:, some].mean(),
                }
            )
        return pd.DataFrame(rows)

    def to_frame(self) -> pd.DataFrame:
        """Return a row per method, replicate and threshold."""
        replicate, cut = np.indices(self.rsp.shape).reshape(2, -1)
        tables = [
            pd.DataFrame(
                {
                    "method": method,
                    "replicate": replicate,
                    "threshold": self.thresholds[cut],
                    "discoveries": self.discoveries[cut],
                    "median_discoveries": self.median_discoveries[cut],
                    "rsr": self.rsr[cut],
                    "rsp": self.rsp.ravel(),
                    "rsp_low": low.ravel(),
                    "rsp_high": high.ravel(),
                }
            )
            for method, (low, high) in self.bands.items()
        ]
        return pd.concat(tables, ignore_index=True)


def coverage_study(
    scores: ArrayLike,
    *,
    replicates: int = 100,
    thresholds: ArrayLike | None = None,
    confidence_level: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
) -> CoverageStudy:
    """Validate `scores` against synthetic replicates of themselves, whose true RSR is known.

    Row d of a replicate is ``F_d z + S_d noise + W_d``. The noise and the batch effect W are
    standard normal, S is uniform on [0.5, 1.5], and F is 1 with probability ``U_d``, else 0.
    U is uniform and drawn once for all replicates. A discovery then agrees with probability
    ``U_d E[Phi(abs(z) / sqrt(S^2 + 1))] + (1 - U_d) / 2``, which quadrature gives.

    Parameters
    ----------
    scores
        Training z-scores, a row per perturbation. NaN is never a discovery.
    replicates, thresholds, confidence_level
        How many replicates to draw, where to cut, and the level of the two-sided bands.
    seed, threads
        The result depends on the seed but not on the number of threads.
    """
    if replicates < 1:
        raise InputError(f"replicates must be at least 1, not {replicates}")
    error = error_of(confidence_level, None)
    train = np.ascontiguousarray(np.atleast_2d(inputs.as_floats(scores, "scores")))
    cuts = default_thresholds(train, _THRESHOLDS) if thresholds is None else thresholds
    once, *streams = np.random.default_rng(seed).spawn(replicates + 1)
    potency = once.random(len(train))
    truth = rsr_curve_from_votes(train, _expected_signs(train, potency), thresholds=cuts)
    if not truth.discoveries.any():
        raise InputError("scores has no discoveries at any threshold, so there is nothing to cover")

    def validate(rng: np.random.Generator) -> np.ndarray:
        validation = _replicate(train, potency, rng)
        return count_blocks(
            train, validation, truth.row_blocks, truth.thresholds, averaged=False, threads=1
        ).block_agreements

    agreements = np.stack(in_threads(validate, streams, threads, "Drawing replicates"))
    found = truth.block_discoveries
    return CoverageStudy(
        thresholds=truth.thresholds,
        discoveries=truth.discoveries,
        median_discoveries=truth.median_discoveries,
        rsr=ratio(truth.agreements, truth.discoveries),
        potency=potency,
        rsp=ratio(agreements.sum(axis=-1, dtype=float), truth.discoveries),
        bands={
            name: block_intervals(agreements, found, error, name, "two-sided") for name in METHODS
        },
    )


def _expected_signs(train: np.ndarray, potency: np.ndarray) -> np.ndarray:
    """The mean sign of a synthetic score. A row that fails to work has mean sign zero."""
    from scipy.special import erf

    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODES)
    signs = np.zeros_like(train)
    for spread, weight in zip(1 + nodes / 2, weights / 2, strict=True):
        signs += weight * erf(train / np.sqrt(2 * (spread**2 + 1)))
    signs *= potency[:, None]
    return signs.clip(-1, 1)


def _replicate(train: np.ndarray, potency: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    per_row = (len(train), 1)
    scores = rng.standard_normal(train.shape, np.float32).astype(train.dtype, copy=False)
    scores *= rng.uniform(0.5, 1.5, per_row).astype(train.dtype)
    scores += rng.standard_normal(per_row, np.float32)
    return np.add(scores, train, out=scores, where=rng.random(per_row) < potency[:, None])
