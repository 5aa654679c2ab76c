"""Every procedure holds its error rate in simulations where the truth is known."""

import numpy as np
import pytest
from scipy.special import ndtr

from signrate.ranc.adjust import adjust_pvalues, reject, simes_pvalue
from signrate.ranc.empirical import empirical_fdr
from signrate.ranc.pvalues import ranc_pvalues

RUNS, TESTS, CONTROLS, LEVEL, FDP = 700, 12, 299, 0.2, 0.25
REAL = np.arange(TESTS) < 4
FAMILYWISE = ["bonferroni", "holm", "hochberg", "hommel", "fixed-sequence", "fallback"]
RING = (np.roll(np.eye(TESTS), 1, axis=1) + np.roll(np.eye(TESTS), -1, axis=1)) / 2


def draw(scenario, rng):
    noise = rng.normal(size=TESTS + CONTROLS)
    if scenario == "correlated":
        noise = 0.7 * noise + 0.7 * rng.normal()
    if scenario in ("misspecified", "two-sided"):
        noise = -0.5 - 0.8 * rng.exponential(size=TESTS + CONTROLS) + 0.5 * noise
    tests, controls = noise[:TESTS] - 4 * REAL, noise[TESTS:]
    if scenario == "ties":
        return tests.round(), controls.round()
    if scenario == "correlated tests only":
        tests += (0.5**0.5 - 1) * noise[:TESTS] + 0.5**0.5 * rng.normal()
    if scenario == "one-sided, misclassified":
        tests[-3:] += 1
        controls -= 4 * (rng.random(CONTROLS) < 0.01)
    if scenario == "two-sided":
        tests[:2] += 8
    return tests, controls


def assert_within_level(errors, name):
    assert np.mean(errors) <= LEVEL + 3 * np.std(errors) / RUNS**0.5, name


@pytest.mark.parametrize(
    "scenario",
    [
        "independent",
        "ties",
        "correlated",
        "correlated tests only",
        "one-sided, misclassified",
        "misspecified",
        "two-sided",
    ],
)
def test_each_procedure_holds_its_error_rate_and_has_power(scenario):
    rng = np.random.default_rng(0)
    alternative = "two-sided" if scenario == "two-sided" else "less"
    runs, simes = [], []
    for _ in range(RUNS):
        tests, controls = draw(scenario, rng)
        p = ranc_pvalues(tests, controls, alternative=alternative)
        run = {
            name: adjust_pvalues(p, name, fdp=FDP) for name in [*FAMILYWISE, "lehmann-romano", "bh"]
        }
        run["graph"] = adjust_pvalues(p, "graph", transitions=RING)
        run["empirical"] = empirical_fdr(tests, controls, alternative=alternative).adjusted
        # The null proportion needs one tail, and null tests exchangeable with the controls.
        if scenario not in ("two-sided", "correlated tests only"):
            run["empirical, median"] = empirical_fdr(tests, controls, cutoff="median").adjusted
            run["empirical, fixed"] = empirical_fdr(tests, controls, cutoff=-0.5).adjusted
        runs.append(run)
        simes.append(simes_pvalue(p[~REAL]))

    assert_within_level(reject(simes, LEVEL), "simes")
    for name in runs[0]:
        called = reject([run[name] for run in runs], LEVEL)
        false_share = called[:, ~REAL].sum(1) / np.maximum(called.sum(1), 1)
        if name == "lehmann-romano":
            assert_within_level(false_share > FDP, name)
        else:
            assert_within_level(
                false_share > 0 if name in [*FAMILYWISE, "graph"] else false_share, name
            )
        assert called[:, REAL].mean() > 0.4, name


def test_normal_theory_fails_where_the_null_is_misspecified():
    rng = np.random.default_rng(0)
    p = [ndtr(draw("misspecified", rng)[0]) for _ in range(RUNS)]
    called = reject([adjust_pvalues(run) for run in p], LEVEL)
    assert (called[:, ~REAL].sum(1) / called.sum(1)).mean() > 2 * LEVEL


@pytest.mark.parametrize("alternative", ["less", "two-sided"])
def test_bh_spends_its_whole_level_when_the_fractions_divide(alternative):
    """With 4 tests, 39 controls and level 0.2, the FDR under the global null is exactly 0.2."""
    pools = np.random.default_rng(1).lognormal(size=(4000, 43))
    simes = [simes_pvalue(ranc_pvalues(x[:4], x[4:], alternative=alternative)) for x in pools]
    assert reject(simes, LEVEL).mean() == pytest.approx(LEVEL, abs=0.02)
