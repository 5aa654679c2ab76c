"""Run a built-in source's reader."""

import importlib
import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from signrate.errors import InputError, nearest


def prepare(
    source: str,
    files: Iterable[Path],
    output: Path,
    *,
    threads: int = 1,
    published: bool = True,
    options: Mapping[str, Any],
) -> None:
    """Write the source's data to `output`, with the `options` that the config gives it."""
    reader = importlib.import_module(f"signrate.sources.{source}").prepare
    known = inspect.signature(reader).parameters.keys() - {
        "files",
        "output",
        "threads",
        "published",
    }
    for name in options.keys() - known:
        raise InputError(
            f"The source {source} has no option {name!r}. {nearest(name, sorted(known))}"
        )
    named = {file.name: file for file in files}
    reader(named, output, threads=threads, published=published, **options)
