"""What a trend is a slope on, and what each of its doses did."""

from dataclasses import replace

import numpy as np
import pandas as pd

from signrate.guesses import is_named
from signrate.store.scores import Scores

# For a dose to be active, and for a trend to have its doses listed. Neither follows `q`, which
# can change without new scores.
ACTIVE_Q, LISTED_Q = 0.05, 0.25


def trend_axis(doses: np.ndarray, column: str) -> tuple[np.ndarray, str]:
    """Return times as they are and doses as their log10, with the words for a slope on that.

    A dose of zero stands at a tenth of the lowest other.
    """
    if is_named(column, "time"):
        return doses, f"per unit of {column}"
    return np.log10(np.maximum(doses, doses[doses > 0].min() / 10)), f"per tenfold {column}"


def with_doses(
    scores: Scores, series: pd.DataFrame, effect: np.ndarray, error: np.ndarray, q_value: np.ndarray
) -> Scores:
    """Add the table `doses` and the matrix `lowest_active_dose` to a trend's tested scores.

    `series` has a `perturbation` number and a `dose` for each row of the three matrices, which
    compare that dose with the controls.
    """
    if scores.hits is None:
        return scores
    owner, doses = series["perturbation"].to_numpy(), series["dose"].to_numpy()
    lowest = np.full(scores.z.shape[1:], np.nan, np.float32)
    for row in np.argsort(-doses):
        lowest[owner[row], q_value[row] <= ACTIVE_Q] = doses[row]
    rows, genes = np.nonzero((scores.hits.q_value[:] <= LISTED_Q)[owner])
    order = np.lexsort((doses[rows], genes, owner[rows]))
    rows, genes = rows[order], genes[order]
    table = {
        "perturbation": pd.Categorical.from_codes(owner[rows], scores.names),
        "gene": pd.Categorical.from_codes(genes, scores.genes.index),
        "dose": doses[rows],
        "effect": effect[rows, genes],
        "effect_se": error[rows, genes],
        "q_value": q_value[rows, genes],
    }
    return replace(
        scores,
        tables=scores.tables | {"doses": pd.DataFrame(table)},
        matrices=scores.matrices | {"lowest_active_dose": lowest},
    )
