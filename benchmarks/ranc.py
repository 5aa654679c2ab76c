"""Time the negative-control procedures on a million simulated tests and controls."""

import io
from functools import partial

import numpy as np
from statsmodels.stats.multitest import multipletests
from timing import report, seconds

from signrate.analysis.negative_controls import analyze_table
from signrate.ranc.adjust import METHODS, adjust_pvalues, simes_pvalue
from signrate.ranc.empirical import empirical_fdr
from signrate.ranc.falsification import falsification_test
from signrate.ranc.local import hung_threshold, local_fdr, local_fdr_threshold
from signrate.ranc.pvalues import ranc_pvalues
from signrate.ranc.result import ranc_test
from signrate.simulate.table import simulate_table

SIZE = 1_000_000


def main() -> None:
    rng = np.random.default_rng(0)
    tests = rng.normal(size=SIZE) - 3 * (rng.random(SIZE) < 0.2)
    controls = rng.normal(size=SIZE)

    sort = seconds(partial(np.sort, np.concatenate([tests, controls])), repeats=7)
    for alternative in ("less", "greater", "two-sided"):
        took = seconds(partial(ranc_pvalues, tests, controls, alternative=alternative), repeats=7)
        report(
            f"RANC p-values, {alternative}, a million tests and controls",
            f"{took:.3f} s, {took / sort:.1f}x a NumPy sort",
            "at most 5x",
            took <= 5 * sort,
        )

    procedures = {
        method: lambda method=method: adjust_pvalues(ranc_pvalues(tests, controls), method)
        for method in METHODS
        if method != "graph"
    } | {
        "Simes": lambda: simes_pvalue(ranc_pvalues(tests, controls)),
        "empirical-process FDR": partial(empirical_fdr, tests, controls, cutoff="median"),
        "local FDR curve": partial(local_fdr, tests, controls),
        "local FDR threshold": partial(local_fdr_threshold, tests, controls, level=0.2),
        "Hung cut-off": partial(hung_threshold, tests, controls),
        "falsification check": partial(falsification_test, tests, controls),
        "all of `ranc_test`": partial(ranc_test, tests, controls),
    }
    for name, procedure in procedures.items():
        took = seconds(procedure, repeats=2)
        report(f"From those statistics: {name}", f"{took:.2f} s", "under 2 s", took < 2)

    p = ranc_pvalues(tests[:40_000], controls)
    ours = seconds(partial(adjust_pvalues, p, "hommel"))
    theirs = seconds(partial(multipletests, p, method="hommel"), repeats=1, warm=False)
    report(
        "Hommel, 40,000 tests",
        f"{1000 * ours:.1f} ms, {theirs / ours:.0f}x the speed of statsmodels",
        "100x",
        theirs >= 100 * ours,
    )

    table = simulate_table(tests=SIZE, controls=SIZE, second_controls=0)
    settings = {"statistic": "statistic", "label": "role", "tested": "tested", "control": "control"}
    took = seconds(lambda: analyze_table(table, **settings).plot().savefig(io.BytesIO()), repeats=1)
    report("A table of two million rows, analysed and drawn", f"{took:.1f} s")


if __name__ == "__main__":
    main()
