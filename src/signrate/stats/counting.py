"""Count discoveries and agreements per block at every threshold, in one pass and with no sort.

The bits of a float's magnitude, read as an integer, keep its order. Their leading part indexes
a table that gives, nearly always outright, how many thresholds a score passes.
"""

from dataclasses import dataclass

import numpy as np

from signrate.kernels import in_threads, kernel

_TABLE_BITS = 16
_SCORES_PER_TASK = 1 << 20


@dataclass(frozen=True, eq=False)
class Counts:
    """Counts with a row per threshold and a column per block, and their totals by threshold."""

    block_discoveries: np.ndarray
    block_agreements: np.ndarray
    discoveries: np.ndarray
    agreements: np.ndarray
    missing: np.ndarray


def block_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows sorted by block, and where each block starts and the last one ends."""
    return np.argsort(codes, kind="stable"), np.append(0, np.cumsum(np.bincount(codes)))


def count_blocks(
    train: np.ndarray,
    validation: np.ndarray,
    codes: np.ndarray,
    thresholds: np.ndarray,
    *,
    averaged: bool,
    ties: float = 0.5,
    threads: int | None = None,
) -> Counts:
    """Count the scores with ``abs(train) >= threshold``, and their agreement with `validation`.

    `codes` numbers each row's block. If `averaged`, validation values are mean signs; otherwise
    only their signs matter. Thresholds are rounded to the precision of `train`.
    """
    integer = np.dtype(f"i{train.itemsize}")
    bits = _read_only(train, len(codes)).view(integer)
    validation = _read_only(validation, len(codes))
    strictest_last = np.argsort(thresholds, kind="stable")
    with np.errstate(over="ignore"):
        cuts = np.abs(np.append(thresholds[strictest_last], np.inf)).astype(train.dtype)
    # Zeros lie below the first edge. NaNs lie past the last but one, which is just above inf.
    edges = np.append(np.maximum(cuts.view(integer), 1), np.iinfo(integer).max).astype(np.int64)
    edges[-2] += 1
    shift = max(int(edges[-3] - edges[0]).bit_length() - _TABLE_BITS, 0)
    slots = np.arange((edges[0] >> shift) - 1, (edges[-3] >> shift) + 1)
    table = np.searchsorted(edges, slots << shift, side="right").astype(np.int32)

    rows, starts = block_rows(codes)
    n_blocks = len(starts) - 1
    largest = np.diff(starts).max() * bits.shape[1]
    # Four bytes hold counts and half-counts exactly for all but enormous blocks.
    width = 4 if largest < 2**23 else 8
    discoveries = np.empty((len(thresholds), n_blocks), f"i{width}")
    agreements = np.empty((len(thresholds), n_blocks), f"f{width}")

    def count(span: tuple[int, int]) -> np.ndarray:
        totals, bins = np.zeros((len(thresholds), 3)), np.zeros((len(edges), 3))
        _count(
            bits, validation, rows, starts, *span, edges, table, slots[0], shift,
            averaged, float(ties), strictest_last, bins, discoveries, agreements, totals,
        )  # fmt: skip
        return totals

    step = max(n_blocks * _SCORES_PER_TASK // train.size, 1)
    spans = [(first, min(first + step, n_blocks)) for first in range(0, n_blocks, step)]
    found, agreed, missing = np.sum(in_threads(count, spans, threads), axis=0).T
    return Counts(discoveries, agreements, found.astype(int), agreed, missing.astype(int))


def _read_only(values: np.ndarray, n_rows: int) -> np.ndarray:
    """Give every input one layout, so that the kernel is compiled once per precision."""
    view = np.ascontiguousarray(values).reshape(n_rows, -1)
    view.flags.writeable = False
    return view


@kernel
def _count(
    bits: np.ndarray,
    validation: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    first_block: int,
    end_block: int,
    edges: np.ndarray,
    table: np.ndarray,
    first_slot: int,
    shift: int,
    averaged: bool,
    ties: float,
    strictest_last: np.ndarray,
    bins: np.ndarray,
    discoveries: np.ndarray,
    agreements: np.ndarray,
    totals: np.ndarray,
) -> None:
    without_sign, last_slot = edges[-1], len(table) - 1
    for block in range(first_block, end_block):
        for position in range(starts[block], starts[block + 1]):
            row = rows[position]
            for gene in range(bits.shape[1]):
                magnitude = bits[row, gene] & without_sign
                slot = (magnitude >> shift) - first_slot
                slot = 0 if slot < 0 else slot
                passed = table[np.uint64(last_slot if slot > last_slot else slot)]
                while magnitude >= edges[np.uint64(passed)] and passed < len(edges) - 1:
                    passed += 1
                at = np.uint64(passed)
                value = validation[row, gene]
                bins[at, 0] += 1
                if value != value:
                    bins[at, 2] += 1
                    continue
                vote = value if averaged else (value > 0) - (value < 0)
                score = 0.5 + vote * (0.5 - (bits[row, gene] < 0))
                bins[at, 1] += ties if value == 0 else score
        found = agreed = missing = 0.0
        for level in range(len(strictest_last), 0, -1):
            found += bins[level, 0]
            agreed += bins[level, 1]
            missing += bins[level, 2]
            bins[level, 0] = bins[level, 1] = bins[level, 2] = 0
            threshold = strictest_last[level - 1]
            discoveries[threshold, block] = found
            agreements[threshold, block] = agreed
            totals[threshold, 0] += found
            totals[threshold, 1] += agreed
            totals[threshold, 2] += missing
