"""Estimate the means behind many normal scores, by empirical Bayes."""

import numpy as np

_REACH, _BIN = 10.0, 0.1
_MEANS = np.linspace(-_REACH, _REACH, 81)
_BINS = np.linspace(-_REACH, _REACH, round(2 * _REACH / _BIN) + 1)
_ROUNDS = 200


def draw_means(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the mean of each unit-variance score from its posterior; 0 where the score is missing.

    The prior is a distribution on a grid, fitted by EM to a bootstrap sample of the scores, so the
    draws also carry its uncertainty. Scores beyond the grid are their own means.
    """
    means, inside = np.nan_to_num(scores), np.abs(scores) < _REACH
    bins = np.rint((scores[inside] + _REACH) / _BIN).astype(int)
    counts = rng.gamma(np.bincount(bins, minlength=len(_BINS)))
    likelihood = np.exp(-((_BINS[:, None] - _MEANS) ** 2) / 2)
    # Scores cannot tell tiny effects from none, so the start decides: it favours none.
    prior = 1 / (1 + _MEANS**2)
    prior[_MEANS == 0] = 10 * prior.sum()
    for _ in range(_ROUNDS):
        prior = prior * ((counts / (likelihood @ prior)) @ likelihood) + 1e-12
    cumulative = np.cumsum(likelihood * prior, axis=1)
    # Adding its number to each bin's distribution function lets one search serve all the bins.
    ladder = cumulative / cumulative[:, -1:] + np.arange(len(_BINS))[:, None]
    places = np.searchsorted(ladder.ravel(), bins + rng.random(len(bins)), "right")
    means[inside] = _MEANS[places % len(_MEANS)]
    return means
