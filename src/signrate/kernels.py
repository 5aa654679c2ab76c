"""Compile and run Numba kernels.

Kernels release the GIL and run on plain Python threads, which compiles faster than Numba's
own parallel loops and obeys the caller's thread count.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from signrate.errors import InputError
from signrate.progress import progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_DAMAGED = (OSError, EOFError, pickle.UnpicklingError)


def kernel(function: Callable[..., Any] | None = None, *, fastmath: bool = False) -> Any:
    """Compile `function` on first use, and keep the result on disk if any folder is writable.

    The cache does not notice edits in other files, so a kernel may only call kernels of its own
    module.
    """
    if function is None:
        return partial(kernel, fastmath=fastmath)
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):  # No folder can be written.
        compiled._cache = _SharedCache(function)
    return compiled


class _SharedCache(FunctionCache):
    """Numba's cache, made safe for jobs that share it and disks that fill up.

    Numba numbers a function's entries in one index. After two jobs write at once, or a write is cut
    short, that can point at code for other types or another processor. Here each has its own files.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Read now: the file may be upgraded or edited before the first call.
        self._version = self._impl.locator.get_source_stamp()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._choose_files(sig, target_context.codegen())
        with suppress(*_DAMAGED):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._choose_files(sig, data.codegen)
        with suppress(*_DAMAGED):
            self.flush()  # The index may have been cut short.
            super().save_overload(sig, data)

    def _choose_files(self, signature: Any, processor: Any) -> None:
        entry = repr((signature, processor.magic_tuple(), self._version, numba.__version__))
        name = f"{self._impl.filename_base}-{hashlib.sha256(entry.encode()).hexdigest()[:24]}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, self._version)


def thread_count(threads: int | None) -> int:
    """Return `threads`, or for None the number of cores that this process may use."""
    if threads is None:
        config: Any = numba.config
        return config.NUMBA_NUM_THREADS
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    return threads


def in_threads(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    threads: int | None,
    task: str | None = None,
) -> list[Outcome]:
    """Apply `work` to each item on a pool of threads, keeping the items' order.

    A `task` that can take long is named, and then shows its progress.
    """
    items = list(items)
    workers = min(thread_count(threads), len(items))
    if workers <= 1:
        return [work(item) for item in (progress(task, items) if task else items)]
    with ThreadPoolExecutor(workers) as pool:
        outcomes = pool.map(work, items)
        return list(progress(task, outcomes, total=len(items)) if task else outcomes)
