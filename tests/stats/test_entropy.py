import numpy as np
import pytest
from scipy import stats

from signrate.stats.entropy import sign_entropy


def test_entropy_equals_scipy_row_by_row():
    rng = np.random.default_rng(0)
    train = rng.normal(size=(20, 30)) + rng.normal(size=(20, 1))
    votes = np.sign(train + rng.normal(size=train.shape))
    train[0, :5], votes[1, :5] = np.nan, np.nan
    entropy = sign_entropy(train, votes, [2, 0.5, 99])
    for threshold, value in zip([2, 0.5], entropy, strict=False):
        sides = np.array([((s * train >= threshold) & (votes == s)).sum(axis=1) for s in (1, -1)])
        sides = sides[:, sides.any(axis=0)]
        expected = np.average(stats.entropy(sides, base=2), weights=sides.sum(axis=0))
        assert value == pytest.approx(expected, rel=1e-6)
    assert np.isnan(entropy[2])
