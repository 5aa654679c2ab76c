"""What the scorers of whole wells share: bulk counts, and profiles of measurements."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from signrate.design.layout import Layout, with_controls
from signrate.design.replicates import deal_wells
from signrate.design.units import limited_by_controls
from signrate.scoring import guards
from signrate.scoring.confirmations import claims_of_others, tally_rows
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.settings import STRONG
from signrate.store.scores import Assay

_VALUES_PER_TILE = 1 << 23
_FEATURES_IN_KEY = 32
_DEALT = (
    "There is no column of replicates, so each treatment's wells were dealt into sets that confirm "
    "one another, each with its own controls. That shows that a hit does not rest on one well; not "
    "that a new experiment would repeat it."
)


class Contrast(NamedTuple):
    """Groups of wells against their controls: the effects, and their variances."""

    effect: np.ndarray
    variance: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return self.effect / np.sqrt(self.variance)


class WellScorer(Scorer):
    """Holds a screen's wells in memory, as `values` with a row for each of the layout's."""

    values: np.ndarray

    @abstractmethod
    def contrast(self, wells: np.ndarray, groups: np.ndarray, count: int) -> Contrast:
        """Compare each group of these `wells` with the other controls of their strata."""

    def arrange_wells(self) -> Layout:
        self.require("perturbation", "control")
        self.refuse("reference", "samples", "guide")
        return with_controls(self.arrange())

    def settle(self, layout: Layout, values: np.ndarray) -> None:
        """Fix the design, dealing out the wells if there are no replicates."""
        index = layout.rows.index
        layout = with_controls(layout)
        self.dealt = len(layout.replicates) == 1
        if self.dealt:
            keys = _shuffling_keys(values)[index.get_indexer(layout.rows.index)]
            layout = with_controls(layout.split(deal_wells(layout, keys), "well set", "set"))
        self.use(layout)
        self.values = values[index.get_indexer(self.layout.rows.index)]
        guards.refuse_copied_rows(
            self.values, self.layout, self.screen.obs.index[self.layout.rows.index]
        )
        wells = np.arange(len(self.layout.rows))
        self.blocks = limited_by_controls(
            self.layout, self.validating, self.declared_blocks(), wells
        )
        self.choose_decoys(self.decoy_columns("well"), by_plate=True)

    def well_assay(self, **fields: Any) -> Assay:
        return Assay(
            **self.test_without_model(),
            row="well",
            replicate="well set" if self.dealt else "replicate",
            assumptions=["Treated wells differ from their controls only by the treatment."],
            caveat=_DEALT if self.dealt else None,
            advice=self.advice_on_undeclared("replicate") if self.dealt else None,
            sharing_advice="",
            **fields,
        )

    @cached_property
    def stratum(self) -> np.ndarray:
        return self.layout.rows["stratum"].to_numpy()

    def tiles(self, at_least: int = 1) -> list[Tile]:
        work = np.full(self.shape[1], self.shape[0] * self.shape[2])
        return self.tiles_of_perturbations(work, _VALUES_PER_TILE, at_least)

    def fingerprint(self) -> np.ndarray:
        matrix = self.screen.matrix
        return matrix.dense(np.arange(min(matrix.shape[0], 8)), np.arange(matrix.shape[1]))

    def by_replicate(self, wells: np.ndarray, members: np.ndarray, count: int) -> Contrast:
        """Contrast `count` members in each replicate: ``[replicate, member, gene]``."""
        replicate = self.layout.rows["replicate"].to_numpy()[wells]
        found = self.contrast(wells, replicate * count + members, self.shape[0] * count)
        return Contrast(*(part.reshape(self.shape[0], count, -1) for part in found))

    def score(self, tile: Tile) -> ScoredTile:
        wells = np.flatnonzero(self.layout.rows["perturbation"].isin(tile.perturbations))
        rows = self.layout.rows.iloc[wells]
        found = self.by_replicate(wells, tile.rows_of(rows), len(tile.perturbations))
        z, error = found.z, self.error_of_mean(found.variance)
        return ScoredTile(z, self._confirmations(tile, wells, z), effect=found.effect, error=error)

    def _confirmations(self, tile: Tile, wells: np.ndarray, z: np.ndarray) -> pd.DataFrame:
        rows = self.layout.rows.iloc[wells]
        places = rows.drop_duplicates()
        own = z[places["replicate"], tile.rows_of(places)]
        if places.duplicated(["replicate", "perturbation"]).any():
            place = rows.groupby(list(rows), sort=False).ngroup().to_numpy()
            own = self.contrast(wells, place, len(places)).effect
        return tally_rows(places, own, tile.rows_of(places), claims_of_others(z, STRONG))

    def decoy_evidence(self) -> np.ndarray:
        wells = np.flatnonzero(self.decoy_of >= 0)
        if not len(wells):
            return super().decoy_evidence()
        return self.by_replicate(wells, self.decoy_of[wells], len(self.decoy_names)).z


def _shuffling_keys(values: np.ndarray) -> np.ndarray:
    """Give wells an order that is as good as random, but depends on no name, position or unit.

    An order by depth, say, would make the sets' differences look more alike than they are.
    """
    ranks = pd.DataFrame(values[:, :: 1 + values.shape[1] // _FEATURES_IN_KEY]).rank()
    return pd.util.hash_pandas_object(ranks, index=False).to_numpy()
