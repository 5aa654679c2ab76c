"""Read the R files that the example data sets are published in, and write them as h5ad."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.errors import InputError


def read_r(path: Path) -> Any:
    """Return the object in an .rds file, or the one that an .rda file is named after."""
    import rdata

    with warnings.catch_warnings():
        # Classes that rdata does not know come back as their slots, which is all that is needed.
        warnings.filterwarnings("ignore", "Missing constructor|Unknown")
        try:
            return (
                rdata.read_rds(path) if path.suffix == ".rds" else rdata.read_rda(path)[path.stem]
            )
        except (KeyError, NotImplementedError, OSError, EOFError, ValueError) as error:
            raise InputError(f"{path}: this is not the expected R file: {error!r}") from None


def cell_counts(matrix: Any) -> sparse.csr_matrix:
    """Turn a genes x cells dgCMatrix or dgTMatrix into int32 counts of cells x genes."""
    counts, shape = matrix.x.astype(np.int32), tuple(matrix.Dim[::-1])
    if hasattr(matrix, "p"):
        return sparse.csr_matrix((counts, matrix.i, matrix.p), shape)
    return sparse.csr_matrix((counts, (matrix.j, matrix.i)), shape)


def labels(values: Any) -> pd.Categorical:
    """Turn R text or a factor into categories, in alphabetical order and all in use."""
    return pd.Categorical(np.asarray(values, dtype=str).tolist())


def cell_names(count: int) -> list[str]:
    """Number the cells from 1, for sources whose barcodes are absent or repeat."""
    return [f"cell_{n:0{len(str(count))}}" for n in range(1, count + 1)]
