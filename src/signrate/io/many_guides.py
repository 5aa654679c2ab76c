"""Find all the guides of each cell, for a screen at high MOI."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from signrate.errors import InputError
from signrate.guesses import BETWEEN_GUIDES, columns_named, is_unassigned
from signrate.io import h5ad
from signrate.io.features import GUIDE_TYPES, TARGETS, is_gene, is_guide
from signrate.io.files import InputFile
from signrate.io.guide_calls import CALLS, is_control, targets_of
from signrate.io.hdf5 import open_hdf5
from signrate.io.screen import Screen
from signrate.io.tables import column, find_column
from signrate.labels import PLACEHOLDERS, as_labels, likeness, unique_ids
from signrate.settings import Settings

LEAST_UMIS = 5


def with_calls(screen: Screen, file: InputFile, settings: Settings) -> Screen:
    """Fill in `calls`: from the declared columns, else Cell Ranger's calls, else guide counts."""
    if not settings.control:  # A config is being drafted, or the design will ask for it.
        return screen
    target_column = next(iter(settings.perturbation), None)
    guide_column = settings.guide or target_column or CALLS
    features, least_umis = guide_features(screen, file, settings), None
    if guide_column != CALLS or find_column(screen.obs, CALLS) is not None:
        cells, guides = _listed(screen, file, guide_column)
    elif features is not None:
        cells, guides, least_umis = _counted(features, screen)
    else:
        raise InputError(
            f"{file.name} has no guide counts or calls, which `moi: high` needs. Set `guide` to a "
            "column that lists each cell's guides, as in 'A_1|B_2'; `labels` can add one."
        )
    if target_column:
        own_cells, targets = _listed(screen, file, target_column)
        if not np.array_equal(cells, own_cells):
            raise InputError(
                f"In {file.name}, {target_column!r} does not list a target for each guide in "
                f"{guide_column!r}. Remove `perturbation`, or `guide`."
            )
    else:
        var = screen.var[is_gene(screen.var)].drop(columns=TARGETS, errors="ignore")
        var = var if features is None else pd.concat([var, features.var])
        known = targets_of(guides.categories, replace(screen, var=var), file, settings)
        targets = as_labels(guides.categories.map(known).to_series())[guides.codes]
    names = [name for name in targets.categories if not is_control(name, settings)]
    calls = pd.DataFrame({"cell": cells, "guide": guides, "target": targets})
    calls = calls[~targets.isin([name for name in names if is_unassigned(name)])]
    return replace(screen, calls=calls, least_umis=least_umis)


def _listed(screen: Screen, file: InputFile, name: str) -> tuple[np.ndarray, pd.Categorical]:
    """Split a column of joined names. Return each name's cell, and the names."""
    obs = screen.obs.copy(deep=False)
    obs.attrs = {"file": file.name}
    joined = as_labels(column(obs, file.columns.get(name, name)), sort=False)
    texts = pa.array(joined.categories.to_numpy(object), pa.large_string())
    lists = pc.split_pattern_regex(texts, BETWEEN_GUIDES)
    lists = lists.take(pa.array(joined.codes, mask=joined.codes < 0))
    names = pd.Categorical(lists.flatten().dictionary_encode().to_pandas())
    named = ~names.isin(["", *PLACEHOLDERS])
    cells = lists.value_parent_indices().to_numpy()
    return cells[named], names[named].remove_unused_categories()


def guide_features(screen: Screen, file: InputFile, settings: Settings) -> Screen | None:
    """Return the counts of guides, from beside the genes' or from a modality of their own.

    Their targets, if they are given, are in the column that Cell Ranger uses.
    """
    marked = is_guide(screen.var) & ~is_gene(screen.var)
    modalities = list(getattr(file.data, "mod", ()))
    if file.suffix == ".h5mu" and file.path:
        with open_hdf5(file.path) as stored:
            modalities = list(stored.get("mod", ()))
    fitting = [name for name in modalities if likeness(name).removesuffix("s") in GUIDE_TYPES]
    if marked.any():
        guides = screen.with_genes(marked)
    elif fitting:
        guides = h5ad.FORMAT.read(replace(file, modality=fitting[0], layer=None), settings, None)
    else:
        return None
    if TARGETS not in guides.var and (named := columns_named(guides.var, "target")):
        return replace(guides, var=guides.var.rename(columns={named[0]: TARGETS}))
    return guides


def _counted(features: Screen, screen: Screen) -> tuple[np.ndarray, pd.Categorical, int | None]:
    """Call guides by their UMIs. A matrix of only zeros and ones holds calls already."""
    names = features.var.index
    unique_ids(screen.name, names, "guides")
    found = []
    for rows, columns, values in features.matrix.blocks(None):
        cells = np.repeat(rows, np.diff(values.indptr))
        found.append((cells, columns[values.indices[: len(cells)]], values.data[: len(cells)]))
    cells, guides, umis = map(np.concatenate, zip(*found, strict=True))
    if not features.obs.index.equals(screen.obs.index):
        cells = screen.obs.index.get_indexer(features.obs.index)[cells]
    least = None if np.isin(umis, (0, 1)).all() else LEAST_UMIS
    called = (umis >= (least or 1)) & (cells >= 0)
    if not called.any():
        raise InputError(
            f"No cell of {screen.name} has {LEAST_UMIS} UMIs of any guide. Give raw guide counts, "
            "or set `guide` to a column of calls."
        )
    return cells[called], pd.Categorical.from_codes(guides[called], names), least
