"""Write a prepared h5ad piece by piece, under its final name only once it is whole."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import pandas as pd

from signrate.errors import InputError

_CHUNK = 1 << 18
_BLOCK_ROWS = 4096


class Store:
    """An h5ad being written, with a `scratch` folder beside it for unpacked files."""

    def __init__(self, file: h5py.File, scratch: Path) -> None:
        self.file = file
        self.scratch = scratch

    def write(self, key: str, value: Any) -> None:
        """Write one whole element."""
        import anndata

        # pandas 3 holds text in a type that anndata 0.12 writes only on request.
        with anndata.settings.override(allow_write_nullable_strings=True):
            anndata.io.write_elem(self.file, key, value)

    def write_rows(self, values: np.ndarray, rows: np.ndarray) -> None:
        """Write some rows of a dense matrix as `X`, without holding a second copy."""
        matrix = self.file.create_dataset("X", (len(rows), values.shape[1]), values.dtype)
        matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for start in range(0, len(rows), _BLOCK_ROWS):
            matrix[start : start + _BLOCK_ROWS] = values[rows[start : start + _BLOCK_ROWS]]

    def annotate(
        self, obs: pd.DataFrame, var: pd.DataFrame, facts: Mapping[str, int], *, published: bool
    ) -> None:
        """Write everything but the matrix. Text columns of `obs` become categories."""
        labels = obs.select_dtypes(exclude=["number", "bool"]).columns
        self.write("obs", obs.astype(dict.fromkeys(labels, "category")))
        self.write("var", var)
        counted = {name: int(value) for name, value in facts.items()}
        self.write("uns", {"facts": counted, "simulated": not published})


class CountRows:
    """The `X` of a store, as a CSR matrix that grows by appending."""

    def __init__(self, store: Store, dtype: type[np.integer]) -> None:
        self.group = store.file.create_group("X")
        self.indices, self.data = (
            self.group.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(_CHUNK,))
            for name, kind in [("indices", np.int32), ("data", dtype)]
        )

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


@contextmanager
def storing(output: Path) -> Iterator[Store]:
    """Open a store that becomes `output` on success, and leaves nothing on failure."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent, prefix=f".{output.stem}-") as folder:
        partial = Path(folder) / "partial.h5ad"
        with h5py.File(partial, "w", locking=False) as file:
            file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
            yield Store(file, Path(folder))
        partial.replace(output)
