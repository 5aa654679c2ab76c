"""The registry of formats."""

from pathlib import Path

from signrate.errors import InputError, listing
from signrate.io import gct, guide_table, h5ad, long_table, sample_table, tenx
from signrate.io.files import InputFile, sample_files
from signrate.io.programs import program_of, with_header
from signrate.io.screen import Format
from signrate.io.tables import read_table

FORMATS: tuple[Format, ...] = (
    h5ad.FORMAT,
    tenx.FORMAT,
    gct.FORMAT,
    long_table.FORMAT,
    sample_table.FORMAT,
    guide_table.FORMAT,
)

_FROM_R = (
    "Save the counts with DropletUtils::write10xCounts() and the cells' labels with write.csv(), "
    "and give them as `path` and `labels`. Save a table with write.csv()."
)
# Formats that are not read, and the way out.
_OTHERS = {
    ".rds": f"an R object. {_FROM_R}",
    ".rda": f"an R workspace. {_FROM_R}",
    ".rdata": f"an R workspace. {_FROM_R}",
    ".qs": f"an R object. {_FROM_R}",
    ".h5seurat": 'an h5Seurat file. Convert it with SeuratDisk::Convert(file, dest = "h5ad").',
    ".loom": "a loom file. Convert it with anndata.io.read_loom(file).write_h5ad('screen.h5ad').",
    ".zarr": "a Zarr store. Convert it with anndata.read_zarr(folder).write_h5ad('screen.h5ad').",
    ".cloupe": "a Loupe Browser file. Give the outs folder of Cell Ranger that it came from.",
    ".tar": "an archive. Unpack it first.",
    ".tgz": "an archive. Unpack it first.",
}
_HDF5 = (".h5ad", ".h5mu", ".h5", ".hdf5", ".gctx")


def announced_kind(path: Path) -> str | None:
    """Give the kind of a folder or table that a known program wrote, such as STAR or DIA-NN."""
    if path.is_dir():
        return "bulk" if sample_files(path) else None
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _OTHERS or any(suffix in known.suffixes for known in FORMATS):
        return None
    program = program_of(with_header(read_table(path), InputFile(str(path), suffix, path)))
    return program.kind if program else None


def format_of(file: InputFile, kind: str) -> Format:
    """Choose the format that reads `file` as measurements of this kind."""
    if file.suffix in _OTHERS:
        raise InputError(f"{file.name} cannot be read, as it is {_OTHERS[file.suffix]}")
    if file.path and file.suffix in _HDF5 and file.path.suffix.lower() == ".gz":
        raise InputError(f"{file.name} is a gzipped HDF5 file. Unpack it first, with gunzip.")
    if file.path and not file.path.exists():
        raise InputError(f"{file.name}: there is no such file or folder.")
    claiming = [known for known in FORMATS if file.suffix in known.suffixes]
    fitting = claiming or [known for known in FORMATS if not known.suffixes]
    for known in fitting:
        if not known.kinds or kind in known.kinds:
            return known
    kinds = dict.fromkeys(kind for known in fitting for kind in known.kinds)
    raise InputError(
        f"{file.name} is {claiming[0].name if claiming else 'a table'}, which cannot be read as "
        f"{kind}. Set `kind` to one of {listing(kinds)}."
    )
