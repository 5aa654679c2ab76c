import os
import pwd
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest

from signrate.kernels import in_threads, kernel, thread_count

SOURCE = "def total(values):\n    return values[0] + values[1] + {extra}\n"
VALUES = np.array([1.0, 2.0])


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """A function that defines a kernel anew, as a new process would, with `tmp_path` for a home."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def define(extra=0):
        path, names = tmp_path / "sums.py", {"__name__": __name__}
        path.write_text(SOURCE.format(extra=extra))
        os.utime(path, (extra, extra))
        exec(compile(path.read_text(), path, "exec"), names)
        return kernel(names["total"])

    return define


def entries(folder):
    return sorted(folder.rglob("*.nbc"))


def test_a_kernel_compiles_once_for_each_type_and_version(fresh, tmp_path):
    for hits in (0, 1):
        for extra, values in [(0, VALUES), (0, np.array([1, 2])), (5, VALUES)]:
            total = fresh(extra)
            assert total(values) == 3 + extra
            assert total.stats.cache_hits.total() == hits
    assert len(entries(tmp_path / "home/.cache/signrate")) == 3


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_half_written_entry_is_replaced(fresh, tmp_path, share):
    fresh()(VALUES)
    (entry,) = entries(tmp_path)
    os.truncate(entry, int(share * entry.stat().st_size))
    for hits in (0, 1):
        total = fresh()
        assert total(VALUES) == 3
        assert total.stats.cache_hits.total() == hits


def test_a_cache_that_stops_taking_writes_does_no_harm(fresh, tmp_path):
    total = fresh()
    (tmp_path / "home").rename(tmp_path / "gone")
    (tmp_path / "home").touch()
    assert total(VALUES) == 3
    assert not entries(tmp_path)


def test_a_kernel_runs_when_no_folder_can_be_written(fresh, tmp_path):
    for name in ("home", "__pycache__"):  # A file in a folder's place stops even root.
        (tmp_path / name).touch()
    assert fresh()(VALUES) == 3
    assert not entries(tmp_path)


def test_a_user_without_a_home_caches_beside_the_code(fresh, tmp_path, monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert fresh()(VALUES) == 3
    assert len(entries(tmp_path / "__pycache__")) == 1


def test_unlike_processors_share_a_cache_without_sharing_code(tmp_path):
    script = tmp_path / "node.py"
    script.write_text(
        f"from signrate.kernels import kernel\n@kernel\n{SOURCE.format(extra=0)}"
        "print(total((1.0, 2.0)), total.stats.cache_hits.total())"
    )
    shared = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "shared")}
    processors = [{}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}]
    for hits in ("0", "1"):
        nodes = [
            subprocess.Popen([sys.executable, script], env=shared | own, stdout=subprocess.PIPE)
            for own in processors
        ]
        assert [node.communicate()[0].decode().split() for node in nodes] == [["3.0", hits]] * 2
    assert len(entries(tmp_path / "shared")) == 2


def test_work_runs_side_by_side_and_keeps_its_order():
    both = threading.Barrier(2, timeout=30)

    def work(item):
        both.wait()
        return 2 * item

    assert in_threads(work, range(6), threads=2) == [0, 2, 4, 6, 8, 10]


def test_no_threads_is_refused():
    with pytest.raises(ValueError, match="at least 1, not 0"):
        thread_count(0)
