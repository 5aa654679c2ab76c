"""`moi: high`, on simulated screens and on Gasperini's."""

import numpy as np
import pandas as pd
import pytest
import yaml
from high_moi_screens import high_moi_screen
from matrix_files import write_tenx_hdf5
from scipy import io, stats
from workflow_runs import run, table

import signrate as sr
from signrate.draft import draft_config
from signrate.io import convert, open_screen
from signrate.scoring import high_moi, pipeline
from signrate.settings import Settings
from signrate.store.files import read_scores

SETTINGS = {"moi": "high", "control": "non-targeting", "strata": ["batch"]}
GENES = 60


def analyze(data, **settings):
    return sr.analyze(data, **SETTINGS | settings)


def hits_of(result):
    hits = result.hits[result.hits["certified"]]
    return set(zip(hits["perturbation"], hits["gene"], hits["sign"], strict=True))


def held_by(screen):
    return screen[:, GENES:].to_df() >= 5


def joined(held, names):
    return ["|".join(names[own]) for own in held.to_numpy()]


def middling_genes(screen):
    """Genes that are well seen, but too small a share of the total to move the others."""
    return np.argsort(screen[:, :GENES].to_df().sum().to_numpy())[-20:-15]


def assert_same(result, other):
    for name in ("z", "stored_effects", "error"):
        first, second = (np.array(getattr(own, name)) for own in (result, other))
        np.testing.assert_allclose(first, second, atol=1e-4)
    np.testing.assert_allclose(result.decoys.evidence, other.decoys.evidence, atol=1e-4)


@pytest.fixture(scope="module")
def genes():
    return middling_genes(high_moi_screen())


@pytest.fixture(scope="module")
def screen(genes):
    return high_moi_screen(
        effects=[("G0_", genes[0], -1), ("G1_", genes[1], 1), ("G2_1", genes[2], -2)]
    )


@pytest.fixture(scope="module")
def result(screen):
    return analyze(screen)


def test_planted_effects_are_found_at_their_size(result, genes):
    assert hits_of(result) == {("G0", f"G{genes[0]}", -1), ("G1", f"G{genes[1]}", 1)}
    found = result.pairs([0, 1], genes[:2])
    np.testing.assert_allclose(found["effect"], [-1, 1], atol=0.15)
    assert found["guides_agreeing"].tolist() == [2, 2]


def test_one_guide_makes_no_hit_even_if_replicates_repeat_it(screen, genes):
    result = analyze(screen, replicate="batch", strata=[])
    assert (result.scores.z[:, 2, genes[2]] < -3.5).all()
    assert hits_of(result) == {("G0", f"G{genes[0]}", -1), ("G1", f"G{genes[1]}", 1)}


def test_crowded_cells_fool_a_plain_test_but_not_this_one():
    screen = high_moi_screen(cells=8000, seed=1)
    counts, held = screen[:, :GENES].to_df().to_numpy(), held_by(screen).to_numpy()
    logs = np.log1p(counts / counts.sum(axis=1, keepdims=True) * 100)
    plain = [stats.ttest_ind(logs[own], logs[~own]).statistic for own in held.T]
    assert np.std(plain) > 2.5
    result = analyze(screen)
    assert result.n_hits == 0
    for z in (result.scores.z, result.scores.decoys.evidence):
        assert abs(z.mean()) < 0.1
        assert z.std() == pytest.approx(1, abs=0.07)
        assert np.corrcoef(z[0].ravel(), z[1].ravel())[0, 1] < 0.05


def test_scores_agree_with_a_regression(screen):
    z = analyze(screen, replicate="batch", strata=[]).scores.z[0]
    cells = screen[(screen.obs["batch"] == "A") & held_by(screen).any(axis=1)]
    counts, held = cells[:, :GENES].to_df().to_numpy(), held_by(cells).to_numpy()
    depth = counts.sum(axis=1)
    logs = np.log1p(counts / depth[:, None] * np.median(depth))
    targets = held[:, :40].reshape(len(held), 20, 2).any(axis=2)
    powers = [np.vander(np.log(own), 3) for own in (depth, held.sum(axis=1))]
    basis = np.hstack(powers)
    left = [own - basis @ np.linalg.lstsq(basis, own)[0] for own in (targets, logs)]
    expected = np.corrcoef(*left, rowvar=False)[:20, 20:] * np.sqrt(len(held))
    assert np.corrcoef(z.ravel(), expected.ravel())[0, 1] > 0.93


def test_rare_genes_have_no_heavy_tail():
    screen = high_moi_screen(cells=2000, targets=100, genes=400, seed=2)
    rare = np.flatnonzero(screen[:, :400].to_df().sum() > 0)[20:]
    counts = screen.X.toarray()
    counts[:, rare] = np.random.default_rng(0).binomial(counts[:, rare], 0.02)
    screen.X = counts
    z = analyze(screen).scores.z[:, :, rare]
    assert 0.0003 < np.mean(z > 3.09) < 0.0015
    assert np.mean(z < -3.09) < 0.0015


def test_a_strong_target_does_not_shift_the_rest_of_a_small_library():
    size = {"cells": 12000, "targets": 4, "moi": 2, "seed": 3}
    gene = middling_genes(high_moi_screen(**size))[-1]
    result = analyze(high_moi_screen(**size, effects=[("G0_", gene, -3)]))
    assert hits_of(result) == {("G0", f"G{gene}", -1)}
    assert abs(result.scores.decoys.evidence[:, :, gene].mean()) < 0.6


def test_guides_that_always_come_together_do_not_confirm_themselves():
    screen = high_moi_screen(seed=4)
    counts = screen.X.toarray()
    counts[:, GENES + 1 : GENES + 40 : 2] = counts[:, GENES : GENES + 40 : 2]
    screen.X = counts
    scores = analyze(screen).scores
    assert scores.assay.split_by == "cell"
    assert np.corrcoef(scores.z[0].ravel(), scores.z[1].ravel())[0, 1] < 0.05


def test_order_and_names_change_nothing(screen, result):
    rng = np.random.default_rng(0)
    other = screen[rng.permutation(screen.n_obs), rng.permutation(screen.n_vars)].copy()
    other.obs_names = [f"new{number}" for number in range(other.n_obs)]
    other.var_names = [f"id{number}" for number in range(other.n_vars)]
    other.obs["batch"] = other.obs["batch"].map({"A": "Z", "B": "Y"})
    scores = analyze(other).scores
    order = scores.genes.index.get_indexer(result.scores.genes.index)
    np.testing.assert_allclose(scores.z[:, :, order], result.scores.z, atol=1e-4)


def test_tiles_and_parts_change_nothing(screen, result, tmp_path, monkeypatch):
    monkeypatch.setattr(high_moi, "_TILE_SUMS", 8000)
    screen = screen.copy()
    screen.X = screen.X.tocsc()
    screen.write_h5ad(tmp_path / "screen.h5ad")
    settings = Settings.read(SETTINGS)

    def scorer():
        return pipeline.plan(open_screen(tmp_path / "screen.h5ad", settings), settings)

    assert len(scorer().tiles()) > 1
    parts = [tmp_path / f"part{number}.h5" for number in range(2)]
    for number, path in enumerate(parts):
        pipeline.write_part(scorer(), path, number, 2)
    pipeline.join_parts(scorer(), parts, tmp_path / "scores.h5ad")
    assert_same(read_scores(tmp_path / "scores.h5ad"), result.scores)
    assert hits_of(sr.load(tmp_path)) == hits_of(result)


@pytest.mark.parametrize("declared", [[], ["guide"], ["guide", "perturbation"]])
def test_columns_of_calls_give_the_same(screen, result, declared):
    held, cells = held_by(screen), screen[:, :GENES].copy()
    cells.obs["guide" if declared else "feature_call"] = joined(held, held.columns)
    targets = held.columns.str.replace(r"(G\d+)_\d", r"\1", regex=True)
    cells.obs["perturbation"] = joined(held, targets)
    other = analyze(cells, control="NTC*", **{name: name for name in declared})
    assert_same(other.scores, result.scores)
    assert other.scores.assay.facts["least_umis"] is None


@pytest.mark.parametrize("as_calls", [False, True])
def test_mudata_gives_the_same(screen, result, tmp_path, as_calls):
    mudata = pytest.importorskip("mudata")
    guides = screen[::-1, GENES:].copy()
    guides.var = guides.var[["target_gene_name"]].set_axis(["intended_target"], axis=1)
    guides.X = (guides.X >= 5).astype(np.int8) if as_calls else guides.X
    with mudata.set_options(pull_on_update=False):
        data = mudata.MuData({"rna": screen[:, :GENES].copy(), "guides": guides})
        data.write(tmp_path / "screen.h5mu")
    for given in (data, tmp_path / "screen.h5mu"):
        assert_same(analyze(given).scores, result.scores)
    draft_config(str(tmp_path / "screen.h5mu"), str(tmp_path / "draft.yaml"))
    (drafted,) = yaml.safe_load((tmp_path / "draft.yaml").read_text())["analyses"].values()
    assert (drafted["moi"], drafted["control"]) == ("high", ["non-targeting"])


def test_lanes_of_cell_ranger_give_the_same_when_converted(screen, result, tmp_path):
    first, second = (screen[screen.obs["batch"] == batch] for batch in "AB")
    write_tenx_hdf5(tmp_path / "first.h5", first)
    (folder := tmp_path / "second").mkdir()
    io.mmwrite(folder / "matrix.mtx", second.X.T)
    second.var.iloc[:, :2].to_csv(folder / "features.tsv", sep="\t", header=False)
    (folder / "barcodes.tsv").write_text("\n".join(second.obs_names))
    guides = screen.var.iloc[GENES:]
    guides.to_csv(reference := tmp_path / "guides.csv", index_label="id")
    paths = {"path": [str(tmp_path / "first.h5"), str(folder)], "feature_reference": str(reference)}
    settings = Settings.read(SETTINGS | paths | {"strata": []})
    convert(settings, tmp_path / "counts.h5")
    scorer = pipeline.plan(open_screen(None, settings, None, tmp_path / "counts.h5"), settings)
    assert_same(pipeline.score(scorer), result.scores)


def test_pairs_limit_the_tests(screen, result, genes, tmp_path):
    listed = [("G0", f"g{genes[0]}"), ("G5", f"{screen.var_names[7]}.2"), ("G5", "X"), ("Y", "G1")]
    pd.DataFrame(listed * 2, columns=["Target", "gene"]).to_csv(tmp_path / "pairs.csv")
    other = analyze(screen, pairs=str(tmp_path / "pairs.csv"))
    scores = other.scores
    assert (scores.names, scores.assay.facts["pairs_tested"]) == (["G0", "G5"], 2)
    assert np.isfinite(other.q_values).sum() == 2
    assert other.lost["reason"].tolist() == ["filtered by pairs"] * 18
    assert hits_of(other) == {("G0", f"G{genes[0]}", -1)}
    columns = result.scores.genes.index.get_indexer(scores.genes.index)
    whole = np.where(np.isnan(scores.z), np.nan, result.scores.z[:, [0, 5]][:, :, columns])
    np.testing.assert_allclose(scores.z, whole, atol=1e-4)
    assert np.isfinite(scores.decoys.evidence).sum() == 2 * 10 * 2
    assert [text[-4:] for text in scores.warnings] == ["'Y'.", "'X'."]


@pytest.mark.parametrize(
    ("table", "message"),
    [("a,b\nG0,G1\n", "needs the columns"), ("target,gene\nG0,Actb\n", "No pair .* 'Actb'")],
)
def test_useless_pairs_are_refused(screen, tmp_path, table, message):
    (tmp_path / "pairs.csv").write_text(table)
    with pytest.raises(sr.InputError, match=message):
        analyze(screen, pairs=str(tmp_path / "pairs.csv"))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda screen: screen[:, :GENES], {}, "no guide counts or calls"),
        (lambda screen: screen, {"control": []}, "needs the setting `control`"),
        (lambda screen: screen, {"control": "nontargeting"}, "non-targeting"),
        (lambda screen: screen, {"unit": "batch"}, "`unit` does not apply"),
        (lambda screen: type(screen)(screen.X * 1.5, screen.obs, screen.var), {}, "whole counts"),
    ],
)
def test_bad_input_is_refused(screen, change, settings, message):
    with pytest.raises(sr.InputError, match=message):
        analyze(change(screen), **settings)


@pytest.mark.system
def test_gasperini_finds_the_promoters_and_no_control(mirror, tmp_path):
    folder = mirror / "gasperini2019"
    promoters = pd.read_csv(folder / "positive_pairs.csv")
    expected = {(target, gene, -1) for gene, target in promoters.to_numpy()}
    result = analyze(folder / "gasperini2019.h5ad")
    assert len(hits_of(result) & expected) >= 8
    assert result.decoys["hits"].sum() == 0

    analysis = SETTINGS | {"path": str(folder / "gasperini2019.h5ad"), "planning": True}
    analyses = {"all": analysis, "near": analysis | {"pairs": str(folder / "discovery_pairs.csv")}}
    (tmp_path / "moi.yaml").write_text(yaml.safe_dump({"analyses": analyses}))
    run(tmp_path, "--configfile", "moi.yaml")
    assert hits_of(sr.load(tmp_path / "results/all")) == hits_of(result)
    assert 3 <= table(tmp_path / "results/near/hits.tsv")["certified"].sum() <= 10
