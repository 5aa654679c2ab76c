import numpy as np
import pandas as pd
from scipy.special import ndtr

from signrate.ranc.adjust import adjust_pvalues, reject
from signrate.ranc.result import ranc_test
from signrate.simulate.table import simulate_table


def test_the_seed_fixes_the_table_and_only_tested_rows_have_effects():
    table = simulate_table(3)
    pd.testing.assert_frame_equal(table, simulate_table(3))
    assert not table.equals(simulate_table(4))
    effects = table.groupby("role")["truth"].sum().to_dict()
    assert effects == {"tested": 240, "control": 0, "second_control": 0}


def test_controls_hold_the_fdr_where_a_normal_null_does_not():
    by_rank, by_normal = [], []
    for seed in range(20):
        table = simulate_table(seed)
        tested, controls = table.query("role == 'tested'"), table.query("role == 'control'")
        null = ~tested["truth"].to_numpy()
        by_rank.append(null[ranc_test(tested["statistic"], controls["statistic"]).rejected].mean())
        p = ndtr(tested["statistic"] / controls["statistic"].std())
        by_normal.append(null[reject(adjust_pvalues(p), 0.1)].mean())
    assert 0.04 < np.mean(by_rank) < 0.1 < np.mean(by_normal)
