"""How one-sided the reproduced signs of each perturbation are: the paper's section 4.4."""

import numpy as np
from numpy.typing import ArrayLike

from signrate.stats import inputs
from signrate.stats.counting import count_blocks
from signrate.stats.curve import ratio


def sign_entropy(train: ArrayLike, votes: ArrayLike, thresholds: ArrayLike) -> np.ndarray:
    """Return the entropy of reproduced signs given the perturbation, in bits, per threshold.

    If row i reproduces ``U_i`` upward and ``D_i`` downward discoveries, and
    ``p_i = U_i / (U_i + D_i)``, this is the mean of
    ``-p_i log2(p_i) - (1 - p_i) log2(1 - p_i)`` weighted by ``U_i + D_i``. It is 1 when every row
    is balanced, 0 when each moves its genes one way only, and NaN when nothing is reproduced.

    Parameters
    ----------
    train, votes, thresholds
        As for `rsr_curve_from_votes`. The signs of validation scores qualify as votes.

    Examples
    --------
    >>> sign_entropy([[3, -3], [3, 3]], [[1, -1], [1, 1]], [2]).tolist()
    [0.5]
    """
    scores = inputs.as_floats(train, "train")
    votes = inputs.as_votes(votes, train)
    rows, cuts = inputs.block_codes(None, train), inputs.as_thresholds(thresholds)
    up, down = (
        count_blocks(side(scores, 0), votes, rows, cuts, averaged=True).block_agreements
        for side in (np.maximum, np.minimum)
    )
    return np.array(list(map(_mean_entropy, up, down)))


def _mean_entropy(up: np.ndarray, down: np.ndarray) -> float:
    both = np.add(up, down, dtype=float)
    bits = sum(part * np.log2(ratio(both, part, empty=1.0)) for part in (up, down))
    return np.sum(bits) / both.sum() if both.any() else np.nan
