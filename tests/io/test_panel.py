import gzip

import pandas as pd
import pytest

from signrate.errors import InputError
from signrate.io.panel import read_panel

KNOWN = ["TP53", "CD4", "CD4 ADT", "MYC", "JUN", "FOS", "7157", "4609"]
PANEL = ["TP53", "CD4 ADT", "JUN"]
SAVED = {
    "lines": "TP53\nCD4 ADT\nJUN\n",
    "windows": "\ufeffTP53\r\n\r\n CD4 ADT \r\nJUN",
    "comments": "# MYC\nTP53  # FOS\nCD4 ADT\n#FOS, MYC\nJUN\nTP53\n",
    "commas": '"TP53", "CD4 ADT", JUN\n',
    "header": "My panel\n\nGene\nTP53\nCD4 ADT\nJUN\n",
    "descriptions": "TP53\tbinds MYC, FOS\nCD4 ADT\tantibody\nJUN\tFOS partner\n",
    "table": "role,Symbol,partner\nx,TP53,MYC\ny,CD4 ADT,CD4\nz,JUN,FOS\n",
    "from R": '"","gene"\n"1","TP53"\n"2","CD4 ADT"\n"3","JUN"\n',
}


def saved(tmp_path, text, name="panel {1}.txt"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


@pytest.mark.parametrize("known", [KNOWN, ()])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_panel(tmp_path, form, known):
    assert read_panel(saved(tmp_path, SAVED[form]), known) == PANEL


def test_lists_and_other_formats(tmp_path):
    assert read_panel(["TP53 ", 7157, 7157.0]) == ["TP53", "7157"]
    table = pd.DataFrame({"note": ["a", "b", "c"], "gene": PANEL})
    table.to_excel(tmp_path / "p.xlsx")
    table.to_parquet(tmp_path / "p.parquet")
    table.to_csv(tmp_path / "p.csv.zip")
    saved(tmp_path, gzip.compress(SAVED["lines"].encode()), "p.txt.gz")
    for path in tmp_path.iterdir():
        assert read_panel(path, KNOWN) == PANEL


def test_genes_in_several_untitled_columns_are_not_cut_to_one(tmp_path):
    with pytest.raises(InputError, match="one gene on each line"):
        read_panel(saved(tmp_path, "TP53, MYC,\nJUN\n"), KNOWN)


def test_the_datas_genes_settle_what_is_ambiguous(tmp_path):
    assert read_panel(saved(tmp_path, "CD4 ADT\nJUN\n"), ["CD4", "JUN"]) == ["CD4 ADT", "JUN"]
    assert read_panel(saved(tmp_path, "death,TP53\ngrowth,MYC\n"), KNOWN) == ["TP53", "MYC"]
    path = saved(tmp_path, "symbol,entrez\nTP53,7157\nMYC,4609\n")
    assert read_panel(path, ["7157", "4609"])[-2:] == ["7157", "4609"]


@pytest.mark.parametrize(("content", "message"), [("# MYC\n", "no genes"), (b"\xe9\n", "UTF-8")])
def test_unusable_panels_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_panel(saved(tmp_path, content))
