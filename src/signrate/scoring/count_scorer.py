"""What the scorers of single cells share: checking the counts, and tallying each stratum."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from signrate.design.cells import CellDesign
from signrate.design.layout import CONTROL
from signrate.scoring import guards
from signrate.scoring.confirmations import claims_of_others, tally
from signrate.scoring.counts import Counts, LoadedTile
from signrate.scoring.scorer import Scorer, Tile
from signrate.settings import STRONG
from signrate.store.scores import Assay, Scores

_TESTED_AGAIN = 256  # Perturbations that span strata are tested in each; this many tell a bad one.


class CountScorer(Scorer):
    """Reads a screen's cells tile by tile, from `counts`."""

    design_type = CellDesign
    design: CellDesign
    counts: Counts

    @abstractmethod
    def score_stratum(self, loaded: LoadedTile, groups: np.ndarray, count: int) -> np.ndarray:
        """Score `count` groups of one stratum's cells. The controls' group is `CONTROL`."""

    def check_counts(self, *, split_by_values: bool) -> None:
        """Scan the matrix, and set `counts`, `genes` and the final `design`."""
        usable = self.design.usable
        counts = Counts.check(self.screen, usable, self.settings, self.threads, self.survey)
        keys = counts.found.keys[counts.layout.rows.index] if split_by_values else None
        self.design = self.design.measured(counts.layout, keys)
        guards.check_cells(self.design, counts.found)
        self.counts, self.genes = replace(counts, layout=self.layout), counts.genes
        self.notes += counts.notes

    def cell_assay(self, facts: dict[str, Any], **fields: Any) -> Assay:
        whole, split_by = self.counts.found.counts, self.design.split_by
        return Assay(
            facts={"counts": whole, "least_cells": 2, **facts},
            row="cell",
            replicate=f"{split_by} set" if split_by else "replicate",
            level="counts per 10,000" if whole and self.settings.normalize else "mean per cell",
            sampling_only=True,
            **fields,
        )

    def tiles(self, at_least: int = 1) -> list[Tile]:
        return self.counts.tiles(at_least)

    def tested(self, scores: Scores) -> Scores:
        self.counts = replace(self.counts, held=None)  # Calling the hits needs the room.
        return super().tested(scores)

    def depths(self) -> np.ndarray | None:
        found, rows = self.counts.found, self.layout.rows.index
        if self.settings.normalize is None:
            return found.totals[rows] if found.counts else None
        return self.counts.sizes[rows]

    def fingerprint(self) -> np.ndarray:
        return np.sort(self.counts.found.totals)

    def confirmations(self, loaded: LoadedTile, z: np.ndarray) -> pd.DataFrame:
        """Count how often each stratum confirms what the other replicates found."""
        places = self.tallied_places
        spanning = places.duplicated(["perturbation", "replicate"]).any()
        places = places[places["perturbation"].isin(loaded.tile.perturbations)]
        claims, in_stratum = claims_of_others(z, STRONG), loaded.cells.groupby("stratum").indices
        tallies = [tally(places[:0], z[0, :0], claims[0][:0])]  # A tile may have no such place.
        for (replicate, stratum), group in places.groupby(["replicate", "stratum"]):
            rows = loaded.tile.rows_of(group)
            own = z[replicate, rows]
            if spanning:
                cells = loaded.cells.iloc[in_stratum[stratum]]
                cells = cells[cells["perturbation"].isin([CONTROL, *group["perturbation"]])]
                groups = pd.Index(group["perturbation"]).get_indexer(cells["perturbation"])
                within = self.score_stratum(replace(loaded, cells=cells), groups, len(group))
                own = np.where(np.isnan(own), own, within)
            tallies.append(tally(group, own, claims[replicate][rows]))
        return pd.concat(tallies)

    @cached_property
    def tallied_places(self) -> pd.DataFrame:
        """Each perturbation's strata; or if it has several, each stratum's deepest groups."""
        treated = self.layout.rows[~self.layout.is_control]
        totals = treated.assign(total=self.counts.found.totals[treated.index])
        places = totals.groupby(list(treated), as_index=False).sum()
        if not places.duplicated(["perturbation", "replicate"]).any():
            return places
        return places.sort_values("total", ascending=False).groupby("stratum").head(_TESTED_AGAIN)
