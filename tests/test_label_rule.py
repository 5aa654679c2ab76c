"""The one rule for when two labels are the same."""

import numpy as np
import pandas as pd
import pytest
from natsort import natsorted

from signrate.errors import InputError
from signrate.labels import (
    as_labels,
    combinations,
    distinct_names,
    find,
    is_among,
    labels_of,
    unlabelled_notes,
    with_not_applicable,
)


def read(values, setting="perturbation", asked=()):
    return labels_of(pd.DataFrame({"x": values}), "x", setting, "the screen", asked)


def test_storage_does_not_change_a_label():
    values = ["caf\u00e9", "cafe\u0301", "a\u00a0b", " a b", "10.0", 10, "\u200b10", "", None]
    assert read(values).codes.tolist() == [2, 2, 1, 1, 0, 0, 0, -1, -1]


def test_order_is_natural_whatever_the_order_of_rows():
    names = ["b10", "b2", "a", "a-1", "a1", "B3", "10x", "9x", "b2c", "b"]
    assert read(names).categories.tolist() == natsorted(names)
    for values in (names, ["r7", "r007", "r07"], ["10", "0.5", "0.25", "-1", "2.10", "2.1"]):
        assert read(values).categories.equals(read(values[::-1]).categories)
    assert read(["10", "0.5", "0.25", "-1"]).categories.tolist() == ["-1", "0.25", "0.5", "10"]


def test_a_categorical_keeps_its_order():
    values = pd.Categorical(["a", "nan", "z"], ["z", "nan", "a"])
    assert read(values).categories.tolist() == ["z", "a"]


@pytest.mark.parametrize("text", ["nan", "NA", -2147483648])
def test_text_for_a_missing_value_is_no_label_unless_asked_for(text):
    values = [text, text, 1, 1, 2, 2]
    assert read(values, "replicate").categories.tolist() == ["1", "2"]
    (note,) = unlabelled_notes(pd.DataFrame({"x": values}), "x", "strata")
    assert f"'{text}' was read as no label (2 rows)" in note
    assert not read(values, asked=[text]).isna().any()
    assert unlabelled_notes(pd.DataFrame({"x": values}), "x", "strata", [text]) == []
    assert not as_labels(pd.Series(values)).isna().any()


def test_a_treatment_that_has_no_dose_at_all_is_not_unlabelled():
    drugs, doses = read(["DMSO", "LPS", "LPS", "x", "x", None]), read(["NA", "NA", "", 1, "NA", ""])
    filled = with_not_applicable(doses, drugs, drugs != "DMSO")
    assert filled.codes.tolist() == [-1, 1, 1, 0, -1, -1]


def test_total_is_a_label_unless_it_is_only_the_last_row():
    assert read(["a", "a", "b", "b", "Total"]).categories.tolist() == ["a", "b"]
    assert "Total" in read(["Nuclear", "Nuclear", "Total", "Total"]).categories


@pytest.mark.parametrize("slip", ["b1.", "B1", "\uff421"])
def test_a_stray_spelling_is_refused(slip):
    with pytest.raises(InputError, match="in 1 row and 'b1' in 3 rows"):
        read(["b1"] * 3 + [slip] + ["b2"] * 4)


@pytest.mark.parametrize("pair", [("Myc", "MYC"), ("2.1", "2.10"), ("Aa", "aa"), ("7", "007")])
def test_lookalikes_that_are_both_in_use_stay_apart(pair):
    assert len(read([pair[0]] * 3 + [pair[1]] * 40).categories) == 2


def test_signs_are_not_slips():
    assert len(read(["CD4+"] * 200 + ["CD4-", "CD4"]).categories) == 3


def test_replicates_may_never_differ_only_in_case():
    with pytest.raises(InputError, match="has both"):
        read(["b1", "B1"] * 20, "replicate")
    assert len(read(["2.1", "2.10"] * 20, "replicate").categories) == 2


def test_patterns_apply_only_when_no_label_matches():
    labels = read(["NTC1", "NTC2", "HLA*01", "HLA-A01", "ANTC"])
    assert np.flatnonzero(is_among(labels, "NTC*", "control", "x")).tolist() == [0, 1]
    assert np.flatnonzero(is_among(labels, "HLA*01", "control", "x")).tolist() == [2]
    with pytest.raises(InputError, match="no such label"):
        is_among(labels, "DMSO*", "control", "x")


def test_numbers_match_by_text_first_and_then_by_value():
    assert find(["2.10", "2.1"], 2.1, "keep", "x") == [1]
    assert find(["1", "0,50"], 0.5, "keep", "x") == [1]
    with pytest.raises(InputError, match="no such label"):
        find(["1,000", "10"], 1, "keep", "x")


def test_repeated_names_become_distinct():
    assert distinct_names(["A", "A", "A (2)", "A"]).tolist() == ["A", "A (3)", "A (2)", "A (4)"]


@pytest.mark.parametrize("n_rows", [0, 5, 500])
def test_combinations_are_numbered_in_the_order_of_their_labels(n_rows):
    codes = np.random.default_rng(0).integers(-1, 4, (2 * n_rows, 3))
    columns = {
        name: pd.Categorical.from_codes(own, list("wxyz"))
        for name, own in zip("abc", codes.T, strict=True)
    }
    rows = np.arange(0, 2 * n_rows, 2)
    numbers, table = combinations(columns, rows)
    distinct, expected = np.unique(codes[rows], axis=0, return_inverse=True)
    assert numbers.tolist() == expected.ravel().tolist()
    assert table.fillna("").to_numpy().tolist() == np.array([*"wxyz", ""])[distinct].tolist()
