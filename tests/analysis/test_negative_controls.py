import io
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

from signrate.analysis.negative_controls import analyze_table, analyze_table_file
from signrate.errors import InputError
from signrate.settings.table import Procedure
from signrate.simulate.table import simulate_table

SETTINGS = {"statistic": "statistic", "label": "role", "tested": "tested", "control": "control"}


@pytest.fixture
def table():
    """Eight tests among the controls 1 to 19, indexed like a spreadsheet."""
    return pd.DataFrame(
        {
            "protein": [f"P{number}" for number in range(27)],
            "role": ["tested"] * 8 + ["control"] * 19,
            "statistic": [-9.0, -8, -7, 2, 2, 4, 9, 30, *range(1, 20)],
        },
        index=range(2, 29),
    )


def analyze(table, **settings):
    return analyze_table(table, **{**SETTINGS, **settings})


def text_of(table, **settings):
    return " ".join(analyze(table, **settings).summary())


def test_reference_table_and_curves(table):
    before = table.copy()
    analysis = analyze(table, level=0.24)
    pd.testing.assert_frame_equal(table, before)
    assert analysis.table.iloc[3].to_dict() == {
        "row": 5,
        "id": "P3",
        "statistic": 2,
        "p": 0.15,
        "adjusted": pytest.approx(0.24),
        "local_fdr": pytest.approx(8 / 19),
        "call": True,
    }
    assert analysis.curves.iloc[3].to_dict() == {
        "tail": "low",
        "threshold": 2,
        "tests": 5,
        "controls": 2,
        "estimated_fdr": pytest.approx(0.32),
        "local_fdr": pytest.approx(8 / 19),
    }
    assert analysis.summary()[0].startswith("5 of 8 tested rows stand out")


@pytest.mark.parametrize(("level", "calls"), [(0.05, 56), (0.1, 136), (0.2, 214)])
def test_shuster(mirror, level, calls):
    path = mirror / "shuster2022" / "protein.tsv"
    labels = {"label": "role", "tested": "investigation", "control": "negative_control"}
    columns = {"statistic": "cnt.127C", "minus": "trt.129C"}
    analysis = analyze_table_file(path, level=level, **columns, **labels)
    assert (len(analysis.table), analysis.result.controls) == (740, 2067)
    assert analysis.table["call"].sum() == calls
    assert "1,946 rows labelled 'unannotated'" in analysis.summary()[-1]

    raw = pd.read_csv(path, sep="\t")
    whole = (1000 * (raw["cnt.127C"] - raw["trt.129C"])).round().to_numpy()
    below = (whole[raw["FP"]] <= whole[raw["TP"], None]).sum(1)
    np.testing.assert_allclose(
        analysis.table["adjusted"], false_discovery_control((1 + below) / 2068)
    )


@pytest.mark.parametrize("dtype", ["float64", "float32", "str"])
def test_a_difference_keeps_its_ties(dtype):
    first, second = np.random.default_rng(0).integers(-300, 300, (2, 600))
    table = pd.DataFrame({"a": first / 100, "b": second / 100}).astype(dtype)
    table = table.assign(statistic=first - second, role=["tested", "control"] * 300)
    expected = analyze(table).table["p"]
    pd.testing.assert_series_equal(analyze(table, statistic="A", minus="b").table["p"], expected)


def test_replicates_are_averaged_in_complete_pairs():
    whole = np.random.default_rng(0).integers(-300, 300, (600, 4))
    table = pd.DataFrame(whole / 100, columns=["a1", "a2", "b1", "b2"])
    table = table.assign(statistic=whole @ [1, 1, -1, -1] / 200, role=["tested", "control"] * 300)
    table.loc[0, ["a2", "statistic"]] = np.nan, (whole[0, 0] - whole[0, 2]) / 100
    expected = analyze(table).table
    analysis = analyze(table, statistic=["a1", "a2"], minus=["b1", "b2"])
    pd.testing.assert_frame_equal(analysis.table.iloc[:, 2:], expected.iloc[:, 2:])
    assert analysis.statistic == "mean(a1, a2) - mean(b1, b2)"
    assert "no value in row 0," in analysis.summary()[-1]
    against_one = analyze(table, statistic=["b1", "b2"], minus="a1").table["statistic"]
    np.testing.assert_allclose(against_one, whole[::2] @ [-2, 0, 1, 1] / 200, atol=1e-12)


@pytest.mark.parametrize(
    ("direction", "order"),
    [("less", "01243567"), ("greater", "76543210"), ("two-sided", "70124356")],
)
def test_hits_are_sorted_and_keep_the_users_columns(table, direction, order):
    table = table.assign(p="mine", note=table["protein"] + "!")
    hits = analyze(table[::-1], direction=direction).hits
    assert "".join(hits["id"].str[1]) == order
    assert hits.columns[7:].tolist() == ["protein", "role", "p_", "note"]
    assert hits["note"].tolist() == (hits["id"] + "!").tolist()


def test_row_numbers_from_r_or_pandas_are_not_ids(table, tmp_path):
    table.to_csv(tmp_path / "numbered.csv")
    table.set_index("protein").rename_axis(None).to_csv(tmp_path / "named.csv")
    for path in tmp_path.iterdir():
        hits = analyze_table_file(path, **SETTINGS).hits
        assert hits["id"][:2].tolist() == ["P0", "P1"]
        assert "" not in hits


def test_ids_that_are_not_plainly_first_are_asked_for(table):
    reordered = table[["role", "statistic", "protein"]]
    with pytest.raises(InputError, match="Set `id` to one of 'protein'"):
        analyze(reordered)
    assert analyze(reordered, id="protein").table["id"][0] == "P0"
    assert analyze(table.set_axis(range(7157, 7184)).reset_index()).table["id"][0] == 7157
    assert analyze(table[["role", "statistic"]]).table["id"][0] == 2


def test_a_cutoff_that_yaml_reads_as_text(table):
    settings = {"method": "empirical-process", "level": 0.3}
    found = analyze(table, cutoff="1e-3", **settings).table
    pd.testing.assert_frame_equal(found, analyze(table, cutoff=0.001, **settings).table)


def test_a_column_named_like_a_difference_wins(table):
    table = table.rename(columns={"statistic": "a - b"}).assign(a=0, b=0)
    assert analyze(table, statistic="a - b").table["statistic"][0] == -9


def test_labels_match_whatever_their_case_spacing_or_type(table):
    expected = analyze(table).table
    spelt = ["Tested "] * 4 + [" \uff34ESTED"] * 4 + ["Neg control"] * 9 + ["decoy"] * 10
    for roles, labels in [
        (spelt, {"control": ["neg_control", "Decoy"]}),
        (pd.Categorical(table["role"], ["unused", "control", "tested"]), {}),
        (["1.0"] * 8 + ["0"] * 19, {"tested": 1, "control": 0}),
        ([1] * 8 + [0] * 19, {"tested": "1", "control": 0.0}),
        (["TRUE"] * 8 + ["FALSE"] * 19, {"tested": True, "control": False}),
    ]:
        pd.testing.assert_frame_equal(analyze(table.assign(role=roles), **labels).table, expected)


def test_other_rows_are_left_out_and_named(table):
    expected = analyze(table).table
    table = table.astype(object)
    table.loc[40], table.loc[41] = ["x", "unannotated", "not measured"], ["y", None, 0]
    analysis = analyze(table)
    pd.testing.assert_frame_equal(analysis.table, expected)
    assert analysis.summary()[-2:] == [
        "Left out: 1 row with no label (row 41).",
        "Left out: 1 row labelled 'unannotated' (row 40).",
    ]
    with pytest.raises(InputError, match="row 40 has 'unannotated'"):
        analyze(table, ignore=[])


def test_a_misspelt_label_is_refused_unless_ignored(table):
    table.loc[20, "role"] = "contorl"
    with pytest.raises(InputError, match=r"resemble 'control'.*row 20 has 'contorl'"):
        analyze(table)
    assert analyze(table, ignore="contorl").result.controls == 18


def test_missing_statistics_are_named_and_never_called(table):
    table.loc[[3, 11, 12], "statistic"] = np.nan
    analysis = analyze(table, level=0.5)
    assert analysis.table["call"][:3].tolist() == [True, False, True]
    assert analysis.table["p"][:3].tolist() == pytest.approx([1 / 18, np.nan, 1 / 18], nan_ok=True)
    assert analysis.summary()[-2].endswith("no value of 'statistic' (row 3).")
    assert analysis.summary()[-1].endswith("no value of 'statistic' (rows 11, 12).")
    table.loc[table["role"] == "control", "statistic"] = np.nan
    with pytest.raises(InputError, match=r"no control row has a value.*rows 10, 11"):
        analyze(table)


def test_text_among_the_numbers_names_the_file_and_row(table, tmp_path):
    table = table.astype(object)
    table.loc[7, "statistic"] = "<LOD"
    table.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(InputError, match=r"data\.csv.*row 7 has '<LOD'"):
        analyze_table_file(tmp_path / "data.csv", **SETTINGS)


def test_every_format_gives_the_same_result(table, tmp_path):
    expected = analyze(table).table.drop(columns="row").to_dict("list")
    table = table.assign(a=table["statistic"] + 0.25, b=0.25)
    table.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    table.to_parquet(tmp_path / "t.parquet", index=False)
    messy = table.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "t.csv").write_text(f"My experiment\n\n{messy};;;;\n", encoding="utf-8-sig")
    for path in tmp_path.iterdir():
        analysis = analyze_table_file(path, **{**SETTINGS, "statistic": "a", "minus": "b"})
        assert analysis.table.drop(columns="row").to_dict("list") == expected, path.name


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"control": "contrl"}, "Did you mean 'control'"),
        ({"control": []}, "`control` needs at least one"),
        ({"control": ["control", "Tested"]}, "under both"),
        ({"ignore": "control"}, "both ignored and used"),
        ({"statistic": "statistc"}, "Did you mean 'statistic'"),
        ({"statistic": "statistic - blank"}, "the second as `minus`"),
        ({"direction": "down"}, "`direction`, 'down' is not allowed.*'less'"),
        ({"method": "graph"}, "`method`, 'graph' is not allowed"),
        ({"statistic": ["statistic", "Statistic"]}, "one column twice"),
        ({"statistc": "x"}, "Did you mean 'statistic'"),
        ({"level": 5}, "less than 1"),
        ({"method": "empirical-process", "cutoff": 50}, "no control is less extreme"),
    ],
)
def test_bad_settings(table, settings, message):
    with pytest.raises(InputError, match=message):
        analyze(table, **settings)


def test_the_summary_explains_an_empty_result(table):
    assert "too few negative controls" in text_of(table, method="holm")
    assert "at least 79 controls" in text_of(table, method="holm")
    assert "3 rows beat every control" in text_of(table)
    assert "it would be with 26" in text_of(table)
    assert "Check that direction" not in text_of(table)
    assert "Check that direction 'greater'" in text_of(simulate_table(), direction="greater")


@pytest.mark.parametrize("method", ["fixed-sequence", "fallback"])
def test_methods_that_follow_the_rows_refuse_a_table_sorted_by_its_statistic(method):
    with pytest.raises(InputError, match="sorted by their statistic"):
        analyze(simulate_table().sort_values("statistic"), method=method)


def test_repeated_ids_are_named(table):
    table.loc[9, "protein"] = "P0"
    assert "repeated in row 9" in text_of(table, id="protein")


def test_a_second_kind_of_control_is_checked_but_not_pooled():
    table = simulate_table(tests=50, controls=200, second_controls=100)
    assert "No difference" in text_of(table, second_control="second_control")
    table.loc[table["role"] == "second_control", "statistic"] -= 0.3
    analysis = analyze(table, second_control="second_control")
    assert "kinds of negative control differ" in " ".join(analysis.summary())
    assert "Kolmogorov-Smirnov" in analysis.methods()
    pd.testing.assert_frame_equal(analysis.table, analyze(table).table)


@pytest.mark.parametrize("method", get_args(Procedure))
def test_the_methods_paragraph_states_the_error_rate(table, method):
    rate = {"bh": "discovery rate of 30%", "lehmann-romano": "30% chance that over 10%"}
    rate["empirical-process"] = rate["bh"]
    expected = rate.get(method, "30% chance of any false call")
    assert expected in analyze(table, method=method, level=0.3).methods()


@pytest.mark.parametrize("direction", ["less", "greater", "two-sided"])
def test_the_figure_shows_the_calls_and_thins_long_curves(direction):
    table = simulate_table(tests=20_000, controls=5000)
    table["statistic"] += np.random.default_rng(0).normal(0, 0.001, len(table))
    table["statistic"] *= -1 if direction == "greater" else 1
    analysis = analyze(table, direction=direction)
    panels = {ax.get_title(loc="left"): ax for ax in analysis.plot().axes}
    density, edges, _ = panels["RANC p-values"].patches[1].get_data()
    assert density @ np.diff(edges) * 20_000 == pytest.approx(analysis.result.discoveries)
    drawn = panels["Local FDR"].lines[0].get_xydata()
    assert 100 < len(drawn) <= 1500
    curve = analysis.curves.set_index("threshold")["local_fdr"]
    np.testing.assert_array_equal(curve[drawn[:, 0]], drawn[:, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[1, 1, 1, 1], [-np.inf, 0, np.inf, np.inf], [1e300, 0, 1, 2]])
def test_degenerate_tables_and_labels_like_mathematics_are_drawn(values):
    table = pd.DataFrame({"role": ["tested"] * 2 + ["control"] * 2, r"$\oops$": values})
    figure = analyze(table, statistic=r"$\oops$", direction="two-sided").plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.axes[0].get_xlabel() == r"\$\oops\$"
