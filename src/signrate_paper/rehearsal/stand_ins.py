"""Write the stand-ins of several sources, and serve them over HTTP on this machine only."""

import importlib
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TYPE_CHECKING, Any

from signrate.errors import InputError, nearest

if TYPE_CHECKING:
    from signrate_paper.rehearsal.planted import Planted

SOURCE_NAMES = ("l1000", "l1000_bayesian", "sciplex3", "shifrut2018", "schmidt2022")


def write_stand_ins(
    folder: str | Path, *, seed: int = 0, sources: Iterable[str] = SOURCE_NAMES, threads: int = 1
) -> dict[str, "Planted"]:
    """Write simulated downloads as ``<source>/<file name>``, and return what was planted in each.

    A source's data depend on `seed` alone, not on which other sources are written.
    """
    return {name: write_stand_in(folder, name, seed=seed, threads=threads) for name in sources}


def write_stand_in(folder: str | Path, source: str, **options: Any) -> "Planted":
    """Write one source's stand-in; `options`, such as its size, go to its module's `write`."""
    if source not in SOURCE_NAMES:
        raise InputError(f"There is no stand-in for {source!r}. {nearest(source, SOURCE_NAMES)}")
    target, marker = Path(folder) / source, Path(folder) / f"{source}.simulated"
    target.mkdir(parents=True, exist_ok=True)
    # Real downloads have the same names, and take hours to fetch again.
    if not marker.exists() and any(target.iterdir()):
        raise InputError(f"{target} holds files that may be real downloads. Choose another folder.")
    marker.write_text(f"The files in {source}/ are simulated stand-ins, not the published data.\n")
    return importlib.import_module(f"signrate_paper.rehearsal.{source}").write(target, **options)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """Keep requests out of the workflow's output."""


@contextmanager
def serve(folder: str | Path) -> Iterator[str]:
    """Serve `folder` on a free loopback port; a file is at ``<base URL>/<source>/<file name>``."""
    handler = partial(_QuietHandler, directory=str(Path(folder).resolve()))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
