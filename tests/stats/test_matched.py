import numpy as np
import pytest
from scipy import sparse, stats

from signrate.stats.matched import (
    _TABULATED,
    Pairing,
    _draw_pairs,
    _loss,
    _tabulate_losses,
    matched_votes,
)

TOTALS = [(30, 29), (30, 1), (1000, 400), (10**6, 10), (10**6, 10**6 - 1), (10**9, 3 * 10**8)]


def law_of(count, total, share):
    """The part of `count` in a `share` of `total`. Size factors make the total all but infinite."""
    if total < 10**9:
        return stats.hypergeom(total, share, count)
    return stats.binom(count, share / total)


def votes_of(treated, controls, depths=None, *, draws=1, counts=True, seed=0):
    """Compare one unit of treated cells with one of controls; each is in order of depth."""
    values = np.vstack([treated, controls])
    depths = np.ones(len(values)) if depths is None else np.asarray(depths, float)
    bounds = np.array([0, len(treated), len(values)])
    pairing = Pairing(
        np.arange(len(values)), depths, bounds, np.array([[0, 1, 1, 2]]), np.arange(2)
    )
    matrix, genes = sparse.csr_array(values.astype(np.float32)), np.arange(values.shape[1])
    options = {"draws": draws, "counts": counts, "seed": seed}
    return matched_votes(matrix, pairing, np.array([0]), genes, **options)[0]


@pytest.mark.parametrize(("total", "kept"), [(5, 2), *TOTALS])
def test_the_table_of_losses_is_hypergeometric(total, kept):
    cdf = np.ones((_TABULATED, _TABULATED + 1))
    _tabulate_losses(77.0, 3.0, cdf)  # The table is reused from pair to pair.
    _tabulate_losses(float(total), float(kept), cdf)
    for count in range(min(_TABULATED, total + 1)):
        expected = law_of(count, total, total - kept).pmf(np.arange(count + 1)).cumsum()
        np.testing.assert_allclose(cdf[count, : count + 1], expected, atol=1e-7)


@pytest.mark.parametrize(("total", "kept"), TOTALS)
@pytest.mark.parametrize("count", [24, 30, 700, 20_000])
def test_the_loss_of_a_large_count_is_hypergeometric(total, kept, count):
    count, chances = min(count, total), (np.arange(4000) + 0.5) / 4000
    losses = [_loss(float(count), float(total), float(kept), chance) for chance in chances]
    values, times = np.unique(losses, return_counts=True)
    expected = law_of(count, total, total - kept).pmf(values)
    np.testing.assert_allclose(times / len(chances), expected, atol=1.1 / len(chances))
    assert expected.sum() > 0.99


@pytest.mark.parametrize(("total", "kept"), [(200, 150), (200, 60), (10**9, 4 * 10**8)])
@pytest.mark.parametrize("count", [1, 3, 23, 24, 60])
def test_votes_follow_the_law_of_the_thinned_count(total, kept, count):
    rivals = np.arange(count + 1)
    votes = votes_of([np.full(count + 1, count)], [rivals], [total, kept], draws=20_000)
    law = law_of(count, total, kept)
    np.testing.assert_allclose(votes, law.sf(rivals) - law.cdf(rivals - 1), atol=0.03)


@pytest.mark.parametrize("counts", [True, False])
def test_without_thinning_the_sign_is_that_of_the_summed_fourth_roots(counts):
    treated, controls = np.random.default_rng(0).negative_binomial(0.5, 0.03, (2, 9, 300))
    difference = ((1 + treated) ** 0.25 - (1 + controls) ** 0.25).sum(axis=0)
    np.testing.assert_array_equal(votes_of(treated, controls, counts=counts), np.sign(difference))


def test_the_same_values_in_another_order_tie_exactly():
    rng = np.random.default_rng(1)
    values = rng.integers(0, 500, (20, 200))
    assert not votes_of(values, rng.permuted(values, axis=0)).any()


def test_values_that_are_not_counts_are_scaled():
    votes = votes_of([[3.0, 3.0, 3.0]], [[1.25, 1.5, 1.75]], [2, 1], counts=False)
    assert votes.tolist() == [1, 0, -1]


def test_a_null_sign_is_fair_for_sparse_genes_in_unequal_groups_of_unequal_depth():
    rng = np.random.default_rng(2)
    depths = np.append(np.sort(rng.integers(2, 9, 5)), np.sort(rng.integers(1, 3, 60))) * 10**4
    values = rng.binomial(depths[:, None], 1e-5, (65, 20_000))
    votes = votes_of(values[:5], values[5:], depths, draws=4)
    assert abs(votes.mean()) < 4 * votes.std() / np.sqrt(len(votes))
    assert np.sign(values[:5].mean(axis=0) - values[5:].mean(axis=0)).mean() > 0.3


def test_draws_take_equal_units_and_cells_uniformly_and_in_order_of_depth():
    sizes = np.array([4, 7, 2, 5, 9, 3, 6, 6, 1])
    bounds, unit_of = np.append(0, sizes.cumsum()), np.repeat(np.arange(len(sizes)), sizes)
    comparisons = np.array([[0, 2, 2, 5], [5, 8, 8, 9]])
    pairs, n_pairs = _draw_pairs(bounds, comparisons, 3000, np.uint64(5))
    draws = [drawn[:size] for drawn, size in zip(pairs, n_pairs, strict=True)]
    for drawn in draws[:200]:
        assert len(np.unique(drawn)) == drawn.size
        partners = np.unique(unit_of[drawn], axis=0)
        assert len(partners) == 3 and len(np.unique(partners)) == 6
        for one, other in partners:
            assert (one < 2 <= other < 5) or (5 <= one < 8 == other)
            cells = drawn[unit_of[drawn[:, 0]] == one]
            assert len(cells) == min(sizes[one], sizes[other])
            assert (np.diff(cells, axis=0) > 0).all()
    times = np.bincount(np.concatenate(draws).ravel())
    for unit in np.flatnonzero(sizes > 1):
        assert stats.chisquare(times[unit_of == unit]).pvalue > 1e-3
    assert stats.chisquare(np.bincount(unit_of, times)[5:8]).pvalue > 1e-3


def test_votes_do_not_depend_on_how_the_work_is_divided():
    values = np.random.default_rng(3).poisson(2, (30, 40))
    pairing = Pairing(
        np.arange(30),
        values.sum(axis=1, dtype=float),
        np.array([0, 8, 16, 30]),
        np.array([[0, 1, 2, 3], [1, 2, 2, 3]]),
        np.array([0, 1, 1, 2]),
    )

    def votes(rows, genes, seed=0, threads=1):
        matrix = sparse.csr_array(values[:, genes].astype(np.float32))
        options = {"draws": 5, "counts": True, "seed": seed, "threads": threads}
        return matched_votes(matrix, pairing, np.array(rows), genes, **options)

    whole = votes([0, 1, 2], np.arange(40), threads=2)
    assert np.isnan(whole[1]).all()
    np.testing.assert_array_equal(votes([2], np.arange(25, 40))[0], whole[2, 25:])
    assert (votes([2], np.arange(40), seed=1)[0] != whole[2]).any()
