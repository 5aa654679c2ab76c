import base64
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from present import examples

import signrate as sr
from signrate.present import explorer
from signrate.present.figures import draw_figures, draw_table_figures
from signrate.present.page import Section, glossary
from signrate.present.screen import html_summary, write_report
from signrate.present.table import write_table_report

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class Parsed(HTMLParser):
    """A page's tags, and the text that a reader sees."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.pieces = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    return draw_figures(examples.matrix()).save(tmp_path_factory.mktemp("figures"))


@pytest.fixture
def written(tmp_path, figures):
    def write(result, name="screen", **options):
        write_report(result, tmp_path / "report.html", name=name, figures=figures, **options)
        return Parsed((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


def test_the_five_questions_come_in_order_with_their_answers(written):
    result = examples.matrix()
    parts = [
        "Did my screen work?",
        result.summary()[0],
        "Which perturbations did something?",
        "What does this one do?",
        "Can I trust that?",
        result.assumptions()[-1],
        "What do I write?",
        result.methods(),
    ]
    text = written(result).text
    places = [text.index(part.replace("`", "")) for part in parts]
    assert places == sorted(places)
    assert "are simulated" not in text


def test_the_page_needs_nothing_else_and_keeps_the_licence(written):
    page = written(examples.matrix())
    links = [
        value for _, given in page.tags for key, value in given.items() if key in ("src", "href")
    ]
    assert links and all(link.startswith(("#", "data:")) for link in links)
    (policy,) = (given["content"] for _, given in page.tags if "http-equiv" in given)
    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert re.search(r"plotly\.js v[\d.]+\n.*Plotly, Inc\.\n.*\n.*MIT license", page.html)


def test_labels_make_no_tags(written):
    hostile = examples.AWKWARD[0] + examples.AWKWARD[1]
    extra = Section(hostile, [hostile], table=pd.DataFrame({hostile: [hostile]}))
    page = written(examples.awkward(), name=hostile, extras=[extra])
    assert page.text.count(hostile) >= 4
    summary = Parsed(html_summary(examples.awkward()))
    for tags in (page.tags, summary.tags):
        assert not [tag for tag, given in tags if tag == "b" or "onerror" in given]


def test_no_q_values_is_never_shown_as_no_hits(written):
    unable, empty = written(examples.no_q_values()).text, written(examples.no_hits()).text
    assert "Cannot tell which changes are hits" in unable and "0 hits" not in unable
    assert "0 hits at q ≤ 0.05" in empty and "Cannot tell which" not in empty


def test_simulated_data_is_labelled_in_the_page_the_notebook_and_the_figures(written):
    result = examples.one_perturbation()
    assert "These data are simulated" in written(result).text
    assert "Simulated data" in html_summary(result)
    assert result.plot().get_suptitle() == "SIMULATED DATA"


def test_the_verdict_names_a_swapped_pair(written):
    screen = sr.simulate_screen(perturbations=48, genes=200, control_cells=2000, active=1)
    pair = list(screen.varm["truth"].abs().sum().nlargest(2).index)
    labels = screen.obs["perturbation"].astype(str)
    swapped = labels.replace(dict(zip(pair, pair[::-1], strict=True)))
    screen.obs["perturbation"] = labels.where(screen.obs["replicate"] == "R1", swapped)
    design = {"perturbation": "perturbation", "control": "control", "strata": "plate"}
    result = sr.analyze(screen, **design, unit="well")
    (finding,) = (each for each in result.diagnostics.findings if each.kind == "swapped_labels")
    verdict = written(result).text.partition("Which perturbations did something?")[0]
    assert set(finding.culprits) == set(pair)
    assert verdict.count(finding.text.replace("`", "")) == 1


def test_activity_and_planning_are_drawn_and_worded(tmp_path):
    screen = sr.simulate_screen(perturbations=8, genes=60, control_cells=400, plates=1)
    design = {"perturbation": "perturbation", "control": "control", "unit": "cell"}
    result = sr.analyze(screen, **design, calibrate={"unit": "well"}, planning=True)
    figures = draw_figures(result).save(tmp_path)
    write_report(result, tmp_path / "report.html", name="screen", figures=figures)
    page = Parsed((tmp_path / "report.html").read_text(encoding="utf-8"))
    trust = page.text.partition("Can I trust that?")[2]
    assert result.calibration.summary()[0] in trust and result.planning.summary()[0] in trust
    for name in ("calibration.png", "planning.png", "figures/planning.pdf"):
        assert base64.b64encode((tmp_path / name).read_bytes()).decode() in page.html


def test_a_small_screen_is_carried_whole_and_a_large_one_says_what_it_left(written, monkeypatch):
    def carried(page):
        data = json.loads(re.search(r'id="screen"[^>]*>(.*?)</script>', page.html)[1])
        columns = [*data["pairs"]["columns"].values(), *data["pairs"]["replicates"]]
        return data["inFull"], data["hitsShown"], sum(len(each["codes"]) for each in columns)

    result = examples.matrix()
    whole = written(result)
    assert carried(whole)[:2] == (120, result.n_hits) and "To stay small" not in whole.text

    monkeypatch.setattr(explorer, "_VALUES_IF_NOT_WHOLE", 0)
    monkeypatch.setattr(explorer, "_MOST_VALUES", 20_000)
    only_hits = written(result)
    assert carried(only_hits)[:2] == (3, result.n_hits) and "has all hits" in only_hits.text

    monkeypatch.setattr(explorer, "_MOST_BYTES", limit := carried(only_hits)[2] // 2)
    cut = written(result)
    _, shown, size = carried(cut)
    assert size <= limit and 0 < shown < result.n_hits
    assert f"{shown} of the {result.n_hits} hits" in cut.text and "hits.tsv has every" in cut.text


def test_figures_are_saved_with_embedded_fonts_and_no_date(figures, tmp_path):
    again = draw_figures(examples.matrix()).save(tmp_path)
    assert {name: (tmp_path / name).read_bytes() for name in again} == figures
    pdfs = [name for name in figures if name.endswith(".pdf")]
    assert pdfs == ["figures/hits.pdf", "figures/curve.pdf"]
    assert all(b"/FontFile2" in figures[name] for name in pdfs)
    assert figures["curve.png"][:4] == figures["diagnostics.png"][:4] == b"\x89PNG"


def test_the_notebook_summary_lists_the_surest_hit():
    result = examples.one_perturbation()
    best = result.hits.iloc[0]
    text = Parsed(html_summary(result)).text
    assert f"{best['perturbation']}{best['gene']}{best['effect']:+.3g}" in text


def test_a_table_gets_the_same_kind_of_page(tmp_path):
    table = pd.DataFrame({"id": range(300), "score": range(300), "role": ["a"] * 40 + ["b"] * 260})
    analysis = sr.analyze_table(table, statistic="score", label="role", tested="a", control="b")
    figures = draw_table_figures(analysis).save(tmp_path)
    write_table_report(analysis, tmp_path / "report.html", name="table", figures=figures)
    text = Parsed((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert "40 of 40 tested rows stand out" in text and analysis.methods() in text
    assert (tmp_path / "figures/negative_controls.pdf").read_bytes().startswith(b"%PDF")


def test_the_manuals_glossary_is_the_pages():
    manual = (Path(__file__).parents[2] / "docs/glossary.md").read_text(encoding="utf-8")
    rows = [line for line in manual.splitlines() if line.startswith("| **")]
    assert rows == [f"| **{term}** | {meaning} |" for term, meaning in glossary().items()]


def test_the_report_imports_nothing_slow():
    code = "import sys, signrate.present.screen; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"scipy.stats", "plotly", "matplotlib.pyplot"} & set(loaded.stdout.split())
