import gzip
import hashlib
import os
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from signrate import __version__
from signrate.errors import InputError
from signrate_paper.download import fetch
from signrate_paper.sources.catalog import SOURCES, RemoteFile

DATA = np.random.default_rng(0).bytes(50_000)
OTHER = DATA[::-1]
SHA = f"sha256:{hashlib.sha256(DATA).hexdigest()}"
EXAMPLES = [
    name for name, source in SOURCES.items() if source.files and "github" in source.files[0].urls[0]
]
PAGE = b"\n<!DOCTYPE html><html>Are you human?</html>"


class Handler(BaseHTTPRequestHandler):
    """Answers each request by the next of the server's faults; the last one repeats."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server = self.server
        fault = server.faults[min(len(server.ranges), len(server.faults) - 1)]
        server.ranges.append(self.headers["Range"])
        server.paths.append(self.path)
        server.agent = self.headers["User-Agent"]
        body, status = fault.get("body", DATA), fault.get("status", 200)
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        headers = {"ETag": tag} if fault.get("etag", True) else {}
        current = self.headers["If-Range"] in (None, tag) or fault.get("ignore_if_range")
        if self.headers["Range"] and current and status == 200 and fault.get("ranges", True):
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            status = 206 if start < len(body) else 416
            start -= fault.get("early", 0)
            span = f"{start}-{len(body) - 1}" if status == 206 else "*"
            headers["Content-Range"] = f"bytes {span}/{len(body)}"
            body = body[start:]
        if fault.get("chunked"):
            headers["Transfer-Encoding"] = "chunked"
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        elif fault.get("length", True):
            headers["Content-Length"] = str(len(body))
        self.send_response(status)
        for header in (headers | fault.get("headers", {}) | {"Connection": "close"}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[: fault.get("cut")])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.ranges, server.paths, server.pauses = [{}], [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(time, "sleep", server.pauses.append)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def get(server, tmp_path):
    def get(*faults, checksum=None, size=None, name="f.bin", urls=1, **options):
        server.faults[:], server.ranges[:] = faults or [{}], []
        remote = RemoteFile(name, tuple(f"{server.url}/{n}" for n in range(urls)), checksum, size)
        fetch(remote, tmp_path / "out" / name, source="s", **options)
        assert [file.name for file in (tmp_path / "out").iterdir()] == [name]
        return (tmp_path / "out" / name).read_bytes()

    return get


@pytest.mark.parametrize("algorithm", ["md5", "sha256", "sha512"])
def test_checksums(get, algorithm):
    assert get(checksum=f"{algorithm}:{hashlib.new(algorithm, DATA).hexdigest()}") == DATA


def test_a_slow_download_shows_its_progress(get, capsys, monkeypatch):
    monkeypatch.setattr("signrate.progress._SECONDS_BETWEEN_LINES", 0)
    assert get() == DATA
    assert "100% after" in capsys.readouterr().err


@pytest.mark.parametrize("checksum", [SHA, None])
def test_a_download_resumes_for_as_long_as_it_advances(get, server, checksum):
    assert get({"cut": 5000}, checksum=checksum) == DATA
    assert server.ranges == [None, *(f"bytes={n}-" for n in range(5000, 50_000, 5000))]


@pytest.mark.parametrize("checksum", [SHA, None])
@pytest.mark.parametrize(
    "faults",
    [
        [{"cut": 999}, {"ranges": False}],
        [{"cut": 999}, {"early": 10}, {}],
        [{"cut": 999, "body": OTHER}, {}],
        [{"cut": 999, "body": OTHER}, {"ignore_if_range": True}],
        [{"cut": 999, "body": OTHER, "etag": False}, {"etag": False}],
        [{"cut": 60_000, "body": DATA * 2}, {"ignore_if_range": True}],
        [{"cut": 999, "length": False}, {"length": False}],
        [{"length": False}],
        [{"cut": 999, "chunked": True}, {"chunked": True, "ranges": False}],
        [{"status": 503}, {"status": 403}, {"status": 429}, {}],
        [{"cut": 999}, {"body": PAGE, "headers": {"Content-Type": "text/html"}}, {}],
    ],
    ids=range(11),
)
def test_misbehaving_servers_still_give_the_file(get, faults, checksum):
    assert get(*faults, checksum=checksum) == DATA


@pytest.mark.parametrize(
    ("fault", "known", "message"),
    [
        ({"body": OTHER}, {"checksum": SHA}, "its sha256 checksum is"),
        ({"body": DATA[:-1]}, {"size": len(DATA)}, "49,999 bytes, not 50,000"),
        ({"body": DATA * 2, "length": False}, {"size": len(DATA)}, "bytes, not 50,000"),
        ({"body": PAGE}, {}, "web page"),
        ({"body": b"Busy", "headers": {"Content-Type": "text/html"}}, {}, "web page"),
        ({"body": b""}, {}, "empty"),
        ({"status": 404}, {}, "HTTP 404"),
        ({"cut": 999, "ranges": False}, {}, "could not be downloaded"),
        ({"cut": 999, "length": False, "ranges": False}, {}, "gives no length"),
        ({"body": gzip.compress(DATA), "headers": {"Content-Encoding": "gzip"}}, {}, "gzip"),
    ],
    ids=range(10),
)
def test_wrong_replies_leave_no_file(get, tmp_path, fault, known, message):
    with pytest.raises(InputError, match=message):
        get(fault, **known)
    assert not (tmp_path / "out/f.bin").exists()


def test_the_client_names_itself(get, server):
    get()
    assert server.agent == f"signrate/{__version__}"


def busy(retry_after, status=429):
    return {"status": status, "headers": {"Retry-After": str(retry_after)}}


def test_it_waits_as_long_as_the_server_asks_up_to_an_hour(get, server):
    later = formatdate(time.time() + 900, usegmt=True)
    faults = [{"cut": 999}, busy(120), busy(7200), busy(later, 503), busy("soon"), {}]
    assert get(*faults) == DATA
    assert server.pauses == [120, 3600, pytest.approx(900, abs=60)]
    assert server.ranges[-1] == "bytes=999-"


@pytest.mark.parametrize("reply", [{}, {"length": False}, {"chunked": True}])
@pytest.mark.parametrize("size", [len(DATA) - 999, len(DATA) + 999])
def test_a_wrong_size_in_the_catalog_does_not_outweigh_the_checksum(get, reply, size):
    assert get(reply, checksum=SHA, size=size) == DATA


def test_pauses_grow_and_a_later_run_resumes(get, server):
    with pytest.raises(InputError, match="HTTP 500"):
        get({"cut": 999}, {"status": 500})
    assert server.pauses == [4, 8, 16, 32, 64]
    assert get() == DATA
    assert server.ranges == ["bytes=999-"]


@pytest.mark.parametrize(
    ("part", "requests"), [(DATA, 0), (OTHER, 1), (OTHER[:99], 2)], ids=range(3)
)
def test_a_part_left_by_a_kill_is_verified(get, server, tmp_path, part, requests):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/f.bin.part").write_bytes(part)
    assert get(checksum=SHA, size=len(DATA)) == DATA
    assert len(server.ranges) == requests


def test_a_full_disk_stops_the_download_and_it_resumes(get, server, tmp_path):
    script = (
        "import resource, sys\n"
        "from signrate_paper.download import RemoteFile, fetch\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))\n"
        "fetch(RemoteFile('f.bin', (sys.argv[1],)), sys.argv[2], source='s')"
    )
    command = [sys.executable, "-c", script, f"{server.url}/0", tmp_path / "out/f.bin"]
    assert "cannot be written" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not (tmp_path / "out/f.bin").exists()
    assert get() == DATA
    assert server.ranges == ["bytes=20000-"]


def test_addresses_are_tried_in_order(get, server):
    assert get({"status": 404}, {"body": OTHER}, {}, checksum=SHA, urls=3) == DATA
    assert server.paths == ["/0", "/1", "/2"]


def test_gzip_files_stay_compressed(get):
    packed = gzip.compress(DATA)
    assert get({"body": packed, "headers": {"Content-Encoding": "gzip"}}, name="f.gz") == packed


@pytest.fixture
def kept(tmp_path):
    path = tmp_path / "mirror/s/f.bin"
    path.parent.mkdir(parents=True)
    path.write_bytes(DATA)
    os.utime(path, (1e9, 1e9))
    return path


def test_the_mirror_is_verified_and_used(get, server, kept):
    assert get(checksum=SHA, mirror=kept.parents[1]) == DATA
    assert server.paths == []
    kept.write_bytes(OTHER)
    with pytest.raises(InputError, match=r"mirror/s/f\.bin: its sha256"):
        get(checksum=SHA, mirror=kept.parents[1])


def test_a_server_of_stand_ins_replaces_everything_published(get, server, kept):
    get(mirror=kept.parents[1])
    found = get({"body": b"fake"}, checksum=SHA, size=1, mirror=kept.parents[1], server=server.url)
    assert (found, server.paths, kept.read_bytes()) == (b"fake", ["/s/f.bin"], DATA)


def test_snakemake_leaves_the_mirror_untouched(kept, tmp_path):
    (tmp_path / "Snakefile").write_text(
        "from signrate_paper.download import RemoteFile, fetch\n"
        "rule use:\n input: 'f.bin'\n output: 'copy'\n run: shell('cp {input} {output}')\n"
        "rule get:\n output: temp('f.bin')\n"
        " run: fetch(RemoteFile('f.bin', ()), output[0], source='s', mirror='mirror')\n"
    )
    before = kept.stat()
    command = [sys.executable, "-m", "snakemake", "-c1", "--force-use-threads"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "copy").read_bytes() == DATA
    assert not (tmp_path / "f.bin").is_symlink()
    assert (kept.stat().st_mtime, kept.stat().st_ctime) == (before.st_mtime, before.st_ctime)


@pytest.mark.parametrize("source", EXAMPLES)
def test_the_catalog_describes_the_real_files(source, mirror, server, tmp_path):
    for file in SOURCES[source].files:
        local = RemoteFile(file.name, (server.url,), file.checksum, file.size)
        fetch(local, tmp_path / file.name, source=source, mirror=mirror)
        assert (tmp_path / file.name).samefile(mirror / source / file.name)
        assert (tmp_path / file.name).stat().st_size == file.size
    assert set(SOURCES[source].reads.values()) <= {file.name for file in SOURCES[source].files}
