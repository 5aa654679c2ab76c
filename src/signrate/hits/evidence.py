"""What the hit caller is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signrate.store.hits import Layer
from signrate.store.scores import Scores


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The signed scores of independent units, such as replicates or wells.

    Attributes
    ----------
    units
        A perturbation-by-gene matrix for each unit, NaN where a perturbation lacks that unit.
    decoys
        ``decoys[unit, decoy, gene]``: controls that were scored as if they were perturbations.
    modelled
        Whether the scores are standard normal where nothing changes, as those of pooled cells are.
    """

    units: Sequence[Layer]
    decoys: np.ndarray
    modelled: bool = False


def evidence_of(scores: Scores) -> Evidence:
    """Gather the evidence of the replicates that an analysis uses."""
    used = scores.used
    units = [scores.evidence[number] for number in used]
    return Evidence(units, scores.decoys.evidence[used], scores.assay.test == "model")
