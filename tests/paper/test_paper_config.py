import importlib
import inspect

import pytest

from signrate.cli import checking
from signrate.errors import InputError
from signrate_paper.config import PaperConfig
from signrate_paper.rehearsal import SOURCE_NAMES
from signrate_paper.sources.l1000_design import read_design


def resolve(given):
    return checking.resolve(given, PaperConfig)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SIGNRATE_MIRROR", raising=False)


def test_the_rehearsal_changes_nothing_but_the_downloads():
    paper = resolve({"extends": "paper"})
    assert resolve({"extends": "rehearsal"}) == paper.model_copy(update={"rehearsal": True})
    assert {analysis.validation for analysis in paper.screens.values()} == {"paper"}


@pytest.mark.parametrize("source", SOURCE_NAMES)
def test_the_config_spells_out_every_option_of_each_reader(source):
    reader = importlib.import_module(f"signrate_paper.sources.{source}").prepare
    reader = read_design if source.startswith("l1000") else reader
    options = inspect.signature(reader).parameters.keys()
    common = {"files", "output", "threads", "published"}
    assert resolve({"extends": "paper"}).source_options(source).keys() == options - common


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sources": {"sciplex3": {"hashqc": False}}}, "Did you mean 'hash_qc'"),
        ({"comparisons": {"reanalysis": {"paired": False}}}, "analyse the same experiment"),
        ({"comparisons": {"top_doses": {"second": "sciplex"}}}, "analyse the same experiment"),
        ({"comparisons": {"top_doses": {"first": "sciplx"}}}, "Did you mean 'sciplex'"),
        ({"comparisons": {"new": {"first": "sciplex", "second": "l1000_shared"}}}, "`paired`"),
        ({"analyses": {"sciplex": {"source": "papalexi2021"}}}, "papalexi2021 has no stand-in"),
        ({"pathvars": {"resources": "/scratch/data"}}, "/scratch/data/rehearsal"),
    ],
)
def test_mistakes_are_caught_before_any_download(change, message):
    with pytest.raises(InputError, match=message):
        resolve({"extends": "rehearsal", **change})


def test_one_file_under_two_names_is_one_experiment(tmp_path):
    (tmp_path / "a.h5ad").touch()
    (tmp_path / "b.h5ad").touch()
    design = {"perturbation": "drug", "control": "DMSO"}

    def config(other):
        return {
            "analyses": {"a": {"path": "a.h5ad", **design}, "b": {"path": other, **design}},
            "comparisons": {"both": {"first": "a", "second": "b", "paired": False}},
        }

    assert resolve(config("b.h5ad")).comparisons.keys() == {"both"}
    with pytest.raises(InputError, match="same experiment"):
        resolve(config(str(tmp_path / "a.h5ad")))


def test_the_download_folder_is_refused_as_a_mirror(tmp_path):
    downloads = tmp_path / "resources" / "downloads"
    downloads.mkdir(parents=True)
    (tmp_path / "link").symlink_to(downloads)
    for mirror in ("resources/downloads", "link"):
        with pytest.raises(InputError, match="deletes"):
            resolve({"mirror": mirror})
    assert resolve({"mirror": "link", "pathvars": {"resources": "other"}}).mirror == "link"
