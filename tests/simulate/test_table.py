import numpy as np
import pandas as pd
from scipy.special import ndtr

from signrate.plots.local_fdr_study import STUDY_SIZE, draw_local_fdr_study
from signrate.plots.style import figure
from signrate.ranc.adjust import adjust_pvalues, reject
from signrate.ranc.result import ranc_test
from signrate.simulate.table import local_fdr_study, simulate_table


def test_the_seed_fixes_the_table_and_only_tested_rows_have_effects():
    table = simulate_table(3)
    pd.testing.assert_frame_equal(table, simulate_table(3))
    assert not table.equals(simulate_table(4))
    effects = table.groupby("role")["truth"].sum().to_dict()
    assert effects == {"tested": 240, "control": 0, "second_control": 0}


def test_controls_hold_the_fdr_where_a_normal_null_does_not():
    by_rank, by_normal = [], []
    for seed in range(20):
        table = simulate_table(seed)
        tested, controls = table.query("role == 'tested'"), table.query("role == 'control'")
        null = ~tested["truth"].to_numpy()
        by_rank.append(null[ranc_test(tested["statistic"], controls["statistic"]).rejected].mean())
        p = ndtr(tested["statistic"] / controls["statistic"].std())
        by_normal.append(null[reject(adjust_pvalues(p), 0.1)].mean())
    assert 0.04 < np.mean(by_rank) < 0.1 < np.mean(by_normal)


def test_the_study_states_the_true_local_fdr():
    rng = np.random.default_rng(0)
    edges = [-3.1, -2.9, -1.1, -0.9, 0.1, 0.3]
    null = np.histogram(rng.standard_t(10, 10**6), edges)[0][::2]
    real = np.histogram(-rng.exponential(size=10**6), edges)[0][::2]
    curve = local_fdr_study(runs=1).curves.query("estimator == 'cdf'")
    truth = np.interp([-3, -1, 0.2], curve["statistic"], curve["truth"])
    np.testing.assert_allclose(truth, null / (null + real), atol=0.015)


def test_every_estimator_improves_with_more_data_and_is_drawn(tmp_path):
    small, large = (local_fdr_study(runs=6, tests=n, controls=2 * n) for n in (50, 2000))
    scores = [
        study.runs.groupby("estimator")[["error", "regret"]].mean() for study in (small, large)
    ]
    assert (scores[1] < scores[0]).all(axis=None)
    with figure(tmp_path / "study.png", size=STUDY_SIZE) as canvas:
        draw_local_fdr_study(canvas, large)
    median = large.curves.query("estimator == 'cdf'")["median"]
    np.testing.assert_array_equal(canvas.axes[2].lines[0].get_ydata(), median)
