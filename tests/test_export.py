import pandas as pd
from workflow_runs import table

from signrate.export import write_table


def test_formulas_become_text_and_other_labels_are_untouched(tmp_path):
    risky, safe = ["=1+1", "@SUM(A1)", "+cmd", "-2+3"], ["-1", "+1.5e3", "NA", "a\tb", "-", "CD4+"]
    write_table(pd.DataFrame({"=x": risky + safe, "z": -1.5}), tmp_path / "t.tsv")
    written = table(tmp_path / "t.tsv")
    assert list(written["'=x"]) == [f"'{label}" for label in risky] + safe
    assert set(written["z"]) == {-1.5}
