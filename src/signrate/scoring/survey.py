"""One pass over a count matrix: check its values, and total its cells."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.io.screen import Screen
from signrate.kernels import in_threads, kernel
from signrate.labels import column_of
from signrate.sparse import share

_LARGEST_LOG_VALUE = 25


class Survey(NamedTuple):
    """Per cell its sum, largest value, stored entries and a signature that only a copy shares.

    Per gene its detections; and the range of the values, and whether all are whole.
    """

    totals: np.ndarray
    peaks: np.ndarray
    entries: np.ndarray
    signatures: np.ndarray
    detections: np.ndarray
    lowest: float
    highest: float
    whole: bool

    @property
    def counts(self) -> bool:
        return bool(self.whole and self.lowest >= 0)


def survey(
    screen: Screen, detect_among: np.ndarray | None, threads: int | None, *, sign: bool
) -> Survey:
    """Scan the matrix, counting each gene's detections in the rows `detect_among`, if any.

    Unless asked to `sign` the cells, it reads only their values, which is half of the matrix.
    """
    n_cells, n_genes = screen.matrix.shape
    totals, peaks = np.zeros((2, n_cells))
    entries, signatures = np.zeros((2, n_cells), np.int64)
    detections, counted = np.zeros(n_genes, np.int64), np.zeros(n_cells, bool)
    counted[[] if detect_among is None else detect_among] = True
    extremes = [(0.0, True)]
    for rows, genes, values in screen.matrix.blocks(threads):

        def scan(part: slice, rows: np.ndarray = rows, values: Any = values) -> tuple[Any, ...]:
            indptr, own = values.indptr[part.start : part.stop + 1], rows[part]
            (sums, largest), marks = np.zeros((2, len(own))), np.zeros(len(own), np.int64)
            found = np.zeros(values.shape[1], np.int64)
            outputs = (sums, largest, marks, found)
            extreme = _scan(indptr, values.indices, values.data, counted[own], sign, *outputs)
            totals[own] += sums
            signatures[own] += marks
            peaks[own] = np.maximum(peaks[own], largest)
            return found, extreme

        entries[rows] += np.diff(values.indptr)
        for found, extreme in in_threads(scan, share(np.diff(values.indptr), threads), threads):
            detections[genes] += found
            extremes.append(extreme)
    broken = ~np.isfinite(totals)
    if broken.any():
        raise InputError(
            f"{screen.name} holds NaN or infinite values, in the rows "
            f"{listing(screen.obs.index[broken])}."
        )
    lows, wholes = zip(*extremes, strict=True)
    per_cell = (totals, peaks, entries, signatures)
    return Survey(*per_cell, detections, min(lows), peaks.max(), all(wholes))


def library_sizes(screen: Screen, found: Survey, normalize: str | None) -> np.ndarray:
    """Return what to divide each cell by, refusing values that must not be divided."""
    if normalize is None:
        return np.ones(len(screen.obs))
    if found.lowest < 0 or (not found.whole and found.highest <= _LARGEST_LOG_VALUE):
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
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    counted: np.ndarray,
    sign: bool,
    sums: np.ndarray,
    peaks: np.ndarray,
    signatures: np.ndarray,
    detections: np.ndarray,
) -> tuple[float, bool]:
    lowest, whole = 0.0, True
    for row in range(len(sums)):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        # Integer arithmetic is exact in any order, so these loops are vectorised.
        total, peak, signature, counts = np.int64(0), np.int32(0), np.int64(0), True
        for entry in range(start, stop):
            count = np.int32(data[entry]) if 0 <= data[entry] < 2**31 else np.int32(-1)
            counts &= (count >= 0) & (count == data[entry])
            total, peak = total + count, max(peak, count)
        for entry in range(start, stop if sign else start):
            count = np.int32(data[entry]) if 0 <= data[entry] < 2**31 else np.int32(-1)
            signature += np.int32(indices[entry]) * np.int32(indices[entry] + count)
        sums[row], peaks[row], signatures[row] = total, peak, signature
        if not counts:
            exact, highest = 0.0, 0.0
            for entry in range(start, stop):
                value = float(data[entry])
                exact, lowest, highest = exact + value, min(lowest, value), max(highest, value)
                whole &= value == np.floor(value)
            sums[row], peaks[row] = exact, highest
        if counted[row]:
            for entry in range(start, stop):
                detections[np.uint32(indices[entry])] += data[entry] != 0
    return lowest, whole
