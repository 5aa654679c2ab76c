import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from kinds import KINDS

import signrate as sr


def write_version_1(path, z, train, votes):
    """Lay out scores.h5ad as signrate 0.1 did."""
    obs = pd.DataFrame(
        {
            "drug": pd.Categorical(map("d{}".format, range(z.shape[1]))),
            "block": np.arange(z.shape[1]) // 2,
        }
    )
    layers = {f"z{number + 1}": own for number, own in enumerate(z)} | {"votes": votes}
    uns = {"replicates": ["a", "b", "c"], "simulated": False}
    ad.AnnData(train, obs.set_axis(obs.index.astype(str)), layers=layers, uns=uns).write_h5ad(path)


def test_version_1_opens_whole_with_its_own_curve(tmp_path):
    rng = np.random.default_rng(0)
    z = (rng.normal(size=(3, 60, 50)) + 5 * (rng.random((60, 50)) < 0.1)).astype(np.float32)
    train, votes = (z[1] + z[2]) / np.float32(np.sqrt(2)), 0.8 * np.sign(z[0])
    write_version_1(tmp_path / "scores.h5ad", z, train, votes)
    result = sr.load(tmp_path)
    assert (result.scores.training, result.scores.validating, result.scores.n_blocks) == (
        [1, 2],
        [0],
        30,
    )
    np.testing.assert_array_equal(result.scores.z, z)
    strong = np.abs(train) >= 3.29
    assert result.headline["rsp"] == pytest.approx(
        np.mean((1 + np.sign(train) * votes)[strong] / 2)
    )
    assert result.n_hits > 250 and len(result.plot().axes) >= 2
    assert len(sr.order_replicates(result.scores).strong) == 6


def test_version_1_opens_with_the_hits_and_settings_of_its_run(tmp_path):
    z = np.random.default_rng(0).normal(size=(3, 60, 50)).astype(np.float32)
    z[:, :10, :10] += 6
    write_version_1(tmp_path / "scores.h5ad", z, z[0], np.sign(z[1]))
    assert "called anew" in " ".join(sr.load(tmp_path).problems)
    (tmp_path / "summary.txt").write_text("With 95% confidence, at most 10% of\n   this set, taken")
    (tmp_path / "report.html").write_text("<p>Calls were made on a and validated on b. The")
    (tmp_path / "hits.tsv").write_text(
        "perturbation\tgene\tsign\tcertified\tmy note\nd0\t1\t1\tTRUE\tlook\nd1\t1\t1\tFalse\n"
        "d30\t40\t-1\tTrue\nFollow these up.\n"
    )
    result = sr.load(tmp_path)
    assert result.settings.q == 0.1 and result.scores.validating == [1]
    hits = result.hits.query("certified")[["perturbation", "gene", "sign"]]
    assert hits.to_numpy().tolist() == [["d0", "1", 1], ["d30", "40", -1]]
    assert sr.load(tmp_path, q=0.15).n_hits > 100


@pytest.fixture
def stored(tmp_path):
    data, settings, _ = KINDS["counts"](0, 1)
    data.obs["a/b"] = data.obs["perturbation"]
    data.var["mixed"] = [None, *range(data.n_vars - 2), "x"]
    result = sr.analyze(data, **settings | {"perturbation": "a/b", "q": 0.1})
    result.scores.to_anndata().write_h5ad(tmp_path / "scores.h5ad")
    return tmp_path, result


def test_the_file_keeps_its_documented_layers_and_the_settings(stored):
    folder, result = stored
    data = ad.read_h5ad(folder / "scores.h5ad")
    assert data.uns["format_version"] == 3 and list(data.uns["replicates"]) == ["R1", "R2"]
    np.testing.assert_array_equal([data.layers["z1"], data.layers["z2"]], result.scores.z)
    np.testing.assert_array_equal(data.X, result.scores.train)
    assert sr.load(folder).n_hits == result.n_hits > sr.load(folder, q=0.001).n_hits
    assert list(sr.load(folder).scores.perturbations) == ["a/b"]


def test_what_cannot_be_loaded_is_named(stored):
    folder, _ = stored
    with pytest.raises(sr.InputError, match="takes a new analysis"):
        sr.load(folder, normalize=None)
    with h5py.File(folder / "scores.h5ad", "r+") as file:
        file["uns/format_version"][()] = 4
    with pytest.raises(sr.InputError, match="newer signrate"):
        sr.load(folder)
    ad.AnnData(np.ones((2, 2))).write_h5ad(folder / "other.h5ad")
    with pytest.raises(sr.InputError, match=r"not a scores\.h5ad"):
        sr.load(folder / "other.h5ad")
