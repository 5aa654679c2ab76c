"""Run the examples of the README and the manual, on simulated files."""

import re
import shlex
import subprocess
import sys

import pytest
import yaml
from documented_files import write_documented_files
from workflow_runs import ROOT, SIGNRATE, run

PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path):
    write_documented_files(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.system
@pages_with("python")
def test_python_examples_run(page, folder):
    code = "\n".join(blocks(page, "python"))
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.system
@pages_with("yaml")
def test_config_examples_run(page, folder):
    for config in map(yaml.safe_load, blocks(page, "yaml")):
        if config.get("extends") == "paper":
            assert "figure5" in run(folder, "--dry-run", config=config)
        else:
            assert re.search(r"(High|Moderate) agreement", run(folder, config=config))


@pytest.mark.system
@pages_with("sh|bash")
def test_commands_run(page, folder):
    """Those that need a network, a cluster or minutes are only planned: other tests run them."""
    analysis = {"path": "screen.h5ad", "perturbation": "target", "control": "non-targeting"}
    (folder / "my.yaml").write_text(yaml.safe_dump({"analyses": {"mine": analysis}}))
    for line in (
        "".join(blocks(page, "sh|bash")).replace("scripts/run", "signrate run").splitlines()
    ):
        if line.startswith("signrate ") and not re.search("--executor|--report|conda", line):
            words = shlex.split(line, comments=True)[1:]
            words += ["--dry-run"] * bool(re.search("config/|--profile", line))
            done = subprocess.run([SIGNRATE, *words], cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stderr}"
