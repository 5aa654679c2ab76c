import csv
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from signrate.errors import InputError
from signrate.io.tables import column, numbers, read_table

CLEAN = "gene,drug,z\nNA,007,0.5\n#1,1e3,-2\nb c,=1+1,NA\n"
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Results\nsaved by me, today\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "padding": CLEAN.replace(",", " , ").replace("gene", " GENE"),
    "padded quotes": CLEAN.replace(",007", ', "007"'),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("z,", "z"),
    "repeated header": CLEAN.replace("#1", "gene,drug,z\n#1"),
    "total": CLEAN + "Total,,-1.5\n",
    "total and footnote": CLEAN + "\nGrand total,,-1.5\nSource: my lab\n",
    "no last newline": CLEAN.strip(),
    "spaces": '"gene" "drug" "z"\n"1" "NA" "007" 0.5\n"2" "#1" "1e3" -2\n"3" "b c" "=1+1" NA\n',
}


def saved(tmp_path, text, name="t.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def check(table):
    assert column(table, "gene").tolist() == ["NA", "#1", "b c"]
    assert column(table, "Drug ").tolist() == ["007", "1e3", "=1+1"]
    np.testing.assert_array_equal(numbers(column(table, "z")), [0.5, -2, np.nan])


@pytest.mark.parametrize("columns", [(), ("gene", "z")])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_table(tmp_path, form, columns):
    check(read_table(saved(tmp_path, SAVED[form]), columns=columns))


def test_gzip_and_parquet(tmp_path):
    table = read_table(saved(tmp_path, gzip.compress(CLEAN.encode()), "t.txt.gz"))
    check(table)
    table.assign(z=[0.5, -2, None]).set_index("gene").to_parquet(tmp_path / "t.parquet")
    check(read_table(tmp_path / "t.parquet"))


def test_a_zip_of_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
        archive.writestr("__MACOSX/._t.csv", "")
    check(read_table(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("u.csv", CLEAN)
    with pytest.raises(InputError, match=r"holds 't\.csv', 'u\.csv'"):
        read_table(path)


def test_uneven_rows_keep_their_places_and_numbers(tmp_path):
    rng = np.random.default_rng(0)
    widths = rng.choice([1, 2, 3, 4], 300, p=[0.1, 0.1, 0.7, 0.1])
    rows = [[f"r{n}", "a\nb", "1", ""][:width] for n, width in enumerate(widths, 4)]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["A\ntitle"], [], ["p", "q", "z"], *rows])
    table = read_table(tmp_path / "t.csv", columns=["z"])
    assert table["p"].to_dict() == {n: f"r{n}" for n in range(4, 304)}
    assert table.count(axis=1).tolist() == np.minimum(widths, 3).tolist()


@pytest.mark.parametrize("header", ['"",z', "z", ",z"])
def test_r_row_names_are_the_unnamed_column(tmp_path, header):
    table = read_table(saved(tmp_path, f"{header}\nA,1\nB,2\n"), columns=["z"])
    assert table.to_dict("list") == {"": ["A", "B"], "z": ["1", "2"]}


def test_a_single_column_keeps_its_spaces(tmp_path):
    table = read_table(saved(tmp_path, "gene name\nA\nB\nC 1\n"))
    assert table.to_dict("list") == {"gene name": ["A", "B", "C 1"]}


@pytest.mark.parametrize("last", ["c,x\n", "c,x\nd\n"])
def test_errors_name_the_file_column_and_row(tmp_path, last):
    table = read_table(saved(tmp_path, f'"A\ntitle"\n\ngene,z\n"a\na",1\n\n{last}'), columns=["z"])
    with pytest.raises(InputError, match=r"t\.csv: column 'z' .* row 6 has 'x'"):
        numbers(column(table, "z"))
    with pytest.raises(InputError, match=r"t\.csv: .* Did you mean 'gene'"):
        column(table, "genes")


def test_random_cells_survive_any_separator(tmp_path):
    rng = np.random.default_rng(0)
    letters = list("ab1é,;\t|\"' \n#")
    for trial in range(60):
        rows = [["x" + "".join(rng.choice(letters, 4)) + "y" for _ in "abc"] for _ in range(5)]
        with (tmp_path / "t.txt").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=",;\t"[trial % 3]).writerows([["p", "q", "r"], *rows])
        assert read_table(tmp_path / "t.txt", columns=["q"]).to_numpy().tolist() == rows


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    book.create_sheet("Empty")
    sheet = book.create_sheet("Hits")
    for row in ([], [None, "Title"], [None, "dose", "z"], [None, 10, 0.1], [], [None, "007", "NA"]):
        sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    for table in (read_table(path, columns=["z"]), read_table(path, sheet="hits")):
        assert table["dose"].to_dict() == {4: "10", 6: "007"}
        np.testing.assert_array_equal(numbers(table["z"]), [0.1, np.nan])
    with pytest.raises(InputError, match="set 'sheet' to one of 'Sheet', 'Hits'"):
        read_table(path)
    with pytest.raises(InputError, match="Did you mean 'Hits'"):
        read_table(path, sheet="Hit")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "gene,z\n", "no rows"),
        ("t.csv", "gene,z\né,1\n".encode("latin-1"), "not UTF-8"),
        ("t.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("t.csv", "gene,z\na,1\nb,2\nc,0,5\n", "row 4 has 3 cells"),
        ("t.csv", 'z,gene\n1,a\n2,"b\n3,c\n', "quotation mark"),
        ("t.csv", "z,p,\na,1,2\nb,3,4\n", "too far left"),
        ("t.csv", "z,z\n1,2\n", "2 columns are called 'z'"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        ("t.csv.zip", CLEAN, "cannot be read"),
        ("t.csv", 'z,gene\n1,a\n2,"b\n3,c', "quotation mark"),
        ("t.xlsx", CLEAN, "not a readable workbook"),
        ("t.parquet", CLEAN, "cannot be read"),
    ],
    ids=range(13),
)
def test_unusable_files_are_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        column(read_table(saved(tmp_path, content, name), columns=["z"]), "z")


def test_spellings_of_numbers():
    cells = ["+1", "\N{MINUS SIGN}2.5", "1E-3", ".5", "Inf", "-inf", "NaN", "#N/A", "", None]
    expected = [1, -2.5, 0.001, 0.5, np.inf, -np.inf, *[np.nan] * 4]
    np.testing.assert_array_equal(numbers(pd.Series(cells)), expected)
    assert numbers(pd.Series(["1,234", "0,5"])).tolist() == [1.234, 0.5]
    with pytest.raises(InputError, match="needs a number in every row: row 1 has 'NA'"):
        numbers(pd.Series(["1", "NA"]), allow_missing=False)


@pytest.mark.parametrize(
    "cells", [["1,234", "7"], ["0,5", "0.5"], ["1.234,5"], ["<0.001"], ["5%"], ["1_0"], [True]]
)
def test_ambiguous_numbers_are_refused(cells):
    with pytest.raises(InputError, match="row 0"):
        numbers(pd.Series(cells))
