"""Validate every replicate against every other, to show how much their roles matter."""

from dataclasses import dataclass
from itertools import permutations

import pandas as pd

from signrate.errors import InputError
from signrate.progress import progress
from signrate.settings import STRONG
from signrate.stats.curve import ratio, rsr_curve
from signrate.stats.thresholds import default_thresholds
from signrate.studies.curve import Scored, scores_of

MOST_REPLICATES = 20


@dataclass(frozen=True, repr=False)
class Orderings:
    """The outcome of `order_replicates`.

    `curves` has a row per `train` replicate, `validate` replicate and threshold. Its column of
    estimates is named by `estimate`: as in ``curve.tsv``, that is ``rsp_all_cells`` if the
    analysis itself compares cells of matched depth, and otherwise ``rsp``. `cut` makes a strong
    call, on the scale that `score` names.
    """

    curves: pd.DataFrame
    estimate: str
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
        shares, calls = self.strong[self.estimate], self.strong["discoveries"]
        orderings = f"{len(shares)} orderings of the replicates"
        cut = f"|{self.score}| ≥ {self.cut:g}"
        sentences = [
            f"Over the {orderings}, {shares.min():.1%} to {shares.max():.1%} of the signs at "
            f"{cut} reproduce. They make {calls.min():,} to {calls.max():,} such calls each."
            if shares.notna().any()
            else f"None of the {orderings} makes a call at {cut}.",
            "Each ordering makes its calls in one replicate and checks them in one other. They "
            "share their data, so their spread is no confidence interval. Hits do not depend on "
            "the ordering.",
        ]
        if self.estimate != "rsp":
            sentences.append(
                "These curves do not match cells by depth, so unequal depths can mimic agreement."
            )
        return sentences


def order_replicates(scores: Scored) -> Orderings:
    """Compute a curve for each ordered pair of the replicates that an analysis uses."""
    scores = scores_of(scores)
    used, names, assay = scores.used, scores.replicates, scores.assay
    if len(used) > MOST_REPLICATES:
        raise InputError(
            f"`orderings` takes up to {MOST_REPLICATES} replicates, not {len(used):,}. "
            "Name fewer under `train` and `validate`."
        )
    matched = assay.sampling_only and scores.settings.validation != "paper"
    estimate = "rsp_all_cells" if matched else "rsp"
    cuts = {
        number: default_thresholds(scores.z[number], extra=[STRONG, assay.strong])
        for number in used
    }
    tables = []
    for train, validate in progress("Ordering replicates", list(permutations(used, 2))):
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
    curves = pd.concat(tables, ignore_index=True)
    return Orderings(curves, estimate, scores.simulated, assay.score, assay.strong)
