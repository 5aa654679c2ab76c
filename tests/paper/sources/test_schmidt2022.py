import io
import zipfile

import h5py
import numpy as np
import pytest
from stand_in_checks import StandIn, error_page, first_half

from signrate_paper.sources import schmidt2022
from signrate_paper.sources.schmidt2022 import ARCHIVE, MEMBERS


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return StandIn.write(tmp_path_factory.mktemp("schmidt"), "schmidt2022", cells=2500, genes=60)


def edited(stand_in, folder, name, change):
    """The stand-in with one dataset changed or deleted, and without its resting cells."""
    member = f"Perturb-seq/data/{MEMBERS['restimulated']}"

    def repack(content):
        inner, outer = io.BytesIO(zipfile.ZipFile(io.BytesIO(content)).read(member)), io.BytesIO()
        with h5py.File(inner, "r+") as file:
            if change:
                file[name][...] = change(file[name][()])
            else:
                del file[name]
        with zipfile.ZipFile(outer, "w") as archive:
            archive.writestr(member, inner.getvalue())
        return outer.getvalue()

    return stand_in.with_bytes(folder, ARCHIVE, repack)


def test_what_was_planted_is_recovered(stand_in, tmp_path):
    data = stand_in.prepare(tmp_path)
    stand_in.assert_recovered(data)
    alone = stand_in.prepare(tmp_path, include_resting=False)
    assert alone.n_vars < data.n_vars
    both = data[data.obs["condition"] == "restimulated", alone.var_names]
    assert alone.to_df().equals(both.to_df())


def test_a_missing_factor_value_is_not_a_label(stand_in, tmp_path):
    def blank(codes):
        return np.where(np.arange(len(codes)) % 2, codes, np.iinfo(np.int32).min)

    changed = edited(stand_in, tmp_path, "meta.data/gene/values", blank)
    targets = changed.prepare(tmp_path, include_resting=False).obs["target"]
    assert targets.isna().mean() == pytest.approx(0.5, abs=0.02)
    assert (
        targets.dropna().tolist() == stand_in.planted.obs["target"][targets.dropna().index].tolist()
    )


def test_other_totals_are_shown_and_do_not_stop_it(stand_in, tmp_path, monkeypatch, capsys):
    assert not stand_in.prepare(tmp_path, published=True).uns["simulated"]
    assert "Note" not in capsys.readouterr().err
    monkeypatch.setattr(schmidt2022, "PUBLISHED", {"targets": 70})
    changed = edited(stand_in, tmp_path, "meta.data/nCount_RNA", lambda totals: totals + 1)
    changed.prepare(tmp_path, published=True, include_resting=False)
    said = capsys.readouterr().err
    assert "targets is 69, not 70" in said and "do not sum to nCount_RNA" in said


@pytest.mark.parametrize("damage", [first_half, error_page])
def test_a_damaged_archive_is_named(stand_in, tmp_path, damage):
    stand_in.with_bytes(tmp_path, ARCHIVE, damage).refused(tmp_path, f"{ARCHIVE} is damaged")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("assays/SCT", None, "should hold one .*Resting.h5Seurat, but has 0"),
        ("assays/RNA", None, "unexpected layout"),
        ("meta.data/CD4.or.CD8", None, "lacks the column 'CD4.or.CD8'"),
        ("meta.data/donor/values", np.ones_like, "has no donor 'Donor2'"),
        ("meta.data/gene/values", lambda codes: codes + 1, "codes beyond its levels"),
        ("assays/RNA/counts/data", np.log1p, "not a count"),
        ("assays/RNA/counts/indices", lambda indices: indices + 1, "is damaged"),
    ],
)
def test_an_inconsistent_file_is_refused(stand_in, tmp_path, name, change, message):
    edited(stand_in, tmp_path, name, change).refused(tmp_path, message)
