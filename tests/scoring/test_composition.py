"""Effects planted in real control cells, by thinning their counts."""

import numpy as np
import pytest
from real_cells import control_cells, thinned
from screens import cells

import signrate as sr

LABELS = {"perturbation": "target", "control": "NT", "unit": "cell"}


def screen_with(changes, mirror):
    """Six targets of 100 cells in each of two replicates, with these log2 fold changes."""
    labels = np.tile(np.r_[np.repeat(np.arange(6), 100), np.full(500, 6)], 2)
    values = thinned(control_cells(mirror, len(labels)), np.pad(changes, ((0, 1), (0, 0)))[labels])
    return cells(
        values, target=np.take([*"ABCDEF", "NT"], labels), replicate=np.repeat([1, 2], 1100)
    )


@pytest.mark.parametrize("count", [50, 100])
def test_genes_that_fall_together_do_not_lift_the_rest(count, mirror):
    rng, changes = np.random.default_rng(count), np.zeros((6, 299))
    for row in changes[:4]:
        row[rng.choice(299, count, replace=False)] = -rng.uniform(0.5, 2, count)
    scores = sr.analyze(screen_with(changes, mirror), **LABELS).scores
    assert scores.assay.facts["totals_corrected"] == [*"ABCD"]
    abundant = scores.level > 100
    unchanged = scores.z[:, :4][:, (changes[:4] == 0) & abundant]
    assert abs(unchanged.mean()) < 0.35 and unchanged.std() < 1.15
    changed = (changes != 0) & abundant
    assert abs(np.mean(np.mean(scores.effects, axis=0)[changed] - changes[changed])) < 0.08


def test_totals_stand_where_nothing_changes_even_if_one_gene_is_half_of_them(mirror):
    screen = screen_with(np.zeros((6, 299)), mirror)
    screen.X[:, screen.X.sum(axis=0).argmax()] *= 12
    assert sr.analyze(screen, **LABELS).scores.assay.facts["totals_corrected"] == []
