"""A checked matrix of cells, cut into tiles that fit in memory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.design.genes import choose_genes, needs_detections
from signrate.design.layout import Layout
from signrate.errors import InputError, listing
from signrate.io.matrix import is_whole
from signrate.io.screen import Screen
from signrate.kernels import in_threads
from signrate.scoring.runs import Runs, hold_runs, read_runs
from signrate.scoring.scorer import Tile
from signrate.scoring.survey import Survey, library_sizes, survey
from signrate.settings import Settings
from signrate.sparse import split

_TILE_ENTRIES = 1 << 27  # About 1 GB.
_STRETCH = 1.6
_SUMS_IN_CACHE = 1 << 16


@dataclass(frozen=True)
class LoadedTile:
    """A tile's values. `cells` are those of the layout, with their `position` in `values`."""

    tile: Tile
    values: Runs
    cells: pd.DataFrame


@dataclass(frozen=True)
class Counts:
    """A screen's usable cells and genes, and what each row of its matrix is divided by.

    `held` is the whole matrix, if it fitted in memory when it was checked.
    """

    screen: Screen
    layout: Layout
    genes: pd.Series
    sizes: np.ndarray
    found: Survey
    held: Runs | None
    notes: list[str]

    @classmethod
    def check(
        cls,
        screen: Screen,
        layout: Layout,
        settings: Settings,
        threads: int | None,
        remembered: dict[str, np.ndarray],
    ) -> "Counts":
        """Scan the matrix, unless its survey is `remembered`. Skip cells that have no counts."""
        genes, held = settings.genes, None
        among = np.arange(len(screen.obs)) if genes.among == "all" else layout.rows.index.to_numpy()
        is_high_moi = settings.moi == "high"
        if not remembered:
            held = None if is_high_moi else hold_runs(screen.matrix, threads)
            found = survey(screen, held, among if needs_detections(genes) else None, threads)
            remembered |= {name: np.asarray(value) for name, value in found._asdict().items()}
        found = Survey._make(remembered[name] for name in Survey._fields)
        if is_high_moi and not found.counts:
            layers = f" ({listing(screen.count_layers)})" if screen.count_layers else ""
            raise InputError(
                f"`moi: high` needs whole counts, but {screen.name} holds other values. Set "
                f"`layer` to the counts{layers}."
            )
        sizes = library_sizes(screen, found, settings.normalize)
        layout = layout.without(sizes[layout.rows.index] == 0, "no counts")
        symbols = bool(settings.guide) or is_high_moi
        chosen, notes = choose_genes(
            screen.var, screen.name, genes, found.detections, len(among), symbols=symbols
        )
        return cls(screen, layout, chosen, sizes, found, held, notes)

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
        if at_least == 1 and entries.sum() + len(everyone) * results <= _TILE_ENTRIES:
            return [Tile(everyone, slice(0, n_genes))]
        cells = self.layout.rows.assign(entries=entries[self.layout.rows.index])
        treated = cells[~self.layout.is_control]
        controls = cells[self.layout.is_control].groupby("stratum")["entries"].sum()
        own = treated.groupby("perturbation").agg({"stratum": "min", "entries": "sum"})
        own = own.sort_values("stratum", kind="stable")
        work = own["entries"].to_numpy() + results
        budget = min(_TILE_ENTRIES, (work.sum() + controls.sum()) / at_least)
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

    def control_tiles(self) -> list[Tile]:
        """Cut the controls of all strata by gene."""
        n_genes, entries = (
            len(self.genes),
            self.room[self.layout.rows.index][self.layout.is_control],
        )
        pieces = np.ceil((entries.sum() + 1) / _TILE_ENTRIES)
        return [
            Tile(np.zeros(0, int), genes) for genes in split(np.ones(n_genes), n_genes / pieces)
        ]

    def load(self, tile: Tile, threads: int | None) -> LoadedTile:
        """Read a tile's cells and their strata's controls; for no perturbation, all controls."""
        perturbation, stratum = self.layout.rows[["perturbation", "stratum"]].to_numpy().T
        treated = np.isin(perturbation, tile.perturbations)
        beside = np.isin(stratum, stratum[treated]) | (not treated.any())
        cells = self.layout.rows[treated | (self.layout.is_control & beside)]
        rows = cells.index.to_numpy()
        values, positions = self.read(rows, self.genes.to_numpy()[tile.genes], threads)
        return LoadedTile(tile, values, cells.assign(position=positions, size=self.sizes[rows]))

    def sums(
        self,
        rows: np.ndarray,
        groups: np.ndarray,
        count: int,
        genes: np.ndarray,
        threads: int | None,
    ) -> np.ndarray:
        """Add up the ascending `rows` by their `groups`, for any of the matrix's `genes`."""
        sums = np.zeros((count, len(genes)))
        # Held counts are summed where they lie, in all genes, which is quicker than picking some.
        is_held = self.held is not None
        stored = np.arange(len(self.screen.var)) if is_held else genes
        entries = np.minimum(self.found.entries[rows], 0 if is_held else len(genes))

        def add(some: slice) -> None:
            own = order[bounds[some.start] : bounds[some.stop]]
            found = values.sums(positions[own], own_groups[own] - some.start, len(sums[some]))
            sums[some] += found[:, genes] if is_held else found

        for part in split(entries, _TILE_ENTRIES / 4):
            values, positions = self.read(rows[part], stored, threads)
            own_groups = groups[part]
            order = np.argsort(own_groups, kind="stable")
            bounds = np.searchsorted(own_groups[order], np.arange(count + 1))
            in_threads(add, split(np.full(count, len(stored)), _SUMS_IN_CACHE), threads)
        return sums

    def read(
        self, rows: np.ndarray, genes: np.ndarray, threads: int | None
    ) -> tuple[Runs, np.ndarray]:
        """Return the runs of any `genes` in the ascending `rows`, and where those are in them."""
        if self.held is None:
            return read_runs(self.screen.matrix, rows, genes, self.found.entries[rows], threads)
        if is_whole(genes, self.held.n_genes):
            return self.held, rows
        return self.held.select(rows, genes, threads), np.arange(len(rows))

    def blank_unmeasured(self, scores: np.ndarray, genes: slice) -> None:
        """Make scores missing where one of the replicate's files does not list the gene."""
        if (measured := self.screen.measured) is None:
            return
        for own, name in zip(scores, self.layout.replicates, strict=True):
            listed = measured[name] if name in measured else measured.all(axis=1)
            own[:, ~listed.to_numpy()[self.genes.to_numpy()[genes]]] = np.nan
