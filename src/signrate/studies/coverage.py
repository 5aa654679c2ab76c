"""Run the semi-synthetic study of both bands on an analysis's own scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.errors import InputError, counted
from signrate.stats.semisynthetic import coverage_study
from signrate.studies.curve import Scored, scores_of


@dataclass(frozen=True, repr=False)
class Coverage:
    """The outcome of `study_coverage`.

    `methods` is `CoverageStudy.summary`, and `bands` has a row per method, replicate and
    threshold. The replicates are always simulated; `simulated` says that the scores are too.
    """

    methods: pd.DataFrame
    bands: pd.DataFrame
    confidence_level: float
    simulated: bool

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def summary(self) -> list[str]:
        """Give both methods' coverage and width, and say what the study leaves out."""
        product, hoeffding = (
            self.methods.set_index("method").loc[name] for name in ("product", "hoeffding")
        )
        return [
            f"In {counted(product['replicates'], 'simulated replicate')} of these scores, "
            f"{self.confidence_level:.0%} product bands covered the true rate "
            f"{product['pointwise_coverage']:.1%} of the time at a mean width of "
            f"{100 * product['mean_width']:.0f} points, and Hoeffding bands "
            f"{hoeffding['pointwise_coverage']:.1%} at {100 * hoeffding['mean_width']:.0f}.",
            "The simulated perturbations are independent of one another. So the study shows how "
            "cautious the bands are; it cannot show that the real ones are independent.",
        ]


def study_coverage(
    scores: Scored,
    *,
    replicates: int = 100,
    confidence_level: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
) -> Coverage:
    """Run `coverage_study`, whose options these are, on an analysis's training scores."""
    scores = scores_of(scores)
    if not np.nan_to_num(scores.train).any():
        raise InputError("`coverage_study` needs a training score that is not zero or missing.")
    study = coverage_study(
        scores.train,
        replicates=replicates,
        confidence_level=confidence_level,
        seed=seed,
        threads=threads,
    )
    methods, bands = (
        table.assign(validation="simulated") for table in (study.summary, study.to_frame())
    )
    return Coverage(methods, bands, confidence_level, scores.simulated)
