"""Adjusted p-values of the procedures that walk through sorted p-values.

Each function takes ascending p-values and returns, for each, the smallest level that rejects it.
"""

import numpy as np


def step_up(levels: np.ndarray) -> np.ndarray:
    """A step-up procedure rejects a test once any later one passes."""
    return np.minimum.accumulate(levels[::-1])[::-1]


def holm(p: np.ndarray) -> np.ndarray:
    """Step down through alpha / (n - i + 1)."""
    return np.maximum.accumulate(p * np.arange(len(p), 0, -1))


def hochberg(p: np.ndarray) -> np.ndarray:
    """Step up through alpha / (n - i + 1)."""
    return step_up(p * np.arange(len(p), 0, -1))


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """Step up through alpha i / n."""
    return step_up(p * len(p) / np.arange(1, len(p) + 1))


def lehmann_romano(p: np.ndarray, fdp: float) -> np.ndarray:
    """Step down through k alpha / (n + k - i), where k = floor(fdp i) + 1."""
    rank = np.arange(1, len(p) + 1)
    # The nudge keeps 0.29 * 100, which is 28.999..., from rounding down.
    k = np.floor(fdp * rank * (1 + 1e-14)) + 1
    return np.maximum.accumulate(p * (len(p) + k - rank) / k)


def hommel(p: np.ndarray) -> np.ndarray:
    """Close Simes' test: with s_j the Simes p-value of the j largest, min_j max(j p, s_(j+1))."""
    adjusted = np.zeros(len(p))
    zeros = np.searchsorted(p, 0, side="right")
    p = p[zeros:]
    if len(p):
        simes = _simes_of_largest(p)
        # As j grows, j p rises and s_(j+1) falls, so the minimum is where they cross.
        crossing = np.append(simes[1:], 0) / np.arange(1, len(p) + 1)
        size = len(p) + 1 - np.searchsorted(crossing[::-1], p, side="right")
        adjusted[zeros:] = np.minimum(size * p, simes[size - 1])
    return adjusted


def _simes_of_largest(p: np.ndarray) -> np.ndarray:
    """Return Simes' p-value of the largest 1, 2, ..., n of the positive, ascending `p`.

    Leaving out the i smallest gives (n - i) times the least slope from (i, 0) to a point
    (rank, p). That line is tangent to the points' lower convex hull, so one hull serves all i.
    """
    from scipy.optimize import isotonic_regression

    corners = isotonic_regression(np.diff(p)).blocks if len(p) > 1 else np.zeros(1, dtype=int)
    ranks, heights = corners + 1, p[corners]
    with np.errstate(divide="ignore", over="ignore"):
        edge_meets_axis = ranks[:-1] - heights[:-1] / np.diff(heights) * np.diff(ranks)
    left_out = np.arange(len(p))
    touched = np.searchsorted(edge_meets_axis, left_out, side="right")
    return ((len(p) - left_out) * heights[touched] / (ranks[touched] - left_out))[::-1]
