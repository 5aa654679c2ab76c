import html

import pytest

import signrate as sr
from signrate.report.page import write_report
from signrate.report.sections import screen_sections


def verdict_on_page(screen, folder):
    design = {"perturbation": "perturbation", "control": "control", "strata": "plate"}
    analysis = sr.analyze(screen, **design, unit="well", draws=4)
    (figure := folder / "figure.png").write_bytes(b"")
    sections = screen_sections(analysis, figure, figure, [])
    paths = folder / "report.html", folder / "summary.txt"
    write_report(
        *paths, name="x", verdict=analysis.summary(), sections=sections, config={}, simulated=True
    )
    return html.unescape(paths[0].read_text().split('id="verdict"')[1].split("</div>")[0])


@pytest.fixture(scope="module")
def screen():
    return sr.simulate_screen(perturbations=48, genes=200, control_cells=2000, active=1)


def test_a_clean_screens_verdict_names_nobody(screen, tmp_path):
    assert verdict_on_page(screen, tmp_path).count("<p>") == 2


def test_the_verdict_names_a_swapped_pair_as_text(screen, tmp_path):
    pair = list(screen.varm["truth"].abs().sum().nlargest(2).index)
    screen, renamed = screen.copy(), dict(zip(pair, ["<b>one", "other"], strict=True))
    labels = screen.obs["perturbation"].astype(str).replace(renamed)
    swapped = labels.map(lambda name: {"<b>one": "other", "other": "<b>one"}.get(name, name))
    screen.obs["perturbation"] = labels.where(screen.obs["replicate"] == "R1", swapped)
    verdict = verdict_on_page(screen, tmp_path)
    assert "'<b>one'" in verdict and "'other'" in verdict
    assert "<b>one" not in (tmp_path / "report.html").read_text()
