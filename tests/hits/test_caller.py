"""The hit caller, on simulated scores whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from signrate.hits import evidence
from signrate.hits.caller import call_hits, q_by_step, weaker_of
from signrate.hits.kernels import BIN_EDGES, STEP, STEPS, survey_rows
from signrate.hits.scales import rank_scores
from signrate.stats.noise import as_normal, moderate
from signrate.store.evidence import Evidence
from signrate.store.hits import p_values


def hits_of(values, decoys=None, **more):
    values = np.asarray(values, np.float32)
    return call_hits(Evidence(list(values), values[:, :0] if decoys is None else decoys, **more))


def signs(hits):
    return np.sign(hits.statistic) * (hits.q_value <= 0.05)


def planted(rng, shape, share, size):
    return (rng.random(shape) < share) * rng.choice([-size, size], shape)


NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "long tails": lambda rng, shape: rng.standard_t(3, shape),
    "noisy rows": lambda rng, shape: rng.normal(size=shape) * rng.lognormal(0, 0.6, (shape[1], 1)),
    "any units": lambda rng, shape: rng.normal(size=shape) * rng.lognormal(0, 4, shape[2]),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("units", [2, 3, 7])
def test_noise_alone_seldom_gives_a_hit(noise, units):
    rng = np.random.default_rng(0)
    runs = [hits_of(NOISES[noise](rng, (units, 30, 100))) for _ in range(100)]
    assert sum(signs(hits).any() for hits in runs) <= 9  # Chance gives more in 3% of trials.
    assert np.mean([p_values(hits.statistic) <= 0.01 for hits in runs]) <= 0.011


@pytest.mark.parametrize("units", [2, 3, 7])
def test_long_lists_hold_their_error_and_come_near_the_best_test(units):
    rng = np.random.default_rng(1)
    truth = planted(rng, (200, 200), 0.1, 4.5 / np.sqrt(units))
    values = truth + rng.normal(size=(units, *truth.shape))
    found = signs(hits_of(values))
    p = 2 * stats.norm.sf(np.abs(values.sum(axis=0)) / np.sqrt(units))
    best = ((stats.false_discovery_control(p, axis=None) <= 0.05) * truth.ravel() != 0).sum()
    assert (found * truth > 0).sum() >= max(0.945 * np.count_nonzero(found), 0.9 * best)


@pytest.mark.parametrize("units", [2, 3, 7])
def test_overwhelming_evidence_is_a_hit_alone_but_one_unit_is_not_enough(units):
    values = np.random.default_rng(2).normal(size=(units, 50, 200))
    values[:, 3, 4] += 10
    values[:, 5, 6] = [1000, *[0.8] * (units - 1)]
    values[:, 7, 8] = [np.inf, *[0.8] * (units - 1)]
    assert np.argwhere(signs(hits_of(values))).tolist() == [[3, 4]]


def test_pairs_with_one_unit_are_untested_and_the_rest_rank_without_ties():
    values = np.random.default_rng(3).normal(size=(3, 20, 50))
    values[1:, 0], values[0, 1] = np.nan, np.nan
    values[:, 2:12, 0] += np.geomspace(10, 1000, 10)
    hits = hits_of(values)
    assert np.isnan(hits.q_value[0]).all() and np.isfinite(hits.q_value[1:]).all()
    assert (np.diff(hits.statistic[2:12, 0]) > 0).all()
    order = np.argsort(np.abs(hits.statistic[1:]), axis=None)
    assert (np.diff(hits.q_value[1:].ravel()[order]) <= 0).all()


def test_order_blocks_and_threads_change_nothing(monkeypatch):
    rng = np.random.default_rng(4)
    values = planted(rng, (40, 60), 0.1, 4) + rng.standard_t(5, (4, 40, 60))
    before, order = hits_of(values), [rng.permutation(size) for size in values.shape]
    monkeypatch.setattr(evidence, "_VALUES_PER_BLOCK", 500)
    after = hits_of(values[np.ix_(*order)])
    np.testing.assert_allclose(after.statistic, before.statistic[np.ix_(*order[1:])], atol=1e-4)
    np.testing.assert_allclose(hits_of(-values).statistic, -before.statistic, atol=1e-4)


def test_decoys_raise_the_bar_for_effects_of_their_size_in_their_genes():
    rng = np.random.default_rng(5)
    artefact = np.where(np.arange(100) < 10, 4 * rng.normal(size=(60, 100)), 0)
    truth = planted(rng, (40, 100), 0.05, 5) * np.where(np.arange(100) < 10, 6, 1)
    values = (artefact + rng.normal(size=(3, 60, 100))).astype(np.float32)
    real, decoys = values[:, :40] + truth, values[:, 40:]
    without, hits = signs(hits_of(real)), hits_of(real, decoys)
    assert np.count_nonzero(without[truth == 0]) > 100
    assert np.count_nonzero(signs(hits)[truth == 0]) <= 0.08 * np.count_nonzero(truth)
    assert (signs(hits) * truth > 0).sum() >= 0.97 * np.count_nonzero(truth)


def test_a_hidden_factor_in_one_comparison_gives_no_list_but_strong_effects_do():
    rng = np.random.default_rng(6)
    values = rng.normal(size=(3, 1, 3000)) + rng.normal(size=3000)
    assert not signs(hits_of(values)).any()
    values[:, :, :100] += 20
    assert signs(hits_of(values))[:, :100].all()


def test_q_values_are_benjamini_hochbergs_unless_opposed_pairs_show_more_noise():
    z = np.abs(np.random.default_rng(7).normal(size=5000) + 4 * (np.arange(5000) < 500))
    steps = (z / STEP).astype(int)
    agreeing, opposed = np.bincount(steps, minlength=STEPS), np.zeros(STEPS, int)
    expected = stats.false_discovery_control(2 * stats.norm.sf(steps * STEP))
    q = q_by_step(np.array([agreeing, opposed]))[steps]
    np.testing.assert_allclose(q[z > 1], expected[z > 1], rtol=1e-4)
    opposed[-1] = 100
    q = q_by_step(np.array([agreeing, opposed]))[steps]
    assert q.min() >= 100 / (z >= 2).sum() > 0.1


def test_ranks_among_contradicted_scores_match_a_direct_count():
    values = np.random.default_rng(8).standard_t(4, (3, 30, 200)).astype(np.float32)
    controls = values[(values > 0) & (values.sum(axis=0) < values)]
    counts = survey_rows(values, np.ones(200, np.float32), np.ones((3, 30)))[0]
    edges = BIN_EDGES[100:500:50]
    p = ((controls[:, None] >= edges).sum(axis=0) + 0.5) / (len(controls) + 0.5)
    np.testing.assert_allclose(rank_scores(counts)[1, 100:500:50], stats.norm.isf(p / 2), rtol=1e-3)


def test_two_tests_give_only_the_hits_of_both():
    rng = np.random.default_rng(9)
    values = rng.normal(size=(2, 3, 40, 50))
    values[0, :, :20, :10] += 8
    values[1, :, :10, :10] += 8
    values[1, :, 10:15, :10] -= 8
    found = signs(weaker_of(*map(hits_of, values)))
    assert found[:10, :10].all() and not found[10:20, :10].any()


def test_moderation_finds_the_prior_and_spares_a_feature_on_a_tiny_scale():
    rng = np.random.default_rng(10)
    truth, degrees = 8 / rng.chisquare(8, 5000), np.full(5000, 30.0)
    squares = truth * rng.chisquare(30, 5000)
    variance, total = moderate(squares, degrees, np.full(5000, np.nan))
    assert total[0] == pytest.approx(38, abs=1)
    assert np.mean(np.log(variance / truth) ** 2) < np.mean(np.log(squares / 30 / truth) ** 2)
    squares[0] = 30e-6
    assert moderate(squares, degrees, np.full(5000, np.nan))[0][0] < 5e-6


@pytest.mark.parametrize("degrees", [4, 10, 100])
def test_t_becomes_the_normal_score_of_the_same_tail(degrees):
    t = np.linspace(0, 30, 50)
    exact = stats.norm.isf(stats.t.sf(t, degrees))
    np.testing.assert_allclose(as_normal(t, np.array(degrees)), exact, rtol=0.03, atol=1e-9)
