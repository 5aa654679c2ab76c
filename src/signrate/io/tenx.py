"""Read counts from Cell Ranger's folders and HDF5 files, of any version."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from isal import igzip, isal_zlib
from scipy import sparse

from signrate.errors import InputError, listing
from signrate.io.files import InputFile, tenx_files
from signrate.io.hdf5 import DiskMatrix, open_hdf5, stored_text
from signrate.io.matrix import Matrix, MemoryMatrix
from signrate.io.screen import Format, Screen
from signrate.labels import unique_ids
from signrate.settings import Settings

_EXPRESSION = "Gene Expression"
# Our names for the annotations of features, and where an HDF5 file may have them.
_FEATURES = {
    "id": ("features/id", "genes"),
    "symbol": ("features/name", "gene_names"),
    "feature_types": ("features/feature_type",),
    "genome": ("features/genome",),
    "target_gene_name": ("features/target_gene_name",),
}
_MOST_GENOMES = 4


def read_tenx(
    path: str | Path, *, genome: str | None = None, parsed: tuple[str | Path, str] | None = None
) -> Screen:
    """Open an ``.h5`` file, a folder, or the ``matrix.mtx`` of one sample in a folder of several.

    Features are indexed by id, with their names in ``var["symbol"]``. Guides and antibodies are
    among them, marked in ``var["feature_types"]``. `genome` is needed only if there are several.
    `parsed` names an HDF5 file and its group that has the counts of `parse_counts`.
    """
    path = Path(path)
    is_hdf5 = path.suffix.lower() in (".h5", ".hdf5")
    screen = _read_hdf5(path, genome) if is_hdf5 else _read_folder(path, genome, parsed)
    features = screen.var
    is_gene = np.ones(len(features), bool)
    if "feature_types" in features:
        is_gene = (features["feature_types"] == _EXPRESSION).to_numpy()
        if not is_gene.any():
            types = listing(features["feature_types"].unique())
            raise InputError(f"{path}: no features are genes, only {types}.")
    unique_ids(path, screen.obs.index, "barcodes")
    unique_ids(path, features.index[is_gene], "gene ids")
    genes, kept = features[is_gene], ~is_gene
    genomes = genes["genome"] if "genome" in genes else _genomes_in_names(genes)
    known = [name for name in genomes.unique() if name]
    if len(known) > 1 or (genome and known):
        kept[is_gene] = genomes == _choose_genome(path, genome, known)
    else:
        kept[is_gene] = True
    var = features.drop(columns="genome", errors="ignore")
    return replace(screen, var=var).with_genes(kept)


def _choose_genome(path: Path, genome: str | None, genomes: list[str]) -> str:
    genome = genome or (genomes[0] if len(genomes) == 1 else "")
    if genome not in genomes:
        raise InputError(f"{path}: set `genome` to one of {listing(genomes)}.")
    return genome


def _genomes_in_names(genes: pd.DataFrame) -> pd.Series:
    """With several genomes, Cell Ranger puts each one's name before both the id and the symbol.

    It pads the names to one length with underscores.
    """
    ids = genes.index.to_series()
    before_ensembl = ids.str.extract(r"^(.+?)_+ENS")[0]
    if before_ensembl.notna().all():
        return before_ensembl
    for width in [place + 1 for place, letter in enumerate(ids.iloc[0]) if letter == "_"]:
        prefixes = ids.str[:width]
        shared = (
            prefixes.str.endswith("_").all() and (genes["symbol"].str[:width] == prefixes).all()
        )
        if shared and 1 < prefixes.nunique() <= _MOST_GENOMES:
            return prefixes.str.rstrip("_")
    return before_ensembl.fillna("")


def _read_hdf5(path: Path, genome: str | None) -> Screen:
    with open_hdf5(path) as file:
        names = [
            name
            for name, group in file.items()
            if isinstance(group, h5py.Group)
            and {"barcodes", "data", "indices", "indptr", "shape"} <= group.keys()
            and any(key in group for key in _FEATURES["id"])
        ]
        if not names:
            advice = " It seems to be AnnData, so name it .h5ad." if "obs" in file else ""
            raise InputError(f"{path}: this HDF5 file holds no 10x count matrix.{advice}")
        # Before Cell Ranger 3, each genome had a matrix of its own.
        group = file["matrix" if "matrix" in names else _choose_genome(path, genome, names)]
        columns = {
            name: stored_text(group[key])
            for name, keys in _FEATURES.items()
            for key in keys
            if key in group
        }
        obs = pd.DataFrame(index=pd.Index(stored_text(group["barcodes"]), dtype=object))
        n_genes, n_cells = map(int, group["shape"][:])
        if n_cells != len(obs) or any(len(values) != n_genes for values in columns.values()):
            raise InputError(f"{path} is corrupt: its matrix does not fit its barcodes and genes.")
        matrix = DiskMatrix(group, (n_cells, n_genes))
    ids = columns.pop("id")
    return Screen(str(path), obs, pd.DataFrame({"symbol": ids} | columns, index=ids), matrix)


def parse_counts(path: Path, genome: str | None) -> sparse.csr_array:
    """Parse the matrix of a 10x folder, as cells by features."""
    from scipy.io import mmread

    matrix = tenx_files(path, genome)[0]
    try:
        with igzip.open(matrix) if matrix.suffix == ".gz" else matrix.open("rb") as stream:
            counts = sparse.coo_array(mmread(stream, spmatrix=False).T)
    except (OSError, EOFError, ValueError, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"{path}: this cannot be read as 10x output: {error}") from None
    with np.errstate(invalid="ignore"):
        whole = counts.data.astype(np.int32)
    if np.array_equal(whole, counts.data):
        counts.data = whole
    return counts.tocsr()


def _read_folder(path: Path, genome: str | None, parsed: tuple[str | Path, str] | None) -> Screen:
    """Scanpy's reader fixes the files' names and compression, which GEO's often do not follow."""
    matrix, features_path, barcodes_path = tenx_files(path, genome)
    try:
        features, barcodes = (
            pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False)
            for file in (features_path, barcodes_path)
        )
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{path}: this cannot be read as 10x output: {error}") from None
    if parsed:
        with open_hdf5(parsed[0]) as file:
            counts: Matrix = DiskMatrix.of_anndata(file[parsed[1]])
    else:
        counts = MemoryMatrix(parse_counts(path, genome), str(matrix))
    if counts.shape != (len(barcodes), len(features)):
        raise InputError(
            f"{matrix}: there are {counts.shape[1]:,} features and {counts.shape[0]:,} cells, but "
            f"{features_path.name} has {len(features):,} lines and {barcodes_path.name} has "
            f"{len(barcodes):,}. Neither file may have a header."
        )
    var = pd.DataFrame({"symbol": features.get(1, features[0]).tolist()}, features[0].tolist())
    if 2 in features:
        var["feature_types"] = features[2].tolist()
    obs = pd.DataFrame(index=barcodes[0].tolist())
    return Screen(str(path), obs, var, counts)


def _read(file: InputFile, settings: Settings, threads: int | None) -> Screen:
    screen = read_tenx(str(file.path), genome=file.genome, parsed=file.parsed)
    return replace(screen, name=file.name)


FORMAT = Format(
    name="10x output",
    read=_read,
    kinds=("counts", "bulk"),
    suffixes=(".mtx", ".h5", ".hdf5"),
    options=("labels", "feature_reference", "genome"),
)
