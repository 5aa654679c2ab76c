import numpy as np

from signrate.plots.style import figure
from signrate_paper.figures.local_fdr import local_fdr_study
from signrate_paper.figures.local_fdr_plots import STUDY_SIZE, draw_local_fdr_study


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
