"""The test of targets by their guides, on simulated scores."""

import numpy as np
import pytest
from scipy import sparse, stats

from signrate.hits.guides import as_hits, rank_sets, rank_targets, supported_by


def library(targets=2000, guides=4, controls=0, readouts=1, seed=0):
    """Return heavy-tailed scores without any effect, the targets, and the mask of controls."""
    target = np.append(np.repeat(np.arange(targets), guides), np.full(controls, -1))
    scores = np.random.default_rng(seed).standard_t(3, (len(target), readouts))
    return scores, target, target < 0


def found(scores, target, is_control):
    hits = as_hits(rank_targets(scores, target, is_control).statistic, target.max() + 1)
    return set(hits.positions(0.05)[0].tolist())


@pytest.mark.parametrize("guides", [2, 4, 10])
def test_p_values_are_uniform_in_the_tail_where_nothing_acts(guides):
    statistic = rank_targets(*library(guides=guides, readouts=20)).statistic
    p = 2 * stats.norm.sf(np.abs(statistic))
    assert np.mean(p < 0.01) == pytest.approx(0.01, rel=0.2)
    assert np.mean(p < 0.1) == pytest.approx(0.1, rel=0.07)


def test_the_statistic_follows_the_formula():
    scores, target, is_control = library(seed=1)
    statistic = rank_targets(scores, target, is_control).statistic[:, 0]
    ranks = stats.rankdata(-scores[:, 0]) + 0.5 - np.arctan(scores[:, 0]) / np.pi
    logs = np.sort(-np.log(ranks / len(ranks)).reshape(-1, 4), axis=1)
    expected = stats.norm.isf(stats.gamma.sf(logs[:, :3].sum(axis=1) + logs[:, 2], 3))
    # The targets that stand out by chance count a little less in the ranks.
    np.testing.assert_allclose(statistic[statistic > 1], expected[statistic > 1], rtol=0.03)


def test_a_lone_target_is_found_and_a_lone_guide_is_not():
    scores, target, is_control = library()
    scores[target == 5] += 12
    scores[np.flatnonzero(target == 9)[0]] = 1e9
    assert found(scores, target, is_control) == {5}


def test_most_targets_may_act():
    scores, target, is_control = library(targets=200, controls=20)
    scores[(target >= 0) & (target < 150)] -= 12
    hits = found(scores, target, is_control)
    assert hits >= set(range(150)) and len(hits) <= 160


def test_controls_raise_the_bar_for_effects_of_their_size_and_direction():
    scores, target, is_control = library(controls=100)
    for number, effect in enumerate([9, 40, -9]):
        scores[target == number] = effect + np.arange(4)[:, None] / 10
    assert found(scores, target, is_control) >= {0, 1, 2}
    scores[is_control] += 9
    assert found(scores, target, is_control) & {0, 1, 2} == {1, 2}


def test_order_and_ties_change_nothing():
    scores, target, is_control = library(controls=40)
    scores[target < 100] += 6
    scores, order = scores.round(), np.random.default_rng(0).permutation(len(target))
    first = rank_targets(scores, target, is_control)
    second = rank_targets(scores[order], target[order], is_control[order])
    np.testing.assert_allclose(second.statistic, first.statistic)
    np.testing.assert_allclose(second.guide_p, first.guide_p[order])


def test_overwhelming_targets_are_still_ordered_and_single_guides_untested():
    scores, target, is_control = library(targets=50, guides=300)
    scores[target == 0] += 50
    scores[target == 1] += 100
    scores[np.flatnonzero(target == 2)[1:]] = np.nan
    statistic = rank_targets(scores, target, is_control).statistic[:, 0]
    assert 40 < statistic[0] < statistic[1] < np.inf and np.isnan(statistic[2])


@pytest.mark.parametrize("q", [0.01, 0.05, 0.3])
def test_readouts_with_a_hit_get_benjamini_hochberg_at_their_share_of_the_level(q):
    statistic = np.random.default_rng(0).normal(0, [3, 2, 1.3, 1.1, 1, 1], (300, 6))
    hits, p = as_hits(statistic, 290), 2 * stats.norm.sf(np.abs(statistic[:290]))
    own = stats.false_discovery_control(p)
    chosen = stats.false_discovery_control(own.min(axis=0)) <= q
    assert 0 < chosen.sum() < 6 and hits.decoy_q_value.shape == (10, 6)
    np.testing.assert_array_equal(hits.q_value <= q, own <= q * chosen.mean())


def test_two_tests_must_both_pass():
    both = supported_by(np.array([5, -5, 2, 4.0]), np.array([3, -9, 9, -4.0]))
    np.testing.assert_allclose(both, [3, -5, 2, 0], atol=1e-4)


def test_statistics_have_no_ties():
    statistic = rank_targets(*library()).statistic
    both = supported_by(statistic, np.random.default_rng(1).normal(size=statistic.shape))
    assert len(np.unique(statistic)) == len(np.unique(both)) == 2000


def test_overlapping_sets():
    scores = np.random.default_rng(0).normal(size=(1000, 1))
    scores[:20] -= 3
    members = np.zeros((1000, 3))
    members[:20, 0] = members[10:40, 1] = members[19:60, 2] = 1
    whole, part, one = rank_sets(scores, sparse.csc_array(members))[:, 0]
    assert whole < part < -3 and abs(one) < 2.5
