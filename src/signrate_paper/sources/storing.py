"""Write a prepared source's matrix and labels into its h5ad."""

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
import pandas as pd

from signrate.errors import InputError
from signrate.io.h5ad_writer import Writer

_CHUNK = 1 << 18
_BLOCK_ROWS = 4096


def write_rows(store: Writer, values: np.ndarray, rows: np.ndarray) -> None:
    """Write some rows of a dense matrix as `X`, without holding a second copy."""
    matrix = store.dense("X", (len(rows), values.shape[1]), values.dtype)
    for start in range(0, len(rows), _BLOCK_ROWS):
        matrix[start : start + _BLOCK_ROWS] = values[rows[start : start + _BLOCK_ROWS]]


def annotate(
    store: Writer,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    facts: Mapping[str, int],
    *,
    published: bool,
) -> None:
    """Write all of a prepared source but its matrix. Text columns become categories."""
    labels = obs.select_dtypes(exclude=["number", "bool"]).columns
    store.write("obs", obs.astype(dict.fromkeys(labels, "category")))
    store.write("var", var)
    counted = {name: int(value) for name, value in facts.items()}
    store.write("uns", {"facts": counted, "simulated": not published})


class CountRows:
    """The file's `X`, as a CSR matrix that grows by appending."""

    def __init__(self, writer: Writer, dtype: Any) -> None:
        self.group = writer.file.create_group("X")
        self.indices, self.data = self._growing("indices", np.int32), self._growing("data", dtype)

    def _growing(self, name: str, dtype: Any) -> h5py.Dataset:
        return self.group.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(_CHUNK,))

    def append(self, indices: np.ndarray, data: np.ndarray) -> None:
        """Add entries, in order of row and then column. They may end inside a row."""
        start = len(self.data)
        for dataset, values in [(self.indices, indices), (self.data, data)]:
            dataset.resize((start + len(values),))
            dataset[start:] = values

    def finish(self, row_sizes: np.ndarray, genes: int) -> None:
        """Record how many of the entries belong to each row."""
        self.group["indptr"] = np.concatenate([[0], np.cumsum(row_sizes, dtype=np.int64)])
        self.group.attrs["shape"] = (len(row_sizes), genes)
        self.group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})


def whole_counts(name: object, values: np.ndarray) -> np.ndarray:
    """Return `values` as int32, refusing anything that is not a count."""
    with np.errstate(invalid="ignore"):
        counts = values.astype(np.int32)
    if (wrong := (counts != values) | (counts < 0)).any():
        raise InputError(f"{name} holds {values[wrong][0]}, which is not a count.")
    return counts
