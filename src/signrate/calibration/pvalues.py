"""Rank a perturbation's units among the held-out control units of its comparison."""

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from math import comb, perm
from typing import NamedTuple

import numpy as np
import pandas as pd

from signrate.calibration.roles import HELD_OUT, TESTED
from signrate.ranc.adjust import adjust_pvalues, reject


class Ranks(NamedTuple):
    """A row per subexperiment and a column per statistic; NaN where nothing was tested."""

    statistic: np.ndarray
    p: np.ndarray


def majority(units: int) -> int:
    """Return how many of a perturbation's units must stand out: more than half."""
    return units // 2 + 1


@lru_cache(maxsize=256)
def pvalue_table(units: int, controls: int) -> np.ndarray:
    """Return the p-value when 0, 1, ... controls are as extreme as the deciding unit.

    That unit is the j-th most extreme of k, where j is the `majority`. Of all the ways to choose k
    from the k + m units, the share with at most W controls ahead of their j-th is::

        p = sum over w <= W of C(w + j - 1, w) C(m - w + k - j, k - j) / C(m + k, k)

    For one unit this is the RANC p-value, (1 + W) / (1 + m).

    Examples
    --------
    >>> pvalue_table(1, 3).tolist(), pvalue_table(3, 3).tolist()
    ([0.25, 0.5, 0.75, 1.0], [0.2, 0.5, 0.8, 1.0])
    """
    before, after = majority(units) - 1, units - majority(units)
    ways = (
        comb(w + before, before) * comb(controls - w + after, after) for w in range(controls + 1)
    )
    total = comb(controls + units, units)
    return np.array([count / total for count in accumulate(ways)])


def smallest_pvalue(units: int, controls: int) -> float:
    """Return the p-value of a perturbation whose units beat every control."""
    return perm(units, majority(units)) / perm(units + controls, majority(units))


def controls_to_reach(cutoff: float, units: int) -> int:
    """Return the fewest held-out units with which a p-value can be as small as `cutoff`."""
    return bisect_left(
        range(int(units / cutoff) + 1),
        True,
        key=lambda controls: bool(reject([smallest_pvalue(units, controls)], cutoff)[0]),
    )


def rank_units(samples: pd.DataFrame, statistics: np.ndarray, n_subexperiments: int) -> Ranks:
    """Test each column of `statistics`, which has a row per sample. Low values are extreme.

    Ties count against the test. A control's missing value is left out, and a tested unit's counts
    as the least extreme.
    """
    shape = (n_subexperiments, statistics.shape[1])
    ranks = Ranks(np.full(shape, np.nan, statistics.dtype), np.full(shape, np.nan))
    held_out = samples[samples["role"] == HELD_OUT].groupby("comparison").groups
    tested = samples[samples["role"] == TESTED]
    sizes = tested.groupby("subexperiment")["unit"].transform("size")
    for (comparison, units), group in tested.groupby(["comparison", sizes]):
        own = statistics[group.index].reshape(-1, units, shape[1])
        deciding = np.sort(own, axis=1)[:, majority(units) - 1]
        p = np.empty(deciding.shape)
        for column, controls in enumerate(np.sort(statistics[held_out[comparison]].T)):
            known = controls[: controls.searchsorted(np.nan)]
            ahead = known.searchsorted(deciding[:, column], side="right")
            p[:, column] = pvalue_table(int(units), len(known))[ahead]
        rows = group["subexperiment"].to_numpy()[::units]
        ranks.statistic[rows], ranks.p[rows] = deciding, p
    return ranks


def adjust_tested(p: np.ndarray, method: str) -> np.ndarray:
    """Adjust the p-values that are not missing."""
    adjusted, tested = p.copy(), ~np.isnan(p)
    adjusted[tested] = adjust_pvalues(p[tested], method)
    return adjusted
