import anndata as ad
import numpy as np
import pandas as pd
import pytest

from signrate import InputError, Settings, analyze, simulate_screen
from signrate.api import conclude
from signrate.plots import studies
from signrate.plots.style import figure
from signrate.studies.compare import compare
from signrate.studies.coverage import study_coverage
from signrate.studies.orderings import order_replicates

DRUGS, GENES = 40, 30
EFFECTS = np.random.default_rng(0).normal(size=(DRUGS, GENES)) * np.linspace(0.5, 4, DRUGS)[:, None]


def measured(seed, noise=1.0, replicates=2):
    return EFFECTS + noise * np.random.default_rng(seed).normal(size=(replicates, DRUGS, GENES))


def scored(z, *, backwards=False, **settings):
    drugs = [f"d{number}" for number in range(DRUGS)]
    obs = {
        "drug": pd.Categorical(drugs * len(z), drugs[::-1] if backwards else drugs),
        "replicate": np.repeat([f"r{number + 1}" for number in range(len(z))], DRUGS),
    }
    rows = np.arange(len(z) * DRUGS).astype(str)
    data = ad.AnnData(z.reshape(-1, GENES).copy(), pd.DataFrame(obs, rows))
    return analyze(
        data, kind="scores", perturbation="drug", **{"validation": "paper"} | settings
    ).scores


def by_hand(z, threshold, train=0, validate=1):
    """Each row's share of the discoveries, and the RSP."""
    found = np.abs(z[train]) >= threshold
    agree = np.sign(z[train]) == np.sign(z[validate])
    return found.sum(axis=1) / found.sum(), agree[found].mean()


@pytest.mark.parametrize("paired", [False, True])
def test_p_values_are_theorems_4_and_5_whatever_the_order_of_rows(paired):
    first, second = measured(1), measured(2, noise=4)
    found = compare(scored(first), scored(second, backwards=True), paired=paired, at=[5])
    row = found.table.iloc[0]
    a1, rsp1 = by_hand(first, row["threshold_first"])
    a2, rsp2 = by_hand(second, row["threshold_second"])
    squares = ((a1 + a2) ** 2).sum() if paired else (a1**2).sum() + (a2**2).sum()
    assert rsp1 > rsp2 + 0.1
    assert row["p_value"] == pytest.approx(np.exp(-2 * (rsp1 - rsp2) ** 2 / squares), rel=1e-6)
    assert found.blocks == (DRUGS if paired else 2 * DRUGS)


def test_one_sided_bands_face_each_other():
    found = compare(scored(measured(1)), scored(measured(2)), paired=False, alternative="greater")
    first, second = (curve for _, curve in found.curves.groupby("analysis"))
    assert first["rsp_high"].isna().all() and (first["rsp_low"] < first["rsp"]).all()
    assert second["rsp_low"].isna().all() and (second["rsp_high"] >= second["rsp"]).all()
    assert "at least" in found.summary()[1]


def test_a_count_out_of_reach_is_said_and_drawn():
    found = compare(scored(measured(1)), scored(measured(2)), paired=False, at=[GENES + 1])
    assert "nothing is compared" in repr(found)
    with figure(size=studies.TWO_PANELS) as canvas:
        studies.draw_comparison(canvas, found)
    assert [text.get_text() for text in canvas.legends[0].texts] == ["first", "second"]


def test_a_reprocessed_copy_is_not_independent():
    z = measured(1)
    copy = 3 * z + np.random.default_rng(5).normal(size=z.shape)
    with pytest.raises(InputError, match="not independent"):
        compare(scored(z), scored(copy, backwards=True), paired=False)


def test_shared_effects_do_not_pass_for_shared_noise():
    gains = np.array([1, 10])[:, None, None]
    first, second = (scored(measured(seed, noise=0.2) * gains) for seed in (1, 2))
    assert compare(first, second, paired=False).table["p_value"].min() > 0.5


def test_pairing_refuses_other_perturbations_and_crossed_replicates():
    z = measured(1)
    fewer = scored(z, keep={"drug": [f"d{number}" for number in range(1, DRUGS)]})
    for pair in ((scored(z), fewer), (fewer, scored(z))):
        with pytest.raises(InputError, match="only one has 'd0'"):
            compare(*pair, paired=True)
    with pytest.raises(InputError, match="'r1' trains one analysis and validates the other"):
        compare(scored(z), scored(z, train="r2"), paired=True)


@pytest.fixture(scope="module")
def counted():
    screen = simulate_screen(perturbations=12, genes=40, control_cells=720, plates=1)
    design = {"perturbation": "perturbation", "control": "control", "unit": "cell"}
    return lambda **settings: analyze(screen, **design, **settings)


def test_two_analyses_of_the_same_counts_can_only_be_paired(counted):
    first, second = counted(), counted(normalize=None)
    assert compare(first, second, paired=True).blocks == 12
    published = compare(first, counted(validation="paper"), paired=True)
    assert published.hits.empty and "share controls" in published.summary()[-1]
    with pytest.raises(InputError, match="read the same data"):
        compare(first, second, paired=False)


def test_the_overlap_is_that_of_the_two_hit_lists():
    first, second = measured(1, replicates=3), measured(2, noise=1.5, replicates=3)
    second[:, -1] *= -1
    fewer = {"drug": [f"d{number}" for number in range(DRUGS) if number != 30]}
    sides = [
        scored(first, validation="matched"),
        scored(second, validation="matched", backwards=True, keep=fewer),
    ]
    found = compare(*sides, paired=False, q=0.15)
    assert len(found.hits) == 6
    for row in found.hits.itertuples():
        lists = (conclude(side, Settings(q=row.q)).hits.query("certified") for side in sides)
        one, other = ({(h.perturbation, h.gene): h.sign for h in x.itertuples()} for x in lists)
        products = [one[pair] * other[pair] for pair in one.keys() & other.keys()]
        assert (row.hits_first, row.hits_second) == (len(one), len(other))
        assert (row.shared, row.opposite) == (products.count(1), products.count(-1))
        assert (row.only_first, row.only_second) == (
            len(one) - len(products),
            len(other) - len(products),
        )
        assert row.untested_in_second == sum(drug == "d30" for drug, _ in one)
    row = found.hits.set_index("q").loc[0.15]
    assert row.drop("untested_in_first").all()
    assert found.summary()[0].startswith(f"At q ≤ 0.15, first has {row['hits_first']} hits")
    with figure(size=studies.comparison_size(found)) as canvas:
        studies.draw_comparison(canvas, found)
    assert list(canvas.axes[0].lines[2].get_ydata()) == list(found.hits["shared"])


def test_orderings_are_every_ordered_pair_of_the_replicates_in_use():
    z = measured(3, replicates=4)
    strong = order_replicates(scored(z, train=["r1", "r2"], validate="r4")).strong
    assert len(strong) == 6 and "r3" not in {*strong["train"], *strong["validate"]}
    for row in strong.itertuples():
        _, rsp = by_hand(z, 3.29, int(row.train[1]) - 1, int(row.validate[1]) - 1)
        assert row.rsp == pytest.approx(rsp)


def test_among_many_replicates_each_is_checked_in_twenty():
    strong = order_replicates(scored(measured(3, replicates=23))).strong
    assert len(strong) == 23 * 20 and not strong.duplicated(["train", "validate"]).any()


def test_orderings_without_strong_calls_say_so():
    assert "None of the 2 orderings" in repr(order_replicates(scored(measured(1).clip(-3, 3))))


def test_coverage_is_reported_for_both_methods_and_labelled():
    found = study_coverage(scored(measured(1)), replicates=20, confidence_level=0.9)
    methods = found.methods.set_index("method")
    assert (methods["pointwise_coverage"] >= 0.9).all()
    assert methods["mean_width"]["product"] < methods["mean_width"]["hoeffding"]
    assert set(found.bands["validation"]) == {"simulated"} and not found.simulated
    assert "20 simulated replicates" in found.summary()[0]
    with pytest.raises(InputError, match="not zero or missing"):
        study_coverage(scored(0 * measured(1)))
