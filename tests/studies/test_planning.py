"""Forecasts against screens that really were made larger or smaller."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from signrate import analyze, simulate_screen
from signrate.plots.planning import plot_planning
from signrate.plots.style import figure
from signrate.studies.deconvolution import draw_means

POOLED = {"perturbation": "perturbation", "control": "control", "unit": "cell"}


def predicted(analysis, change, factor=2):
    return analysis.planning.table.set_index(["change", "factor"]).loc[change, factor]


def as_scores(z):
    replicates, drugs, genes = z.shape
    obs = {
        "drug": np.tile(np.arange(drugs), replicates),
        "replicate": np.repeat(range(replicates), drugs),
    }
    rows = np.arange(replicates * drugs).astype(str)
    return ad.AnnData(z.reshape(-1, genes), pd.DataFrame(obs, rows).astype(str))


@pytest.fixture(scope="module")
def screen():
    size = {"perturbations": 30, "genes": 200, "cells": 50, "control_cells": 120, "plates": 1}
    return simulate_screen(**size, replicates=4, effect=0.4, depth=600, affected_genes=40, seed=31)


def halved(screen, change):
    half = np.random.default_rng(0).random(len(screen)) < 0.5
    if change == "depth":
        thinner = screen.copy()
        thinner.X.data[:] = np.random.default_rng(0).binomial(thinner.X.data, 0.5)
        return thinner
    kept = {
        "cells": half,
        "controls": half | (screen.obs["perturbation"] != "control"),
        "replicates": screen.obs["replicate"].isin(["R1", "R2"]),
    }
    return screen[kept[change]].copy()


@pytest.fixture(scope="module")
def whole(screen):
    return analyze(screen, **POOLED, planning=True)


@pytest.mark.parametrize("change", ["cells", "controls", "replicates", "depth"])
def test_half_a_screen_predicts_the_whole_and_the_reverse(screen, whole, change):
    half = analyze(halved(screen, change), **POOLED, planning=True)
    gain = whole.n_hits - half.n_hits
    assert gain > 0.1 * whole.n_hits
    assert predicted(half, change)["hits"] == pytest.approx(whole.n_hits, abs=gain / 2)
    assert predicted(whole, change, 0.5)["hits"] == pytest.approx(half.n_hits, abs=gain / 2)


def test_the_table_is_anchored_ordered_and_drawn(whole):
    table = whole.planning.table
    assert list(table) == ["change", "factor", "hits", "hits_low", "hits_high"]
    assert (table.loc[table["factor"] == 1, "hits"] == whole.n_hits).sum() == 4
    assert table["hits"].between(table["hits_low"], table["hits_high"]).all()
    # The controls are few, so doubling them costs little and gains much.
    assert whole.planning.summary()[0].startswith("For the next screen, twice the control")
    with figure(size=(7, 3)) as canvas:
        plot_planning(canvas.subplots(), whole.planning)
    drawn = {line.get_label(): list(line.get_ydata()) for line in canvas.axes[0].lines}
    assert drawn["Reads per cell"] == list(table.loc[table["change"] == "depth", "hits"])


def test_more_cells_do_not_remove_the_noise_of_wells():
    size = {"perturbations": 60, "genes": 100, "cells": 80, "control_cells": 1200, "plates": 1}
    wells = simulate_screen(**size, well_effect=0.35, replicates=3, seed=32)
    found = analyze(wells, **POOLED | {"unit": "well"}, planning=True)
    by_cells, by_wells = (
        predicted(found, c)["hits"] - found.n_hits for c in ("cells", "replicates")
    )
    assert by_wells > 3 * by_cells >= 0
    assert "twice the replicates" in found.planning.summary()[0]


def test_a_sample_of_large_ready_made_scores_predicts_their_replicates():
    rng = np.random.default_rng(33)
    effects = rng.normal(0, 2.5, (600, 1000)) * (rng.random((600, 1000)) < 0.1)
    z = 7 * (effects + rng.normal(size=(4, 600, 1000))).astype(np.float32)
    two = analyze(as_scores(z[:2]), kind="scores", perturbation="drug", planning=True)
    four = analyze(as_scores(z), kind="scores", perturbation="drug")
    assert set(two.planning.table["change"]) == {"replicates"}
    assert predicted(two, "replicates")["hits"] == pytest.approx(four.n_hits, rel=0.15)
    assert predicted(two, "replicates", 0.5)["hits"] == 0


def wells_with_slopes(question, replicates):
    """Simulate drugs whose effects differ between two genotypes, or grow over four doses."""
    rng, column = np.random.default_rng(5), {"interaction": ["KO", "WT"], "trend": [1, 3, 9, 27]}
    drugs = [f"d{number}" for number in range(20)] + ["DMSO"] * 4
    obs = pd.MultiIndex.from_product(
        [range(replicates), column[question], drugs], names=["replicate", "x", "drug"]
    ).to_frame(index=False)
    slopes = np.vstack([rng.normal(0, 4, (20, 150)) * (rng.random((20, 150)) < 0.2), [0] * 150])
    x = pd.factorize(obs["x"])[0]
    values = slopes[pd.factorize(obs["drug"])[0]] * (x / x.max())[:, None]
    data = ad.AnnData(values + rng.normal(size=values.shape), obs.rename(index=str))
    asked = {question: "x" if question == "trend" else {"x": column[question]}}
    return data, {"kind": "profiles", "perturbation": "drug", "control": "DMSO", **asked}


@pytest.mark.parametrize("question", ["interaction", "trend"])
def test_interactions_and_trends_are_predicted_too(question):
    (small, design), (large, _) = (wells_with_slopes(question, count) for count in (2, 4))
    half, whole = analyze(small, **design, planning=True), analyze(large, **design)
    gain = whole.n_hits - half.n_hits
    assert half.planning.fits and gain > 0.2 * whole.n_hits
    assert predicted(half, "replicates")["hits"] == pytest.approx(whole.n_hits, abs=gain / 2)


def test_nothing_is_promised_of_a_screen_without_effects():
    screen = simulate_screen(perturbations=20, genes=100, control_cells=500, plates=1, active=0)
    planning = analyze(screen, **POOLED, planning=True).planning
    assert "not expected to give many more" in planning.summary()[0]


def test_a_design_without_q_values_says_so():
    data = as_scores(np.random.default_rng(0).normal(size=(2, 5, 50)))
    design = {"kind": "scores", "perturbation": "drug", "validation": "paper"}
    planning = analyze(data, **design, planning=True).planning
    assert planning.table.empty and planning.summary()[0].startswith("Cannot predict")


def test_drawn_means_follow_the_normal_posterior():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, np.sqrt(5), 50_000)  # A prior of variance 4 shrinks by 4/5.
    means = draw_means(np.append(scores, [np.nan, 40]), rng)
    assert list(means[-2:]) == [0, 40]
    assert np.polyfit(scores, means[:-2], 1)[0] == pytest.approx(0.8, abs=0.02)
    assert np.var(means[:-2] - 0.8 * scores) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_half_of_papalexis_cells_predict_its_hits(mirror, seed):
    cells = ad.read_h5ad(mirror / "papalexi2021/papalexi2021.h5ad")
    design = POOLED | {"control": "non-targeting", "normalize": "total_umis"}
    half = analyze(halved_at_random(cells, seed), **design, planning=True)
    assert predicted(half, "cells")["hits"] == pytest.approx(
        analyze(cells, **design).n_hits, rel=0.25
    )


def halved_at_random(cells, seed):
    return cells[np.random.default_rng(seed).random(len(cells)) < 0.5].copy()
