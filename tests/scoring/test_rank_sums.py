import numpy as np
import pytest
from matrix_files import runs_of
from scipy import stats

from signrate.scoring.rank_sums import Stratum, rank_scores


@pytest.mark.parametrize("tie_correct", [False, True])
@pytest.mark.parametrize("genes", [2, 12, 200])
def test_values_that_tie_across_genes_get_midranks(genes, tie_correct):
    """Few genes are swept entry by entry, and many cell by cell."""
    values = np.random.default_rng(genes).integers(-3, 9, (60, genes)).astype(np.float32)
    groups = np.repeat([0, 1, 2], [20, 15, 5])
    z = np.zeros((3, genes), np.float32)
    stratum = Stratum(np.arange(20), np.arange(20, 60), groups)
    rank_scores(runs_of(values), np.ones(60), [stratum], z, tie_correct=tie_correct)
    for group, found in enumerate(z):
        own, controls = values[20:][groups == group].astype(float), values[:20].astype(float)
        expected = stats.ranksums(own, controls).statistic
        if tie_correct:
            ranks = stats.rankdata(np.vstack([own, controls]), axis=0)
            expected /= np.sqrt([stats.tiecorrect(gene) for gene in ranks.T])
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("n_controls", [2049, 2050, 2051, 5000])
def test_sums_at_the_edge_of_32_bits_stay_exact(n_controls):
    """Every treated cell lies above, or below, every control. Ties add 10 bits."""
    cells = 1023
    values = np.repeat([[1.0, 2, -1, 0], [2, 1, 0, -1]], [n_controls, cells], axis=0)
    rows, z = np.arange(len(values)), np.zeros((1, 4))
    stratum = Stratum(rows[:n_controls], rows[n_controls:], np.zeros(cells, int))
    rank_scores(runs_of(values), np.ones(len(rows)), [stratum], z, tie_correct=True)
    # With two distinct values that split the groups, z is the root of N - 1.
    np.testing.assert_allclose(z[0], np.sqrt(len(rows) - 1) * np.array([1, -1, 1, -1]))
