"""What reading gives, and what a format must provide."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from signrate.io.files import InputFile
from signrate.io.matrix import Matrix, StackedMatrix
from signrate.settings import Settings


@dataclass(frozen=True)
class Screen:
    """Labels, and a matrix with a row for each row of `obs` and a column for each of `var`.

    Attributes
    ----------
    count_layers
        The file's matrices that seem to hold counts.
    notes
        Sentences on what looks amiss.
    measured
        A gene-by-replicate table, where the replicates' files list different genes.
    truth
        A simulation's true signs, gene by perturbation.
    effects
        The effects that a table of results gives beside its scores.
    score_name
        What ready-made scores are called.
    skipped
        What reading left out, why, and how many rows.
    log_intensities
        Whether each row holds the logarithms of one sample's proteins or genes, so that a
        sample's loading shifts its whole row.
    calls, least_umis
        With `moi: high`, a row for each guide in each cell: the `cell`'s number, and the `guide`
        and its `target` as categories; and the UMIs that made a call, unless calls were given.
    """

    name: str
    obs: pd.DataFrame
    var: pd.DataFrame
    matrix: Matrix
    count_layers: list[str] = field(default_factory=list)
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    measured: pd.DataFrame | None = None
    truth: pd.DataFrame | None = None
    effects: Matrix | None = None
    score_name: str = "score"
    skipped: list[tuple[str, str, int]] = field(default_factory=list)
    log_intensities: bool = False
    calls: pd.DataFrame | None = None
    least_umis: int | None = None

    def with_genes(self, kept: np.ndarray) -> "Screen":
        """Return the screen with only the genes that the mask `kept` marks."""
        if kept.all():
            return self
        columns = np.where(kept, kept.cumsum() - 1, -1).astype(np.int32)
        matrix = StackedMatrix([self.matrix], [columns], (self.matrix.shape[0], int(kept.sum())))
        return replace(self, var=self.var[kept], matrix=matrix)


@dataclass(frozen=True)
class Format:
    """A way to turn one file into a `Screen`, whose `obs` has the file's own column names.

    Attributes
    ----------
    kinds
        The kinds of measurement that it can hold. Empty means any.
    suffixes
        Empty means every file that no other format claims, and DataFrames.
    options
        The settings of a file that apply, besides `columns` and `constants`.
    roles
        The keys of `columns` that `read` uses itself.
    """

    name: str
    read: Callable[[InputFile, Settings, int | None], Screen]
    kinds: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
