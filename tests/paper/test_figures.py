import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from signrate import rsr_curve
from signrate.plots.studies import along
from signrate_paper.figures import copula, tables
from signrate_paper.figures.claims import parting_level


def curve(noise):
    rng = np.random.default_rng(noise)
    train, validation = rng.normal(size=(2, 2000, 20))
    return rsr_curve(train, train + noise * validation, thresholds=[0.5, 1, 1.5])


def test_each_bound_is_the_best_in_its_regime_and_none_is_broken():
    regimes = [(1000, 0.01), (100, 0.005), (100, 1e-6)]
    table = copula.tabulate(
        regimes=[{"blocks": m, "epsilon": epsilon} for m, epsilon in regimes], samples=2000
    )
    bounds = ["bound_i", "bound_ii", "bound_iii"]
    best = table.loc[table["t"] == 0.2, bounds].idxmin(axis=1)
    assert best.tolist() == ["bound_i", "bound_iii", "bound_ii"]
    assert (table["sampled"] <= table[[*bounds, "bound_minimised"]].min(axis=1)).all()


def test_thresholds_become_two_sided_p_values():
    table = tables.figure2(curve(1).to_frame())
    assert table["alpha"].to_numpy() == pytest.approx(2 * norm.sf([0.5, 1, 1.5]))
    assert table["naive"].to_numpy() == pytest.approx(1 - table["alpha"].to_numpy())


def test_a_curve_shows_the_strictest_threshold_for_each_median():
    table = pd.DataFrame({"threshold": [1, 2, 3, 4, 5], "median_discoveries": [9, 1, 1, 0.5, 0]})
    assert along(table)["threshold"].tolist() == [3, 1]


def test_bands_touch_at_the_parting_level():
    curves = {"better": curve(1), "worse": curve(20)}
    table = pd.concat(one.to_frame().assign(analysis=name) for name, one in curves.items())
    level = parting_level(table)

    def gap(log10_error):
        better, worse = (
            one.confidence_interval(method="hoeffding", error_level=10**log10_error)
            for one in curves.values()
        )
        return (better.low - worse.high).max()

    assert level < -10
    assert gap(level + 0.01) > 0 > gap(level - 0.01)
