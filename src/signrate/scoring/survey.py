"""One pass over a count matrix: check its values, and total its cells."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.io.screen import Screen
from signrate.kernels import in_threads, kernel
from signrate.labels import column_of
from signrate.scoring.runs import GOLDEN_RATIO, Runs
from signrate.sparse import share

_LARGEST_LOG_VALUE = 25
_COUNTS_TO_IDENTIFY = 20
_TIE_BITS = np.uint64(16)


class Survey(NamedTuple):
    """What one pass over a matrix of cells finds.

    Attributes
    ----------
    totals, peaks, entries
        Each cell's sum, largest value and number of stored values.
    value_hashes, signatures, cores
        Hashes of each cell: of its values alone; of which gene has which; and of that without
        the counts of one.
    detections
        The number of cells in which each gene is not zero.
    lowest, whole
        The least value, or zero; and whether all values are whole numbers.
    """

    totals: np.ndarray
    peaks: np.ndarray
    entries: np.ndarray
    value_hashes: np.ndarray
    signatures: np.ndarray
    cores: np.ndarray
    detections: np.ndarray
    lowest: float
    whole: bool

    @property
    def counts(self) -> bool:
        return bool(self.whole and self.lowest >= 0)

    @property
    def identities(self) -> np.ndarray:
        """A number that copies of a cell share, even if a deep one has lost its rarest genes."""
        is_deep = self.totals - self.entries - self.peaks >= _COUNTS_TO_IDENTIFY
        return np.where(is_deep, self.cores, self.signatures + self.value_hashes)

    @property
    def keys(self) -> np.ndarray:
        """An order of the cells that is as good as random, but depends on no name or position.

        The order of the genes only breaks ties between cells that hold the very same numbers.
        """
        tie_breaks = pd.util.hash_array(self.signatures) >> (np.uint64(64) - _TIE_BITS)
        return pd.util.hash_array(self.value_hashes) << _TIE_BITS | tie_breaks


def survey(
    screen: Screen, held: Runs | None, detect_among: np.ndarray | None, threads: int | None
) -> Survey:
    """Scan the matrix, or its runs if they are `held`. Detections are counted in `detect_among`."""
    n_cells, n_genes = screen.matrix.shape
    totals, peaks = np.zeros((2, n_cells))
    entries, hashes = np.zeros(n_cells, np.int64), np.zeros((3, n_cells), np.uint64)
    detections, counted = np.zeros(n_genes, np.int64), np.zeros(n_cells, bool)
    counted[[] if detect_among is None else detect_among] = True

    def scan(
        rows: np.ndarray, genes: np.ndarray, values: Runs, part: slice
    ) -> tuple[np.ndarray, float, bool]:
        bounds, detected = values.bounds[part.start : part.stop + 1], np.zeros(len(genes), np.int64)
        found = (totals, peaks, entries, hashes, detected)
        low, is_whole = _scan(bounds, *values[1:4], rows[part], genes, counted, *found)
        return detected, low, is_whole

    lowest, whole = 0.0, True
    for rows, genes, values in _blocks(screen, held, threads):
        parts = share(np.diff(values.bounds), threads)
        scanned = in_threads(partial(scan, rows, genes, values), parts, threads)
        for detected, low, is_whole in scanned:
            detections[genes] += detected
            lowest, whole = min(lowest, low), whole and is_whole
    broken = ~np.isfinite(totals)
    if broken.any():
        raise InputError(
            f"{screen.name} holds NaN or infinite values, in the rows "
            f"{listing(screen.obs.index[broken])}."
        )
    return Survey(
        totals, peaks, entries, hashes[0], hashes[1], hashes[2], detections, lowest, whole
    )


def _blocks(
    screen: Screen, held: Runs | None, threads: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray, Runs]]:
    if held is not None:
        yield np.arange(len(screen.obs)), np.arange(held.n_genes), held
        return
    for rows, genes, values in screen.matrix.blocks(threads):
        yield rows, genes, Runs.of_entries(values)


def library_sizes(screen: Screen, found: Survey, normalize: str | None) -> np.ndarray:
    """Return what to divide each cell by, refusing values that must not be divided."""
    if normalize is None:
        return np.ones(len(screen.obs))
    if found.lowest < 0 or (not found.whole and found.peaks.max() <= _LARGEST_LOG_VALUE):
        kind = "negative values" if found.lowest < 0 else "small fractions, like log values"
        layers = f"Set `layer` to one that holds counts ({listing(screen.count_layers)}), or s"
        raise InputError(
            f"The matrix of {screen.name} holds {kind}, so it cannot be normalised as counts. "
            f"{layers if screen.count_layers else 'S'}et `normalize` to null (None) to rank "
            "the values as they are."
        )
    return found.totals if normalize == "total" else size_column(screen, normalize)


def size_column(screen: Screen, name: str) -> np.ndarray:
    """Return the library sizes that `normalize` names; 0 where one is missing."""
    given = column_of(screen.obs, name, "normalize", screen.name)
    sizes = pd.to_numeric(given.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    wrong = given.notna().to_numpy() & ~(np.isfinite(sizes) & (sizes >= 0))
    if wrong.any():
        raise InputError(
            f"`normalize` needs library sizes, but the column {name!r} of {screen.name} "
            f"holds {listing(given[wrong].unique(), limit=3)}."
        )
    return np.nan_to_num(sizes)


@kernel
def _scan(
    bounds: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray | None,
    genes: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    counted: np.ndarray,
    totals: np.ndarray,
    peaks: np.ndarray,
    entries: np.ndarray,
    hashes: np.ndarray,
    detections: np.ndarray,
) -> tuple[float, bool]:
    """Add to the facts of these `rows`. Return their lowest value, and whether all are whole."""
    lowest, whole = 0.0, True
    for cell, row in enumerate(rows):
        total, peak, is_counted = 0.0, peaks[row], counted[row]
        stored = value_hash = signature = core = np.uint64(0)
        for run in range(np.uint64(bounds[cell]), np.uint64(bounds[cell + 1])):
            value, which = np.float64(values[run]), np.uint32(0)
            if spans is None:
                start, stop = np.uint64(run), np.uint64(run) + np.uint64(1)
                which = np.uint32(columns[np.uint32(genes[run])] ** 2)
            else:  # Runs that are held have all the columns.
                start, stop = np.uint64(spans[run, 0]), np.uint64(spans[run, 1])
                for entry in range(start, stop):
                    which = np.uint32(which + np.uint32(genes[entry]) * np.uint32(genes[entry]))
            if is_counted and value != 0:
                for entry in range(start, stop):
                    detections[np.uint32(genes[entry])] += 1
            bits = np.float64(value).view(np.uint64)
            mixed = (bits ^ bits >> np.uint64(32)) * GOLDEN_RATIO
            mixed ^= mixed >> np.uint64(29)
            value_hash, signature = value_hash + mixed * (stop - start), signature + mixed * which
            core += mixed * which * np.uint64(value != 1)
            total, stored = total + value * (stop - start), stored + (stop - start)
            lowest, peak = min(lowest, value), max(peak, value)
            whole &= value == np.floor(value)
        totals[row], peaks[row], entries[row] = totals[row] + total, peak, entries[row] + stored
        hashes[0, row] += value_hash
        hashes[1, row] += signature
        hashes[2, row] += core
    return lowest, whole
