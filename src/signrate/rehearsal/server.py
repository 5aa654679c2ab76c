"""Serve a folder of stand-ins over HTTP, on this machine only."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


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
