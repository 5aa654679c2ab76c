"""Draw single-cell counts and write them as text, fast enough for a billion entries.

Each molecule's gene is drawn from a table that lists genes in proportion to their expression. It is
kept with a chance proportional to the gene's fold change in that cell, so the work grows with the
molecules, not the genes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from signrate.kernels import kernel

_LARGEST_FOLD = 4
_TABLE_BITS = 20
# A molecule is kept if its log fold change exceeds one of these, drawn at random.
_CUTOFFS = np.log(_LARGEST_FOLD * (np.arange(1024) + 0.5) / 1024).astype(np.float32)
_NOISE_PATTERNS = 1 << 16
# Powers of two differ modulo 67, so this finds the position of a word's only set bit.
_BIT = np.zeros(67, np.int64)
_BIT[[pow(2, bit, 67) for bit in range(64)]] = np.arange(64)
_NEWLINE, _ZERO = b"\n0"
# Relative expression against rank, where rank 1 is the last gene that counts as expressed.
_RANKS = [8e-5, 8e-4, 8e-3, 0.08, 0.25, 0.5, 0.75, 1, 1.055, 1.3, 2, 5]
_LEVELS = [40, 6, 1.3, 0.3, 0.135, 0.06, 0.028, 0.0126, 0.0101, 3e-3, 3e-4, 1e-5]


def abundance(ranks: np.ndarray, expressed: int) -> np.ndarray:
    """Relative expression by rank, from 0, falling steeply beyond the `expressed` genes."""
    return np.exp(np.interp(np.log((ranks + 1) / expressed), np.log(_RANKS), np.log(_LEVELS)))


@dataclass(frozen=True)
class Expression:
    """How the genes of some cell types respond to some perturbations."""

    gene_tables: np.ndarray
    effects: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(
        cls, rng: np.random.Generator, levels: np.ndarray, effects: np.ndarray, *, noise: float
    ) -> "Expression":
        """Build from `levels` (cell types by genes) and log fold changes (perturbations by genes).

        `noise` is the standard deviation of the log fold changes that a batch of cells shares.
        """
        quantiles = (np.arange(1 << _TABLE_BITS) + 0.5) / (1 << _TABLE_BITS)
        gene_tables = [np.searchsorted(np.cumsum(row) / row.sum(), quantiles) for row in levels]
        patterns = rng.normal(0, noise, _NOISE_PATTERNS + levels.shape[1])
        return cls(
            np.array(gene_tables, np.uint32),
            np.ascontiguousarray(effects, np.float32),
            patterns.astype(np.float32),
        )

    def draw(
        self,
        rng: np.random.Generator,
        *,
        depth: np.ndarray,
        cell_type: np.ndarray,
        perturbation: np.ndarray,
        strength: np.ndarray,
        batch: np.ndarray,
    ) -> csr_array:
        """Draw a row of counts for each cell, with about `depth` molecules if unperturbed."""
        draws = (depth * _LARGEST_FOLD).astype(np.int64)
        genes = self.effects.shape[1]
        indices, data = np.empty((2, np.minimum(draws, genes).sum()), np.int32)
        indptr = np.zeros(len(draws) + 1, np.int32)
        plan = np.column_stack([draws, cell_type, perturbation, batch % _NOISE_PATTERNS])
        seeds = rng.integers(1 << 64, size=len(draws), dtype=np.uint64)
        model = (self.gene_tables, self.effects, self.noise)
        tallies = (np.zeros(genes, np.int32), np.zeros(genes // 64 + 1, np.uint64))
        _draw(model, plan, np.array(strength, np.float32), seeds, tallies, (indptr, indices, data))
        return csr_array((data[: indptr[-1]], indices[: indptr[-1]], indptr), (len(draws), genes))


@kernel
def _draw(
    model: tuple[np.ndarray, ...],
    plan: np.ndarray,
    strength: np.ndarray,
    seeds: np.ndarray,
    tallies: tuple[np.ndarray, ...],
    rows: tuple[np.ndarray, ...],
) -> None:
    (gene_tables, effects, noise), (counts, seen), (indptr, indices, data) = model, tallies, rows
    word = np.uint64
    size = 0
    for cell in range(len(plan)):
        table, effect = gene_tables[plan[cell, 1]], effects[plan[cell, 2]]
        shared, scale, state = noise[plan[cell, 3] :], strength[cell], seeds[cell]
        for _ in range(plan[cell, 0]):
            # Knuth's congruential generator, of which only the high bits are used.
            state = state * word(6364136223846793005) + word(1442695040888963407)
            gene = word(table[state >> word(64 - _TABLE_BITS)])
            cutoff = _CUTOFFS[(state >> word(34)) & word(1023)]
            kept = scale * effect[gene] + shared[gene] > cutoff
            counts[gene] += kept
            seen[gene >> word(6)] |= word(kept) << (gene & word(63))
        for index in range(len(seen)):
            while seen[index]:
                rest = seen[index] & (seen[index] - word(1))
                column = 64 * index + _BIT[(seen[index] - rest) % word(67)]
                indices[size], data[size] = column, counts[column]
                counts[column], seen[index] = 0, rest
                size += 1
        indptr[cell + 1] = size


def triplet_lines(counts: csr_array, separator: str, first_cell: int = 0) -> np.ndarray:
    """The bytes of one ``gene, cell, count`` line per entry, with indices from 1."""
    largest = (counts.shape[1], first_cell + counts.shape[0], counts.data.max(initial=0))
    text = np.empty(counts.nnz * sum(len(str(number)) + 1 for number in largest), np.uint8)
    arrays = (np.asarray(a, np.int32) for a in (counts.indptr, counts.indices, counts.data))
    return text[_format(*arrays, first_cell, ord(separator), text) :]


@kernel
def _put(text: np.ndarray, at: int, number: int, after: int) -> int:
    """Write a positive number and the byte after it backwards from `at`; return their start."""
    at -= 1
    text[np.uint64(at)] = after
    rest = np.uint64(number)
    while rest:
        at -= 1
        text[np.uint64(at)] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at


@kernel
def _format(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    first_cell: int,
    separator: int,
    text: np.ndarray,
) -> int:
    """Fill `text` from its end, since digits come lowest first; return where it starts."""
    at = len(text)
    for row in range(len(indptr) - 2, -1, -1):
        for entry in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
            at = _put(text, at, np.int64(data[entry]), np.int64(_NEWLINE))
            at = _put(text, at, first_cell + row + 1, separator)
            at = _put(text, at, indices[entry] + 1, separator)
    return at
