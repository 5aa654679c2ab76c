"""Rank-among-negative-controls (RANC) p-values."""

import numpy as np
from numpy.typing import ArrayLike

from signrate.ranc.tails import Ranking, rank_among_controls


def ranc_pvalues(
    statistics: ArrayLike, controls: ArrayLike, *, alternative: str = "less"
) -> np.ndarray:
    """Turn statistics into p-values by ranking each among the negative controls.

    With m controls, of which W are at least as extreme as the statistic::

        p = (1 + W) / (1 + m)

    Ties count against the test. The p-value is valid when a null statistic is exchangeable
    with the controls, or tends to be less extreme than they are.

    Parameters
    ----------
    statistics
        One statistic for each hypothesis under investigation.
    controls
        The same statistic for hypotheses that are known to be null.
    alternative
        ``"less"`` if small statistics are significant, ``"greater"`` if large ones are.
        ``"two-sided"`` doubles the smaller of those two p-values, so the controls need be
        neither symmetric nor centred on zero.

    Returns
    -------
    numpy.ndarray
        The p-values, in the order of `statistics`.

    References
    ----------
    Gao and Zhao (2023). Simultaneous hypothesis testing using internal negative controls with
    an application to proteomics. arXiv:2303.01552.

    Examples
    --------
    >>> ranc_pvalues([-9, 2, 30], range(1, 20))
    array([0.05, 0.15, 1.  ])
    >>> ranc_pvalues([-9, 2, 30], range(1, 20), alternative="two-sided")
    array([0.1, 0.3, 0.1])
    """
    return pvalues_of(rank_among_controls(statistics, controls, alternative))


def pvalues_of(ranking: Ranking) -> np.ndarray:
    """Return the RANC p-values of tests that are already ranked."""
    p = ranking.in_given_order([tail.controls_beyond for tail in ranking.tails])
    p += 1
    p /= (ranking.controls + 1) / len(ranking.tails)
    return np.minimum(p, 1, out=p)
