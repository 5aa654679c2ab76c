"""The scorer for an `interaction` or a `trend` in single cells."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from signrate.design.cells import CellDesign
from signrate.design.design import DecoyRows
from signrate.design.layout import CONTROL
from signrate.hits.caller import call_hits
from signrate.hits.evidence import Evidence
from signrate.scoring.cell_evidence import Noise, Test, effects, steps
from signrate.scoring.cells import CellScorer
from signrate.scoring.counts import LoadedTile
from signrate.scoring.doses import trend_axis, with_doses
from signrate.scoring.runs import Runs
from signrate.scoring.scorer import Tile
from signrate.scoring.slope_test import SlopeTest
from signrate.store.scores import Scores


class _ContrastDesign(CellDesign):
    @cached_property
    def decoys(self) -> DecoyRows:
        """Controls have no dose, so they cannot pose as a series of doses."""
        return self._no_decoys() if self.settings.trend else super().decoys


class CellContrastScorer(CellScorer):
    """In each replicate, tests the slope of a perturbation's effect on its group or dose."""

    design_type = _ContrastDesign

    def prepare(self) -> None:
        super().prepare()
        plain = "log2 fold change" if self.counts.found.counts else "effect"
        effect = f"{plain} {self._axis[1]}" if self.settings.trend else f"difference in {plain}"
        self.assay = replace(self.assay, effect=effect)

    @cached_property
    def _axis(self) -> tuple[np.ndarray, str]:
        """Each row's `x`, and the words for a slope on it. The first of two groups is at 1."""
        if self.settings.trend:
            return trend_axis(np.asarray(self.design.doses), self.settings.trend)
        return (np.asarray(self.design.sides) + 1) / 2, ""

    @cached_property
    def conditions(self) -> np.ndarray:
        x = np.where(self.layout.is_control, np.nan, self._axis[0])
        numbers = self.layout.rows.assign(x=x).groupby(["perturbation", "x"]).ngroup()
        return numbers.fillna(CONTROL).to_numpy(int)

    def load(self, tile: Tile) -> LoadedTile:
        loaded = super().load(tile)
        rows = self.layout.rows.index.get_indexer(loaded.cells.index)
        cells = loaded.cells.assign(x=self._axis[0][rows], condition=self.conditions[rows])
        return replace(loaded, cells=cells)

    def test(
        self, values: Runs, cells: pd.DataFrame, controls: pd.DataFrame, count: int, noise: Noise
    ) -> Test:
        return SlopeTest(values, cells, controls, count, counts=self.counts.found.counts)

    @cached_property
    def tallied_places(self) -> pd.DataFrame:
        """A stratum alone has no slope to confirm."""
        return self.layout.rows[:0]

    def guide_counts(self, values: Runs, cells: pd.DataFrame, count: int) -> dict[str, np.ndarray]:
        return {}

    def tested(self, scores: Scores) -> Scores:
        if self.settings.trend:
            by_dose = self._by_dose(scores.used)
            return with_doses(super().tested(scores), *by_dose)
        first, second = self._effects_by_group(scores.used)
        matrices = {"effect_first": first, "effect_second": second}
        return super().tested(replace(scores, matrices=matrices))

    def _effects_by_group(self, used: list[int]) -> np.ndarray:
        """Average each group's effects over the replicates that have both, by their cells."""
        sums, weights = np.zeros((2, *self.shape[1:]), np.float32), np.zeros(self.shape[1])
        counts = self.counts.found.counts
        for tile in self.tiles():
            loaded, count = self.load(tile), len(tile.perturbations)
            cells = loaded.cells.assign(row=tile.rows_of(loaded.cells))
            for _, own in cells[cells["replicate"].isin(used)].groupby("replicate"):
                treated = own["perturbation"] != CONTROL
                test = SlopeTest(loaded.values, own[treated], own[~treated], count, counts=counts)
                for rows in steps(count, loaded.values.n_genes):
                    found, observed, expected, _ = test.sums(rows)
                    n_cells = found[["n_cells"]].to_numpy()
                    effect = effects(observed, expected, n_cells, counts=counts)
                    # Each row has two conditions, of which the second group's comes first.
                    owners, both = (
                        tile.perturbations[found["row"][::2]],
                        n_cells[::2] + n_cells[1::2],
                    )
                    sums[:, owners, tile.genes] += both * np.array([effect[1::2], effect[::2]])
                    if tile.genes.start == 0:
                        weights[owners] += both[:, 0]
        with np.errstate(invalid="ignore"):
            return np.divide(sums, weights[:, None], out=sums)

    def _by_dose(self, used: list[int]) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
        """Test each dose against the controls, as a perturbation of its own would be."""
        treated = self.layout.rows.assign(dose=self.design.doses, condition=self.conditions)
        treated = treated[~self.layout.is_control]
        series = treated.groupby("condition")[["perturbation", "dose"]].first()
        shape = (self.shape[0], len(series), self.shape[2])
        z, effect = np.empty((2, *shape), np.float32)
        error = np.empty(shape[1:], np.float32)
        for tile in self.tiles():
            loaded, rows = (
                self.load(tile),
                series.index[series["perturbation"].isin(tile.perturbations)],
            )
            cells = loaded.cells.assign(row=rows.get_indexer(loaded.cells["condition"]))
            found = self.score_rows(replace(loaded, cells=cells), len(rows), super().test)
            z[:, rows, tile.genes], effect[:, rows, tile.genes] = found.z, found.effect
            error[rows, tile.genes] = found.error()

        z, effect = z[used], effect[used]
        hits = call_hits(Evidence(list(z), z[:, :0], self.assay.test == "model"), self.threads)
        sizes = pd.crosstab(treated["replicate"], treated["condition"]).reindex(used, fill_value=0)
        weights = np.where(np.isnan(z), 0, sizes.to_numpy(np.float32)[..., None])
        present = (weights > 0).sum(axis=0, dtype=np.float32)
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = np.nansum(weights * effect, axis=0) / weights.sum(axis=0)
            between = np.nansum((effect - mean) ** 2, axis=0) / (present * (present - 1))
        error = np.fmax(error, np.sqrt(np.where(present > 1, between, np.nan)))
        return series, mean, error, hits.q_value[:]
