import gzip

import anndata as ad
import h5py
import numpy as np
import pytest
from scipy.sparse import csr_array

from signrate.errors import InputError
from signrate.io.h5ad_writer import writing
from signrate_paper.sources import triplets


def copy(folder, text, cells=(True,) * 3, genes=(True,) * 3):
    path, output = folder / "matrix.gz", folder / "out.h5ad"
    path.write_bytes(gzip.compress(text.encode()))
    with writing(output) as store:
        totals = triplets.copy_triplets(path, store, np.array(cells), np.array(genes))
    with h5py.File(output) as file:
        stored = [file["X"][name].dtype for name in ["indptr", "indices", "data"]]
        assert stored == [np.int64, np.int32, np.uint16]
        return csr_array(ad.io.read_elem(file["X"])).toarray(), totals


@pytest.mark.parametrize("seed", range(12))
def test_any_block_size_gives_the_dense_matrix(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(triplets, "BLOCK_BYTES", [16, 23, 37, 4096][seed % 4])
    counts = rng.integers(1, 65536, (12, 15)) >> rng.integers(16, size=(12, 15))
    counts *= (rng.random((12, 1)) < 0.8) & (rng.random(counts.shape) < 0.3)
    cells, genes = rng.random(12) < 0.7, rng.random(15) < 0.7
    lines = [f"{gene + 1}\t{cell + 1}\t{counts[cell, gene]}" for cell, gene in np.argwhere(counts)]
    text = "\n".join(lines) + "\n" * (seed < 6)
    found, totals = copy(tmp_path, text, cells, genes)
    np.testing.assert_array_equal(found, counts[cells][:, genes])
    np.testing.assert_array_equal(totals.cell_sums, counts.sum(axis=1))
    assert (totals.lines, totals.largest) == (len(lines), counts.max())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3 2 1", "unexpected layout"),
        ("3\t2", "unexpected layout"),
        ("3\t2\t1\t1", "unexpected layout"),
        ("3\t2\t1.5", "unexpected layout"),
        ("3\t\t1", "unexpected layout"),
        ("3\t2\t" + "9" * 200, "unexpected layout"),
        ("", "unexpected layout"),
        ("0\t3\t1", "Line 3 .* outside the annotations"),
        ("4\t3\t1", "Line 3 .* outside the annotations"),
        ("1\t4\t1", "Line 3 .* outside the annotations"),
        ("2\t2\t1", "Line 3 .* repeated or out of order"),
        ("3\t1\t1", "Line 3 .* repeated or out of order"),
        ("3\t2\t65536", "Line 3 .* count outside"),
        ("3\t2\t0", "Line 3 .* count outside"),
    ],
)
def test_a_bad_line_is_refused(tmp_path, monkeypatch, line, message):
    monkeypatch.setattr(triplets, "BLOCK_BYTES", 12)
    with pytest.raises(InputError, match=message):
        copy(tmp_path, f"1\t1\t5\n2\t2\t1\n{line}\n3\t3\t1\n")
    assert [path.name for path in tmp_path.iterdir()] == ["matrix.gz"]
