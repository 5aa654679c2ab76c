import os
import shutil
import subprocess

import pytest
from workflow_runs import run, table

import signrate as sr


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    return folder / "results", run(folder)


def test_the_example_certifies_hits_whose_signs_are_mostly_right(example):
    results, printed = example
    hits, truth = table(results / "example/hits.tsv"), sr.simulate_screen().varm["truth"].stack()
    certified = hits[hits["certified"]]
    true_signs = truth.loc[list(zip(certified["gene"], certified["perturbation"], strict=True))]
    assert len(certified) > 1000 and (true_signs.to_numpy() != certified["sign"]).mean() < 0.2
    assert f"Certified: {len(certified):,} hits" in printed


def test_the_true_sign_errors_lie_under_the_bound(example):
    curve = table(example[0] / "example/curve.tsv")
    assert curve["discoveries"].min() == 1 and curve["discoveries"].max() > 0.99 * 192 * 400
    assert (curve["true_sign_error"] <= curve["type_s_bound"]).all()
    assert curve["true_sign_error"].max() > 0.9 > curve["type_s_bound"].min()


def test_everything_simulated_says_so(example):
    tables = list(example[0].glob("*/*.tsv"))
    assert len(tables) >= 10
    assert all(set(table(path)["data"]) <= {"simulated"} for path in tables)
    for name in ("example", "example_table"):
        assert "<strong>simulated</strong>" in (example[0] / name / "report.html").read_text()


@pytest.mark.system
def test_the_report_renders_offline_in_a_browser(example, tmp_path):
    page = tmp_path / "alone.html"
    shutil.copy(example[0] / "example/report.html", page)
    # The page forbids scripts, so a frame around it measures what the browser made of it.
    (tmp_path / "frame.html").write_text(
        """<iframe src="alone.html" width="800" onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.innerText = JSON.stringify([
          [...page.images].filter(image => image.naturalWidth > 500).length,
          root.scrollWidth <= root.clientWidth,
          page.querySelector('#verdict').innerText.split(':')[0]])"></iframe>"""
    )
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command = [
        shutil.which("chromium") or "chromium-browser",
        "--headless",
        "--disable-gpu",
        *quiet,
    ]
    command += [
        "--no-first-run",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/user",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += ["--dump-dom", (tmp_path / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert '[2,true,"High agreement"]' in shown
