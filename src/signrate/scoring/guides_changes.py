"""Measure one comparison of cultures: each guide's change, and each target's t between cultures."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.design.guides_comparisons import Comparison, GuideCounts, median, row_means
from signrate.stats.noise import as_normal, moderate, robust_spread

LEAST_READS = 30
_PSEUDOCOUNT = 0.01  # For effects, as a share of the median guide. Scores take a larger one.
_GUIDES_PER_STEP, _MOST_STEPS = 400, 20


class Cultures(NamedTuple):
    """Each target's change and ``residuals[target, culture]``, in units of its guides' noise."""

    change: np.ndarray
    residuals: np.ndarray
    degrees: int
    information: np.ndarray

    def of_sets(self, members: sparse.sparray) -> "Cultures":
        """Add up the targets of each set, culture by culture, so that their correlation counts."""
        sizes = members.T @ (self.information > 0).astype(float)
        scale = sizes.clip(1) ** -0.5
        change, residuals = members.T @ self.change, members.T @ self.residuals
        return Cultures(change * scale, residuals * scale[:, None], self.degrees, sizes)

    def test(self) -> np.ndarray:
        """Return a moderated t between cultures, as a normal score.

        A target whose effect varies with a culture's strength gets a large error of its own.
        """
        degrees = np.where(self.information > 0, self.degrees, 0)
        level = np.log(np.where(degrees, self.information, np.nan))
        variance, degrees = moderate((self.residuals**2).sum(axis=1), degrees, level)
        return as_normal(self.change / np.sqrt(variance), degrees)


class Changes(NamedTuple):
    """What a comparison shows. A guide with too few reads has NaN.

    Attributes
    ----------
    effect, spread, score
        For each guide: its log2 fold change, how much guides of like abundance differ, and the
        first over the second.
    cultures
        None without several cultures a side.
    """

    effect: np.ndarray
    spread: np.ndarray
    score: np.ndarray
    cultures: Cultures | None


def measure(counts: GuideCounts, comparison: Comparison) -> Changes:
    """Fit the comparison to every guide, from the cultures in which it has a count."""
    weights, logs = comparison.model()[0], counts.logs(comparison.cultures)
    # Both sides count, since a strong effect can leave few reads in a bin or in the vehicle.
    reads = counts.reads[comparison.cultures].to_numpy()
    of_reference, of_samples = (row_means(reads[:, side]) for side in (weights < 0, weights > 0))
    reads = of_reference + of_samples
    least = max(min(LEAST_READS, 0.1 * median(reads)), 1)
    logs[~((reads >= least) & (of_reference > 0))] = np.nan

    unchanged = counts.unchanged(_fit(logs, comparison)[0])
    logs = counts.levelled(logs, unchanged)
    change, residuals = _fit(logs, comparison)
    before, after = (row_means(logs[:, side]) for side in (weights < 0, weights > 0))
    spread = np.full(len(change), np.nan)
    for own in counts.measured_pools(change):
        spread[own] = _spread(change[own], before[own], (before + after)[own] / 2)

    plain_logs = np.where(np.isnan(logs), np.nan, counts.logs(comparison.cultures, _PSEUDOCOUNT))
    effect = _fit(counts.levelled(plain_logs, unchanged), comparison)[0]
    cultures = None
    if comparison.degrees:
        columns = np.column_stack([change / np.linalg.norm(weights), residuals])
        cultures = _by_target(counts, columns, spread, comparison.degrees)
    return Changes(effect, spread, change / spread, cultures)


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
    order = np.argsort(before)
    change, before = change[order], before[order].round(6)
    ends = np.searchsorted(before, before[np.arange(count) * len(before) // count])
    steps = [slice(*pair) for pair in pairwise([*np.unique(ends), len(before)])]
    spreads = [max(float(robust_spread(change[own])), 1e-3) for own in steps]
    return np.interp(at, [median(before[own]) for own in steps], spreads)


def _by_target(
    counts: GuideCounts, columns: np.ndarray, spread: np.ndarray, degrees: int
) -> Cultures:
    """Average the guides' change and residuals over each target, weighted by their precision."""
    precision, sizes = counts.means(spread**-2)
    scale = np.sqrt(sizes / np.where(sizes > 0, precision, 1))
    change, *residuals = (counts.means(own / spread**2)[0] * scale for own in columns.T)
    return Cultures(change, np.column_stack(residuals), degrees, precision * sizes)
