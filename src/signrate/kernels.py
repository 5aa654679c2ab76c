"""Compile and run Numba kernels.

Kernels release the GIL and run on plain Python threads, which compiles faster than Numba's
own parallel loops and obeys the caller's thread count.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def _cache_folder() -> str:
    """A folder per processor model, so that unlike cluster nodes never write the same file."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache / "signrate")
    model = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = hashlib.sha256(llvm.get_host_cpu_features().flatten().encode()).hexdigest()
    return str(root / f"{model}-{features[:8]}")


_CACHE_FOLDER = _cache_folder()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use and keep the result on disk.

    Numba's cache does not notice edits in other files, so a kernel may only call kernels of
    its own module.
    """
    config: Any = numba.config
    previous, config.CACHE_DIR = config.CACHE_DIR, _CACHE_FOLDER
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable.
        return numba.njit(**options)(function)
    finally:
        config.CACHE_DIR = previous


@intrinsic
def prefetch(_context: Any, array: Any, index: Any) -> tuple[Any, Any]:
    """In a kernel, start loading `array[index]` into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(values.data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # Read, keep, data.

    return numba.void(array, index), emit


def thread_count(threads: int | None) -> int:
    """Return `threads`, or for None the number of cores that this process may use."""
    if threads is None:
        config: Any = numba.config
        return config.NUMBA_NUM_THREADS
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return threads


def in_threads(
    work: Callable[[Item], Outcome], items: Iterable[Item], threads: int | None
) -> list[Outcome]:
    """Apply `work` to each item on a pool of threads, keeping the items' order."""
    items = list(items)
    workers = min(thread_count(threads), len(items))
    if workers <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))
