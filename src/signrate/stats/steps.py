"""Sort runs by value. Equal values form one step, which is what gives exact midranks."""

from typing import NamedTuple

import numpy as np

from signrate.kernels import kernel
from signrate.stats.runs import CONTROL, Runs


class Steps(NamedTuple):
    """Runs by value. Step s holds runs `bounds[s]` to `bounds[s + 1]`, its controls first."""

    bounds: np.ndarray
    groups: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    genes: np.ndarray


def sort_runs(runs: Runs) -> tuple[Steps, int]:
    """Return the steps, leaving out stored zeros, and how many of them are negative.

    Sorting integers is several times faster than an argsort, so each run's number is packed
    into the low bits of its value.
    """
    size = len(runs.values)
    order, offsets = np.empty(size, np.int64), np.empty(size + 1, np.uint64)
    _pack(runs.values.view(np.int64), runs.groups, runs.lengths, size.bit_length(), order, offsets)
    order.sort()
    order &= (1 << size.bit_length()) - 1
    bounds, groups = np.empty(size + 1, np.int64), np.empty(size, np.int32)
    fields = (bounds, groups, np.empty(size, np.uint64), np.empty(size, np.uint64))
    count, n_negative = _fill_steps(order, runs.values, runs.groups, offsets, *fields)
    if count < 0:  # Some values differ only in the bits that were given up.
        order = order[np.argsort(runs.values[order], kind="stable")]
        count, n_negative = _fill_steps(order, runs.values, runs.groups, offsets, *fields)
    kept = [field[: bounds[count]] for field in fields[1:]]
    return Steps._make([bounds[: count + 1], *kept, runs.genes]), n_negative


@kernel
def _pack(
    bits: np.ndarray,
    groups: np.ndarray,
    lengths: np.ndarray,
    width: int,
    keys: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Make keys that order runs by value, then controls first, then by number."""
    offsets[0] = offset = np.uint64(0)
    for run in range(len(keys)):
        ordered = bits[run] ^ ((bits[run] >> 63) & (2**63 - 1))  # Negative floats run backwards.
        keys[run] = ((ordered >> width) & ~1 | (groups[run] != CONTROL)) << width | run
        offsets[run + 1] = offset = offset + lengths[run]


@kernel
def _fill_steps(
    order: np.ndarray,
    values: np.ndarray,
    run_groups: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> tuple[int, int]:
    """Return the number of steps and of negative ones, or -1 if `order` does not sort `values`."""
    n_steps, n_negative, placed, previous = 0, 0, 0, -np.inf
    for position in range(len(order)):
        run = np.uint64(order[position])
        value = values[run]
        if value < previous:
            return -1, 0
        if value != 0:
            bounds[n_steps], opens = placed, value != previous
            n_steps, n_negative = n_steps + opens, n_negative + (opens & (value < 0))
            groups[placed], starts[placed] = run_groups[run], offsets[run]
            stops[placed], placed, previous = offsets[run + np.uint64(1)], placed + 1, value
    bounds[n_steps] = placed
    return n_steps, n_negative
