"""How the time of a whole analysis in memory grows with ten times the cells, groups or genes."""

import anndata as ad
import screens
from timing import report, seconds

import signrate as sr

BASE = {"cells": 20_000, "groups": 100, "genes": 1500}


def timed(cells: int, groups: int, genes: int) -> tuple[float, float]:
    """Time `rank_test` and `analyze`. Depth follows the genes, which keeps the density."""
    data = ad.AnnData(screens.counts(cells, genes, genes / 2), obs=screens.labels(cells, groups))
    design = {
        "perturbation": "target",
        "control": "control",
        "replicate": "replicate",
        "threads": 2,
    }
    return (
        seconds(lambda: sr.rank_test(data, **design)),
        seconds(lambda: sr.analyze(data, unit="cell", **design), repeats=2),
    )


def main() -> None:
    base = timed(**BASE)
    for name, size in BASE.items():
        ranks, whole = (
            after / before
            for after, before in zip(timed(**BASE | {name: 10 * size}), base, strict=True)
        )
        measured = f"`rank_test` {ranks:.1f}x, `analyze` {whole:.1f}x"
        report(
            f"{size:,} to {10 * size:,} {name}", measured, "at most 12x", max(ranks, whole) <= 12
        )


if __name__ == "__main__":
    main()
