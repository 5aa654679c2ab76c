"""Validation signs from treated and control cells matched in units, number and depth.

A draw pairs as many units, and within them as many cells, as both sides have. Cells pair in
order of depth, and the deeper one's counts are thinned to the other's total. The sign is that of
the summed differences of `(1 + count) ** (1 / 4)`. Swapping the two sides flips it, so it is a
fair coin for a gene that the perturbation leaves alone.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.kernels import in_threads, kernel

_TABULATED = 24  # Counts below this are thinned through a table.
_UNROLLED = 4  # Losses below this are found without a branch that the processor would misguess.
_ONE = 2**32  # Weights are whole numbers, so that equal sides tie in any order of adding.
_STEP = np.uint64(0x9E37_79B9_7F4A_7C15)


class Pairing(NamedTuple):
    """Validation cells, by unit and then depth, and the units that each comparison may use.

    Unit u holds the cells `unit_bounds[u]` to `unit_bounds[u + 1]`. A comparison is the first and
    stop of its treated units, then of its control units. Subexperiment s has the comparisons
    `comparison_bounds[s]` to `comparison_bounds[s + 1]`.
    """

    rows: np.ndarray
    depths: np.ndarray
    unit_bounds: np.ndarray
    comparisons: np.ndarray
    comparison_bounds: np.ndarray


def matched_votes(
    matrix: sparse.csr_array,
    pairing: Pairing,
    subexperiments: np.ndarray,
    gene_ids: np.ndarray,
    *,
    draws: int,
    counts: bool,
    seed: int,
    threads: int | None = None,
) -> np.ndarray:
    """Return each subexperiment's mean sign per gene over `draws`, or NaN without comparisons.

    Values that are not `counts` are scaled instead of thinned. Random numbers follow from `seed`,
    the subexperiment and `gene_ids`, so the result is the same however the work is divided.
    """
    votes = np.full((len(subexperiments), matrix.shape[1]), np.nan, np.float32)
    root = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    # A pair's random number times an odd one is again uniform, and far cheaper than a new draw.
    gene_keys = pd.util.hash_array(gene_ids.astype(np.uint64)) | np.uint64(1)
    weights = np.array([_weight(float(count)) for count in range(_TABULATED)])

    def vote(row: int) -> None:
        number = subexperiments[row]
        first, stop = pairing.comparison_bounds[number : number + 2]
        if first < stop:
            key = root ^ np.uint64(int(number) << 40)
            pairs = _draw_pairs(pairing.unit_bounds, pairing.comparisons[first:stop], draws, key)
            source = (matrix.indptr, matrix.indices, matrix.data, pairing.rows, pairing.depths)
            _vote(*source, *pairs, gene_keys, weights, counts, ~key, votes[row])

    in_threads(vote, range(len(subexperiments)), threads)
    return votes


@kernel
def _mix(key: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: a random number for each key."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58_476D_1CE4_E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D0_49BB_1331_11EB)
    return key ^ (key >> np.uint64(31))


@kernel
def _uniform(bits: np.uint64) -> float:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel
def _weight(value: float) -> int:
    return int(math.copysign(math.sqrt(math.sqrt(1 + abs(value))) - 1, value) * _ONE)


@kernel
def _draw_pairs(
    unit_bounds: np.ndarray, comparisons: np.ndarray, draws: int, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """Return the treated and control cell of each pair in each draw, and the pairs per draw."""
    room, most_units = 0, 0
    for comparison in comparisons:
        room += unit_bounds[comparison[1]] - unit_bounds[comparison[0]]
        most_units = max(most_units, comparison[1] - comparison[0], comparison[3] - comparison[2])
    pairs, n_pairs = np.empty((draws, room, 2), np.int64), np.zeros(draws, np.int64)
    units, key = np.empty((2, most_units), np.int64), _mix(key)
    for draw in range(draws):
        for comparison in comparisons:
            n_units = min(comparison[1] - comparison[0], comparison[3] - comparison[2])
            for side in range(2):
                for taken in range(comparison[2 * side + 1] - comparison[2 * side]):
                    key += _STEP
                    place = int(_uniform(_mix(key)) * (taken + 1))  # Shuffle while filling.
                    units[side, taken] = units[side, place]
                    units[side, place] = comparison[2 * side] + taken
            for pair in range(n_units):
                one, other = units[0, pair], units[1, pair]
                size = min(
                    unit_bounds[one + 1] - unit_bounds[one],
                    unit_bounds[other + 1] - unit_bounds[other],
                )
                for side in range(2):
                    taken, stop = 0, unit_bounds[units[side, pair] + 1]
                    # Selection sampling keeps the cells in order of depth.
                    for cell in range(unit_bounds[units[side, pair]], stop):
                        key += _STEP
                        if _uniform(_mix(key)) * (stop - cell) < size - taken:
                            pairs[draw, n_pairs[draw] + taken, side] = cell
                            taken += 1
                n_pairs[draw] += size
    return pairs, n_pairs


@kernel
def _vote(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    depths: np.ndarray,
    pairs: np.ndarray,
    n_pairs: np.ndarray,
    gene_keys: np.ndarray,
    weights: np.ndarray,
    counts: bool,
    key: np.uint64,
    votes: np.ndarray,
) -> None:
    difference, signs = np.zeros(len(votes), np.int64), np.zeros(len(votes), np.int64)
    losses, key = np.ones((_TABULATED, _TABULATED + 1)), _mix(key)
    for draw in range(len(n_pairs)):
        for pair in range(n_pairs[draw]):
            kept = min(depths[pairs[draw, pair, 0]], depths[pairs[draw, pair, 1]])
            key += _STEP
            pair_key = _mix(key)
            for side in range(2):
                cell, sign = pairs[draw, pair, side], 1 - 2 * side
                total, row = depths[cell], rows[cell]
                entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
                if not counts:
                    for entry in entries:
                        difference[indices[entry]] += sign * _weight(data[entry] * (kept / total))
                elif total == kept:
                    for entry in entries:
                        count = np.uint32(data[entry])
                        weight = weights[count] if count < _TABULATED else _weight(float(count))
                        difference[np.uint32(indices[entry])] += sign * weight
                else:
                    _tabulate_losses(total, kept, losses)
                    for entry in entries:
                        column, count = np.uint32(indices[entry]), np.uint32(data[entry])
                        chance = _uniform(pair_key * gene_keys[column])
                        if count < _TABULATED:
                            lost = np.uint32(0)
                            for step in range(_UNROLLED):
                                lost += np.uint32(chance >= losses[count, step])
                            while chance >= losses[count, lost]:
                                lost += np.uint32(1)
                            weight = weights[np.uint32(count - lost)]
                        else:
                            weight = _weight(count - _loss(float(count), total, kept, chance))
                        difference[column] += sign * weight
        for gene in range(len(votes)):
            signs[gene] += (difference[gene] > 0) - (difference[gene] < 0)
            difference[gene] = 0
    for gene in range(len(votes)):
        votes[gene] = signs[gene] / len(n_pairs)


@kernel
def _tabulate_losses(total: float, kept: float, cdf: np.ndarray) -> None:
    """Fill `cdf[count, k]`: the chance that thinning a cell takes at most k of a gene's count.

    Where k reaches the count, `cdf` must already be one.
    """
    for count in range(1, min(_TABULATED, int(total) + 1)):
        scale, fewer = 1 / (total - count + 1), 0.0
        for lost in range(count):
            # At most k stay lost unless exactly k were, and this next molecule goes too.
            exactly, fewer = cdf[count - 1, lost] - fewer, cdf[count - 1, lost]
            cdf[count, lost] = fewer - exactly * (total - kept - lost) * scale


@kernel
def _loss(count: float, total: float, kept: float, chance: float) -> float:
    """Draw the hypergeometric loss of a large count, by inversion outwards from its mode."""
    removed = total - kept
    low = high = float(int((count + 1) * (removed + 1) / (total + 2)))
    log_mass = _log_choose(removed, low) + _log_choose(kept, count - low)
    at_low = at_high = math.exp(log_mass - _log_choose(total, count))
    chance -= at_low
    while chance >= 0 and at_low + at_high > 1e-18:
        at_high *= (count - high) * (removed - high) / ((high + 1) * (kept - count + high + 1))
        high, chance = high + (at_high > 0), chance - at_high
        if chance < 0:
            return high
        at_low *= low * (kept - count + low) / ((count - low + 1) * (removed - low + 1))
        low, chance = low - (at_low > 0), chance - at_low
    return low


@kernel
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
