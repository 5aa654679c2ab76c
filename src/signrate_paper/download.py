"""Fetch a published file, from a local mirror or the network, whole or not at all."""

import hashlib
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import requests
import urllib3

from signrate import __version__
from signrate.errors import InputError
from signrate.progress import progress
from signrate_paper.sources.catalog import RemoteFile

# Tries in a row that bring nothing new. They wait up to a minute, or as long as the server asks.
_RETRY = urllib3.Retry(total=6, backoff_factor=2, retry_after_max=3600)
_TIMEOUT = (20, 120)  # Seconds to connect, and to wait for more bytes.
_PASSING_STATUSES = (403, 408, 429)  # GEO answers 403 when it is busy.
_WEB_PAGE = re.compile(rb"\W*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)", re.IGNORECASE)


class _Interrupted(Exception):
    """Another try at this address may work, after any wait that the `reply` asks for."""

    def __init__(self, reason: object, reply: urllib3.BaseHTTPResponse | None = None) -> None:
        super().__init__(reason)
        self.reply = reply


class _Refused(Exception):
    """This address does not have the file."""


def fetch(
    remote: RemoteFile,
    destination: str | Path,
    *,
    source: str,
    mirror: str | Path | None = None,
    server: str | None = None,
) -> None:
    """Put a verified file at `destination`, which never holds a partial one.

    Bytes gather in ``<destination>.part``, and a later call resumes from there. A file at
    ``<mirror>/<source>/<name>`` is verified and linked. A `server` has stand-ins in that layout;
    it replaces the published addresses and the mirror, so that real and simulated files never mix.
    """
    destination = Path(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    if server:
        url = f"{server.rstrip('/')}/{quote(source)}/{quote(remote.name)}"
        remote = RemoteFile(remote.name, (url,))
    elif mirror and (kept := Path(mirror).expanduser() / source / remote.name).is_file():
        _link(kept, destination, remote)
        return

    part = _Part(destination.with_name(f"{destination.name}.part"), remote)
    failures = []
    for url in remote.urls:
        try:
            _download(url, part)
        except (_Interrupted, _Refused) as error:
            failures.append(f"  {url}: {error}")
        except OSError as error:
            raise InputError(
                f"{part.path} cannot be written: {error.strerror}. Run again to resume."
            ) from None
        else:
            part.path.replace(destination)
            part.discard()
            return
    advice = f"Run again, or put the file in a mirror folder as {source}/{remote.name}."
    raise InputError("\n".join([f"{remote.name} could not be downloaded.", *failures, advice]))


def _link(kept: Path, destination: Path, remote: RemoteFile) -> None:
    """Snakemake touches and deletes a symbolic link itself; a hard link would share its times."""
    if fault := _fault(kept, remote):
        raise InputError(f"{kept}: {fault}. Replace the mirror's copy, or remove it to download.")
    if destination.resolve() != kept.resolve():
        destination.unlink(missing_ok=True)
        destination.symlink_to(kept.resolve())


def _fault(path: Path, remote: RemoteFile) -> str | None:
    """Say why a file is not the published one. A checksum that matches settles it."""
    size, fault = path.stat().st_size, None
    with path.open("rb") as file:
        if remote.checksum:
            algorithm, expected = remote.checksum.split(":")
            digest = hashlib.file_digest(
                file, lambda: hashlib.new(algorithm, usedforsecurity=False)
            )
            if digest.hexdigest() == expected.lower():
                return None
            fault = f"its {algorithm} checksum is {digest.hexdigest()}, not {expected}"
            file.seek(0)
        if _WEB_PAGE.match(file.read(1024)):
            return "it is a web page, not the file"
    if size == 0:
        return "it is empty"
    if remote.size not in (None, size):
        return f"it has {size:,} bytes, not {remote.size:,}"
    return fault


@dataclass(frozen=True)
class _Part:
    """The bytes received so far, and beside them the address and version that they came from."""

    path: Path
    remote: RemoteFile

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    @property
    def _origin(self) -> Path:
        return self.path.with_name(f"{self.path.name}.origin")

    def restart(self, url: str, version: str) -> None:
        self.discard()
        self._origin.write_text(f"{url}\n{version}", encoding="utf-8")

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._origin.unlink(missing_ok=True)

    def version_at(self, url: str) -> str:
        origin = self._origin.read_text("utf-8", "replace") if self._origin.exists() else ""
        return origin.partition("\n")[2] if origin.startswith(f"{url}\n") else ""


def _download(url: str, part: _Part) -> None:
    """Try one address until the file is whole, or several tries in a row bring nothing new."""
    furthest, retry = part.size, _RETRY
    while True:
        try:
            resumed = part.size == part.remote.size or _transfer(url, part)
            if not (fault := _fault(part.path, part.remote)):
                return
            part.discard()
            # After a resumption the fault may lie in the old bytes.
            raise _Interrupted(fault) if resumed else _Refused(fault)
        except (_Interrupted, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if part.size > furthest:
                furthest, retry = part.size, _RETRY
            if not retry.total:
                raise _Interrupted(error) from None
            print(f"{url}: {error}; trying again", file=sys.stderr)
            retry = retry.increment()
            with suppress(urllib3.exceptions.InvalidHeader):
                retry.sleep(getattr(error, "reply", None))


def _transfer(url: str, part: _Part) -> bool:
    """Complete the part with one request, and tell whether earlier bytes were kept."""
    version = part.version_at(url)
    # Only a version or a checksum can show that two pieces belong to one file.
    start = part.size if version or part.remote.checksum else 0
    headers = {"Accept-Encoding": "identity", "User-Agent": f"signrate/{__version__}"}
    if start:
        headers |= {"Range": f"bytes={start}-"} | ({"If-Range": version} if version else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        span = response.headers.get("Content-Range", "")
        changed = bool(version) and _version(response) not in ("", version)
        if response.status_code == 416 and span == f"bytes */{start}" and start and not changed:
            return True
        if response.status_code in (206, 416):
            rest = re.fullmatch(rf"bytes {start}-\d+/(\d+)", span)
            if not rest or changed:
                part.discard()
                raise _Interrupted("the server cannot continue the earlier download")
            total: int | None = int(rest[1])
        else:
            length = response.headers.get("Content-Length", "")
            start, total = 0, int(length) if length.isdecimal() else None
        _check_reply(response, total, part.remote)
        if not start:
            part.restart(url, _version(response))
        if total is None and not part.remote.checksum:
            total = part.remote.size
        _receive(response, part, total)
        if total is not None and part.size < total:
            raise _Interrupted(f"the transfer stopped at {part.size:,} of {total:,} bytes")
        ended = total is not None or response.raw.chunked
        if not ended and (not part.remote.checksum or _fault(part.path, part.remote)):
            raise _Interrupted("the server gives no length, so the file may be incomplete")
    return start > 0


def _version(response: requests.Response) -> str:
    """Return what If-Range accepts: a strong entity tag, or else the modification date."""
    tag = response.headers.get("ETag", "")
    return tag if tag.startswith('"') else response.headers.get("Last-Modified", "")


def _check_reply(response: requests.Response, total: int | None, remote: RemoteFile) -> None:
    """Turn away a wrong reply before it replaces the bytes received so far."""
    status = response.status_code
    if status not in (200, 206):
        reason = f"HTTP {status} {response.reason}"
        if status >= 500 or status in _PASSING_STATUSES:
            raise _Interrupted(reason, response.raw)
        raise _Refused(reason)
    if response.headers.get("Content-Type", "").lower().startswith("text/html"):
        raise _Interrupted("it is a web page, not the file")
    encoding = response.headers.get("Content-Encoding", "identity")
    if encoding != "identity" and not remote.name.endswith(".gz"):
        raise _Refused(f"the server insists on {encoding} encoding")
    if total is not None and not remote.checksum and remote.size not in (None, total):
        raise _Refused(f"it has {total:,} bytes, not {remote.size:,}")


def _receive(response: requests.Response, part: _Part, total: int | None) -> None:
    bar = progress(part.remote.name, total=total or part.remote.size, initial=part.size, unit="B")
    with bar, part.path.open("ab") as file:
        while block := response.raw.read1(1 << 20, decode_content=False):
            file.write(block)
            bar.update(len(block))
            if total is not None and file.tell() > total:
                break
        file.flush()
        os.fsync(file.fileno())
