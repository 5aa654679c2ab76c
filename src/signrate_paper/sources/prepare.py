"""Run a built-in source's reader."""

import importlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from signrate_paper.sources import examples


def prepare(
    source: str,
    files: Iterable[Path],
    output: Path,
    *,
    published: bool = True,
    options: Mapping[str, Any],
) -> None:
    """Write a source's downloads, which have their real names, as one file.

    `published` files are compared with their published totals; others are marked simulated.
    `options`, which the config has checked, go to the source's own reader.
    """
    named = {file.name: file for file in files}
    if hasattr(examples, source):
        getattr(examples, source)(named, output)
    else:
        reader = importlib.import_module(f"signrate_paper.sources.{source}")
        reader.prepare(named, output, published=published, **options)
