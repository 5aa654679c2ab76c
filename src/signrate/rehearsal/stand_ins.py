"""Write the stand-ins of several sources."""

import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from signrate.errors import nearest

if TYPE_CHECKING:
    from signrate.rehearsal.planted import Planted

SOURCE_NAMES = ("l1000", "l1000_bayesian", "sciplex3", "shifrut2018", "schmidt2022")


def write_stand_ins(
    folder: str | Path, *, seed: int = 0, sources: Iterable[str] = SOURCE_NAMES, threads: int = 1
) -> dict[str, "Planted"]:
    """Write simulated downloads with the real names and layouts, as ``<source>/<file name>``.

    Parameters
    ----------
    folder
        Where to write. Keep it apart from real downloads, whose names are the same.
    seed
        A source's data depend on this alone, not on which other sources are written.
    sources
        The sources to write.
    threads
        Threads for compressing the larger files.

    Returns
    -------
    dict
        For each source, what was planted in it.
    """
    names = list(sources)
    for name in names:
        if name not in SOURCE_NAMES:
            raise ValueError(f"There is no stand-in for {name!r}. {nearest(name, SOURCE_NAMES)}")
    return {
        name: importlib.import_module(f"signrate.rehearsal.{name}").write(
            Path(folder) / name, seed=seed, threads=threads
        )
        for name in names
    }
