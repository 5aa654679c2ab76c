"""The design of a screen of single cells."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from signrate.design import contrasts
from signrate.design.confounding import (
    refuse_confounded,
    refuse_skewed_numbers,
    refuse_undeclared_wells,
)
from signrate.design.design import DecoyRows, Design
from signrate.design.layout import CONTROL, Layout, with_controls, without_single_cells
from signrate.design.replicates import halves, in_turn
from signrate.design.units import limited_by_controls, physical_units, unit_labels
from signrate.guesses import columns_named
from signrate.settings import Settings, several

_CELLS_PER_BLOCK = 10  # Control cells that each of the band's blocks must have to itself.
_LEAST_DECOY_CELLS = 5


class CellDesign(Design):
    """Without replicates, a screen is split in two by well, by guide or, failing those, by cell."""

    compares_with_controls = True
    merges_by = None

    @classmethod
    def _defaults(cls, obs: pd.DataFrame, settings: Settings) -> dict[str, Any]:
        defaults = super()._defaults(obs, settings)
        # Reading Cell Ranger's guide calls makes the columns `guide` and `target`.
        if not settings.perturbation and "target" in obs and (settings.guide or "guide") in obs:
            defaults["perturbation"] = ["target"]
            defaults |= {} if settings.guide else {"guide": "guide"}
        if (settings.guide or "guide" in defaults) and not settings.unit:
            defaults["unit"] = ["cell"]
        return defaults

    @property
    def wells(self) -> list[str]:
        """The columns that name the wells or samples; none in a pooled screen."""
        return [name for name in self.settings.unit if name != "cell"]

    def _with_split(self) -> Self:
        if len(self.usable.replicates) > 1:
            return self
        for noun, columns in (("well", self.wells), ("guide", several(self.settings.guide))):
            if columns and (self._counted(self._numbered(noun)).drop(CONTROL) > 1).mean() >= 0.5:
                return replace(self, split_by=noun)
        pooled = {} if self.settings.unit else {"unit": ["cell"]}
        settings = self.settings.model_copy(update=pooled)
        return replace(self, settings=settings, completed=self.completed | pooled, split_by="cell")

    def _ask_about_columns(self) -> None:
        obs, layout, settings = self.screen.obs, self.usable, self.settings
        wells = None
        if settings.unit != ["cell"]:
            rows = layout.rows.assign(well=self._numbered("well") if self.wells else 0)
            rows["level"] = contrasts.levels_of(obs, layout, settings)
            wells = rows.groupby(list(rows)).ngroup().to_numpy()
        elif "unit" in self.completed and not settings.guide:
            settings = settings.model_copy(update={"unit": []})  # It is not known to be pooled.
            refuse_undeclared_wells(obs, layout, settings)
        refuse_confounded(obs, layout, settings, wells)
        if self.wells:
            first_cells = layout.rows[~pd.Series(wells).duplicated().to_numpy()]
            refuse_skewed_numbers(obs, layout.with_rows(first_cells), settings)

    def _numbered(self, noun: str) -> np.ndarray:
        """Number the wells or the guides of the usable cells."""
        columns = self.wells if noun == "well" else several(self.settings.guide)
        setting = "unit" if noun == "well" else "guide"
        labels, _ = unit_labels(self.screen.obs, self.usable, columns, setting)
        return physical_units(self.usable, labels)

    def _counted(self, units: np.ndarray) -> pd.Series:
        """Count the wells or guides of each perturbation, and of the controls."""
        return pd.Series(units).groupby(self.usable.rows["perturbation"].to_numpy()).nunique()

    @cached_property
    def _dealt(self) -> Layout:
        layout = self.usable
        if self.split_by:
            keys = self._keys_of(layout)
            levels = contrasts.levels_of(self.screen.obs, layout, self.settings)
            sets = in_turn(layout, keys, 2, levels)
            if self.split_by != "cell":
                units = self._numbered(self.split_by)
                whole = ~layout.is_control | (self._counted(units)[CONTROL] > 1)
                # A well lies in one group of a contrast, but a guide's cells are in all of them.
                groups = levels if self.split_by == "well" else np.zeros_like(levels)
                sets = np.where(whole, halves(layout, units, keys, groups), sets)
            layout = with_controls(layout.split(sets, f"{self.split_by} set", "set"))
        return without_single_cells(layout)

    @cached_property
    def units(self) -> np.ndarray:
        """Number what was handled independently: wells, tens of control cells, or whole groups."""
        layout, rows = self.layout, self.layout.rows
        if self.wells:
            labels, _ = unit_labels(self.screen.obs, layout, self.wells, "unit")
            return physical_units(layout, labels)
        if not self.settings.unit:
            return rows.groupby(["stratum", "perturbation"]).ngroup().to_numpy()
        turn = rows["stratum"].where(layout.is_control).rank(method="first").to_numpy()
        singles = len(rows) + np.arange(len(rows))
        return np.where(layout.is_control, turn // _CELLS_PER_BLOCK, singles).astype(int)

    @cached_property
    def blocks(self) -> np.ndarray:
        if self.follows_paper:
            return self._declared_blocks
        return limited_by_controls(self.layout, self.validating, self._declared_blocks, self.units)

    @cached_property
    def decoys(self) -> DecoyRows:
        if not (columns := self._decoy_columns("guide", "well")):
            return self._no_decoys()
        are_guides = bool(columns_named(columns, "guide")) or columns[0] in (
            self.settings.guide,
            self.settings.perturbation[0],
        )
        return self._match_decoys(columns, not are_guides, _LEAST_DECOY_CELLS)
