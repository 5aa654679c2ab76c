import numpy as np
import pytest
import requests

from signrate.errors import InputError
from signrate_paper import rehearsal
from signrate_paper.rehearsal import l1000_screen, sciplex3
from signrate_paper.rehearsal.cells import Expression
from signrate_paper.rehearsal.sciplex3 import _plate_design
from signrate_paper.sources.catalog import SOURCES

SMALL = {
    "l1000": {"size": l1000_screen.Size(1, 1, 5, 8)},
    "l1000_bayesian": {"size": l1000_screen.Size(1, 1, 5, 8)},
    "sciplex3": {"size": sciplex3.Size(500, 47, 30, 10, 10, 50)},
    "shifrut2018": {"cells": 100, "genes": 20},
    "schmidt2022": {"cells": 100, "genes": 20},
}


@pytest.mark.parametrize("source", rehearsal.SOURCE_NAMES)
def test_files_have_the_real_names_and_depend_only_on_the_seed(tmp_path, source):
    def contents(seed):
        rehearsal.write_stand_in(tmp_path, source, seed=seed, **SMALL[source])
        return {path.name: path.read_bytes() for path in (tmp_path / source).iterdir()}

    first = contents(0)
    assert set(first) == {file.name for file in SOURCES[source].files}
    assert first != contents(1)
    assert first == contents(0)


def test_stand_ins_are_served_over_loopback(tmp_path):
    assert list(rehearsal.write_stand_ins(tmp_path, sources=["shifrut2018"])) == ["shifrut2018"]
    name = "shifrut2018/GSE119450_RAW.tar"
    with rehearsal.serve(tmp_path) as base, requests.Session() as session:
        session.trust_env = False
        assert base.startswith("http://127.0.0.1:")
        assert session.get(f"{base}/{name}", timeout=10).content == (tmp_path / name).read_bytes()
        assert session.get(f"{base}/l1000/absent", timeout=10).status_code == 404


def test_real_downloads_are_never_overwritten(tmp_path):
    real = tmp_path / "shifrut2018" / "GSE119450_RAW.tar"
    real.parent.mkdir()
    real.write_text("real")
    with pytest.raises(InputError, match="may be real downloads"):
        rehearsal.write_stand_ins(tmp_path, sources=["shifrut2018"])
    assert real.read_text() == "real"


def test_a_misspelt_source_gets_a_suggestion(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'sciplex3'"):
        rehearsal.write_stand_ins(tmp_path, sources=["sciplex"])


def test_the_plate_design_is_sci_plexs():
    wells = _plate_design(188)
    plates = wells.groupby("plate_oligo")
    assert (plates.ngroups, len(wells)) == (52, 4992)
    assert (plates["vehicle"].sum() == 2).all()
    day = wells[(wells["time_point"] == 24) & ~wells["vehicle"]]
    keys = ["cell_type", "replicate", "catalog_number", "dose"]
    assert len(day) == len(day.drop_duplicates(keys)) == 3 * 2 * 188 * 4


def test_counts_have_the_planted_means():
    rng, cells = np.random.default_rng(0), 4000
    levels, effects = rng.uniform(1, 5, (1, 130)), rng.uniform(-2, 2, (1, 130))
    same = np.zeros(cells, int)
    counts = Expression.of(rng, levels, effects, noise=0).draw(
        rng, depth=same + 500, cell_type=same, perturbation=same, strength=same + 0.5, batch=same
    )
    expected = (500 * levels / levels.sum() * np.exp(0.5 * effects))[0]
    errors = (counts.mean(axis=0) - expected) / np.sqrt(expected / cells)
    assert np.abs(errors).max() < 4.5
    assert counts.has_canonical_format
