from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from signrate.calibration.pvalues import (
    controls_to_reach,
    pvalue_table,
    rank_units,
    smallest_pvalue,
)
from signrate.calibration.roles import HELD_OUT, TESTED
from signrate.ranc.pvalues import ranc_pvalues


def ranked(tested, controls):
    """Return the p-values of `tested`, which has a row of units per perturbation."""
    count, units = np.shape(tested)
    samples = pd.DataFrame(
        {
            "role": [TESTED] * (count * units) + [HELD_OUT] * len(controls),
            "subexperiment": np.append(np.repeat(np.arange(count), units), [-1] * len(controls)),
            "unit": range(count * units + len(controls)),
            "comparison": 0,
        }
    )
    return rank_units(samples, np.append(tested, controls).astype(float)[:, None], count).p[:, 0]


def test_one_unit_gets_the_ranc_pvalue_with_ties():
    tested, controls = np.random.default_rng(0).integers(12, size=(2, 50))
    np.testing.assert_array_equal(ranked(tested[:, None], controls), ranc_pvalues(tested, controls))


@pytest.mark.parametrize("units", [2, 3, 4, 5])
def test_several_units_get_the_exact_permutation_pvalue(units):
    values = np.random.default_rng(units).normal(size=units + 7)
    choices = [np.isin(range(len(values)), c) for c in combinations(range(len(values)), units)]
    deciding = np.array([np.sort(values[chosen])[units // 2] for chosen in choices])
    for chosen, own in list(zip(choices, deciding, strict=True))[::23]:
        assert ranked([values[chosen]], values[~chosen])[0] == np.mean(deciding <= own)


def test_large_tables_match_scipy():
    expected = stats.nhypergeom.cdf(np.arange(501), 506, 500, 4)
    np.testing.assert_allclose(pvalue_table(6, 500), expected, rtol=1e-8)


def test_a_missing_control_is_left_out_and_a_missing_unit_counts_against_the_test():
    assert ranked([[0], [np.nan]], [1, 2, 3, np.nan]).tolist() == [0.25, 1]


@pytest.mark.parametrize("units", [1, 2, 3, 4, 9])
@pytest.mark.parametrize("cutoff", [0.1, 0.004])
def test_the_controls_needed_are_the_fewest_that_do(units, cutoff):
    needed = controls_to_reach(cutoff, units)
    assert smallest_pvalue(units, needed) == pvalue_table(units, needed)[0]
    assert pvalue_table(units, needed)[0] <= cutoff < pvalue_table(units, needed - 1)[0]
