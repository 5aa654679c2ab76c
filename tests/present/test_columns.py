import base64
import zlib

import numpy as np
import pandas as pd
import pytest

from signrate.present.columns import pack


def unpacked(values):
    column = pack(pd.Series(values), "title")
    data = zlib.decompress(base64.b64decode(column["codes"]))
    rows = len(data) // column["width"]
    levels = [*column["levels"], None]
    return [levels[int.from_bytes(data[row::rows], "little")] for row in range(rows)]


def test_numbers_keep_the_digits_that_are_shown():
    values = np.random.default_rng(0).standard_normal(5000) * 10.0 ** np.arange(-3, 7).repeat(500)
    expected = [float(f"{value:.{3 if abs(value) >= 1e-3 else 2}g}") for value in values]
    assert [float(text) for text in unpacked(values)] == expected


def test_extreme_numbers_survive():
    values = [1.26e-200, 0.0, -0.0, np.nan, np.inf, -np.inf, 0.5]
    assert unpacked(values) == ["1.3e-200", "0", "0", None, "Infinity", "-Infinity", "0.5"]


@pytest.mark.parametrize("count", [255, 256, 257, 65_536, 70_000])
def test_whole_numbers_stay_exact_at_every_width_of_code(count):
    assert unpacked([*range(count), np.nan]) == [*map(str, range(count)), None]


def test_labels_stay_text():
    assert unpacked(["007", "1e3", None, "NA", "007"]) == ["007", "1e3", None, "NA", "007"]
    assert unpacked([True, False]) == ["yes", "no"]
