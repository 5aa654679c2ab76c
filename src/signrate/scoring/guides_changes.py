"""Measure one comparison of cultures: each guide's change, and each target's t between cultures."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from signrate.design.guides_comparisons import Comparison, GuideCounts, row_means
from signrate.stats.noise import as_normal, moderate, robust_spread

LEAST_READS = 30
_PSEUDOCOUNT = 0.01  # For effects, as a share of the median guide. Scores take a larger one.
_GUIDES_PER_STEP, _MOST_STEPS = 400, 20


class Changes(NamedTuple):
    """What a comparison shows. A guide with too few reads has NaN.

    Attributes
    ----------
    effect, spread, score
        For each guide: its log2 fold change, how much guides of like abundance differ, and the
        first over the second.
    between_cultures
        For each target, a moderated t as a normal score. None without several cultures a side.
    """

    effect: np.ndarray
    spread: np.ndarray
    score: np.ndarray
    between_cultures: np.ndarray | None


def measure(counts: GuideCounts, comparison: Comparison) -> Changes:
    """Fit the comparison to every guide, from the cultures in which it has a count."""
    weights, logs = comparison.model()[0], counts.logs(comparison.cultures)
    # Both sides count, since a strong effect can leave few reads in a bin or in the vehicle.
    reads = counts.reads[comparison.cultures].to_numpy()
    of_reference, of_samples = (row_means(reads[:, side]) for side in (weights < 0, weights > 0))
    reads = of_reference + of_samples
    least = max(min(LEAST_READS, 0.1 * np.nanmedian(reads)), 1)
    logs[~((reads >= least) & (of_reference > 0))] = np.nan

    unchanged = counts.unchanged(_fit(logs, comparison)[0])
    logs = counts.levelled(logs, unchanged)
    change, residuals = _fit(logs, comparison)
    before, after = (row_means(logs[:, side]) for side in (weights < 0, weights > 0))
    spread = np.full(len(change), np.nan)
    for own in (own[~np.isnan(change[own])] for own in counts.pools):
        if len(own):
            spread[own] = _spread(change[own], before[own], (before + after)[own] / 2)

    plain_logs = np.where(np.isnan(logs), np.nan, counts.logs(comparison.cultures, _PSEUDOCOUNT))
    effect = _fit(counts.levelled(plain_logs, unchanged), comparison)[0]
    t = (
        _between_cultures(counts, comparison, change, residuals, spread)
        if comparison.degrees
        else None
    )
    return Changes(effect, spread, change / spread, t)


def _fit(logs: np.ndarray, comparison: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """Return each guide's effect and residuals. Those that lack the same counts share a model."""
    present, filled = ~np.isnan(logs), np.where(np.isnan(logs), 0, logs)
    weights, to_residuals = comparison.model()
    effect, residuals = filled @ weights, filled @ to_residuals
    gaps = np.flatnonzero(~present.all(axis=1))
    patterns = pd.Series(gaps).groupby([row.tobytes() for row in present[gaps]])
    for own in (gaps[places] for places in patterns.indices.values()):
        weights, to_residuals = comparison.model(present[own[0]])
        effect[own], residuals[own] = filled[own] @ weights, filled[own] @ to_residuals
    return effect, residuals


def _spread(change: np.ndarray, before: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Follow the spread of changes over the abundance `before` them, which no effect has moved.

    It is read off `at` the abundance that a guide would have on both sides, had it no effect.
    """
    count = np.clip(len(change) // _GUIDES_PER_STEP, 1, _MOST_STEPS)
    # Rounding keeps equal counts in one step, in whatever order their logs were added up.
    before = before.round(6)
    step = np.searchsorted(np.quantile(before, np.arange(1, count) / count), before)
    steps = [step == number for number in np.unique(step)]
    spreads = [max(float(robust_spread(change[own])), 1e-3) for own in steps]
    return np.interp(at, [np.median(before[own]) for own in steps], spreads)


def _between_cultures(
    counts: GuideCounts,
    comparison: Comparison,
    change: np.ndarray,
    residuals: np.ndarray,
    spread: np.ndarray,
) -> np.ndarray:
    """Judge each target's mean change by how its own cultures scatter, moderated over targets.

    A target whose effect varies with a culture's strength thus gets a large error of its own.
    """
    precision = spread**-2
    information, sizes = counts.means(precision)
    information = np.where(sizes > 0, information, np.nan)

    def standardised(values: np.ndarray) -> np.ndarray:
        return counts.means(precision * values)[0] * np.sqrt(sizes / information)

    squares = np.nan_to_num(sum(standardised(own) ** 2 for own in residuals.T))
    degrees = np.where(sizes > 0, comparison.degrees, 0)
    variance, degrees = moderate(squares, degrees, np.log(information * sizes))
    return as_normal(
        standardised(change) / np.sqrt(variance * np.sum(comparison.model()[0] ** 2)), degrees
    )
