import os
import shutil

import pytest

from signrate.cli import fingerprints

of_inputs, of_code = fingerprints.of_inputs.__wrapped__, fingerprints.of_code.__wrapped__


@pytest.fixture
def screen(tmp_path):
    (path := tmp_path / "screen.csv").write_text("new data")
    return path


@pytest.mark.parametrize("hashed_bytes", [100, 0], ids=["small", "large"])
def test_other_content_with_the_same_size_and_date_is_noticed(monkeypatch, screen, hashed_bytes):
    monkeypatch.setattr(fingerprints, "HASHED_BYTES", hashed_bytes)
    first, before = of_inputs(screen), screen.stat()
    assert of_inputs(screen) == first
    while screen.stat().st_ctime_ns == before.st_ctime_ns:  # The clock is coarse.
        screen.write_text("old data")
        os.utime(screen, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert of_inputs(screen) != first


def test_inputs_that_are_large_together_are_not_read(monkeypatch, screen):
    monkeypatch.setattr(fingerprints, "HASHED_BYTES", 15)
    monkeypatch.setattr(fingerprints, "_digest", pytest.fail)
    assert len(of_inputs(screen, screen)) == 2


def test_a_copy_of_a_small_input_is_the_same_input(screen):
    copy = shutil.copy(screen, screen.with_name("copy.csv"))
    os.utime(copy, (0, 0))
    assert of_inputs(copy) == of_inputs(screen)


def test_a_style_sheet_is_no_part_of_scoring_but_a_scorer_and_the_release_are(
    tmp_path, monkeypatch
):
    files = [tmp_path / "toy" / name for name in ("__init__.py", "present/a.css", "scoring/b.py")]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("# Before")
    monkeypatch.syspath_prepend(tmp_path)

    def scoring():
        return of_code("toy", without=fingerprints.AFTER_SCORING)

    first, whole = scoring(), of_code("toy")
    files[1].write_text("# After")
    assert scoring() == first and of_code("toy") != whole
    files[2].write_text("# After")
    assert (second := scoring()) != first
    monkeypatch.setattr(fingerprints, "RELEASE", "signrate 9")
    assert scoring() != second
