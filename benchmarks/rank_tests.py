"""`rank_test` beside illico, both warm and on two threads."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import screens
from scipy import sparse
from timing import report, seconds

import signrate as sr


def illico_seconds(layouts: Sequence[Any], obs: pd.DataFrame, tie_correct: bool) -> float:
    """Time illico on the quickest of these layouts of values that are already normalised."""
    import illico
    from loguru import logger

    logger.remove()

    def run(data: ad.AnnData) -> None:
        with contextlib.redirect_stderr(io.StringIO()):
            illico.asymptotic_wilcoxon(
                data, False, "target", "control", n_threads=2, tie_correct=tie_correct
            )

    times = []
    for values in layouts:
        run(ad.AnnData(values[:, :64], obs=obs))
        data = ad.AnnData(values, obs=obs)
        times.append(seconds(lambda data=data: run(data), repeats=1, warm=False))
    return min(times)


def race(case: str, ours: Any, theirs: Any, obs: pd.DataFrame, target: int, **options: Any) -> None:
    """Report one case. illico gets `theirs` as it is and as CSC, and keeps its better time."""
    data = ad.AnnData(ours, obs=obs)
    own = seconds(lambda: sr.rank_test(data, "target", "control", threads=2, **options))
    layouts = (
        [theirs] if getattr(theirs, "format", "") == "csc" else [theirs, sparse.csc_matrix(theirs)]
    )
    peer = illico_seconds(layouts, obs, options.get("tie_correct", False))
    measured = f"{own:.3f} s against {peer:.2f} s: {peer / own:.1f}x"
    report(case, measured, f"{target}x", peer / own >= target)


def main() -> None:
    for name, (cells, genes, depth), usual, others in (
        ("Shallow", (40_000, 12_207, 1900), 376, [5000]),
        ("Deep", (16_500, 8000, 10_000), 100, [20]),
    ):
        raw = screens.counts(cells, genes, depth)
        shares = sparse.csr_matrix(raw.multiply(1 / raw.sum(axis=1)), dtype=np.float32)
        logged = (shares * 1e4).log1p()
        report(f"**{name}**: {cells:,} cells, {genes:,} genes, {raw.nnz / 1e6:.0f} M non-zeros", "")
        for groups in (usual, *others):
            obs = screens.labels(cells, groups)
            race(f"Total-normalised, {groups:,} groups", raw, shares, obs, 10)
            race("The same, tie-corrected", raw, shares, obs, 10, tie_correct=True)
        obs = screens.labels(cells, usual)
        race(f"Raw counts, {usual} groups", raw, raw, obs, 5, normalize=None)
        race("Log-normalised", logged, logged, obs, 5, normalize=None)
        race("CSC, total-normalised", raw.tocsc(), shares.tocsc(), obs, 2)
        race("CSC, raw counts", raw.tocsc(), raw.tocsc(), obs, 2, normalize=None)
        race("Dense, total-normalised", raw.toarray(), shares.toarray(), obs, 2)
        race("One group, half the cells", raw, shares, screens.labels(cells, 1, controls=0.5), 2)

    noise = np.random.default_rng(0).standard_normal((20_000, 2000), np.float32)
    obs = screens.labels(20_000, 100)
    race("Continuous and dense, 20,000 x 2,000, 100 groups", noise, noise, obs, 2, normalize=None)
    thinned = sparse.csr_matrix(noise * (noise > 0.5))
    race("Continuous and sparse, 31% of those", thinned, thinned, obs, 2, normalize=None)


if __name__ == "__main__":
    main()
