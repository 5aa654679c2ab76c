"""What the scorers of whole wells share: bulk counts, and profiles of measurements."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from signrate.design.layout import Layout
from signrate.design.wells import WellDesign
from signrate.scoring import guards
from signrate.scoring.confirmations import claims_of_others, tally_rows
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.settings import STRONG
from signrate.store.scores import Assay

_VALUES_PER_TILE = 1 << 23
_FEATURES_IN_KEY = 32


class Contrast(NamedTuple):
    """Groups of wells against their controls: the effects, and their variances."""

    effect: np.ndarray
    variance: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return self.effect / np.sqrt(self.variance)


class WellScorer(Scorer):
    """Holds a screen's wells in memory, as `values` with a row for each of the layout's."""

    design_type = WellDesign
    values: np.ndarray

    @abstractmethod
    def contrast(self, wells: np.ndarray, groups: np.ndarray, count: int) -> Contrast:
        """Compare each group of these `wells` with the other controls of their strata."""

    def settle(self, layout: Layout, values: np.ndarray) -> None:
        """Keep the wells of `layout`, which are the usable ones less any that failed."""
        self.design = self.design.measured(layout, _shuffling_keys(values))
        self.values = values[layout.rows.index.get_indexer(self.layout.rows.index)]
        guards.check_wells(self.design, self.values)

    @property
    def dealt(self) -> bool:
        return self.design.split_by is not None

    def well_assay(self, **fields: Any) -> Assay:
        return Assay(
            **self.test_without_model(),
            row="well",
            replicate="well set" if self.dealt else "replicate",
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
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        skew = np.nan_to_num(
            np.abs((np.nanmean(values, axis=0, dtype=float) - low) / (high - low) - 0.5), nan=1
        )
    chosen = skew <= np.sort(skew)[:_FEATURES_IN_KEY].max()
    ranks = pd.DataFrame(values[:, chosen]).rank().to_numpy()
    return pd.util.hash_array(ranks.ravel()).reshape(ranks.shape).sum(axis=1)
