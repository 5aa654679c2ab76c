"""Read AnnData and MuData: objects in memory, and h5ad and h5mu files in place."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from signrate.errors import InputError, listing, nearest
from signrate.io.files import InputFile
from signrate.io.hdf5 import DiskMatrix, open_hdf5
from signrate.io.matrix import Matrix, MemoryMatrix, are_counts
from signrate.io.screen import Format, Screen
from signrate.settings import Settings

_EXPRESSION_MODALITIES = ("rna", "gex", "gene", "genes", "gene expression", "gene_expression")


def read_element(stored: Any) -> Any:
    """Read one element of an h5ad file, whichever version wrote it."""
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", anndata.OldFormatWarning)
        return anndata.io.read_elem(stored)


def read_frame(group: h5py.Group) -> pd.DataFrame:
    """Read obs or var. SeuratDisk does not mark one as a table if it has no annotations."""
    frame = read_element(group)
    if isinstance(frame, pd.DataFrame):
        return frame
    index = frame.pop(group.attrs.get("_index", "_index"))
    frame.pop("__categories", None)
    return pd.DataFrame(frame, index=pd.Index(index).astype(str))


def likeliest_layer(path: str | Path, modality: str | None = None) -> str:
    """Name the matrix of an h5ad or h5mu file that is likeliest to hold counts."""
    with open_hdf5(path) as file:
        matrices = _stored_matrices(_stored_modality(file, modality, str(path)))
        counts = _count_layers(matrices)
    return min(counts, key=lambda name: name == "raw", default=next(iter(matrices), "X"))


def _read(file: InputFile, settings: Settings, threads: int | None) -> Screen:
    if file.path is not None:
        return _read_file(file.path, file, threads)
    if hasattr(file.data, "mod"):
        modalities = file.data.mod
        chosen = _choose_modality(file.modality, list(modalities), file.name)
        screen = _read_object(modalities[chosen], file, threads)
        tables = {name: data.obs for name, data in modalities.items()}
        return replace(screen, obs=_gather_labels(chosen, file.data.obs, tables))
    if file.modality:
        raise InputError(f"{file.name} has no modalities. Remove `modality`.")
    return _read_object(file.data, file, threads)


def _read_object(data: Any, file: InputFile, threads: int | None) -> Screen:
    # A backed AnnData keeps X and raw.X on disk, and all else in memory, where it may have changed.
    data = data.to_memory() if data.isbacked and data.is_view else data
    matrices = {"X": data.X, "raw": None if data.raw is None else data.raw.X, **data.layers}
    matrices = {
        name: getattr(values, "group", values)
        for name, values in matrices.items()
        if name and values is not None
    }
    chosen = _choose_layer(file, matrices)
    values = matrices[chosen]
    on_disk = isinstance(values, h5py.HLObject)
    name = f"{chosen} of {file.name}"
    matrix = DiskMatrix.of_anndata(values) if on_disk else MemoryMatrix(values, name, threads)
    var = data.raw.var if chosen == "raw" and "raw" not in data.layers else data.var
    return _assemble(file.name, data.obs, var, matrix, matrices, data.uns.get, data.varm.get)


def _read_file(path: Path, file: InputFile, threads: int | None) -> Screen:
    with open_hdf5(path) as root:
        group = _stored_modality(root, file.modality, file.name)
        if isinstance(group["obs"], h5py.Group):
            return _read_group(group, file)
    import anndata  # Files older than anndata 0.7 can only be read whole.

    return _read_object(anndata.read_h5ad(path), file, threads)


def _read_group(group: h5py.Group, file: InputFile) -> Screen:
    def member_of(name: str) -> Callable[[str], Any]:
        members = group.get(name, {})
        return lambda key: read_element(members[key]) if key in members else None

    matrices = _stored_matrices(group)
    stored = matrices[_choose_layer(file, matrices)]
    try:
        obs = read_frame(group["obs"])
        var = read_frame(group["raw/var" if stored.name.endswith("/raw/X") else "var"])
        matrix = DiskMatrix.of_anndata(stored)
    except (KeyError, ValueError) as error:
        raise InputError(f"{file.name} is not a complete h5ad file: {error}") from error
    if matrix.shape != (len(obs), len(var)):
        raise InputError(f"{file.name} is corrupt: its matrix does not fit obs and var.")
    if group.name != "/":
        tables = {name: read_frame(other["obs"]) for name, other in group.parent.items()}
        obs = _gather_labels(Path(group.name).name, read_frame(group.file["obs"]), tables)
    return _assemble(file.name, obs, var, matrix, matrices, member_of("uns"), member_of("varm"))


def _stored_modality(root: h5py.File, modality: str | None, name: str) -> h5py.Group:
    if "mod" in root:
        return root["mod"][_choose_modality(modality, list(root["mod"]), name)]
    if "obs" not in root or "var" not in root:
        raise InputError(f"{name} is not an h5ad file: it lacks obs or var.")
    if modality:
        raise InputError(f"{name} has no modalities. Remove `modality`.")
    return root


def _stored_matrices(group: h5py.Group) -> dict[str, Any]:
    keys = {"X": "X", "raw": "raw/X", **{key: f"layers/{key}" for key in group.get("layers", ())}}
    return {name: group[key] for name, key in keys.items() if key in group}


def _choose_layer(file: InputFile, matrices: Mapping[str, Any]) -> str:
    chosen = file.layer or "X"
    if chosen not in matrices:
        raise InputError(
            f"{file.name} has no matrix {chosen!r}; set `layer`. {nearest(chosen, matrices)}"
        )
    return chosen


def _choose_modality(wanted: str | None, known: list[str], name: str) -> str:
    if wanted is not None:
        if wanted not in known:
            raise InputError(f"{name} has no modality {wanted!r}. {nearest(wanted, known)}")
        return wanted
    likely = [one for one in known if one.casefold() in _EXPRESSION_MODALITIES] or known
    if len(likely) != 1:
        raise InputError(f"{name}: set `modality` to one of {listing(known)}.")
    return likely[0]


def _gather_labels(
    chosen: str, shared: pd.DataFrame, tables: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """Give a modality's cells the labels of the whole MuData and of the other modalities.

    A modality's column is called `modality:column`, and plain `column` unless that is ambiguous.
    """
    own = tables[chosen]
    columns = {f"{chosen}:{name}": own[name] for name in own} | dict(own.items())
    owners: dict[str, list[pd.Series]] = {}
    for modality, table in tables.items():
        if modality != chosen and table.index.is_unique:
            for name, values in table.reindex(own.index).items():
                columns[f"{modality}:{name}"] = values
                owners.setdefault(name, []).append(values)
    plain = {name: found[0] for name, found in owners.items() if len(found) == 1}
    if shared.index.equals(own.index) or shared.index.is_unique:
        plain |= dict(shared.reindex(own.index).items())
    return pd.DataFrame(
        {name: values.array for name, values in (plain | columns).items()}, own.index
    )


def _assemble(
    name: str,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    matrix: Matrix,
    matrices: Mapping[str, Any],
    uns: Callable[[str], Any],
    varm: Callable[[str], Any],
) -> Screen:
    simulated = isinstance(uns("simulated"), bool | np.bool_) and bool(uns("simulated"))
    truth = varm("truth") if simulated else None
    return Screen(
        name=name,
        obs=obs,
        var=var,
        matrix=matrix,
        count_layers=_count_layers(matrices),
        simulated=simulated,
        truth=truth if isinstance(truth, pd.DataFrame) else None,
    )


def _count_layers(matrices: Mapping[str, Any]) -> list[str]:
    return [name for name, values in matrices.items() if are_counts(_first_values(values))]


def _first_values(values: Any) -> np.ndarray:
    if isinstance(values, h5py.Group):
        return values["data"][:1000] if "data" in values else np.array([np.nan])
    return values.data[:1000] if hasattr(values, "indptr") else np.asarray(values[:2])


FORMAT = Format(
    name="AnnData",
    read=_read,
    suffixes=(".h5ad", ".h5mu"),
    options=("labels", "feature_reference", "layer", "modality"),
)
