"""Test whether a set's RSR exceeds one fixed target. docs/methods.md has the proof.

An interval must serve every candidate mean. A certificate asks about one, so its product can
be centred there, which takes far fewer blocks when each of them agrees well.
"""

import numpy as np

from signrate.stats.intervals import effective_blocks

# Bold stakes win when every block agrees well; timid ones survive blocks that score nothing.
_STAKES = np.array([0.35, 0.65, 0.9, 0.99])
_WEIGHTS = np.array([0.05, 0.15, 0.2, 0.6])
_MEAN_STAKE = float(_STAKES @ _WEIGHTS)
_TYPICAL_STAKE = 0.8  # Where there are disagreements, the bolder products count for less.


def log_p_value(agreed: np.ndarray, found: np.ndarray, target: float, method: str) -> float:
    """Return the log p-value against ``RSR <= target``, from each block's counts.

    With w such that ``sum(min(a, w)) = target * sum(a)``, the product method's p-value is one
    over the weighted mean, across stakes s, of ``prod(1 + s (X - min(a, w)) / w)``.
    """
    if not found.any():
        return 0.0
    if method == "hoeffding":
        rsp = agreed.sum(dtype=float) / found.sum()
        return log_p_of_equal_blocks(float(effective_blocks(found)), rsp, target, method)
    sizes, _, totals = _capped_totals(found)
    level = np.interp(target * totals[-1], totals, sizes)
    gains = (agreed - np.minimum(found, level)) / level
    return _log_p(np.log1p(_STAKES[:, None] * gains).sum(axis=1))


def log_p_of_equal_blocks(n_blocks: float, rsp: float, target: float, method: str) -> float:
    """As `log_p_value`, for blocks that all have the same size and the same agreement."""
    if method == "hoeffding":
        return -2 * max(rsp - target, 0) ** 2 * n_blocks
    return _log_p(n_blocks * np.log1p(_STAKES * (rsp / target - 1)))


def slack(
    found: np.ndarray, caps: np.ndarray, targets: np.ndarray, log_levels: np.ndarray, method: str
) -> np.ndarray:
    """Return about what share of disagreements a set can bear and still pass.

    The result is indexed by level, target and cap. It is negative where even perfect agreement
    would fail.
    """
    if not found.any():
        return np.full((len(log_levels), len(targets), len(caps)), -np.inf)
    log_levels = log_levels[:, None, None]
    sizes, at_least, totals = _capped_totals(found)
    total = np.interp(caps, sizes, totals)
    if method == "hoeffding":
        squares = np.interp(caps**2.0, sizes**2, _sums_by_cap(sizes**2, at_least))
        return 1 - targets[:, None] - np.sqrt(log_levels * squares / 2) / total

    # Under perfect agreement, each block above the level w gains log(a / w). A disagreement then
    # costs about 1 / w, and more in a block so small that it is most of what the block holds.
    logs = np.log(np.maximum(sizes, 1e-9))
    log_totals = _sums_by_cap(logs, at_least)
    level = np.interp(targets[:, None] * total, totals, sizes)
    top, bottom = (np.interp(np.log(cap), logs, log_totals) for cap in (caps, level))
    held = np.maximum(level, 1)
    cost = -np.log1p(-_TYPICAL_STAKE / held) * held / (_TYPICAL_STAKE * level)
    return (_MEAN_STAKE * (top - bottom) - log_levels) / (cost * total)


def _log_p(log_products: np.ndarray) -> float:
    return min(-float(np.logaddexp.reduce(log_products + np.log(_WEIGHTS))), 0.0)


def _capped_totals(found: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return zero and the distinct sizes, how many blocks reach each, and ``sum(min(a, size))``."""
    sizes, repeats = np.unique(found[found > 0], return_counts=True)
    sizes, at_least = np.append(0.0, sizes), np.cumsum(repeats[::-1])[::-1]
    return sizes, at_least, _sums_by_cap(sizes, at_least)


def _sums_by_cap(values: np.ndarray, at_least: np.ndarray) -> np.ndarray:
    """Sum a function of the capped sizes over blocks, given its `values` at the sizes."""
    return np.append(0, np.cumsum(at_least * np.diff(values)))
