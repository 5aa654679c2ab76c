"""Validate every replicate against every other, to show how much their roles matter."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.progress import progress
from signrate.settings import STRONG
from signrate.stats.curve import ratio, rsr_curve
from signrate.stats.replicates import partners
from signrate.stats.thresholds import default_thresholds
from signrate.studies.curve import Scored, scores_of


@dataclass(frozen=True, repr=False)
class Orderings:
    """The outcome of `order_replicates`.

    `curves` has a row per `train` replicate, `validate` replicate and threshold. `cut` makes a
    strong call, on the scale that `score` names.
    """

    curves: pd.DataFrame
    simulated: bool
    score: str
    cut: float

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    @property
    def strong(self) -> pd.DataFrame:
        """Each ordering's row for strong calls."""
        return self.curves[self.curves["threshold"] == self.cut].reset_index(drop=True)

    def summary(self) -> list[str]:
        """Give the range over the orderings, and say how to read it."""
        shares, calls = self.strong["rsp"], self.strong["discoveries"]
        orderings = f"{len(shares)} orderings of the replicates"
        cut = f"|{self.score}| ≥ {self.cut:g}"
        return [
            f"Over the {orderings}, {shares.min():.1%} to {shares.max():.1%} of the signs at "
            f"{cut} reproduce. They make {calls.min():,} to {calls.max():,} such calls each."
            if shares.notna().any()
            else f"None of the {orderings} makes a call at {cut}.",
            "Each ordering makes its calls in one replicate and checks them in one other. They "
            "share their data, so their spread is no confidence interval. Hits do not depend on "
            "the ordering.",
        ]


def order_replicates(scores: Scored) -> Orderings:
    """Compute a curve for each replicate that an analysis uses, against each other (up to 20)."""
    scores = scores_of(scores)
    used, names, assay = scores.used, scores.replicates, scores.assay
    cuts = {
        number: default_thresholds(scores.z[number], extra=[STRONG, assay.strong])
        for number in used
    }
    tables = []
    pairs = [(used[own], used[other]) for (own, _), other in np.ndenumerate(partners(len(used)))]
    for train, validate in progress("Ordering replicates", pairs):
        curve = rsr_curve(scores.z[train], scores.z[validate], thresholds=cuts[train])
        columns = {
            "train": names[train],
            "validate": names[validate],
            "threshold": curve.thresholds,
            "discoveries": curve.discoveries,
            "median_discoveries": curve.median_discoveries,
            "rsp": ratio(curve.agreements, curve.discoveries),
            "missing": curve.missing,
        }
        tables.append(pd.DataFrame(columns))
    curves = pd.concat(tables, ignore_index=True)
    return Orderings(curves, scores.simulated, assay.score, assay.strong)
