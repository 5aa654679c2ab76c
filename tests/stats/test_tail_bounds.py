import numpy as np
import pytest
from scipy import optimize, stats

from signrate.stats import tail_bounds as tails


@pytest.mark.parametrize(
    ("m", "epsilon", "expected"),
    [
        (1000, 0.01, [0.065874, np.inf, np.inf]),
        (100, 0.005, [0.092043, 0.781222, 0.019254]),
        (100, 1e-6, [0.062506, 0.000812, 0.004960]),
    ],
)
def test_the_three_regimes(m, epsilon, expected):
    divergence = tails.copula_divergence(m, epsilon)
    bounds = [
        tails.bound_i(0.2, m, tails.copula_correlation(epsilon)),
        tails.bound_ii(0.2, m, divergence),
        tails.bound_iii(0.2, m, divergence),
    ]
    assert bounds == pytest.approx(expected, abs=1e-6)


def test_minimised_bound_equals_a_general_optimiser():
    ranges, divergence = np.arange(1.0, 80), 0.02
    total, squares = ranges.sum(), (ranges**2).sum()
    for t in (0.05, 0.2, 0.4):

        def log_bound(s, t=t):
            moments = s**2 * squares / 8, np.log(divergence) / 2 + s**2 * squares / 4
            return np.logaddexp(*moments) - t * s * total

        best = optimize.minimize_scalar(log_bound, bounds=(0, 1), options={"xatol": 1e-10})
        bound = tails.bound_minimised(t, total**2 / squares, divergence)
        assert bound == pytest.approx(2 * np.exp(best.fun), rel=1e-5)


def test_negative_correlation_gives_no_false_certainty():
    assert tails.bound_i(0.5, 2, -1) == tails.bound_i(0.5, 2, 0) == 0.5


def test_copula_summaries_match_sampling():
    covariance = np.full((3, 3), 0.15) + 0.85 * np.eye(3)
    z = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 200_000)
    density_ratio = stats.multivariate_normal(cov=covariance).pdf(z) / stats.norm.pdf(z).prod(
        axis=1
    )
    assert tails.copula_divergence(3, 0.15) == pytest.approx(density_ratio.mean() - 1, abs=0.004)
    uniform = stats.norm.cdf(z)
    assert tails.copula_correlation(0.15) == pytest.approx(np.corrcoef(uniform.T)[0, 1], abs=0.005)
    binary = np.corrcoef(z.T > 0)[0, 1]
    assert tails.copula_correlation(0.15, "binary") == pytest.approx(binary, abs=0.005)
    t = np.array([0, 0.1, 0.3, 0.6])
    sampled = (np.abs(uniform.mean(axis=1) - 0.5) >= t[:, None]).mean(axis=1)
    np.testing.assert_allclose(tails.copula_tail(t, 3, 0.15), sampled, atol=0.008)
