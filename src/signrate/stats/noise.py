"""Estimate noise from how much replicates differ, and put evidence on a normal scale."""

import numpy as np
from scipy import special

MAD_TO_SD = 1.4826  # From a normal law's median absolute deviation to its standard deviation.
_GENES_PER_STEP, _MOST_STEPS = 200, 30
_MOST_PRIOR_DEGREES = 20.0
_GENES_FOR_A_ROW = 20
_PAIRS_FOR_A_VARIANCE = 500_000
_CLEARLY = 3.0  # Standard errors.
# A replicate with less than this share of the others' signal lowers their combined score.
_USEFUL_SHARE, _LEAST_AGREED = 0.4, 20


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
    squares: np.ndarray, degrees: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pull each gene's variance towards that of genes at a like `level` (Smyth 2004).

    Returns
    -------
    variance, degrees
        Per gene. The degrees of freedom include those that the other genes are worth.
    """
    usable = (degrees > 0) & (squares > 0)
    if usable.sum() < 10:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(usable, squares / degrees, np.nan), degrees.astype(float)
    half = degrees[usable] / 2
    logs = np.log(squares[usable] / degrees[usable]) - special.digamma(half) + np.log(half)
    centre = trend(level[usable], logs, level)
    unexplained = np.mean((logs - centre[usable]) ** 2 - special.polygamma(1, half))
    choices = np.geomspace(_MOST_PRIOR_DEGREES, 0.1, 200)
    prior = np.interp(unexplained, special.polygamma(1, choices / 2), choices)
    typical = np.exp(centre + special.digamma(prior / 2) - np.log(prior / 2))
    return (squares + prior * typical) / (degrees + prior), degrees + prior


def trend(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Interpolate the mean of `y` over steps of `x` that hold equally many points."""
    known = np.isfinite(x)
    if known.sum() < 2 * _GENES_PER_STEP:
        return np.full(len(at), y.mean())
    order = np.flatnonzero(known)[np.argsort(x[known], kind="stable")]
    steps = np.array_split(order, min(len(order) // _GENES_PER_STEP, _MOST_STEPS))
    line = np.interp(at, [x[step].mean() for step in steps], [y[step].mean() for step in steps])
    return np.where(np.isfinite(at), line, y.mean())


def as_normal(t: np.ndarray, degrees: np.ndarray) -> np.ndarray:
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


def judged_by_replicates(evidence: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Rescale `evidence[replicate, row, gene]` so that each pair's combined score is normal.

    That score is a moderated t of the replicates' mean. Rows share their gene's variance, but one
    that is noisier than the others across all genes is scaled down first.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        evidence = evidence / _row_noise(evidence)[:, None]
        variance, degrees = _gene_variance(evidence, level)
        standard = evidence / np.sqrt(variance)
        t = np.nansum(standard, axis=0) / np.sqrt((~np.isnan(standard)).sum(axis=0))
        return (standard * np.where(t == 0, 1, as_normal(t, degrees) / t)).astype(np.float32)


def _row_noise(evidence: np.ndarray) -> np.ndarray:
    """Return how many times noisier than the typical row each is, and at least 1."""
    squares, degrees = replicate_spread(evidence)
    usual = squares.sum(axis=0) / degrees.sum(axis=0)
    known = usual > 0
    ratios = (squares[:, known] / usual[known]).sum(axis=1) / degrees[:, known].sum(axis=1)
    if known.sum() < _GENES_FOR_A_ROW or np.isnan(ratios).all():
        return np.ones(len(squares))
    return np.sqrt(np.fmax(ratios / np.nanmedian(ratios), 1))


def _gene_variance(evidence: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add the noise that a replicate's rows share, as through their controls, to their own.

    The shared part is seen only once per replicate, however many rows there are.
    """
    squares, degrees = replicate_spread(evidence)
    paired = np.where(degrees > 0, evidence, np.nan)
    rows = np.maximum((degrees > 0).sum(axis=0), 1)
    shared_squares, shared_degrees = replicate_spread(
        np.nansum(paired, axis=1) / (~np.isnan(paired)).sum(axis=1)
    )
    shared, shared_freedom = moderate(shared_squares, shared_degrees, level)
    own_degrees = degrees.sum(axis=0) - shared_degrees
    own_squares = np.maximum(squares.sum(axis=0) - rows * shared_squares, 0)
    own, own_freedom = moderate(own_squares, own_degrees, level)
    own = np.nan_to_num(own) * (1 - 1 / rows)
    # Satterthwaite's degrees of freedom for a sum of variances.
    spread = shared**2 / shared_freedom + own**2 / np.maximum(own_freedom, 1)
    return shared + own, (shared + own) ** 2 / spread


def well_variance(evidence: np.ndarray, information: np.ndarray) -> tuple[float, bool]:
    """Estimate how much whole samples vary beyond their cells, and say if they clearly do.

    With that variance v, a pair's evidence has the variance ``1 + v * information``. The estimate
    makes half of the pairs differ between replicates by more than is then usual.
    """
    rows = slice(None, None, 1 + information.size // _PAIRS_FOR_A_VARIANCE)
    information, (squares, degrees) = information[rows], replicate_spread(evidence[:, rows])
    usable = (degrees > 0) & np.isfinite(information) & (information > 0)
    if not usable.any():
        return 0.0, False
    medians = special.chdtri(np.arange(len(evidence)), 0.5)
    excess, information = squares[usable] / medians[degrees[usable]], information[usable]
    needed = (excess - 1) / information  # The variance at which each pair would be usual.
    order = np.argsort(needed)
    variance = 0.0
    for _ in range(5):  # The best weights depend on the answer.
        weights = information / (1 + variance * information)
        totals = np.cumsum(weights[order], dtype=float)
        variance = max(float(needed[order][np.searchsorted(totals, totals[-1] / 2)]), 0.0)
    return variance, bool(np.sum(weights * np.sign(needed)) > _CLEARLY * np.linalg.norm(weights))


def weakest_replicate(evidence: np.ndarray) -> int | None:
    """Find a replicate that shows little of what all the others agree on, if there is one."""
    flat = evidence.reshape(len(evidence), -1)
    flat = flat[:, ~np.isnan(flat).any(axis=0)]
    if not flat.size:
        return None
    flat = flat / np.maximum(np.abs(flat).mean(axis=1, keepdims=True), 1e-30)
    shares = []
    for number, own in enumerate(flat):
        others = np.delete(flat, number, axis=0)
        agreed = np.maximum(others.min(axis=0), -others.max(axis=0))
        count = min(max(len(agreed) // 200, _LEAST_AGREED), len(agreed))
        clearest = np.argpartition(agreed, -count)[-count:]
        usual = np.median(others[:, clearest], axis=0)
        shares.append(np.median(own[clearest] / np.where(usual == 0, np.inf, usual)))
    weakest = int(np.argmin(shares))
    return weakest if shares[weakest] < _USEFUL_SHARE else None
