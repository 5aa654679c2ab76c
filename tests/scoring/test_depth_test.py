from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matrix_files import runs_of
from scipy import stats

from signrate.scoring.depth_test import Controls, fair_votes, normal_scores


def table(depths, positions):
    depths = np.asarray(depths, float)
    return pd.DataFrame({"position": positions, "stratum": 0, "depth": depths, "size": depths})


def cumulants_by_enumeration(values, n_treated):
    sums = np.array(
        [values[list(chosen)].sum(axis=0) for chosen in combinations(range(len(values)), n_treated)]
    )
    return (
        values[:n_treated].sum(axis=0) - sums.mean(axis=0),
        sums.var(axis=0),
        stats.moment(sums, 3),
    )


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("copies", [1, 200])
def test_the_cumulants_are_those_of_all_permutations_within_bins(own, copies):
    counts = np.random.default_rng(0).poisson([0.3, 2, 90] * copies, (18, 3 * copies))
    values, depths = runs_of(counts), np.repeat([100, 1000], 9)
    assert (values.spans is None) == (copies == 1)
    treated = np.array([0, 1, 2, 9, 10])
    controls = np.arange(18) if own else np.setdiff1d(np.arange(18), treated)
    pool = Controls.gather(values, table(depths[controls], controls), thin=False)
    found = pool.comparer(table(depths[treated], treated), np.zeros(5, int), 1, own=own)(
        slice(0, 1)
    )
    logs = np.log1p(counts)
    expected = np.add(cumulants_by_enumeration(logs[:9], 3), cumulants_by_enumeration(logs[9:], 2))
    np.testing.assert_allclose(np.array(found[:3])[:, 0], expected, rtol=1e-3, atol=1e-5)


def test_thinning_removes_the_gain_from_depth_within_a_bin():
    rng, size = np.random.default_rng(0), 40_000
    depths = np.repeat([1.2**30 * 1.01, 1.2**30 * 1.19], size)
    values = runs_of(rng.poisson(depths[:, None] * [0.001, 0.02, 0.5]))
    cells = table(depths, np.arange(2 * size))

    def scores(thin):
        pool = Controls.gather(values, cells[:size], thin=thin)
        return normal_scores(
            *pool.comparer(cells[size:], np.zeros(size, int), 1, own=False)(slice(0, 1))[:3]
        )

    assert np.abs(scores(thin=True)).max() < 3.5 and scores(thin=False).min() > 8


@pytest.mark.parametrize("mean", [0.05, 0.5, 3, 40])
def test_poisson_counts_get_their_mid_p_values_and_fair_votes(mean):
    counts, law = np.arange(int(mean + 8 * np.sqrt(mean)) + 4), stats.poisson(mean)
    cumulants = counts - mean, np.full(len(counts), float(mean)), np.full(len(counts), float(mean))
    exact = stats.norm.isf(law.sf(counts) + law.pmf(counts) / 2)
    upper = exact > 1.5
    np.testing.assert_allclose(
        normal_scores(*cumulants)[upper], exact[upper], atol=0.35 if mean < 1 else 0.06
    )
    assert abs(fair_votes(*cumulants) @ law.pmf(counts)) < 0.03
