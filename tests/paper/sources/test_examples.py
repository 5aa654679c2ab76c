import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from signrate.errors import InputError
from signrate_paper.sources.catalog import SOURCES
from signrate_paper.sources.prepare import prepare as prepare_source


def prepare(name, mirror, output):
    files = [mirror / name / file.name for file in SOURCES[name].files]
    prepare_source(name, files, output, options={})
    return output


def converted(path):
    if not path.exists():
        pytest.skip(f"the mirror has no independent conversion {path.name}")
    return path


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("papalexi2021", "papalexi2021.h5ad"),
        ("zhao2021", "zhao2021.h5ad"),
        ("rohban2017", "rohban2017_level4.h5ad"),
    ],
)
def test_screens_equal_an_independent_conversion(name, reference, mirror, tmp_path):
    found = ad.read_h5ad(prepare(name, mirror, tmp_path / "out.h5ad"))
    expected = ad.read_h5ad(converted(mirror / name / reference))
    pd.testing.assert_frame_equal(found.obs, expected.obs)
    pd.testing.assert_frame_equal(found.var, expected.var)
    assert found.X.dtype == expected.X.dtype
    assert (sparse.csr_matrix(found.X) != sparse.csr_matrix(expected.X)).nnz == 0


def test_proteins_equal_an_independent_conversion(mirror, tmp_path):
    found = pd.read_parquet(prepare("shuster2022", mirror, tmp_path / "out.parquet"))
    expected = pd.read_csv(converted(mirror / "shuster2022/protein.tsv"), sep="\t")
    pd.testing.assert_frame_equal(found, expected.drop(columns="uniprot"))
    assert np.sum(found["role"] == "negative_control") == 2067


def test_another_file_is_refused_by_name(tmp_path):
    path = tmp_path / "protein.rds"
    path.write_text("Not found")
    with pytest.raises(InputError, match=r"protein\.rds: this is not the expected R file"):
        prepare_source("shuster2022", [path], tmp_path / "out.parquet", options={})
