"""The design of a screen of whole wells or samples."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from signrate.design import contrasts
from signrate.design.design import DecoyRows, Design
from signrate.design.layout import Layout
from signrate.design.replicates import in_turn
from signrate.design.units import limited_by_controls
from signrate.errors import InputError

_MOST_SETS = 12


class WellDesign(Design):
    """Without replicates, wells are split into sets, and the curve compares those.

    No well is dropped for it, so a set can lack controls in a stratum that has few.
    """

    compares_with_controls = True

    def _with_split(self) -> Self:
        return replace(self, split_by="well") if len(self.usable.replicates) == 1 else self

    @cached_property
    def _dealt(self) -> Layout:
        layout = self.usable
        if not self.split_by:
            return layout
        levels = contrasts.levels_of(self.screen.obs, layout, self.settings)
        keys, stratum = self._keys_of(layout), layout.rows["stratum"].to_numpy()
        for count in range(self._most_sets(levels), 1, -1):
            sets = in_turn(layout, keys, count, levels)
            places = stratum * count + sets
            if np.isin(places, places[layout.is_control]).all():
                break
        return layout.split(sets, "well set", "set")

    def _most_sets(self, levels: np.ndarray) -> int:
        """Allow as many sets as a typical treatment has wells, each with its own controls."""
        layout = self.usable
        treated = layout.rows.assign(level=levels)[~layout.is_control]
        wells = int(np.ceil(treated.groupby(["perturbation", "level"]).size().median()))
        if self.settings.trend:
            wells = max(wells, 2)  # With one well of each dose, the sets take the doses in turn.
        count = min(wells, _MOST_SETS, layout.is_control.sum())
        if count < 2:
            merged = ", once the rows of each `unit` are merged" if self.settings.unit else ""
            raise InputError(
                f"{layout.source} has no column of replicates, and too few wells to make any"
                f"{merged}: that takes two wells or samples of most treatments, and two of the "
                "controls. Name the column in `replicate`, or check `perturbation`."
            )
        return count

    @cached_property
    def blocks(self) -> np.ndarray:
        wells = np.arange(len(self.layout.rows))
        return limited_by_controls(self.layout, self.validating, self._declared_blocks, wells)

    @cached_property
    def decoys(self) -> DecoyRows:
        return self._match_decoys(self._decoy_columns("well"), by_plate=True)


class BulkDesign(WellDesign):
    """Counts of one unit, such as a library's lanes, add up."""

    merges_by = "sum"
