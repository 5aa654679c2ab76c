import anndata as ad
import numpy as np
import pandas as pd
import pytest
from present import examples
from pyarrow import parquet
from scipy import stats
from workflow_runs import table

from signrate import export
from signrate.conclusions import pairs
from signrate.export import write_table


def test_formulas_become_text_and_other_labels_are_untouched(tmp_path):
    risky, safe = ["=1+1", "@SUM(A1)", "+cmd", "-2+3"], ["-1", "+1.5e3", "NA", "a\tb", "-", "CD4+"]
    write_table(pd.DataFrame({"=x": risky + safe, "z": -1.5}), tmp_path / "t.tsv")
    written = table(tmp_path / "t.tsv")
    assert list(written["'=x"]) == [f"'{label}" for label in risky] + safe
    assert set(written["z"]) == {-1.5}


def by_pair(result):
    rows, genes = np.indices(result.q_values.shape).reshape(2, -1)
    table = result.pairs(rows, genes).astype({"perturbation": str, "gene": str})
    return table.set_index(["perturbation", "gene"])


def test_anndata_holds_every_pair_and_suits_scanpy_style_tools(tmp_path):
    result = examples.with_gaps()
    result.to_anndata().write_h5ad(tmp_path / "result.h5ad")
    data, z = ad.read_h5ad(tmp_path / "result.h5ad"), result.scores.z
    assert list(data.obs_names) == result.scores.names and np.isfinite(data.X).all()
    whole = np.isfinite(z).all(axis=0)
    np.testing.assert_allclose(data.layers["effect"][whole], z.mean(axis=0)[whole], atol=1e-5)
    assert (data.layers["effect_se"][whole] >= stats.sem(z[:, whole]) - 1e-5).all()
    np.testing.assert_allclose(
        data.layers["p_value"][whole], 2 * stats.norm.sf(np.abs(data.X[whole], dtype=float))
    )
    assert (data.layers["q_value"] <= 0.05).sum() == data.obs["hits"].sum() == result.n_hits
    assert np.isnan(data[:, "G3"].layers["q_value"]).all()
    assert examples.no_q_values().to_anndata().X.any()


@pytest.mark.parametrize("threads", [1, 2])
def test_all_pairs_are_ranked_and_written_in_pieces(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(pairs, "_PAIRS_PER_BLOCK", 700)
    monkeypatch.setattr(export, "_SPREADSHEET_ROWS", 700)
    result = examples.with_gaps()
    export.write_all_pairs(result, tmp_path, threads)
    assert [path.name for path in tmp_path.iterdir()] == ["all_pairs.parquet"]
    assert parquet.ParquetFile(tmp_path / "all_pairs.parquet").num_row_groups == 6
    written = pd.read_parquet(tmp_path / "all_pairs.parquet")
    for _, own in written.groupby("perturbation", observed=True):
        assert list(own["rank"]) == list(range(1, 31))
        assert own["statistic"].abs().fillna(-1).is_monotonic_decreasing
    expected = by_pair(result)
    written = written.set_index(["perturbation", "gene"]).loc[expected.index]
    for name in ("effect", "effect_se", "p_value", "q_value"):
        np.testing.assert_allclose(written[name], expected[name], rtol=1e-5)


def test_a_small_screen_gets_a_tsv_too_whose_labels_stay_text(tmp_path):
    export.write_all_pairs(examples.awkward(), tmp_path)
    text, exact = table(tmp_path / "all_pairs.tsv"), pd.read_parquet(tmp_path / "all_pairs.parquet")
    assert list(text["gene"]) == list(exact["gene"].astype(str).replace("=1+1", "'=1+1"))
    np.testing.assert_allclose(text["p_value"], exact["p_value"])


def test_a_guide_screen_ranks_its_targets(tmp_path):
    result = examples.guides()
    export.write_all_pairs(result, tmp_path)
    written = table(tmp_path / "all_pairs.tsv")
    assert list(written)[:3] == ["condition", "target", "rank"]
    assert set(written["target"][: result.n_hits]) == set(
        result.ranking.query("hits > 0").iloc[:, 0]
    )
    assert "own_effect" not in result.ranking and set(result.ranking["condition"]) == {"day14"}


def test_with_listed_pairs_only_those_are_written(tmp_path):
    result = examples.listed_pairs(tmp_path)
    export.write_all_pairs(result, tmp_path)
    written = table(tmp_path / "all_pairs.tsv")
    assert len(written) == 40 and written["q_value"].notna().all()
