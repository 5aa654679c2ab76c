"""The design of a screen whose cells each hold many guides: `moi: high`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from signrate.design.design import DecoyRows, Design
from signrate.design.layout import CONTROL, Layout, lay_out
from signrate.design.replicates import halves, in_turn
from signrate.design.strata import complete_strata
from signrate.errors import InputError
from signrate.io.screen import Screen
from signrate.labels import as_labels, is_among, unused_name
from signrate.settings import Settings

LEAST_CELLS = 10  # Of a decoy, and of the guides that must bear out a target's commonest one.


@dataclass(frozen=True, eq=False, repr=False)
class HighMoiDesign(Design):
    """`usable` has a row for each cell, and `layout` one for each of a cell's targets and decoys.

    `listed` names the targets to test, if not all. Without replicates, a target's guides are
    split in two sets, or its cells if it has only one guide.
    """

    listed: pd.Index | None = None

    @classmethod
    def of(cls, screen: Screen, settings: Settings) -> Self:
        if not settings.control:
            raise InputError("`moi: high` needs the setting `control`: the control guides' target.")
        assert screen.calls is not None
        completed = cls._defaults(screen.obs, settings)
        settings = settings.model_copy(update=completed)
        # Cells are filtered and sorted into strata as if all had had one treatment.
        codes, column = np.full(len(screen.obs), -1), unused_name("guides", screen.obs)
        codes[screen.calls["cell"]] = 0
        obs = screen.obs.assign(**{column: pd.Categorical.from_codes(codes, ["any"])})
        alike = settings.model_copy(update={"perturbation": [column], "control": []})
        skipped = [("cells", "no guide was called", int((codes < 0).sum()))]
        layout = lay_out(obs, screen.name, alike, skipped)
        layout, added = complete_strata(obs, layout, alike, compared=True)
        completed |= {"strata": added} if added else {}
        filled = {"strata": list(layout.strata.columns[1:]), "unit": ["cell"]}
        return cls(screen, settings.model_copy(update=filled), layout, completed)

    def with_cells(self, layout: Layout, keys: np.ndarray, listed: pd.Index | None) -> Self:
        """Return the design of these cells and targets. `keys` are hashes of their values."""
        design = replace(self, usable=layout, keys=pd.Series(keys), listed=listed)
        if len(layout.replicates) > 1:
            return design
        by_guide = design.has_several_guides[: len(design.targets)].mean() >= 0.5
        # Set in place, which keeps what has been worked out.
        object.__setattr__(design, "split_by", "guide" if by_guide else "cell")
        return design

    @cached_property
    def found(self) -> pd.DataFrame:
        """The `cell`, `guide` and `target` of each call in the usable cells, and if a `control`."""
        assert self.screen.calls is not None
        calls = self.screen.calls
        targets = as_labels(calls["target"])
        is_control = is_among(targets, self.settings.control, "control", "target")
        calls = calls.assign(target=targets, control=is_control)
        return calls[calls["cell"].isin(self.usable.rows.index)].reset_index(drop=True)

    @cached_property
    def targets(self) -> pd.Index:
        """The targets to test."""
        found = self.found["target"][~self.found["control"]].unique()
        names = as_labels(pd.Series(found, dtype=object)).categories
        names = names if self.listed is None else names[names.isin(self.listed)]
        if names.empty:
            raise InputError(f"No target of {self.screen.name} is left to test, only controls.")
        return names

    @cached_property
    def lost(self) -> dict[str, list[str]]:
        """The targets that were called in some cell but are not tested, by the reason."""
        assert self.screen.calls is not None
        called = pd.Categorical(self.screen.calls["target"].unique())
        is_control = is_among(called, self.settings.control, "control", "target")
        untested = pd.Index(called[~is_control], dtype=object).difference(self.targets)
        has_cells = untested.isin(self.found["target"].unique())
        lost = {"filtered by pairs": has_cells, "all its cells were left out": ~has_cells}
        return {reason: list(untested[own]) for reason, own in lost.items() if own.any()}

    @cached_property
    def control_guides(self) -> pd.DataFrame:
        """The `name` and `control` label of each guide that serves as a decoy."""
        own = self.found[self.found["control"]].groupby("guide", observed=True)["target"]
        labels = own.first()[own.size() >= LEAST_CELLS]
        table = pd.DataFrame({"name": labels.index, "control": labels.to_numpy()}, dtype=object)
        return table.sort_values("name", ignore_index=True)

    @cached_property
    def calls(self) -> pd.DataFrame:
        """Each call's `cell`, `guide` and `row`: targets first, then decoys; -1 if untested.

        A cell with two guides of one target counts for one of them, so that no two sets share it.
        """
        assert self.keys is not None
        # A key's low bits break ties by the order of the genes, which a sum would let matter.
        found, keys = self.found, self.keys.to_numpy()[self.found["cell"]] >> np.uint64(32)
        guides, targets = found["guide"].cat, found["target"].cat
        guide, target = guides.codes.to_numpy(np.int32), targets.codes.to_numpy(np.int32)
        decoy = pd.Index(self.control_guides["name"]).get_indexer(guides.categories)[guide]
        row = self.targets.get_indexer(targets.categories)[target]
        row = np.where(decoy >= 0, len(self.targets) + decoy, row).astype(np.int32)
        guide_keys = np.zeros(len(guides.categories), np.uint32)
        np.add.at(guide_keys, guide, keys.astype(np.uint32))
        calls = found[["cell"]].astype(np.int32)
        calls = calls.assign(guide=guide, row=row, guide_key=guide_keys[guide])
        calls["agent"] = np.where(found["control"], ~guide, target)
        shared = calls.duplicated(["cell", "agent"], keep=False).to_numpy()
        lots = pd.util.hash_array(keys[shared] + guide_keys[guide[shared]])
        drawn = calls[shared].assign(lot=lots).sort_values(["lot", "guide"])
        repeats = drawn.index[drawn.duplicated(["cell", "agent"])]
        return calls.drop(index=repeats, columns="agent").reset_index(drop=True)

    @cached_property
    def tested_calls(self) -> pd.DataFrame:
        """The calls of targets and decoys, which are the rows of `layout`."""
        return self.calls[self.calls["row"] >= 0].reset_index(drop=True)

    @cached_property
    def has_several_guides(self) -> np.ndarray:
        """Whether each target or decoy has enough cells beside those of its commonest guide."""
        sizes = self.tested_calls.groupby(["row", "guide"]).size().groupby("row")
        return (sizes.sum() - sizes.max() >= LEAST_CELLS).to_numpy()

    @cached_property
    def _dealt(self) -> Layout:
        assert self.keys is not None
        calls, several = self.tested_calls, self.has_several_guides
        rows = self.usable.rows.loc[calls["cell"]].reset_index(drop=True)
        rows["perturbation"] = calls["row"]
        layout = replace(self.usable, rows=rows, perturbations=pd.DataFrame(index=several))
        if self.split_by:
            sets, by_guide = np.zeros(len(calls), int), several[calls["row"]]
            guides, guide_keys = calls.loc[by_guide, ["guide", "guide_key"]].to_numpy().T
            own = layout.with_rows(rows[by_guide])
            sets[by_guide] = halves(own, guides, guide_keys, sets[by_guide])
            own, keys = layout.with_rows(rows[~by_guide]), self.keys.to_numpy()[calls["cell"]]
            sets[~by_guide] = in_turn(own, keys[~by_guide], 2, sets[~by_guide])
            layout = layout.split(sets, f"{self.split_by} set", "set")
        numbers = np.where(calls["row"] < len(self.targets), calls["row"], CONTROL)
        rows = layout.rows.assign(perturbation=numbers).astype(np.int32).set_axis(calls["cell"])
        targets = pd.DataFrame({"target": self.targets}, dtype=object)
        return replace(layout, rows=rows, perturbations=targets)

    @cached_property
    def layout(self) -> Layout:
        return self._dealt

    @cached_property
    def blocks(self) -> np.ndarray:
        """Targets fall into cells independently of one another."""
        return np.arange(len(self.targets))

    @cached_property
    def decoys(self) -> DecoyRows:
        numbers = np.maximum(self.tested_calls["row"].to_numpy() - len(self.targets), -1)
        return DecoyRows(numbers, list(self.control_guides["name"]), [])
