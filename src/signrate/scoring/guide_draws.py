"""Compare the cells that hold a guide with a random draw of all calls.

A cell with twice the guides is twice as likely to hold any one of them. So a guide that does
nothing has a sample of the cells, weighted by their numbers of guides, whatever else differs in
such cells. Within bins of alike cells, the moments of that sample are known for every gene.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.io.matrix import Matrix, places_of
from signrate.kernels import kernel

_DEPTH_BINS, _GUIDE_BINS = 10, 4
_CELLS_PER_BIN, _MOST_BINS = 100, 400
# An effect is kept out of the others' baseline from this z, and this share of the gene's largest.
_CLEAR, _SHARE_OF_LARGEST = 4.0, 0.25


def bins_of(strata: np.ndarray, depths: np.ndarray, guides: np.ndarray) -> np.ndarray:
    """Cut each stratum's cells by depth, and then by their number of guides. Ties stay together."""
    bins, least = strata, max(_CELLS_PER_BIN, len(strata) / _MOST_BINS)
    for values, most in ((depths, _DEPTH_BINS), (guides, _GUIDE_BINS)):
        below = pd.Series(values).groupby(bins).rank(method="min").to_numpy() - 1
        sizes = np.bincount(bins)[bins]
        parts = below * np.clip(sizes // least, 1, most) // sizes
        bins = np.unique(bins * most + parts.astype(int), return_inverse=True)[1]
    return bins


class Sums(NamedTuple):
    """For each of some groups of cells and genes, what was seen and what chance would give.

    The first three are of log(1 + level), which is tested; the others of the level itself.
    """

    excess: np.ndarray
    variance: np.ndarray
    third: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    level_variance: np.ndarray


@dataclass(frozen=True, eq=False)
class Draws:
    """Groups of cells, each those of one guide in one replicate or set.

    Attributes
    ----------
    bins, weights, sizes
        For every row of the matrix: its bin, or -1; its number of calls; and its relative depth.
    members
        ``members[cell, group]`` is 1 where a cell belongs.
    groups
        Each group's `row` (a target or decoy, ascending), `guide`, `replicate` and `cells`.
    """

    bins: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    members: sparse.csr_array
    groups: pd.DataFrame

    @cached_property
    def _in_bin(self) -> sparse.csr_array:
        cells = np.flatnonzero(self.bins >= 0)
        shape = (self.bins.max() + 1, len(self.bins))
        return sparse.csr_array((np.ones(len(cells)), (self.bins[cells], cells)), shape)

    @cached_property
    def cells_per_bin(self) -> np.ndarray:
        return self._in_bin.sum(axis=1)

    @cached_property
    def calls_per_bin(self) -> np.ndarray:
        return self._in_bin @ self.weights

    @cached_property
    def counts(self) -> np.ndarray:
        """Each group's cells in each bin."""
        return (self._in_bin @ self.members).T.toarray(order="C")

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.r_[0, np.bincount(self.groups["row"]).cumsum()]

    def of_row(self, row: int) -> slice:
        """Return the groups of a target or decoy."""
        return slice(self._bounds[row], self._bounds[row + 1])


class Comparison:
    """One pass over the matrix, for its columns `genes`; `pairs[row, gene]` marks what to test."""

    def __init__(
        self,
        draws: Draws,
        matrix: Matrix,
        genes: np.ndarray,
        pairs: sparse.csr_array,
        threads: int | None,
    ) -> None:
        self.draws, self.pairs = draws, pairs
        rows, members = draws.groups["row"].to_numpy(), draws.members
        firsts = pairs.indptr[rows]
        self._starts = np.r_[0, np.cumsum(pairs.indptr[rows + 1] - firsts)]
        self._sums = np.zeros((self._starts[-1], 2))
        powers = np.zeros((len(draws.cells_per_bin), len(genes), 5))
        places = places_of(genes, matrix.shape[1])
        for cells, columns, values in matrix.blocks(threads):
            order = np.argsort(draws.bins[cells])  # A bin's sums then stay in the cache.
            _add_cells(
                (cells, order, values.indptr, values.indices, values.data, places[columns]),
                (draws.bins, draws.weights, draws.sizes, members.indptr, members.indices),
                (firsts, pairs.indices, self._starts),
                self._sums,
                powers,
            )
        powers /= draws.calls_per_bin[:, None, None]
        mean, square, cube, level, level_square = np.moveaxis(powers, 2, 0)
        third = cube - 3 * mean * square + 2 * mean**3
        self._moments = np.array([mean, square - mean**2, third, level, level_square - level**2])
        self.level = draws.calls_per_bin @ level / draws.calls_per_bin.sum()
        self._moments[0] -= self._pull_of_clear_effects()

    def genes_of(self, row: int) -> np.ndarray:
        return self.pairs.indices[self.pairs.indptr[row] : self.pairs.indptr[row + 1]]

    def sums(self, row: int) -> Sums:
        """Compare each group of a target or decoy on its genes."""
        groups, genes = self.draws.of_row(row), self.genes_of(row)
        counts, cells = self.draws.counts[groups], self.draws.cells_per_bin
        own = self._sums[self._starts[groups.start] : self._starts[groups.stop]]
        logs, levels = own.T.reshape(2, len(counts), len(genes))
        is_whole = len(genes) == self.pairs.shape[1]
        moments = self._moments if is_whole else self._moments[:, :, genes]
        mean, variance, third, level, level_variance = moments
        # Cells are drawn without replacement.
        spread = counts * (cells - counts) / np.maximum(cells - 1, 1)
        return Sums(
            excess=logs - counts @ mean,
            variance=spread @ variance,
            third=(spread * (1 - 2 * counts / cells)) @ third,
            observed=levels,
            expected=counts @ level,
            level_variance=spread @ level_variance,
        )

    def _pull_of_clear_effects(self) -> np.ndarray:
        """Return how far guides with clear effects move each bin's mean of each gene.

        A cell's place for a guide is taken from some other guide. So in a small library, one that
        lowers a gene would make all the others seem to raise it.
        """
        draws, found = self.draws, []
        for row in range(self.pairs.shape[0]):
            sums = self.sums(row)
            z = np.abs(sums.excess) / np.sqrt(np.maximum(sums.variance, 1e-9))
            groups, genes = clear = np.nonzero(z >= _CLEAR)
            place = draws.of_row(row).start + groups, self.genes_of(row)[genes]
            found.append((*place, z[clear], sums.excess[clear]))
        groups, genes, z, excess = map(np.concatenate, zip(*found, strict=True))
        is_large = z >= _SHARE_OF_LARGEST * pd.Series(z).groupby(genes).transform("max").to_numpy()
        shape = (len(draws.groups), self.pairs.shape[1])
        moved, taken = (
            draws.counts.T @ sparse.csr_array((values * is_large, (groups, genes)), shape)
            for values in (excess / draws.counts.sum(axis=1)[groups], 1.0)
        )
        calls = draws.calls_per_bin[:, None]
        return moved / np.maximum(calls - taken, calls / 2)


@kernel
def _add_cells(
    block: tuple[np.ndarray, ...],
    draws: tuple[np.ndarray, ...],
    pairs: tuple[np.ndarray, ...],
    sums: np.ndarray,
    powers: np.ndarray,
) -> None:
    """Add each cell to its bin's weighted `powers`, and to the `sums` of its groups' pairs."""
    cells, order, indptr, indices, data, places = block
    bins, weights, sizes, group_bounds, groups = draws
    firsts, listed, starts = pairs
    n_genes = powers.shape[1]
    own, seen = np.zeros((n_genes, 2)), np.empty(n_genes, np.int32)
    for line in order:
        cell, n_seen = cells[line], 0
        if bins[cell] < 0:
            continue
        of_bin, weight, scale = powers[bins[cell]], weights[cell], 1 / sizes[cell]
        log_of_one = np.log1p(scale)
        for entry in range(indptr[line], indptr[line + 1]):
            gene = places[indices[entry]]
            if gene < 0:
                continue
            level = data[entry] * scale
            log = log_of_one if data[entry] == 1 else np.log1p(level)
            own[gene, 0], own[gene, 1], seen[n_seen] = log, level, gene
            n_seen += 1
            for power, value in enumerate((log, log * log, log * log * log, level, level * level)):
                of_bin[gene, power] += weight * value
        for group in groups[group_bounds[cell] : group_bounds[cell + 1]]:
            start, count = starts[group], starts[group + 1] - starts[group]
            # With every gene to test, those that the cell expresses are fewer.
            for place in range(n_seen if count == n_genes else count):
                gene = seen[place] if count == n_genes else listed[firsts[group] + place]
                slot = start + (gene if count == n_genes else place)
                sums[slot, 0] += own[gene, 0]
                sums[slot, 1] += own[gene, 1]
        for gene in seen[:n_seen]:
            own[gene, 0] = own[gene, 1] = 0
