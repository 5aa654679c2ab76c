import errno
import os
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from numba.core import event
from numba.core.caching import IndexDataCacheFile

from signrate.errors import InputError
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


def compiles(total, values=VALUES, expected=3):
    """Run a kernel, check its result, and tell whether it had to be compiled."""
    with event.install_recorder("numba:compile") as recorded:
        assert total(values) == expected
    return bool(recorded.buffer)


def test_a_kernel_compiles_once_for_each_type_and_version(fresh, tmp_path):
    for first in (True, False):
        for extra, values in [(0, VALUES), (0, np.array([1, 2])), (5, VALUES)]:
            assert compiles(fresh(extra), values, 3 + extra) == first
    assert len(entries(tmp_path / "__pycache__")) == 3


def test_jobs_that_compile_at_once_keep_their_own_code(fresh, tmp_path, monkeypatch):
    """Each finds the cache empty, and the first to write an index is the last to write code."""
    save, late = IndexDataCacheFile._save_data, []
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", lambda *given: late.append(given))
        fresh()(VALUES)
    for index in tmp_path.rglob("*.nbi"):
        index.unlink()
    fresh()(np.array([1, 2]))
    save(*late[0])
    assert not compiles(fresh(), np.array([1, 2]))


def test_one_kernel_takes_any_layout(fresh):
    total, fixed = fresh(), np.array([0.5, 4.0])
    fixed.flags.writeable = False
    given = [VALUES, np.arange(4.0)[::2], fixed, (1, 2), (0.25, 0.5)]
    assert [total(values) for values in given] == [3, 2, 4.5, 3, 0.75]


@kernel
def _half(value):
    return value / 2


@kernel(fastmath=True)
def _quarter(value):
    return _half(_half(value))


def test_kernels_call_each_other():
    assert (_half(3), _quarter(3)) == (1.5, 0.75)


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_half_written_file_is_replaced(fresh, tmp_path, share, pattern):
    fresh()(VALUES)
    (file,) = tmp_path.rglob(pattern)
    os.truncate(file, int(share * file.stat().st_size))
    assert [compiles(fresh()), compiles(fresh())] == [True, False]


def test_a_full_disk_does_no_harm(fresh, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    total = fresh()
    monkeypatch.setattr(os, "replace", full)
    assert total(VALUES) == 3
    assert not entries(tmp_path)


def test_a_kernel_runs_when_no_folder_can_be_written(fresh, tmp_path):
    for name in ("home", "__pycache__"):  # A file in a folder's place stops even root.
        (tmp_path / name).touch()
    assert fresh()(VALUES) == 3
    assert not entries(tmp_path)


def test_a_read_only_installation_caches_in_the_home_folder(fresh, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert [compiles(fresh()), compiles(fresh())] == [True, False]
    assert len(entries(tmp_path / "home/.cache/numba")) == 1


def test_unlike_processors_share_a_cache_without_sharing_code(tmp_path):
    script = tmp_path / "node.py"
    script.write_text(
        "from numba.core import event\n"
        f"from signrate.kernels import kernel\n@kernel\n{SOURCE.format(extra=0)}"
        "with event.install_recorder('numba:compile') as recorded:\n"
        "    print(total((1.0, 2.0)), int(not recorded.buffer))"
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
    with pytest.raises(InputError, match="at least 1, not 0"):
        thread_count(0)
