"""Estimate noise from how much replicates differ, and put evidence on a normal scale."""

import numpy as np
from scipy import special

MAD_TO_SD = 1.4826  # From a normal law's median absolute deviation to its standard deviation.
_GENES_PER_STEP, _MOST_STEPS = 200, 30
_MOST_PRIOR_DEGREES = 20.0
_IMPLAUSIBLE = 1e-4


def robust_spread(values: np.ndarray) -> np.ndarray:
    """Estimate each column's standard deviation from its median absolute deviation."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    return MAD_TO_SD * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def replicate_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum the squared deviations from the mean over the first axis, and count their degrees."""
    known = ~np.isnan(values)
    present, filled = known.sum(axis=0), np.where(known, values, 0)
    mean = filled.sum(axis=0) / np.maximum(present, 1).astype(values.dtype)
    squares = np.where(known, (filled - mean) ** 2, 0).sum(axis=0)
    return squares, np.maximum(present - 1, 0)


def moderate(
    squares: np.ndarray, degrees: np.ndarray, level: np.ndarray, most_prior: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Pull each gene's variance towards that of genes at a like `level` (Smyth 2004).

    Returns
    -------
    variance, degrees
        Per gene. The degrees of freedom include those that the other genes are worth, which are at
        most `most_prior`.
    """
    usable = (degrees > 0) & (squares > 0)
    if usable.sum() < 10:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(usable, squares / degrees, np.nan), degrees.astype(float)
    half = degrees[usable] / 2
    logs = np.log(squares[usable] / degrees[usable]) - special.digamma(half) + np.log(half)
    centre = trend(level[usable], logs, level)
    unexplained = np.mean((logs - centre[usable]) ** 2 - special.polygamma(1, half))
    choices = np.geomspace(min(_MOST_PRIOR_DEGREES, most_prior), 0.1, 200)
    prior = np.interp(unexplained, special.polygamma(1, choices / 2), choices)
    typical = np.exp(centre + special.digamma(prior / 2) - np.log(prior / 2))
    # A feature on a far smaller scale than the rest keeps a variance that its own data allow.
    counts, place = np.unique(np.maximum(degrees, 1), return_inverse=True)
    most = np.where(usable, squares / special.chdtri(counts, 1 - _IMPLAUSIBLE)[place], np.inf)
    degrees = np.maximum(degrees, 0) + prior
    return np.minimum((squares + prior * typical) / degrees, most), degrees


def trend(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Interpolate the mean of `y` over steps of `x` that hold equally many points, by rank."""
    known = np.isfinite(x)
    if known.sum() < 2 * _GENES_PER_STEP:
        return np.full(len(at), y.mean())
    order = np.flatnonzero(known)[np.lexsort((y[known], x[known]))]
    ranks = np.searchsorted(x[order], x), np.searchsorted(x[order], at)
    steps = np.array_split(order, min(len(order) // _GENES_PER_STEP, _MOST_STEPS))
    middles, means = ([own[step].mean() for step in steps] for own in (ranks[0], y))
    line = np.interp(ranks[1], middles, means)
    return np.where(np.isfinite(at), line, y.mean())


def as_normal(t: np.ndarray, degrees: np.ndarray | float) -> np.ndarray:
    """Return the normal score with the same tail as Student's t (Wallace 1959).

    >>> round(float(as_normal(np.array(4.0), np.array(10.0))), 2)  # Exactly: 3.02.
    3.02
    """
    return (
        np.sign(t)
        * (8 * degrees + 1)
        / (8 * degrees + 3)
        * np.sqrt(degrees * np.log1p(t**2 / degrees))
    )
