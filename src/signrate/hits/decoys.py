"""What the decoys show: artefacts that repeat in every unit, and so would pass for effects.

They act in proportion. What repeats in a gene's decoys is added to that gene's noise, and a pair
ranks no higher than its size does among the decoys' remaining artefacts.
"""

import numpy as np
from scipy.special import ndtri

from signrate.hits.kernels import BIN_EDGES
from signrate.stats.noise import replicate_spread

_TAIL_POWER = 5.0  # Beyond the decoys' artefacts, larger ones get rarer as this power of the size.


def repeating_variance(decoys: np.ndarray) -> np.ndarray:
    """Estimate, from standardised ``decoys[unit, decoy, gene]``, what repeats in each gene."""
    shared, paired = _shared(decoys)
    return _repeating(shared, paired, len(decoys), without_own=False)


def _repeating(
    shared: np.ndarray, paired: np.ndarray, units: int, *, without_own: bool
) -> np.ndarray:
    """Average the decoys' products by gene; or for each decoy, those of the others."""
    total, count = shared.sum(axis=0), paired.sum(axis=0)
    variance = total / np.maximum(count, 1)
    # A few decoys can miss an artefact in one gene, but not one that most genes have.
    usual = np.minimum(variance, np.quantile(variance, 0.9)).mean()
    if without_own:
        variance = (total - shared) / np.maximum(count - paired, 1)
    error = np.maximum(count * units * (units - 1) / 2, 1) ** -0.5
    return np.maximum(variance - error / 4, max(usual, 0))


def ceilings(decoys: np.ndarray) -> np.ndarray:
    """Give each of `BIN_EDGES` the highest score that a pair of that size may have.

    A pair's size is its units' mean, less their standard deviation. Decoys count only where they
    clearly reach a size more often than with their best unit reversed, so a stray one is forgiven.
    """
    # Each decoy is first shrunk by what repeats in the others, as a perturbation is.
    (shared, paired), known = _shared(decoys), np.isfinite(decoys)
    others = _repeating(shared, paired, len(decoys), without_own=True)
    shrunk = decoys / np.sqrt(1 + known.sum(axis=0) * others)
    decoys = np.where(known, shrunk, np.nan)[:, paired]
    is_best = np.abs(decoys) == np.fmax.reduce(np.abs(decoys), axis=0)
    found, by_chance = _reaching(decoys), _reaching(np.where(is_best, -decoys, decoys))
    clear = np.where(found >= 4 + 3 * by_chance, found - by_chance, 0)
    clear, growth = np.maximum.accumulate(clear[::-1])[::-1], (BIN_EDGES + 1e-9) ** _TAIL_POWER
    share = np.maximum.accumulate(clear * growth) / growth / max(decoys.shape[1], 1)
    return np.minimum(-ndtri(share / 2), 1e6).astype(np.float32)


def _reaching(values: np.ndarray) -> np.ndarray:
    """Count the columns whose size reaches each of `BIN_EDGES`."""
    squares, degrees = replicate_spread(values)
    sizes = np.abs(np.nansum(values, axis=0)) / (degrees + 1) - np.sqrt(squares / (degrees + 1))
    sizes = np.sort(sizes[sizes > 0])
    return len(sizes) - np.searchsorted(sizes, BIN_EDGES)


def _shared(decoys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean product of each decoy's units, and whether it has two."""
    decoys = np.where(np.isfinite(decoys), decoys, np.nan)
    squares, degrees = replicate_spread(decoys)
    count, paired = degrees + 1, degrees > 0
    shared = (np.nansum(decoys, axis=0) / count) ** 2 - squares / (count * np.maximum(degrees, 1))
    return shared * paired, paired
