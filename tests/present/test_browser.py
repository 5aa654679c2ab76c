"""Use the page as a reader would, in Chromium with the network off."""

import io
import re
import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from present import examples

import signrate as sr
from signrate.analysis.screen import conclude
from signrate.present import explorer
from signrate.present.figures import draw_figures
from signrate.present.screen import write_report
from signrate.present.table import write_table_report

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A tab that fails the test if it logs anything, or asks for anything but its own file."""
    window = {"width": 1280, "height": 800}
    context = browser.new_context(offline=True, viewport=window, permissions=["clipboard-read"])
    tab, complaints, requests = context.new_page(), [], []
    tab.on("console", lambda line: complaints.append(line.text))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.on("request", lambda request: requests.append(request.url))
    yield tab
    context.close()
    assert complaints == []
    assert [
        url for url in requests if not url.startswith("blob:") and "report.html" not in url
    ] == []


@pytest.fixture(scope="module")
def figures():
    """Drawing is slow, and these tests do not look at the pictures."""
    return draw_figures(examples.matrix())


@pytest.fixture
def show(page, tmp_path, figures):
    def write_and_open(result):
        write_report(result, tmp_path / "report.html", name="screen", figures=figures)
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body.ready")
        return result

    return write_and_open


@pytest.fixture(scope="module")
def papalexi(mirror):
    return sr.analyze(
        mirror / "papalexi2021/papalexi2021.h5ad",
        perturbation="perturbation",
        control="non-targeting",
        guide="guide",
        normalize="total_umis",
        unit="cell",
    )


def column(page, table, title):
    titles = page.locator(f"{table} th").all_text_contents()
    return page.locator(f"{table} td:nth-child({titles.index(title) + 1})").all_text_contents()


def numbers(texts):
    return [
        float(text.replace("\N{MINUS SIGN}", "-").replace(",", "").lstrip("<")) for text in texts
    ]


def sort_by(page, table, title):
    page.locator(f"{table} th").get_by_text(title, exact=True).click()


def look_up(page, name, noun="perturbation"):
    page.fill("#search", name)
    page.locator("#search-matches li", has_text=f"{name}{noun} ·").first.click()
    expect(page.locator("#subject")).to_have_text(f"{name} {noun}")


def names_in(page, chart):
    return page.locator(f"{chart} .annotation-text").all_text_contents()


def click_dot(page, chart, row=0):
    """Click the first dot of the hits that go down."""
    dot = page.locator(f"{chart} .scatterlayer .trace").nth(1).locator(".point").nth(row)
    dot.hover(force=True)
    page.wait_for_selector(f"{chart} .hovertext")
    tooltip = page.locator(f"{chart} .hovertext tspan.line").all_text_contents()
    dot.click(force=True)
    return tooltip


def test_what_the_stat1_knockout_does(page, show, papalexi):
    show(papalexi)
    page.fill("#search", "stat1")
    page.keyboard.press("Enter")
    expect(page.locator("#subject")).to_have_text("STAT1 perturbation")
    expect(page.locator("#subject")).to_be_in_viewport()

    pairs = papalexi.perturbation("STAT1").set_index("gene")
    hits = pairs.query("certified")
    up, down = (hits["sign"] > 0).sum(), (hits["sign"] < 0).sum()
    answer = page.locator("#answer")
    expect(answer).to_contain_text(f"changes {len(hits)} of 299 genes: {up} up and {down} down")
    own = f"\N{MINUS SIGN}{-pairs.loc['STAT1', 'effect']:.2f} (a hit"
    expect(answer).to_contain_text(f"Its effect on its own gene is {own}")

    shown = pairs.loc[column(page, "#pairs", "Gene")]
    fields = {
        "log2 fold change": "effect",
        "Standard error": "effect_se",
        "rep_3": "effect_rep_3",
        "Level in controls": "control_level",
    }
    for title, field in fields.items():
        assert numbers(column(page, "#pairs", title)) == pytest.approx(
            list(shown[field]), rel=0.005
        )
    best = sorted(pairs["q_value"])[:15]
    assert numbers(column(page, "#pairs", "q-value")) == pytest.approx(best, rel=0.05, abs=1e-38)
    for chart in ("#volcano", "#replicates"):
        assert len(set(names_in(page, chart)) & set(hits.index)) >= 5
        assert page.locator(f"{chart} .point").count() == 299


def test_a_perturbation_with_no_more_hits_than_a_decoy_says_so(page, show):
    plain = examples.matrix()
    q_value = np.ones((2, 50), np.float32)
    q_value[0, :2] = 0.01
    hits = replace(plain.scores.hits, decoy_statistic=1 - q_value, decoy_q_value=q_value)
    labels = pd.DataFrame({"name": ["A1", "B1"], "control": "DMSO"})
    scores = replace(plain.scores, hits=hits, decoys=replace(plain.scores.decoys, labels=labels))
    result = show(conclude(scores, plain.settings))
    expect(page.locator("#answer")).not_to_contain_text("Take care")
    look_up(page, result.ranking.query("hits == 2")["perturbation"].iloc[0])
    expect(page.locator("#answer")).to_contain_text("1 of 2 decoy controls got at least as many")


def test_tables_sort_and_filter(page, show, papalexi):
    show(papalexi)
    assert column(page, "#ranking", "Perturbation") == list(papalexi.ranking["perturbation"][:15])
    sort_by(page, "#ranking", "Cells")
    sizes = sorted(papalexi.ranking["n_treated"], reverse=True)
    assert numbers(column(page, "#ranking", "Cells")) == sizes[:15]
    page.fill("#ranking input[type=search]", "smad")
    page.click("#ranking a:text-is('SMAD4')")
    expect(page.locator("#subject")).to_have_text("SMAD4 perturbation")

    pairs = papalexi.perturbation("SMAD4").sort_values("effect")
    sort_by(page, "#pairs", "log2 fold change")
    assert column(page, "#pairs", "Gene")[0] == pairs["gene"].iloc[0]
    sort_by(page, "#pairs", "log2 fold change")
    assert column(page, "#pairs", "Gene")[0] == pairs["gene"].iloc[-1]
    page.click("#pairs button:text('Next')")
    following = pytest.approx(list(pairs["effect"][::-1][15:30]), rel=0.005)
    assert numbers(column(page, "#pairs", "log2 fold change")) == following
    page.select_option("#pairs .tools select", "Hits down")
    page.fill("#pairs input[type=number]", "0.8")
    wanted = pairs.query("certified and effect < -0.7995")["gene"]
    assert set(column(page, "#pairs", "Gene")) == set(wanted) != set()

    page.click("#every-hit summary")
    expect(page.locator("#all-hits .pages")).to_contain_text(f"of {papalexi.n_hits} rows")


def test_genes_dots_squares_and_the_back_button(page, show, papalexi):
    show(papalexi)
    look_up(page, "PSMB9", "gene")
    hits = papalexi.gene("PSMB9").query("certified")
    expect(page.locator("#answer")).to_contain_text(f"is changed by {len(hits)} of 25")
    name = click_dot(page, "#volcano")[0]
    assert name in set(hits.query("sign < 0")["perturbation"])
    expect(page.locator("#picked")).to_contain_text(f"{name} → PSMB9: down, a hit")

    page.select_option("#upward", "rep_3")
    expect(page.locator("#replicates .ytitle")).to_contain_text("rep_3")
    with page.expect_download() as saved:
        page.hover("#volcano")
        page.locator("#volcano .modebar-btn").first.click()
    assert saved.value.suggested_filename == "screen_PSMB9_volcano.svg"
    assert name in saved.value.path().read_text(encoding="utf-8")

    square = page.locator("#heatmap .point").first
    square.hover(force=True)
    page.wait_for_selector("#heatmap .hovertext")
    name, gene, _ = page.locator("#heatmap .hovertext tspan.line").all_text_contents()
    square.click(force=True)
    expect(page.locator("#subject")).to_have_text(f"{name} perturbation")
    expect(page.locator("#picked")).to_contain_text(f"{name} → {gene}: ")
    page.go_back()
    expect(page.locator("#subject")).to_have_text("PSMB9 gene")


def test_awkward_labels_stay_text(page, show):
    result = show(examples.awkward())
    brief = {label for label in examples.AWKWARD if len(label) <= 24}
    for side in ("x", "y"):
        assert brief <= set(page.locator(f"#heatmap .{side}tick").all_text_contents())
    named = set()
    for label in examples.AWKWARD:
        for noun in ("gene", "perturbation"):
            look_up(page, label, noun)
        pairs = result.perturbation(label)
        expect(page.locator("#answer")).to_contain_text(f"changes {pairs['certified'].sum()} of")
        assert set(column(page, "#pairs", "Gene")) <= set(pairs["gene"])
        named |= set(names_in(page, "#replicates"))
    assert brief <= named
    look_up(page, examples.AWKWARD[0], "gene")
    assert click_dot(page, "#replicates")[0] in result.scores.names
    sort_by(page, "#ranking", "Perturbation")
    page.fill("#ranking input[type=search]", "<img")
    assert examples.AWKWARD[1] in column(page, "#ranking", "Perturbation")
    assert page.locator("main b, img[onerror]").count() == 0
    assert page.title() == "screen: signrate report"
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_one_readout_shows_a_perturbation_among_the_others(page, show):
    result = show(examples.one_readout())
    hit = result.hits.query("certified and sign < 0").iloc[-1]
    look_up(page, hit["perturbation"])
    expect(page.locator("#answer")).to_contain_text(f"{hit['perturbation']} → growth: down, a hit")
    assert page.locator("#volcano .point").count() == 1500 + 1
    assert hit["perturbation"] in names_in(page, "#volcano")
    name = click_dot(page, "#effects")[0]
    expect(page.locator("#subject")).to_have_text(f"{name} perturbation")


def test_many_replicates_are_counted_in_one_column(page, show):
    names = [f"drug{drug} / {dose}" for drug in "ABCDEFGHIJ" for dose in range(1, 7)]
    genes = examples.numbered("G", 30)
    result = show(examples.analyzed_scores(names, genes, examples.planted(60, 30), replicates=7))
    page.fill("#search", "drugc 4")
    page.keyboard.press("Enter")
    expect(page.locator("#subject")).to_have_text("drugC / 4 perturbation")
    z = result.scores.z[:, result.scores.names.index("drugC / 4")]
    agreeing = dict(zip(genes, (z * z.mean(axis=0) > 0).sum(axis=0), strict=True))
    expected = [f"{agreeing[gene]} of 7" for gene in column(page, "#pairs", "Gene")]
    assert column(page, "#pairs", "Replicates agreeing") == expected


def test_one_simulated_perturbation(page, show):
    result = show(examples.one_perturbation())
    expect(page.locator("#answer")).to_contain_text(f"changes {result.n_hits} of")
    assert "SIMULATED DATA" in names_in(page, "#volcano")


def test_no_hits_is_not_cannot_tell(page, show):
    show(examples.no_hits())
    look_up(page, "P17")
    expect(page.locator("#answer")).to_contain_text("P17 has no hits at q ≤ 0.05")
    assert set(column(page, "#pairs", "Result")) == {"not a hit"}


def test_cannot_tell_is_not_no(page, show):
    show(examples.no_q_values())
    expect(page.locator("#answer")).to_contain_text("Cannot tell what drug does")
    assert set(column(page, "#pairs", "Result")) == {"cannot tell"}
    assert column(page, "#ranking", "Hits") == ["cannot tell"]
    look_up(page, "G17", "gene")
    expect(page.locator("#answer")).to_contain_text("Cannot tell whether drug changes G17")


def test_gaps_are_cannot_tell_in_a_screen_with_hits(page, show):
    show(examples.with_gaps())
    look_up(page, "P4")
    expect(page.locator("#answer")).to_contain_text("Cannot tell what P4 does")
    look_up(page, "G3", "gene")
    expect(page.locator("#answer")).to_contain_text("Cannot tell what changes G3")
    look_up(page, "P1")
    expect(page.locator("#answer")).to_contain_text("P1 changes")
    sort_by(page, "#ranking", "Best q")
    page.fill("#ranking input[type=search]", "P4")
    assert column(page, "#ranking", "Hits")[-1] == "cannot tell"


def test_a_page_that_leaves_hits_out_still_counts_them(page, show, monkeypatch):
    monkeypatch.setattr(explorer, "_VALUES_IF_NOT_WHOLE", 0)
    monkeypatch.setattr(explorer, "_MOST_VALUES", 400)
    result = show(examples.matrix())
    row = result.ranking.iloc[20]
    look_up(page, row["perturbation"])
    expect(page.locator("#answer")).to_contain_text(f"changes {row['hits']} of 50 genes")
    expect(page.locator("#answer")).to_contain_text("hits.tsv has every hit")
    look_up(page, "G17", "gene")
    expect(page.locator("#answer")).to_contain_text(
        f"by {result.gene('G17')['certified'].sum()} of"
    )


def test_a_tables_rows_can_be_found_and_sorted(page, tmp_path):
    names = examples.AWKWARD + examples.numbered("row", 300 - len(examples.AWKWARD))
    table = pd.DataFrame({"name": names, "score": range(300), "role": ["a"] * 40 + ["b"] * 260})
    analysis = sr.analyze_table(table, statistic="score", label="role", tested="a", control="b")
    write_table_report(analysis, tmp_path / "report.html", name="table")
    page.goto((tmp_path / "report.html").as_uri())
    sort_by(page, ".packed", "statistic")
    sort_by(page, ".packed", "statistic")
    assert numbers(column(page, ".packed", "statistic")) == list(range(39, 24, -1))
    page.fill(".packed input[type=search]", "</script>")
    assert column(page, ".packed", "id") == [examples.AWKWARD[0]]


def saved(page, table, button):
    with page.expect_download() as download:
        page.click(f"{table} .saving button:text-is('{button}')")
    return download.value.suggested_filename, io.BytesIO(download.value.path().read_bytes())


def test_a_filtered_table_is_saved_whole_with_plain_numbers(page, show):
    result = show(examples.matrix())
    page.click("#every-hit summary")
    page.select_option("#all-hits .tools select", "Hits down")
    name, file = saved(page, "#all-hits", "TSV")
    table = pd.read_csv(file, sep="\t").set_index(["Perturbation", "Gene"])
    wanted = result.hits.query("certified and sign < 0").set_index(["perturbation", "gene"])
    assert name == "screen_all-hits.tsv" and len(table) == len(wanted) > 100
    np.testing.assert_allclose(table.loc[wanted.index, "Score"], wanted["effect"], rtol=0.005)

    page.click("#all-hits .saving button:text-is('Copy')")
    assert page.evaluate("navigator.clipboard.readText()") == file.getvalue().decode()
    assert page.locator("table").count() == page.locator(".saving").count()
    assert page.get_attribute("#write a[download]", "download") == "screen_hits.pdf"


def test_labels_stay_text_in_a_spreadsheet(page, show):
    result = show(examples.awkward())
    sheet = openpyxl.load_workbook(saved(page, "#ranking", "Excel")[1]).active
    names, counts = (sheet[letter][1:] for letter in "AB")
    assert [cell.value for cell in names] == list(result.ranking["perturbation"])
    assert {cell.data_type for cell in names} == {"s"}
    assert [cell.value for cell in counts] == list(result.ranking["hits"])
    text = pd.read_csv(saved(page, "#ranking", "TSV")[1], sep="\t", dtype=str)["Perturbation"]
    assert list(text) == list(result.ranking["perturbation"].replace("=1+1", "'=1+1"))


def reload(page):
    page.reload()
    page.wait_for_selector("body.ready")


def test_the_address_names_what_is_on_screen(page, show):
    result = show(examples.matrix())
    assert f"perturbation={result.ranking['perturbation'][0]}" in page.url
    look_up(page, "G17", "gene")
    name = click_dot(page, "#volcano")[0]
    page.select_option("#upward", "R3")
    page.click("nav a:text('Trust')")
    reload(page)
    expect(page.locator("#subject")).to_have_text("G17 gene")
    expect(page.locator("#picked")).to_contain_text(f"{name} → G17")
    expect(page.locator("#replicates .ytitle")).to_contain_text("R3")
    expect(page.locator("#trust h2")).to_be_in_viewport()

    page.goto(page.url.partition("#")[0] + "#perturbation=p11")
    expect(page.locator("#answer")).to_contain_text("has no perturbation named p11")
    expect(page.locator("#volcano")).to_be_hidden()
    page.click("#answer a:text-is('P11')")
    expect(page.locator("#volcano")).to_be_visible()


def test_back_restores_a_tables_filter_order_and_page(page, show):
    show(examples.matrix())
    look_up(page, "G17", "gene")
    page.fill("#pairs input[type=search]", "P1")
    sort_by(page, "#pairs", "Score")
    page.click("#pairs button:text('Next')")
    before = column(page, "#pairs", "Perturbation")
    page.click(f"#pairs a:text-is('{before[2]}')")
    expect(page.locator("#pairs input[type=search]")).to_have_value("")
    for step in (page.go_back, lambda: reload(page)):
        step()
        expect(page.locator("#pairs .count")).to_have_text("16\N{EN DASH}30 of 32 rows")
        expect(page.locator("#pairs input[type=search]")).to_have_value("P1")
        assert column(page, "#pairs", "Perturbation") == before


def test_doses_sort_as_numbers_match_themselves_and_link_to_one_another(page, show):
    result = show(examples.doses())
    names = [f"Nilotinib / {dose}" for dose in examples.DOSES]
    page.fill("#ranking input[type=search]", "Nilotinib")
    sort_by(page, "#ranking", "Perturbation")
    assert column(page, "#ranking", "Perturbation") == names
    page.fill("#ranking input[type=search]", "Nilotinib / 1")
    assert column(page, "#ranking", "Perturbation") == ["Nilotinib / 1"]
    look_up(page, "Nilotinib / 1")
    assert page.locator("#answer a").all_text_contents() == [*names[:4], names[5]]

    gene = column(page, "#pairs", "Gene")[3]
    page.locator("#pairs .badge").nth(3).click()
    expect(page.locator("#relatives .gtitle")).to_have_text(f"Nilotinib → {gene}")
    effects = result.gene(gene).set_index("perturbation")["effect"][names]
    assert heights(page, "relatives") == pytest.approx(list(effects), rel=0.005)


def heights(page, chart):
    return page.evaluate(f"document.getElementById('{chart}').data[0].y")


def test_a_narrow_window_can_be_read(page, show):
    show(examples.awkward())
    for width in (768, 390):
        page.set_viewport_size({"width": width, "height": 800})
        reload(page)
        page.fill("#search", "CD4")
        box = page.locator("#search-matches li span").first.bounding_box()
        assert box["height"] < 30 and 0 <= box["x"] < box["x"] + box["width"] <= width
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_called_rows_of_a_wide_table_print_whole_and_legibly(page, tmp_path):
    table = pd.DataFrame({"id": range(900), "score": range(900), "role": ["a", "b"] * 450})
    table.loc[:59, "role"] = "a"
    table = table.assign(**{f"measurement_{number}": 1.25 for number in range(20)})
    analysis = sr.analyze_table(table, statistic="score", label="role", tested="a", control="b")
    write_table_report(analysis, tmp_path / "report.html", name="table")
    page.goto((tmp_path / "report.html").as_uri())
    page.select_option(".packed .tools select", "Only call: yes")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, within its margins.
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert column(page, ".packed", "call") == ["yes"] * analysis.result.discoveries != []
    assert page.locator(".packed table").bounding_box()["width"] <= 688
    assert page.evaluate("parseFloat(getComputedStyle(document.querySelector('td')).fontSize)") > 10
    expect(page.locator(".count")).to_contain_text(re.compile("Not printed: .*measurement_19"))
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert len(column(page, ".packed", "call")) == 15


def test_printed_charts_fit_the_paper(page, show):
    show(examples.matrix())
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})
    boxes = [chart.bounding_box() for chart in page.locator(".chart .main-svg").all()]
    assert boxes and all(box["x"] + box["width"] <= 690 for box in boxes)


def test_a_trend_shows_its_series_in_the_order_of_the_doses(page, show):
    series = pd.DataFrame({"perturbation": "P7", "gene": "G2", "dose": [10, 0.03, 0.1]})
    series = series.assign(effect=[3, 0.1, 1], effect_se=0.2, q_value=[0.001, 0.9, 0.01])
    lowest = {"lowest_active_dose": np.full((120, 50), 0.1)}
    show(examples.with_further(examples.matrix(), {"doses": series}, lowest, trend="dose"))
    page.goto(page.url.partition("#")[0] + "#perturbation=P7&mark=G2")
    expect(page.locator("#doses .xtick text")).to_have_text(["0.03", "0.1", "10"])
    assert heights(page, "doses") == [0.1, 1, 3]
    expect(page.locator("#picked")).to_contain_text("Lowest active dose: 0.1")
    look_up(page, "P8")
    expect(page.locator("#doses-panel")).to_be_hidden()


def test_an_interaction_shows_its_two_effects(page, show):
    z = examples.matrix().scores.z
    sides, groups = {"effect_first": z[0], "effect_second": z[1]}, {"genotype": ["KO", "WT"]}
    show(examples.with_further(examples.matrix(), matrices=sides, interaction=groups))
    page.goto(page.url.partition("#")[0] + "#perturbation=P7&mark=G2")
    expect(page.locator("#two-effects .gtitle")).to_have_text("P7 → G2")
    expect(page.locator("#two-effects .xtick text")).to_have_text(["Effect in WT", "Effect in KO"])
    assert heights(page, "two-effects") == pytest.approx([z[1, 6, 1], z[0, 6, 1]], rel=0.005)
    expect(page.locator("#sides .ytitle")).to_have_text("Effect in KO")


def test_pathways_and_similar_perturbations(page, show, tmp_path):
    effects = examples.planted(120, 60, share=0.02)
    effects[:2, :12] = 8
    genes = examples.numbered("G", 60)
    sets = {f"set{start}": genes[start : start + 12] for start in range(0, 60, 12)}
    lines = ["\t".join([name, "", *members]) for name, members in sets.items()]
    (tmp_path / "sets.gmt").write_text("\n".join(lines))
    labels = pd.DataFrame({"drug": examples.numbered("P", 120)})
    show(examples.labelled_scores(labels, effects, gene_sets=tmp_path / "sets.gmt"))
    page.select_option("#pathways .tools select", "Hits")
    assert set(column(page, "#pathways", "Perturbation")[:2]) == {"P1", "P2"}
    page.click("#pathways a:text-is('P1')")
    expect(page.locator("#gene_sets-panel h3")).to_have_text("Pathways of P1")
    assert column(page, "#entry-gene_sets", "Pathway")[0] == "set0"
    assert column(page, "#entry-neighbours", "Neighbour")[0] == "P2"


def test_a_guide_screen_opens_on_its_ranked_targets_and_shows_their_guides(page, show):
    result = show(examples.guides())
    expect(page.locator("#subject")).to_have_text("day14 condition")
    target = column(page, "#ranking", "Target")[2]
    assert target in set(result.ranking["perturbation"][:5])
    page.click(f"#ranking a:text-is('{target}')")
    expect(page.locator("#guides-panel h3")).to_contain_text(target)
    guides = result.tables()["guides"].query("perturbation == @target")
    assert column(page, "#entry-guides", "Guide") == list(guides["guide"])
    assert heights(page, "guides") == pytest.approx(list(guides["effect"]), rel=0.005)
