"""The design of a screen of ready-made scores."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from signrate.design.design import Design
from signrate.design.layout import Layout
from signrate.labels import labels_of


class ScoreDesign(Design):
    """Without replicates, a target's guides confirm one another."""

    def _with_split(self) -> Self:
        by_guide = len(self.usable.replicates) == 1 and self.settings.guide
        return replace(self, split_by="guide") if by_guide else self

    @cached_property
    def _dealt(self) -> Layout:
        layout = self.usable
        return (
            layout.split(self.guide_turns(layout), "guide set", "set") if self.split_by else layout
        )

    def guide_turns(self, layout: Layout) -> np.ndarray:
        """Number each row's guide among those of its target, or of the controls.

        The numbers start again at twice what a typical target has.
        """
        guides = labels_of(self.screen.obs, str(self.settings.guide), "guide", layout.source)
        targets = layout.rows["perturbation"].to_numpy()
        by_target = pd.Series(guides.codes[layout.rows.index]).groupby(targets)
        most = int(2 * by_target.nunique().median())
        return (by_target.rank("dense").to_numpy(int) - 1) % most
