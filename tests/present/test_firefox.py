"""Use the page in Firefox, through Marionette, the remote control that is built into it."""

import base64
import json
import shutil
import socket
import subprocess
import time

import openpyxl
import pytest
from present import examples

pytestmark = pytest.mark.system


def wait_for(outcome):
    deadline = time.monotonic() + 120
    while not (found := outcome()):
        assert time.monotonic() < deadline, "Firefox did not get there"
        time.sleep(0.1)
    return found


class Firefox:
    """Marionette's messages are JSON, each after its length and a colon."""

    def __init__(self, port):
        self.stream = socket.create_connection(("127.0.0.1", port)).makefile("rwb")
        self._receive()
        self.send("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        *_, error, reply = self._receive()
        assert error is None, error["message"]
        return reply.get("value") if isinstance(reply, dict) else reply

    def value(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")

    def _find(self, selector):
        (reference,) = self.send("FindElement", using="css selector", value=selector).values()
        return reference

    def click(self, selector):
        self.value(f"document.querySelector('{selector}').scrollIntoView({{block: 'center'}})")
        self.send("ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self.send("ElementSendKeys", id=self._find(selector), text=text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firefox")
    examples.matrix().write_report(folder / "report.html", name="screen")
    return folder


@pytest.fixture(scope="module")
def browser(folder):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("Firefox is not on PATH")
    preferences = {
        "marionette.port": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
    }
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in preferences.items()]
    (profile := folder / "profile").mkdir()
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--offline", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = profile / "MarionetteActivePort"
            yield Firefox(int(wait_for(lambda: port.exists() and port.read_text())))
        finally:
            process.terminate()


@pytest.fixture
def page(browser, folder):
    browser.send("SetWindowRect", width=1280, height=900)
    browser.send("Navigate", url="about:blank")
    browser.send("Navigate", url=(folder / "report.html").as_uri() + "#gene=G17")
    wait_for(lambda: browser.texts("body.ready h1"))
    return browser


def test_back_and_reloading_restore_a_table(page):
    page.type("#pairs input[type=search]", "P1")
    page.click("#pairs th:nth-child(3) button")
    page.click("#pairs .pages > button:nth-of-type(2)")
    before = page.texts("#pairs td a")
    page.click("#pairs td a")
    wait_for(lambda: page.texts("#subject") == [f"{before[0]} perturbation"])
    for step in ("Back", "Refresh"):
        page.send(step)
        wait_for(lambda: page.texts("body.ready #subject") == ["G17 gene"])
        assert page.texts("#pairs td a") == before
        assert page.texts("#pairs .count") == ["16\N{EN DASH}30 of 32 rows"]


def test_a_table_is_downloaded_and_copied(page, folder):
    page.click("#ranking .saving button")
    file = folder / "screen_ranking.xlsx"
    wait_for(lambda: file.exists() and file.stat().st_size)
    names = [cell.value for cell in openpyxl.load_workbook(file).active["A"][1:]]
    assert names == list(examples.matrix().ranking["perturbation"])
    page.click("#ranking .saving button:last-child")
    assert page.texts("#ranking .saving button")[-1] == "Copied"


def test_it_prints_and_fits_a_narrow_window(page):
    assert base64.b64decode(page.send("Print")).startswith(b"%PDF")
    assert page.value("document.getElementById('heatmap').style.getPropertyValue('--fit')")
    page.send("SetWindowRect", width=768, height=900)
    page.type("#search", "P11")
    name = "document.querySelector('#search-matches span').getBoundingClientRect()"
    assert page.value(f"{name}.height") < 30 and page.value(f"{name}.right") <= 768
    wait_for(lambda: page.value("document.documentElement.scrollWidth") <= 768)
