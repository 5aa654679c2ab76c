"""The scorer for counts of single cells: `kind: counts`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from signrate.design.layout import CONTROL
from signrate.errors import InputError
from signrate.labels import as_labels, joined
from signrate.scoring.cell_evidence import (
    Noise,
    Test,
    TileScores,
    count_guides,
    dispersions,
    matched_test,
)
from signrate.scoring.composition import LEAST_GENES, total_corrections
from signrate.scoring.count_scorer import CountScorer
from signrate.scoring.counts import LoadedTile
from signrate.scoring.depth_test import Controls, centred_votes, fair_votes, normal_scores
from signrate.scoring.runs import Runs
from signrate.scoring.scorer import ScoredTile, Tile

_WELLS_TO_CENTRE, _DECOYS_TO_CENTRE = 8, 30
_GIVE_SIZES = (
    "Set `normalize` to the obs column of library sizes, or to null to compare raw values."
)


class _FromControls(NamedTuple):
    """Each decoy's z and three cumulants; each gene's level; and each replicate's spreads."""

    z: np.ndarray
    cumulants: np.ndarray
    level: np.ndarray
    noise: np.ndarray
    depth_spread: np.ndarray


class CellScorer(CountScorer):
    """In each replicate, compares a perturbation's cells with controls of the same depth."""

    def prepare(self) -> None:
        self.check_counts(split_by_values=True)
        if "corrections" not in self.survey:
            self.survey["corrections"] = self._total_corrections()
        changed = (self.survey["corrections"] != 1) & ~self.layout.is_control
        corrected = np.unique(self.layout.rows["perturbation"][changed])
        self.assay = self.cell_assay(
            {"totals_corrected": joined(self.layout.perturbations.iloc[corrected])},
            method="cells",
            effect="log2 fold change" if self.counts.found.counts else "difference from controls",
            **self._kind_of_test(),
        )

    def _total_corrections(self) -> np.ndarray:
        if self.settings.normalize != "total":
            return np.ones(len(self.layout.rows))
        if len(self.screen.var) == 1:
            raise InputError(
                f"{self.screen.name} has one gene, which is its own total. {_GIVE_SIZES}"
            )
        decoy, conditions = self.design.decoy_of, self.conditions
        of_controls = np.where(decoy >= 0, conditions.max() + 1 + decoy, -1)
        conditions = np.where(self.layout.is_control, of_controls, conditions)
        return total_corrections(self.counts, conditions, self.threads)

    @property
    def conditions(self) -> np.ndarray:
        """A number for each row of the layout, which the cells that were treated alike share."""
        return self.layout.rows["perturbation"].to_numpy()

    def _kind_of_test(self) -> dict[str, Any]:
        if self.settings.normalize == "total" and len(self.screen.var) < LEAST_GENES:
            obstacle = "Among so few genes, a rise in one looks like a fall in the rest."
            return {"test": None, "obstacle": f"{obstacle} {_GIVE_SIZES}"}
        if self.settings.unit == ["cell"]:
            return {"test": "model"}
        if self.design.split_by == "cell":
            obstacle = "Each treatment has one well, so nothing can confirm it. Add a replicate."
            return {"test": None, "obstacle": obstacle}
        return self.test_without_model()

    def tiles(self, at_least: int = 1) -> list[Tile]:
        return self.counts.tiles(at_least, layers=2)

    def load(self, tile: Tile) -> LoadedTile:
        """Correct the `size` that a cell is divided by, and add the `depth` it is matched on."""
        loaded, found = self.counts.load(tile, self.threads), self.counts.found
        cells, rows = loaded.cells, self.layout.rows.index.get_indexer(loaded.cells.index)
        size = cells["size"] * self.survey["corrections"][rows]
        # In values that were normalised already, depth still shows in the number of genes seen.
        normalised = self.settings.normalize is None and not found.counts
        depth = np.maximum(found.entries[cells.index], 1) if normalised else size
        cells = cells.assign(size=size, depth=depth, decoy=self.design.decoy_of[rows])
        return LoadedTile(tile, loaded.values, cells)

    def test(
        self, values: Runs, cells: pd.DataFrame, controls: pd.DataFrame, count: int, noise: Noise
    ) -> Test:
        """Prepare to test one replicate's `cells`, each in one of `count` rows."""
        pool = self._pool(values, controls)
        return matched_test(pool, cells, controls, count, noise, counts=self.counts.found.counts)

    def _pool(self, values: Runs, controls: pd.DataFrame) -> Controls:
        thin = self.counts.found.counts and self.settings.normalize is not None
        return Controls.gather(values, controls, thin=thin, threads=self.threads)

    def score(self, tile: Tile) -> ScoredTile:
        loaded, count = self.load(tile), len(tile.perturbations)
        cells = loaded.cells.assign(row=tile.rows_of(loaded.cells))
        found = self.score_rows(replace(loaded, cells=cells), count, self.test)
        used = cells["replicate"].isin(self.design.training + self.design.validating)
        return ScoredTile(
            found.z,
            self.confirmations(loaded, found.z),
            effect=found.effect,
            votes=found.votes(self._voter(tile.genes), self.design.validating, self.threads),
            error=found.error(),
            **self.guide_counts(loaded.values, cells[used], count),
        )

    def score_rows(self, loaded: LoadedTile, count: int, test: Callable[..., Test]) -> TileScores:
        """Apply a `test` in every replicate. Each treated cell has one of `count` as its `row`."""
        genes, known, validating = loaded.tile.genes, self._from_controls, self.design.validating
        found = TileScores.empty((self.shape[0], count, loaded.values.n_genes))
        for replicate, own in loaded.cells.groupby("replicate"):
            is_control = own["perturbation"] == CONTROL
            noise = Noise(known.noise[replicate, genes], known.depth_spread[replicate])
            prepared = test(loaded.values, own[~is_control], own[is_control], count, noise)
            used = replicate in self.design.training + validating
            found.add(replicate, prepared, used, replicate in validating, self.threads)
        for layer in (found.z, found.effect):
            self.counts.blank_unmeasured(layer, genes)
        return found

    def guide_counts(self, values: Runs, cells: pd.DataFrame, count: int) -> dict[str, np.ndarray]:
        if not self.settings.guide:
            return {}
        guides = as_labels(self.screen.obs[self.settings.guide]).codes[cells.index]
        up, down = count_guides(values, cells.assign(guide=guides), count)
        return {"guides_up": up, "guides_down": down}

    def score_stratum(self, loaded: LoadedTile, groups: np.ndarray, count: int) -> np.ndarray:
        treated = groups != CONTROL
        pool = self._pool(loaded.values, loaded.cells[~treated])
        compare = pool.comparer(loaded.cells[treated], groups[treated], count, own=False)
        return fair_votes(*compare(slice(0, count))[:3])

    def _voter(self, genes: slice) -> Callable[[np.ndarray], np.ndarray]:
        """Whole wells can be skewed too, so with enough decoys their median is the middle."""
        enough = _WELLS_TO_CENTRE if self.design.wells else _DECOYS_TO_CENTRE
        if len(self.design.decoy_names) < enough:
            return lambda cumulants: fair_votes(*cumulants)
        return partial(centred_votes, middle=self._middle[genes])

    @cached_property
    def _middle(self) -> np.ndarray:
        """Return each gene's median score in the validating replicates' decoys."""
        validating, known = self.design.validating, self._from_controls
        present = ~np.isnan(known.z[validating]).all(axis=(0, 2))
        if not present.any():
            return np.zeros(self.shape[2], np.float32)
        middle = np.median(normal_scores(*known.cumulants[:, present]), axis=0)
        # A well's offset counts for more, the more cells it has.
        cells = self.layout.rows.assign(decoy=self.design.decoy_of)
        cells = cells[cells["replicate"].isin(validating)]
        treated, decoy = (
            cells.loc[cells[name] >= 0, name].value_counts().median()
            for name in ("perturbation", "decoy")
        )
        return middle * np.float32(np.sqrt(treated / decoy))

    def decoy_evidence(self) -> np.ndarray:
        evidence = self._from_controls.z.copy()
        self.counts.blank_unmeasured(evidence, slice(None))
        return evidence

    def control_level(self) -> np.ndarray:
        per_size = self._from_controls.level
        return per_size * 1e4 if self.counts.found.counts and self.settings.normalize else per_size

    @cached_property
    def _from_controls(self) -> _FromControls:
        """Read the controls alone, so that what they give is the same for every tile."""
        replicates, count, n_genes = self.shape[0], len(self.design.decoy_names), self.shape[2]
        known = _FromControls(
            np.full((replicates, count, n_genes), np.nan, np.float32),
            np.zeros((3, count, n_genes), np.float32),
            np.zeros(n_genes),
            np.zeros((replicates, n_genes), np.float32),
            np.zeros(replicates),
        )
        for tile in self.counts.control_tiles():
            loaded, genes = self.load(tile), tile.genes
            values, cells = loaded.values, loaded.cells.assign(row=loaded.cells["decoy"])
            (totals,) = values.sums(cells["position"].to_numpy(), np.zeros(len(cells), int), 1)
            known.level[genes] = totals / cells["size"].sum()
            found = TileScores.empty((replicates, count, values.n_genes))
            for replicate, own in cells.groupby("replicate"):
                in_genes = dispersions(values, own, counts=self.counts.found.counts)
                noise = Noise(in_genes, np.log(own["depth"]).std())
                known.noise[replicate, genes], known.depth_spread[replicate] = noise
                if len(decoys := own[own["row"] >= 0]):
                    test = self.test(values, decoys, own, count, noise)
                    validates = replicate in self.design.validating
                    found.add(replicate, test, False, validates, self.threads)
            known.z[..., genes], known.cumulants[..., genes] = found.z, found.cumulants
        return known
