"""Write an h5ad piece by piece, under its final name only once it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py


class Writer:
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

    def dense(self, key: str, shape: tuple[int, ...], dtype: Any, **options: Any) -> h5py.Dataset:
        """Make an array to fill. `options` are those of h5py's `create_dataset`."""
        array = self.file.create_dataset(key, shape, dtype, **options)
        array.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        return array


@contextmanager
def writing(path: str | Path) -> Iterator[Writer]:
    """Open a file that becomes `path` on success, and leaves nothing on failure."""
    output = Path(path)
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent, prefix=f".{output.stem}-") as folder:
        partial = Path(folder) / "partial.h5ad"
        with h5py.File(partial, "w", locking=False) as file:
            file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
            yield Writer(file, Path(folder))
        partial.replace(output)
