"""Compile and run Numba kernels.

Kernels release the GIL and run on plain Python threads, which compiles faster than Numba's
own parallel loops and obeys the caller's thread count.
"""

import hashlib
import inspect
import os
import pickle
import shutil
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic, overload

from signrate.errors import InputError
from signrate.progress import progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_config: Any = numba.config
_compiling = threading.Lock()
_SCALARS = (int, float, np.number, np.bool_)


def kernel(function: Callable[..., Any] | None = None, *, fastmath: bool = False) -> Any:
    """Compile `function` on first use, and keep the result on disk if any folder is writable.

    Give a kernel all its arguments, by position. The cache does not notice edits in other files,
    so a kernel may only call kernels of its own module.
    """
    if function is None:
        return partial(kernel, fastmath=fastmath)
    options: Any = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    # Read now: the file may be upgraded or edited before the first call.
    source = Path(inspect.getfile(function)).read_bytes()
    compiled: dict[tuple, Callable[..., Any]] = {}

    @wraps(function)
    def run(*arguments: Any) -> Any:
        key = _types_of(arguments)
        if (ready := compiled.get(key)) is None:
            with _compiling:
                ready = compiled.get(key) or _compile(function, source, arguments, options)
                compiled[key] = ready
        return ready(*arguments)

    # A kernel that calls this one compiles it as part of itself.
    overload(run, jit_options=options, strict=False)(lambda *arguments: function)
    return run


def processor_features() -> str:
    """List the instruction sets that kernels are compiled for, as in ``+avx2,-avx512f``."""
    chosen = _config.CPU_FEATURES
    return binding.get_host_cpu_features().flatten() if chosen is None else chosen


def _types_of(value: Any) -> Any:
    """Tell apart what `numba.typeof` does, which is too slow to ask at every call."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_types_of, value)
    return type(value) if isinstance(value, _SCALARS) else numba.typeof(value)


def _compile(
    function: Callable[..., Any], source: bytes, arguments: tuple, options: dict[str, Any]
) -> Callable[..., Any]:
    """Compile for these arguments' types, through a cache folder that holds nothing else.

    Where entries share a folder, Numba's index of them can point at the wrong code after two
    nodes write at once or a write is cut short.
    """
    signature = tuple(map(numba.typeof, arguments))
    jit = partial(numba.njit, [signature], **options)
    processor = (_config.CPU_NAME or binding.get_host_cpu_name(), processor_features())
    entry = repr((signature, options, processor, _config.ENABLE_AVX, numba.__version__))
    digest = hashlib.sha256(source + entry.encode()).hexdigest()[:24]
    if folder := _cache_folder(function, f"{function.__name__}-{digest}"):
        chosen, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                return jit(cache=True)(function)
            shutil.rmtree(folder)  # A file was cut short.
            return jit(cache=True)(function)
        except OSError:
            pass  # The cache only saves time, so a full disk does not stop the caller.
        finally:
            _config.CACHE_DIR = chosen
    return jit()(function)


def _cache_folder(function: Callable[..., Any], name: str) -> Path | None:
    """Make the folder `name` in the first place that can be written."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = (
        Path(_config.CACHE_DIR).absolute() if _config.CACHE_DIR else Path(user_cache, "signrate"),
        Path(inspect.getfile(function)).absolute().with_name("__pycache__"),
        Path(user_cache, "numba"),
    )
    for place in filter(Path.is_absolute, places):  # Without a home folder, "~" stays as it is.
        with suppress(OSError):
            (place / name).mkdir(parents=True, exist_ok=True)
            if os.access(place / name, os.W_OK):
                return place / name
    return None


def _prefetch(_typing: Any, array: Any, index: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        first = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(first, [arguments[1]]), ir.IntType(8).as_pointer())
        read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, read.type, keep.type, data.type])
        instruction = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(instruction, [address, read, keep, data])

    return numba.void(array, index), emit


# prefetch(array, index), in a kernel: start loading that element. Any index is safe.
prefetch: Any = intrinsic(_prefetch)


def _add_four(_typing: Any, array: Any, row: Any, terms: Any) -> tuple[Any, Any]:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.DoubleType(), 4)
        vector = kind(None)
        for lane in range(4):
            term = builder.extract_value(arguments[2], lane)
            vector = builder.insert_element(vector, term, ir.IntType(32)(lane))
        rows = context.make_array(array)(context, builder, arguments[0]).data
        place = builder.gep(builder.bitcast(rows, kind.as_pointer()), [arguments[1]])
        builder.store(builder.fadd(builder.load(place, align=8), vector), place, align=8)

    return numba.void(array, numba.intp, terms), emit


# add_four(array, row, terms), in a kernel: `array[row] += terms` in one instruction, for a
# contiguous array with four columns of float64.
add_four: Any = intrinsic(_add_four)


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
