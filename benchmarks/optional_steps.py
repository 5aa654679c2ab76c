"""How the time and memory of each optional step grow with ten times one of a screen's sizes.

Arguments choose cases by the start of their titles. Orderings and, up to 21 replicates, diagnostics
tabulate every pair of replicates: ten times two replicates have 190 times the pairs.
"""

import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from timing import report, seconds

import signrate as sr
from signrate.diagnostics.diagnose import diagnose
from signrate.settings import CalibrationSettings
from signrate.studies.calibration import calibrate
from signrate.studies.planning import plan_next

Work = Callable[[], object]


def analysed(perturbations: int, genes: int, replicates: int, strata: int) -> sr.Analysis:
    """A tenth of the pairs change clearly, so that every check has calls to work on."""
    rng, drug = np.random.default_rng(0), np.arange(-2 * strata, perturbations)
    obs = pd.DataFrame({"drug": np.maximum(drug, -1), "plate": drug % strata})
    obs = pd.concat([obs.assign(replicate=n) for n in range(replicates)], ignore_index=True)
    values = rng.standard_normal((replicates, len(drug), genes), np.float32)
    for row in np.flatnonzero(drug >= 0):
        values[:, row] += rng.choice([-5, 0, 5], genes, p=[0.05, 0.9, 0.05])
    data = ad.AnnData(values.reshape(-1, genes), obs.rename(index=str))
    design = {"perturbation": "drug", "control": -1, "strata": "plate", "blocks": "drug"}
    return sr.analyze(data, kind="scores", **design)


def on_screen(step: Callable[[sr.Analysis], object]) -> Callable[..., Work]:
    """Analyse a screen first, so that only the step is timed."""

    def prepare(**sizes: int) -> Work:
        result = analysed(**sizes)
        # A copy has none of the tables that an earlier call has cached.
        return lambda: step(replace(result))

    return prepare


def on_table(tests: int, controls: int) -> Work:
    table = sr.simulate_table(tests=tests, controls=controls)
    roles = {role: role for role in ("tested", "control", "second_control")}
    return lambda: sr.analyze_table(table, statistic="statistic", label="role", **roles).summary()


def entropy(perturbations: int, genes: int) -> Work:
    train = np.random.default_rng(0).standard_normal((perturbations, genes), np.float32)
    votes = np.sign(train)
    return lambda: sr.sign_entropy(train, votes, np.linspace(0, 5, 200))


def write_report(result: sr.Analysis) -> None:
    with tempfile.TemporaryDirectory() as folder:
        result.write_report(Path(folder, "report.html"))


def plates(perturbations: int, genes: int, replicates: int = 2, strata: int = 4) -> dict[str, int]:
    return {
        "perturbations": perturbations,
        "genes": genes,
        "replicates": replicates,
        "strata": strata,
    }


_calibrate = on_screen(lambda result: calibrate(result.scores, CalibrationSettings()))
_planning = on_screen(lambda result: plan_next(result.scores, result.settings))
_orderings = on_screen(sr.order_replicates)
_compare = on_screen(lambda result: sr.compare(result, result, paired=True))
_diagnostics = on_screen(lambda result: diagnose(result.scores))
CASES = {
    "calibrate": (_calibrate, plates(10_000, 100)),
    "planning": (_planning, plates(400, 1000)),
    "planning, from 10 replicates": (_planning, plates(200, 200, 10)),
    "orderings of 5 replicates": (
        partial(_orderings, replicates=5, strata=4),
        {"perturbations": 4000, "genes": 400},
    ),
    "orderings, from 2 replicates": (
        partial(_orderings, perturbations=4000, genes=400, strata=4),
        {"replicates": 2},
    ),
    "coverage_study": (on_screen(sr.study_coverage), plates(400, 1000)),
    "entropy": (entropy, {"perturbations": 10_000, "genes": 1500}),
    "compare": (_compare, plates(2000, 2000)),
    "diagnostics": (_diagnostics, plates(10_000, 400, strata=300)),
    "diagnostics, from 25 replicates": (_diagnostics, plates(800, 200, 25, 20)),
    "report": (on_screen(write_report), plates(1000, 1000)),
    "negative controls": (on_table, {"tests": 300_000, "controls": 300_000}),
}


def measured(work: Work) -> tuple[float, float]:
    """Return the seconds, and the most MB that the work holds beyond its input."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(work, warm=False), peak / 1e6


def main(wanted: list[str]) -> None:
    for title, (prepare, sizes) in CASES.items():
        if wanted and not title.startswith(tuple(wanted)):
            continue
        time, memory = measured(prepare(**sizes))
        larger = {name: measured(prepare(**sizes | {name: 10 * sizes[name]})) for name in sizes}
        growth = ", ".join(
            f"{name} {took / time:.1f}x ({held:,.0f} MB)" for name, (took, held) in larger.items()
        )
        met = all(took <= 12 * time for took, _ in larger.values())
        report(f"{title} ({time:.2f} s, {memory:,.0f} MB)", growth, "at most 12x", met)


if __name__ == "__main__":
    main(sys.argv[1:])
