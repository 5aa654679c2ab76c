"""Validate every replicate against every other, to show how much their roles matter."""

from dataclasses import dataclass
from itertools import permutations

import pandas as pd

from signrate.errors import InputError
from signrate.scoring.scores import Scores
from signrate.settings import STRONG
from signrate.stats.curve import ratio, rsr_curve
from signrate.stats.thresholds import default_thresholds

MOST_REPLICATES = 20


@dataclass(frozen=True, repr=False)
class Orderings:
    """The outcome of `order_replicates`.

    `curves` has a row per `train` replicate, `validate` replicate and threshold. Its column of
    estimates is named by `estimate`: as in ``curve.tsv``, that is ``rsp_all_cells`` if the
    analysis itself uses matched validation, and otherwise ``rsp``.
    """

    curves: pd.DataFrame
    estimate: str
    simulated: bool

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    @property
    def strong(self) -> pd.DataFrame:
        """Each ordering's row at abs(z) >= 3.29."""
        return self.curves[self.curves["threshold"] == STRONG].reset_index(drop=True)

    def summary(self) -> list[str]:
        """Give the range over the orderings, and say how to read it."""
        shares, calls = self.strong[self.estimate], self.strong["discoveries"]
        unmatched = self.estimate != "rsp"
        orderings = f"{len(shares)} orderings of the replicates"
        sentences = [
            f"Over the {orderings}, {shares.min():.1%} to {shares.max():.1%} of the signs at "
            f"|z| ≥ {STRONG} reproduce{' in all cells, unmatched' * unmatched}. They make "
            f"{calls.min():,} to {calls.max():,} such calls each."
            if shares.notna().any()
            else f"None of the {orderings} makes a discovery at |z| ≥ {STRONG}.",
            "Each ordering trains on one replicate and validates on one other. They share their "
            "data, so their spread is no confidence interval.",
        ]
        if unmatched:
            sentences.append(
                "Control pools exist only for the analysis's own validation. These curves use all "
                "cells and controls, so unequal groups or depths can mimic agreement in them."
            )
        return sentences


def order_replicates(scores: Scores) -> Orderings:
    """Compute a curve for each ordered pair of the replicates that an analysis uses."""
    plan = scores.plan
    used, names = sorted(plan.train + plan.validate), plan.layout.replicates
    if len(used) > MOST_REPLICATES:
        raise InputError(
            f"`orderings` takes up to {MOST_REPLICATES} replicates, not {len(used):,}. "
            "Name fewer under `train` and `validate`."
        )
    estimate = "rsp_all_cells" if plan.matching else "rsp"
    cuts = {number: default_thresholds(scores.z[number], extra=[STRONG]) for number in used}
    tables = []
    for train, validate in permutations(used, 2):
        curve = rsr_curve(scores.z[train], scores.z[validate], thresholds=cuts[train])
        columns = {
            "train": names[train],
            "validate": names[validate],
            "threshold": curve.thresholds,
            "discoveries": curve.discoveries,
            "median_discoveries": curve.median_discoveries,
            estimate: ratio(curve.agreements, curve.discoveries),
            "missing": curve.missing,
        }
        tables.append(pd.DataFrame(columns))
    return Orderings(pd.concat(tables, ignore_index=True), estimate, plan.simulated)
