import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from present import examples

import signrate as sr
from signrate.errors import InputError
from signrate.plots import hits, overview, views
from signrate.plots.style import DOWN, PALE, UP, figure
from signrate.present.figures import draw_figures
from signrate.present.legends import hits_legend

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "error::RuntimeWarning:signrate.plots.*", "ignore:Glyph .* missing"
)


def drawn(plot, result, *arguments, **options):
    ax = Figure().subplots()
    plot(ax, result, *arguments, **options)
    return ax


def dots(ax, color):
    (line,) = (line for line in ax.lines if line.get_color() == color)
    return sorted(map(tuple, line.get_xydata()))


def test_the_ranking_counts_each_perturbations_hits():
    result = examples.matrix()
    ax = drawn(hits.plot_ranking, result, top=5)
    found = result.hits.query("certified")
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == list(result.ranking["perturbation"][:5])
    for bars, sign in zip(ax.collections, (-1, 1), strict=True):
        counts = [
            ((found["perturbation"] == name) & (found["sign"] == sign)).sum() for name in names
        ]
        assert [sign * bar[1, 0] for bar in bars.get_segments()] == counts


def test_the_volcano_places_colours_and_names_the_hits():
    result = examples.matrix()
    name = result.ranking["perturbation"].iloc[3]
    ax, pairs = drawn(hits.plot_volcano, result, name), result.perturbation(name)
    groups = {UP: "certified and sign > 0", DOWN: "certified and sign < 0", PALE: "not certified"}
    for color, query in groups.items():
        rows = pairs.query(query)
        expected = sorted(zip(rows["effect"], -np.log10(rows["q_value"]), strict=True))
        np.testing.assert_allclose(dots(ax, color), expected, rtol=1e-5)
    effects = pairs.query("certified").set_index("gene")["effect"]
    assert len(ax.texts) >= 3
    assert all(text.xy[0] == pytest.approx(effects[text.get_text()]) for text in ax.texts)


def test_any_two_replicates_can_be_set_against_each_other():
    result = examples.matrix()
    ax = drawn(hits.plot_replicates, result, gene="G7", replicates=["R3", "R1"])
    points = sorted(dots(ax, UP) + dots(ax, DOWN) + dots(ax, PALE))
    np.testing.assert_allclose(points, sorted(map(tuple, result.scores.z[[2, 0], :, 6].T)))
    assert ax.get_xlabel().endswith("R3") and ax.get_ylabel().endswith("R1")
    with pytest.raises(InputError, match="'R1', 'R2', 'R3'"):
        drawn(hits.plot_replicates, result, replicates=["R9", "R1"])


def test_the_heatmap_keeps_values_with_their_labels_and_puts_alike_rows_together():
    effects = examples.planted(200, 30, share=0.02)
    effects[0:12:2, :10], effects[1:12:2, 10:20] = 8, -8
    names, genes = examples.numbered("P", 200), examples.numbered("G", 30)
    result = examples.analyzed_scores(names, genes, effects)
    grid = views.heatmap(result, rows=12, columns=30)
    odd = [int(name[1:]) % 2 for name in grid.effects.index]
    assert len(odd) == 12 and np.count_nonzero(np.diff(odd)) == 1
    for name, marked in zip(grid.effects.index, grid.hits, strict=True):
        pairs = result.perturbation(name).set_index("gene").loc[grid.effects.columns]
        np.testing.assert_allclose(grid.effects.loc[name], pairs["effect"])
        assert list(marked) == list(pairs["certified"])


@pytest.mark.parametrize(
    ("example", "ranking", "heatmap"),
    [
        (examples.awkward, "Hits at q ≤ 0.05", "dots are hits"),
        (examples.with_gaps, "Hits at q ≤ 0.05", "dots are hits"),
        (examples.one_readout, "Perturbations, by effect", "in each replicate"),
        (examples.one_perturbation, "Genes, by effect", "in each replicate"),
        (examples.no_hits, "(not hits)", "(not hits)"),
        (examples.no_q_values, "Genes, by effect", "(not hits)"),
    ],
)
def test_every_shape_of_screen_gets_views_that_fit_it(example, ranking, heatmap):
    with figure(size=overview.hits_size(example())) as canvas:
        overview.draw_hits(canvas, example())
    canvas.draw_without_rendering()
    panels = [ax for ax in canvas.axes if ax.get_title("left")]
    assert ranking in panels[0].get_xlabel() and heatmap in panels[1].get_title("left")
    assert len(panels) == len(hits_legend(example()))


def test_without_q_values_no_title_counts_hits():
    titles = [ax.get_title("left") for ax in examples.no_q_values().plot().axes]
    assert titles[0] == "drug: no q-values"


def test_the_overview_marks_the_verdicts_agreement_and_shows_itself_in_a_notebook():
    result = examples.matrix()
    canvas = result.plot()
    curve = canvas.axes[-1]
    assert dots(curve, "black") == [tuple(result.headline[["discoveries", "rsp"]])]
    assert Image.open(io.BytesIO(canvas._repr_png_())).size == (1650, 555)
    canvas.savefig(file := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in file.getvalue()


def test_the_band_is_named_and_drawn_only_among_independent_perturbations():
    screen = sr.simulate_screen(perturbations=12, genes=50, control_cells=600, plates=1)
    pooled = sr.analyze(screen, perturbation="perturbation", control="control", unit="cell")
    ax = drawn(overview.plot_agreement, pooled)
    assert [band.get_label() for band in ax.collections] == ["95% confidence interval"]
    assert not drawn(overview.plot_agreement, examples.one_perturbation()).collections


def test_long_names_stay_inside_the_saved_figure():
    screen = sr.simulate_screen(perturbations=12, genes=50, control_cells=600, plates=1)
    screen.obs["name"] = screen.obs["perturbation"].map(
        lambda name: name if name == "control" else f"{name} / BRDN0000400801"
    )
    result = sr.analyze(screen, perturbation="name", control="control", unit="cell")
    image = Image.open(io.BytesIO(draw_figures(result)["figures/hits.png"])).convert("L")
    assert np.asarray(image)[:, :2].min() == 255
