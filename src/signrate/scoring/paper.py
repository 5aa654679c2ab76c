"""The paper's scorer of single cells, for `validation: paper`: rank tests, and no hits."""

import numpy as np

from signrate.scoring.count_scorer import CountScorer
from signrate.scoring.counts import LoadedTile
from signrate.scoring.rank_test import rank_groups, rank_tile
from signrate.scoring.scorer import ScoredTile, Tile


class PaperScorer(CountScorer):
    """Mann-Whitney z-scores make the calls, and their signs check them."""

    def prepare(self) -> None:
        self.check_counts(split_by_values=False)
        self.assay = self.cell_assay({}, method="paper", effect="z", **self.test_without_model())

    def score(self, tile: Tile) -> ScoredTile:
        loaded = self.counts.load(tile, self.threads)
        z = np.zeros((self.shape[0], len(tile.perturbations), loaded.values.n_genes), np.float32)
        rank_tile(loaded, z, self.settings.tie_correct, self.threads)
        self.counts.blank_unmeasured(z, tile.genes)
        return ScoredTile(z, self.confirmations(loaded, z))

    def score_stratum(self, loaded: LoadedTile, groups: np.ndarray, count: int) -> np.ndarray:
        z = np.zeros((count, loaded.values.n_genes), np.float32)
        rank_groups(loaded, groups, z, tie_correct=False, threads=self.threads)
        return z
