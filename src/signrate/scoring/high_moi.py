"""The scorer for single cells that each hold many guides: `moi: high`."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.design.high_moi import HighMoiDesign
from signrate.design.layout import CONTROL
from signrate.io.pairs import match_pairs
from signrate.scoring.composition import LEAST_GENES
from signrate.scoring.counts import Counts
from signrate.scoring.depth_test import normal_scores
from signrate.scoring.guards import refuse_copied_cells
from signrate.scoring.guide_draws import Comparison, Draws, Sums, bins_of
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.sparse import split
from signrate.store.scores import Assay

_TILE_SUMS = 1 << 26  # About 1 GB.
_BORNE_OUT = 1.645  # The z that a target must keep without any one guide: a one-sided p of 0.05.


class HighMoiScorer(Scorer):
    """Compares the cells that hold a target's guides with other cells like them."""

    design_type = HighMoiDesign
    design: HighMoiDesign

    def prepare(self) -> None:
        usable = self.design.usable
        counts = Counts.check(self.screen, usable, self.settings, self.threads, self.survey)
        self.found, self.sizes, self.genes = counts.found, counts.sizes, counts.genes
        self.notes += counts.notes
        refuse_copied_cells(counts.layout, self.found)
        listed = self._listed_pairs()
        targets = None if listed is None else pd.Index(listed["target"].unique())
        self.design = self.design.with_cells(counts.layout, self.found.keys, targets)
        self.pairs = self._pairs(listed)
        self._of_tiles: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.assay = self._assay()

    def _listed_pairs(self) -> pd.DataFrame | None:
        """Read `pairs`, and keep only the genes that it lists."""
        if self.settings.pairs is None:
            return None
        genes = self.annotated_genes().assign(**{"input id": self.screen.var.index[self.genes]})
        pairs, warnings = match_pairs(self.settings.pairs, self.design.targets, genes)
        used, pairs["gene"] = np.unique(pairs["gene"], return_inverse=True)
        self.genes, self.warnings = self.genes.iloc[used], self.warnings + warnings
        return pairs

    def _pairs(self, listed: pd.DataFrame | None) -> np.ndarray:
        """Mark the genes to test for each target, and then for each decoy."""
        targets = self.design.targets
        tested = np.ones((len(targets) + len(self.design.decoy_names), len(self.genes)), bool)
        if listed is not None:
            listed = listed[listed["target"].isin(targets)]
            tested[: len(targets)] = False
            tested[targets.get_indexer(listed["target"]), listed["gene"]] = True
        return tested

    def _assay(self) -> Assay:
        design, split_by = self.design, self.design.split_by
        too_few = self.settings.normalize == "total" and len(self.screen.var) < LEAST_GENES
        obstacle = (
            "Among so few genes, a rise in one looks like a fall in the rest. Set `normalize` to "
            "the obs column of library sizes."
        )
        controls = design.found[design.found["control"]]
        facts = {
            "counts": True,
            "guides_per_cell": len(design.found) / len(design.usable.rows),
            "least_umis": self.screen.least_umis,
            "pairs_tested": int(self.pairs[: len(design.targets)].sum()),
            "input": {
                "rows": len(self.screen.obs),
                "perturbations": len(design.targets) + sum(map(len, design.lost.values())),
                "genes": len(self.screen.var),
            },
            "lost": design.lost,
            "lost_replicates": design.usable.lost("lost_replicates"),
            "controls": {
                "labels": list(controls["target"].unique()),
                "rows": controls["cell"].nunique(),
            },
            "completed": design.completed,
        }
        return Assay(
            test=None if too_few else "model",
            obstacle=obstacle if too_few else None,
            method="high_moi",
            split_by=split_by,
            facts=facts,
            row="cell",
            replicate=f"{split_by} set" if split_by else "replicate",
            effect="log2 fold change",
            level="counts per 10,000" if self.settings.normalize else "mean per cell",
            sampling_only=True,
        )

    @cached_property
    def _typical_size(self) -> float:
        return float(np.median(self.sizes[self.design.usable.rows.index]))

    @cached_property
    def _draws(self) -> Draws:
        design, n_cells = self.design, len(self.screen.obs)
        cells, strata = design.usable.rows.index, design.usable.rows["stratum"].to_numpy()
        weights = np.bincount(design.calls["cell"], minlength=n_cells).astype(float)
        depths = self.sizes if self.settings.normalize else self.found.totals
        bins = np.full(n_cells, -1)
        bins[cells] = bins_of(strata, depths[cells], weights[cells])
        calls = design.tested_calls.assign(replicate=design.layout.rows["replicate"].to_numpy())
        grouped = calls.groupby(["row", "guide", "replicate"])
        members = sparse.csr_array(
            (np.ones(len(calls), np.float32), (calls["cell"], grouped.ngroup())),
            (n_cells, grouped.ngroups),
        )
        groups = grouped.size().reset_index(name="cells")
        return Draws(bins, weights, self.sizes / self._typical_size, members, groups)

    def tiles(self, at_least: int = 1) -> list[Tile]:
        """Each tile reads the whole matrix, so there are no more than memory demands."""
        draws = self._draws
        per_row = np.bincount(draws.groups["row"])
        work = np.einsum("r,rg->g", per_row, self.pairs) + 5 * len(draws.cells_per_bin)
        return [Tile(np.arange(self.shape[1]), genes) for genes in split(work, _TILE_SUMS)]

    def score(self, tile: Tile) -> ScoredTile:
        genes = self.genes.to_numpy()[tile.genes]
        pairs = sparse.csr_array(self.pairs[:, tile.genes])
        comparison = Comparison(self._draws, self.screen.matrix, genes, pairs, self.threads)
        count, n_targets = self.shape[:2]
        z, effect = np.full((2, count, n_targets, len(genes)), np.nan, np.float32)
        # Sets of guides check one another, but replicates would repeat one guide's side effects.
        evidence = None if self.design.split_by else z.copy()
        error = np.full(z.shape[1:], np.nan, np.float32)
        most_guides = self._draws.groups["row"].value_counts().max()
        up, down = np.zeros((2, *error.shape), np.min_scalar_type(most_guides))
        decoys = np.empty((count, len(self.design.decoy_names), len(genes)), np.float32)
        for row in range(pairs.shape[0]):
            own, sums = comparison.genes_of(row), comparison.sums(row)
            by_replicate, by_guide = self._pooled(row, sums)
            scores = normal_scores(*by_replicate[:3])
            if row >= n_targets:
                decoys[:, row - n_targets] = scores
                continue
            z[:, row, own] = scores
            if evidence is not None:
                evidence[:, row, own] = self._borne_out(row, scores, by_guide)
            effect[:, row, own], error[row, own] = self._effects(row, by_replicate)
            up[row, own] = (by_guide.excess > 1e-9).sum(axis=0)
            down[row, own] = (by_guide.excess < -1e-9).sum(axis=0)
        self._of_tiles[tile.genes.start] = decoys, comparison.level
        no_tallies = pd.DataFrame(0, [], ["stratum", "perturbation", "claims", "confirmed"])
        return ScoredTile(z, no_tallies, evidence, effect, None, error, up, down)

    @cached_property
    def _used(self) -> np.ndarray:
        return np.isin(range(self.shape[0]), self.design.training + self.design.validating)

    @cached_property
    def _labels(self) -> np.ndarray:
        return self._draws.groups[["guide", "replicate", "cells"]].to_numpy()

    def _pooled(self, row: int, sums: Sums) -> tuple[Sums, Sums]:
        """Add up a row's groups by replicate, and those of the used replicates by guide."""
        guides, replicates, cells = self._labels[self._draws.of_row(row)].T
        in_replicate = replicates == np.arange(len(self._used))[:, None]
        of_guide = (guides == np.unique(guides)[:, None]) & self._used[replicates]
        by_replicate = in_replicate @ np.array(sums)
        by_replicate[:, in_replicate @ cells < 2] = np.nan
        by_replicate[:, by_replicate[1] < 1e-9] = np.nan  # The gene is never seen.
        return Sums(*by_replicate), Sums(*of_guide @ np.array(sums))

    def _borne_out(self, row: int, z: np.ndarray, by_guide: Sums) -> np.ndarray:
        """Scale down the scores that vanish without one guide, until they are no evidence."""
        if not self.design.has_several_guides[row]:
            return z
        used = z[self._used]
        combined = np.nansum(used, axis=0) / np.sqrt(np.isfinite(used).sum(axis=0).clip(1))
        without_each = normal_scores(*(own.sum(axis=0) - own for own in by_guide[:3]))
        is_lone = (without_each * np.sign(combined)).min(axis=0) < _BORNE_OUT
        return z / np.where(is_lone, np.maximum(np.abs(combined) / _BORNE_OUT, 1), 1)

    def _effects(self, row: int, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
        """Return each replicate's log2 fold change, and the standard error of their mean."""
        counts = self._draws.counts[self._draws.of_row(row)].sum(axis=0)
        share = min(counts @ (counts / self._draws.cells_per_bin) / counts.sum(), 0.9)
        # What is expected includes the target's own share of the cells.
        without = np.maximum(sums.expected - share * sums.observed, 0) / (1 - share)
        variance, expected = (
            np.nansum(own[self._used], axis=0) for own in (sums.level_variance, sums.expected)
        )
        error = np.sqrt(variance) / np.where(expected > 0, expected, np.nan) / (1 - share)
        return np.log2((sums.observed + 0.5) / (without + 0.5)), error / np.log(2)

    def _across_tiles(self, field: int) -> np.ndarray:
        """Join the decoys' scores or the genes' levels. A job that joins parts must score anew."""
        tiles = self.tiles()
        for tile in tiles:
            if tile.genes.start not in self._of_tiles:
                self.score(tile)
        return np.concatenate([self._of_tiles[tile.genes.start][field] for tile in tiles], axis=-1)

    def decoy_evidence(self) -> np.ndarray:
        return self._across_tiles(0)

    def control_level(self) -> np.ndarray:
        return self._across_tiles(1) * (1e4 / self._typical_size if self.settings.normalize else 1)

    def fingerprint(self) -> np.ndarray:
        return np.sort(self.found.totals)

    def _with_facts(self, assay: Assay) -> Assay:
        return assay

    def _decoy_labels(self) -> pd.DataFrame:
        return self.design.control_guides

    @cached_property
    def _places(self) -> tuple[pd.DataFrame, float]:
        """A target's controls are all the other cells of its stratum, which its sets share."""
        rows, cells = self.design.layout.rows, self.design.usable.rows
        sizes = cells.groupby("stratum")["stratum"].transform("size")
        places = rows.assign(cells=sizes[rows.index].to_numpy()).groupby(list(rows))["cells"]
        places = places.agg(rows="size", controls="first").drop(CONTROL, errors="ignore")
        places = places.reset_index()
        others = places["controls"] // (2 if self.design.split_by else 1) - places["rows"]
        return places.assign(controls=others.clip(1), depth_gap=np.nan), np.nan
