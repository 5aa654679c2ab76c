"""Simulate Gao and Zhao's comparison of estimators of the local FDR."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import t

from signrate.errors import InputError
from signrate.ranc.adjust import reject
from signrate.ranc.local import kde_local_fdr, local_fdr

_NULL_PROPORTION = 0.5
_NULL_DEGREES_OF_FREEDOM = 10


@dataclass(frozen=True)
class LocalFdrStudy:
    """The outcome of `local_fdr_study`."""

    curves: pd.DataFrame
    """By estimator and statistic: the truth, the first run, and the 5th, 50th and 95th centiles."""
    runs: pd.DataFrame
    """By estimator and run: the curve's mean absolute `error`, and its calls' `regret`."""
    level: float


def local_fdr_study(
    seed: int = 0, *, runs: int = 200, tests: int = 400, controls: int = 1000, level: float = 0.3
) -> LocalFdrStudy:
    """Compare density-based estimates of the local FDR with the CDF-based one.

    This is the example of Gao and Zhao's slides. Half the tests are null and follow Student's
    t with 10 degrees of freedom, like the controls. The others are minus a standard
    exponential. Every estimator is told the null proportion.

    Each estimator calls the statistics whose estimate is at most `level`, q. A false call costs
    1 - q and a miss costs q. The regret is the expected cost per test above that of the true
    local FDR::

        regret = integral, where the two disagree about a call, of |local FDR(t) - q| f(t) dt

    Parameters
    ----------
    seed, runs
        The random stream, and the number of simulated experiments.
    tests, controls
        The size of each.
    level
        The local FDR up to which a test is called.
    """
    if runs < 1:
        raise InputError(f"runs must be at least 1, not {runs}")
    width = 0.025
    grid = np.arange(-6 + width / 2, 3, width)  # Midpoints, which avoid the jump at zero.
    null = _NULL_PROPORTION * t.pdf(grid, _NULL_DEGREES_OF_FREEDOM)
    density = null + (1 - _NULL_PROPORTION) * np.exp(grid) * (grid < 0)
    truth, mass = null / density, density * width

    rng = np.random.default_rng(seed)
    estimates = [_estimate(*_draw(rng, tests, controls), grid) for _ in range(runs)]
    curves, scores = [], []
    for name in estimates[0]:
        estimate = np.array([run[name] for run in estimates])
        low, median, high = np.quantile(estimate, [0.05, 0.5, 0.95], axis=0)
        curve = {"statistic": grid, "truth": truth, "example": estimate[0]}
        curves.append({"estimator": name, **curve, "low": low, "median": median, "high": high})
        wrong = reject(estimate, level) != reject(truth, level)
        score = {
            "error": np.abs(estimate - truth) @ mass,
            "regret": wrong @ (np.abs(truth - level) * mass),
        }
        scores.append({"estimator": name, "run": np.arange(1, runs + 1), **score})
    return LocalFdrStudy(
        curves=pd.concat(map(pd.DataFrame, curves), ignore_index=True),
        runs=pd.concat(map(pd.DataFrame, scores), ignore_index=True),
        level=level,
    )


def _draw(rng: np.random.Generator, tests: int, controls: int) -> tuple[np.ndarray, np.ndarray]:
    null = rng.standard_t(_NULL_DEGREES_OF_FREEDOM, tests + controls)
    is_null = rng.random(tests) < _NULL_PROPORTION
    return np.where(is_null, null[:tests], -rng.exponential(size=tests)), null[tests:]


def _estimate(tests: np.ndarray, controls: np.ndarray, grid: np.ndarray) -> dict[str, np.ndarray]:
    tests = np.sort(tests)
    # Between tests the curve takes the next one's value, and past the last it is 1.
    steps = np.append(local_fdr(tests, controls, null_proportion=_NULL_PROPORTION), 1)
    by_density = {
        name: kde_local_fdr(
            tests, controls, at=grid, z_scores=z_scores, null_proportion=_NULL_PROPORTION
        )
        for name, z_scores in (("kde", False), ("kde-z", True))
    }
    return {**by_density, "cdf": steps[np.searchsorted(tests, grid)]}
