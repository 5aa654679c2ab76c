"""Which results count as current, and which files count as signrate's, without running rules."""

import os
import shutil
from pathlib import Path

import pytest

from signrate import InputError
from signrate.cli import provenance
from signrate.cli.provenance import Step

RESULTS = Path("results")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("screen.csv").write_text("new data")


def scoring(name="a", **params):
    return Step("score", [f"results/{name}/scores.h5ad"], params)


def concluding(name="a", **params):
    return Step("curve", [f"results/{name}/curve.tsv", f"results/{name}/hits.tsv"], params)


def comparing():
    outputs = [f"results/comparisons/x.{ending}" for ending in ("tsv", "hits.tsv", "png")]
    return Step("compare", outputs, {})


def make(step, *inputs, further=()):
    step.refuse_foreign()
    step.discard(RESULTS)
    with step.writing(inputs, {}) as folder:
        for name in (*step.names, *further):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(f"signrate's {name}")


def files(folder):
    found = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {str(path) for path in found if "provenance" not in path.parts}


@pytest.mark.parametrize("hashed_bytes", [100, 0], ids=["small", "large"])
def test_an_input_with_other_content_and_the_same_size_and_time_is_noticed(
    monkeypatch, hashed_bytes
):
    monkeypatch.setattr(provenance, "HASHED_BYTES", hashed_bytes)
    make(scoring(), "screen.csv")
    assert scoring().why_outdated() is None
    before = Path("screen.csv").stat()
    while Path("screen.csv").stat().st_ctime_ns == before.st_ctime_ns:  # The clock is coarse.
        Path("screen.csv").write_text("old data")
        os.utime("screen.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scoring().why_outdated() == "screen.csv changed."


def test_a_large_input_is_not_read(monkeypatch):
    monkeypatch.setattr(provenance, "HASHED_BYTES", 7)
    monkeypatch.setattr(provenance, "_digest", pytest.fail)
    make(scoring(), "screen.csv")
    assert scoring().why_outdated() is None


def test_a_copy_of_an_unchanged_input_is_the_same_input():
    make(scoring(), "screen.csv")
    Path(shutil.copy("screen.csv", "copy.csv")).replace("screen.csv")
    os.utime("screen.csv", (0, 0))
    assert scoring().why_outdated() is None


def test_settings_code_and_lost_files_outdate_a_step(monkeypatch):
    make(concluding(q=0.05), further=["orderings.tsv"])
    assert "settings" in concluding(q=0.1).why_outdated()
    Path("results/a/orderings.tsv").unlink()
    assert "orderings.tsv is missing" in concluding(q=0.05).why_outdated()
    monkeypatch.setattr(provenance, "fingerprint", lambda: "another release")
    assert "signrate itself" in concluding(q=0.05).why_outdated()


def test_a_step_takes_with_it_what_was_made_from_its_files_but_no_copy_or_users_file():
    make(scoring(), "screen.csv")
    make(scoring("b"), "screen.csv")
    make(concluding(), "results/a/scores.h5ad", further=["figures/curve.pdf"])
    make(comparing(), "results/a/scores.h5ad", "results/b/scores.h5ad")
    shutil.copytree("results/a", "results/kept")
    Path("results/a/notes.txt").write_text("mine")
    Path("results/a/hits.tsv").write_text("annotated by hand")

    scoring().discard(RESULTS)
    assert files("results/a") == {"notes.txt", "hits.tsv"} and not files("results/comparisons")
    assert files("results/b") == {"scores.h5ad"} and len(files("results/kept")) == 4


@pytest.mark.parametrize("name", ["hits.tsv", "figures/curve.pdf"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_users_file_is_never_replaced(name, edited):
    if edited:
        make(concluding(), further=["figures/curve.pdf"])
    (path := Path("results/a", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    with pytest.raises(InputError, match=f"did not write.*results/a/{name}"):
        make(concluding(), further=["figures/curve.pdf"])
    assert path.read_text() == "mine"


def test_a_failed_step_leaves_nothing():
    with pytest.raises(KeyError), scoring().writing([], {}) as folder:
        (folder / "scores.h5ad").write_text("half")
        raise KeyError
    assert not [path for path in RESULTS.rglob("*") if path.is_file()]


@pytest.mark.parametrize("sign", ["a/training_range.tsv", "a/work/plan.pickle"])
def test_the_first_releases_files_are_replaced_and_others_beside_them_are_not(sign):
    old = ["a/hits.tsv", "a/scores.h5ad", sign, "a/work/tiles/0.pickle"]
    for name in (*old, "a/entropy.png", "a/notes.txt", "comparisons/x.tsv", "comparisons/x.png"):
        (RESULTS / name).parent.mkdir(parents=True, exist_ok=True)
        (RESULTS / name).write_text("old")
    for step in (scoring(), concluding(), comparing()):
        step.refuse_foreign()
        assert step.why_outdated()
    make(scoring())
    assert files("results/a") == {"scores.h5ad", "notes.txt"}
