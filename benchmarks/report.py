"""The report of a simulated screen with 10,000 perturbations and a million hits."""

import shutil
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright
from timing import report, seconds

import signrate as sr
from signrate.present.figures import draw_figures
from signrate.present.screen import write_report

PERTURBATIONS, GENES, CHANGED = 10_000, 2_000, 0.052


def simulated_scores() -> ad.AnnData:
    rng, shape = np.random.default_rng(0), (PERTURBATIONS, GENES)
    changed = rng.random(shape, np.float32) < CHANGED
    count = np.count_nonzero(changed)
    scores = rng.standard_normal((2, *shape), np.float32)
    scores[:, changed] += rng.choice([-1, 1], count) * (4 + rng.exponential(2, count))
    labels = [(replicate, f"P{row}") for replicate in ("R1", "R2") for row in range(PERTURBATIONS)]
    obs = pd.DataFrame(labels, columns=["replicate", "perturbation"]).rename(index=str)
    var = pd.DataFrame(index=[f"G{gene}" for gene in range(GENES)])
    return ad.AnnData(scores.reshape(-1, GENES), obs=obs, var=var)


def open_page(tab: Page, page: Path) -> None:
    tab.goto(page.as_uri())
    tab.wait_for_selector("body.ready")


def look_up(tab: Page, name: str) -> None:
    tab.fill("#search", name)
    tab.keyboard.press("Enter")
    tab.wait_for_selector(f"#subject:has-text('{name}')")


def main(folder: Path) -> None:
    result = sr.analyze(simulated_scores(), kind="scores", perturbation="perturbation")
    page = folder / "report.html"
    case = f"Report of {PERTURBATIONS:,} perturbations and {result.n_hits:,} hits"

    def write() -> None:
        write_report(result, page, name="simulated", figures=draw_figures(result).save(folder))

    report(f"{case}: write it and its figures", f"{seconds(write, 1, warm=False):.1f} s")
    megabytes = page.stat().st_size / 1e6
    report("Its size", f"{megabytes:.1f} MB", "25 MB", megabytes < 25)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(offline=True)
        opening = seconds(lambda: open_page(tab, page), 1, warm=False)
        report("Open it in a new Chromium, plots drawn", f"{opening:.1f} s", "3 s", opening < 3)
        finding = seconds(lambda: look_up(tab, "P1234"), 1, warm=False)
        report("Find and open a perturbation", f"{finding:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
