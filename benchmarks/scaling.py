"""How the time of a whole analysis in memory grows with ten times one of its sizes."""

from collections.abc import Callable
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import screens
from timing import report, seconds

import signrate as sr

Input = tuple[Any, dict[str, Any]]


def cells(cells: int, perturbations: int, genes: int, replicates: int, strata: int) -> Input:
    """Depth follows the genes, which keeps the density."""
    obs, rng = screens.labels(cells, perturbations), np.random.default_rng(1)
    obs["replicate"], obs["lane"] = (rng.integers(n, size=cells) for n in (replicates, strata))
    settings = {"perturbation": "target", "control": "control", "unit": "cell", "strata": "lane"}
    return ad.AnnData(screens.counts(cells, genes, genes / 2), obs), settings


def wells(kind: str) -> Callable[..., Input]:
    def make(perturbations: int, genes: int, replicates: int, strata: int) -> Input:
        rng, drug = np.random.default_rng(0), np.arange(-8 * strata, perturbations)
        obs = pd.DataFrame({"drug": np.maximum(drug, -1), "plate": drug % strata})
        obs = pd.concat([obs.assign(replicate=n) for n in range(replicates)], ignore_index=True)
        effects = 3 * (rng.random((perturbations + 1, genes)) < 0.02) * rng.choice([-1, 1], genes)
        effects[-1] = 0
        values = effects[obs["drug"]].astype(np.float32)
        values += rng.standard_normal(values.shape, np.float32)
        values = rng.poisson(50 * 1.2**values).astype(np.int32) if kind == "bulk" else values
        settings = {"kind": kind, "perturbation": "drug", "control": -1, "strata": "plate"}
        return ad.AnnData(values, obs.rename(index=str)), settings

    return make


def guides(perturbations: int, conditions: int) -> Input:
    rng, count = np.random.default_rng(0), 4 * perturbations
    names = ["plasmid", *(f"line{number}" for number in range(conditions))]
    table = pd.DataFrame(rng.poisson(rng.lognormal(6, 0.5, (count, len(names)))), columns=names)
    labels = {
        "sgRNA": [f"s{n}" for n in range(count)],
        "Gene": [f"G{n // 4}" for n in range(count)],
    }
    return table.assign(**labels), {"kind": "guides", "reference": "plasmid"}


# Large enough that fixed costs do not flatter the ratios.
_PLATES = {"perturbations": 1000, "genes": 4000, "replicates": 2, "strata": 4}
_CELLS = {"cells": 60_000, "perturbations": 300, "genes": 2500, "replicates": 2, "strata": 2}
CASES = {
    "counts": (cells, _CELLS),
    "scores": (wells("scores"), _PLATES),
    "bulk": (wells("bulk"), _PLATES),
    "profiles": (wells("profiles"), _PLATES),
    "guides": (guides, {"perturbations": 10_000, "conditions": 4}),
    "scores, from 50 replicates": (wells("scores"), _PLATES | {"genes": 200, "replicates": 50}),
}


def timed(make: Callable[..., Input], sizes: dict[str, int]) -> float:
    data, settings = make(**sizes)
    return seconds(lambda: sr.analyze(data, **settings).tables(), repeats=2, warm=False)


def main() -> None:
    for title, (make, sizes) in CASES.items():
        base = timed(make, sizes)
        growth = {name: timed(make, sizes | {name: 10 * sizes[name]}) / base for name in sizes}
        measured = ", ".join(f"{name} {factor:.1f}x" for name, factor in growth.items())
        report(f"{title} ({base:.2f} s)", measured, "at most 12x", max(growth.values()) <= 12)


if __name__ == "__main__":
    main()
