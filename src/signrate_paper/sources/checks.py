"""Open downloads, and name the cause when one is not what its reader expects."""

import shutil
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from isal import igzip, isal_zlib
from pyarrow import csv
from tqdm.utils import CallbackIOWrapper

from signrate.errors import InputError, listing
from signrate.labels import unique_ids
from signrate.progress import progress

_DAMAGE: tuple[Any, ...] = (
    EOFError,
    KeyError,
    OSError,
    ValueError,
    isal_zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Report a library's complaint about a file's content as an `InputError` that names it."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # A full disk, say, is not the file's fault.
            raise
        raise InputError(f"{name} is damaged or has an unexpected layout: {error}") from error


def require(name: object, found: Mapping[str, Any], published: Mapping[str, Any]) -> None:
    """Know a file that has no checksum by its published totals, or refuse it."""
    if differences := _differences(found, published):
        raise InputError(f"{name} is not the published file: {differences}.")


def compare(name: object, found: Mapping[str, Any], published: Mapping[str, Any]) -> None:
    """Say which facts differ from their published values. A checksum is the better evidence."""
    if differences := _differences(found, published):
        note(f"{name} differs from what others report of it: {differences}.")


def _differences(found: Mapping[str, Any], published: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{fact} is {found[fact]}, not {value}"
        for fact, value in published.items()
        if found[fact] != value
    )


def tolerate(name: object, odd: Collection, total: int, fault: str, share: float = 0.1) -> None:
    """Name the few rows that have a fault. More than a `share` means that the file is misread."""
    message = f"In {name}, {len(odd):,} of {total:,} {fault}: {listing(odd, limit=3)}."
    if len(odd) > share * total:
        raise InputError(message)
    if len(odd):
        note(message)


def note(message: str) -> None:
    """Tell the user, and the job's log, of something that does not stop the reader."""
    print(f"Note: {message}", file=sys.stderr)


def positions(name: object, known: Any, wanted: Any, what: str) -> Any:
    """Find each of the `wanted` ids among the `known` ids of a file."""
    found = unique_ids(name, known, what).get_indexer(wanted)
    if (found < 0).any():
        raise InputError(f"{name} lacks the {what} {listing(pd.Index(wanted)[found < 0])}.")
    return found


def read_columns(
    path: Path,
    types: Mapping[str, str],
    *,
    separator: str = "\t",
    missing: tuple[str, ...] = (),
    row_names: bool = False,
) -> pd.DataFrame:
    """Read some columns of a gzipped table, given their Arrow types.

    With `row_names`, each row starts with a field that the header omits, as R writes it.
    """
    with reading(path):
        with igzip.open(path, "rt", encoding="utf-8") as text:
            header = [name.strip('"') for name in text.readline().rstrip("\n").split(separator)]
        if absent := [name for name in types if name not in header]:
            raise InputError(f"{path} lacks the columns {listing(absent)}.")
        with pa.input_stream(path, compression="gzip") as stream:
            table = csv.read_csv(
                stream,
                csv.ReadOptions(
                    column_names=["", *header] if row_names else header,
                    skip_rows=1,
                    use_threads=False,
                ),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(
                    column_types=dict(types),
                    include_columns=list(types),
                    null_values=list(missing),
                    strings_can_be_null=True,
                ),
            )
    return table.to_pandas()


def unpack(stream: IO[bytes], target: Path, size: int | None = None) -> Path:
    """Copy an archive's member to disk, since HDF5 needs random access."""
    with target.open("wb") as file, progress("Unpacking", total=size, unit="B") as bar:
        shutil.copyfileobj(stream, CallbackIOWrapper(bar.update, file, "write"), 1 << 22)
    return target
