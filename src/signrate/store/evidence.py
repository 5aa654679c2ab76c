"""`Evidence`: what the hit caller is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signrate.store.hits import Layer


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The signed scores of independent units, such as replicates or wells.

    Where nothing changes, a pair's scores should be independent and centred on zero. Their spread
    need not be known.

    Attributes
    ----------
    units
        A perturbation-by-gene matrix for each unit, NaN where a perturbation lacks that unit.
    decoys
        ``decoys[unit, decoy, gene]``: controls that were scored as if they were perturbations.
    modelled
        Whether the scores are standard normal where nothing changes, as those of pooled cells are.
    sampled
        Whether they are at least as spread as that, as those of cells in wells are.
    level
        Genes at a like level are taken to be about as noisy.
    residuals, residual_degrees
        Further rows that show each gene's noise, such as the control wells less their mean, and
        the degrees of freedom that they add for each gene.
    exposure
        For each perturbation, how much larger an artefact's variance is in its scores than in a
        decoy's. One with five times a decoy's cells has five.
    """

    units: Sequence[Layer]
    decoys: np.ndarray
    modelled: bool = False
    sampled: bool = False
    level: np.ndarray | None = None
    residuals: np.ndarray | None = None
    residual_degrees: np.ndarray | float = 0.0
    exposure: np.ndarray | float = 1.0

    @property
    def matched_decoys(self) -> np.ndarray:
        """The decoys, unless they were put together by chance; no hit may depend on that."""
        return self.decoys if np.any(self.exposure) else self.decoys[:, :0]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of perturbations and genes."""
        return self.units[0].shape
