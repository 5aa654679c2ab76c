"""A checked matrix of cells, cut into tiles that fit in memory, and its rank test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.design.genes import choose_genes, needs_detections
from signrate.design.layout import CONTROL, Layout, with_controls, without_single_cells
from signrate.io.screen import Screen
from signrate.scoring.ranks import Runs, Stratum, rank_scores, read_runs
from signrate.scoring.scorer import Tile
from signrate.scoring.survey import Survey, library_sizes, survey
from signrate.settings import Settings
from signrate.sparse import split

TILE_ENTRIES = 1 << 27  # About 1 GB.
_STRETCH = 1.6


@dataclass(frozen=True)
class LoadedTile:
    """A tile's values. `cells` are those of the layout, with their `position` in `values`."""

    tile: Tile
    values: Runs
    sizes: np.ndarray
    cells: pd.DataFrame

    def rank(
        self, groups: np.ndarray, out: np.ndarray, *, tie_correct: bool, threads: int | None
    ) -> None:
        """Fill the zeroed `out` with z-scores. `groups` gives each cell's row, or `CONTROL`."""
        stratum, position = self.cells["stratum"].to_numpy(), self.cells["position"].to_numpy()
        order = np.argsort(stratum * (len(out) + 1) + groups, kind="stable")
        strata = []
        for members in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
            controls, treated = np.split(members, [np.searchsorted(groups[members], 0)])
            if len(treated):
                strata.append(Stratum(position[controls], position[treated], groups[treated]))
        rank_scores(self.values, self.sizes, strata, out, tie_correct=tie_correct, threads=threads)


@dataclass(frozen=True)
class Counts:
    """A screen's usable cells and genes, and what each row of its matrix is divided by."""

    screen: Screen
    layout: Layout
    genes: pd.Series
    sizes: np.ndarray
    found: Survey
    tie_correct: bool
    notes: list[str]

    @classmethod
    def check(
        cls,
        screen: Screen,
        layout: Layout,
        settings: Settings,
        threads: int | None,
        found: Survey | None = None,
        *,
        sign: bool = True,
    ) -> "Counts":
        """Scan the matrix, unless that was `found` already, and keep what can be tested."""
        genes = settings.genes
        among = np.arange(len(screen.obs)) if genes.among == "all" else layout.rows.index.to_numpy()
        # Labels that leave nothing to test should fail before the scan.
        without_single_cells(with_controls(layout))
        detect_among = among if needs_detections(genes) else None
        found = found or survey(screen, detect_among, threads, sign=sign)
        sizes = library_sizes(screen, found, settings.normalize)
        layout = layout.without(sizes[layout.rows.index] == 0, "no counts")
        chosen, notes = choose_genes(
            screen.var,
            screen.name,
            genes,
            found.detections,
            len(among),
            symbols=bool(settings.guide),
        )
        layout = without_single_cells(with_controls(layout))
        return cls(screen, layout, chosen, sizes, found, settings.tie_correct, notes)

    @property
    def room(self) -> np.ndarray:
        """The memory that each loaded cell takes, in entries of a sparse matrix."""
        entries = self.found.entries
        if not self.found.counts or self.screen.matrix.by_gene:
            return entries
        # Counts are held as runs, of which a cell has at most about the root of its total.
        return entries / 4 + 2 * np.minimum(entries, np.sqrt(self.found.totals))

    def tiles(self, at_least: int = 1, layers: int = 1) -> list[Tile]:
        """Cut by perturbation, stratum after stratum, and by gene where that is not enough.

        Each replicate's `layers` of results take room too.
        """
        everyone, n_genes = np.arange(len(self.layout.perturbations)), len(self.genes)
        entries, results = self.room, n_genes * (len(self.layout.replicates) + 1) * layers
        if at_least == 1 and entries.sum() + len(everyone) * results <= TILE_ENTRIES:
            return [Tile(everyone, slice(0, n_genes))]
        cells = self.layout.rows.assign(entries=entries[self.layout.rows.index])
        treated = cells[~self.layout.is_control]
        controls = cells[self.layout.is_control].groupby("stratum")["entries"].sum()
        own = treated.groupby("perturbation").agg({"stratum": "min", "entries": "sum"})
        own = own.sort_values("stratum", kind="stable")
        work = own["entries"].to_numpy() + results
        budget = min(TILE_ENTRIES, (work.sum() + controls.sum()) / at_least)
        # Tiles that share a stratum each read its controls, so they cannot be much smaller.
        reach = treated.drop_duplicates(["perturbation", "stratum"])
        shared = reach["stratum"].map(controls).groupby(reach["perturbation"]).sum().max()
        size = work.sum() + 1 if self.screen.matrix.by_gene else max(budget - shared, 0.75 * shared)
        batches, tiles = split(work, work.sum() / np.ceil(work.sum() / size)), []
        # Each cut by gene reads a batch's rows once more, so a batch may first grow somewhat.
        limit = budget * (_STRETCH if len(batches) > at_least else 1)
        for batch in batches:
            members = np.sort(own.index[batch])
            strata = reach.loc[reach["perturbation"].isin(members), "stratum"].unique()
            pieces = np.ceil((work[batch].sum() + controls[strata].sum()) / limit)
            tiles += [Tile(members, genes) for genes in split(np.ones(n_genes), n_genes / pieces)]
        return tiles

    def load(self, tile: Tile, threads: int | None) -> LoadedTile:
        """Read a tile's cells and their strata's controls; for no perturbation, all controls."""
        perturbation, stratum = self.layout.rows[["perturbation", "stratum"]].to_numpy().T
        treated = np.isin(perturbation, tile.perturbations)
        beside = np.isin(stratum, stratum[treated]) | (not treated.any())
        cells = self.layout.rows[treated | (self.layout.is_control & beside)]
        rows, genes = cells.index.to_numpy(), self.genes.to_numpy()[tile.genes]
        entries = self.found.entries[rows]
        values, positions = read_runs(self.screen.matrix, rows, genes, entries, threads)
        sizes = np.ones(len(values.bounds) - 1)
        sizes[positions] = self.sizes[rows]
        return LoadedTile(tile, values, sizes, cells.assign(position=positions))

    def rank(self, loaded: LoadedTile, z: np.ndarray, threads: int | None) -> None:
        """Fill the zeroed `z[replicate, perturbation, gene]` of a tile."""
        cells = loaded.cells
        groups = cells["replicate"].to_numpy() * z.shape[1] + loaded.tile.rows_of(cells)
        groups[cells["perturbation"] == CONTROL] = CONTROL
        flat = z.reshape(-1, z.shape[2])
        loaded.rank(groups, flat, tie_correct=self.tie_correct, threads=threads)
        self.blank_unmeasured(z, loaded.tile.genes)

    def blank_unmeasured(self, scores: np.ndarray, genes: slice) -> None:
        """Make scores missing where one of the replicate's files does not list the gene."""
        if (measured := self.screen.measured) is None:
            return
        for own, name in zip(scores, self.layout.replicates, strict=True):
            listed = measured[name] if name in measured else measured.all(axis=1)
            own[:, ~listed.to_numpy()[self.genes.to_numpy()[genes]]] = np.nan
