"""The rank test on labelled data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import anndata as ad
import numpy as np

from signrate.design.layout import CONTROL, lay_out, with_controls, without_single_cells
from signrate.errors import InputError
from signrate.io import open_screen
from signrate.progress import progress
from signrate.scoring.counts import Counts, LoadedTile
from signrate.scoring.rank_sums import Stratum, rank_scores
from signrate.settings import Settings, several


def rank_test(
    data: Any,
    perturbation: str | Sequence[str],
    control: Any,
    *,
    replicate: str | None = None,
    strata: str | Sequence[str] | None = None,
    keep: Mapping[str, Any] | None = None,
    layer: str | None = None,
    normalize: str | None = "total",
    tie_correct: bool = False,
    genes: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> ad.AnnData:
    """Test every perturbation against the controls of its own stratum, in each replicate.

    Within a stratum, ``z = (U - n1 n0 / 2) / sqrt(n1 n0 (n1 + n0 + 1) / 12)``, with Mann and
    Whitney's U and no continuity correction; positive is up. Strata are combined with van
    Elteren's weights, ``1 / (n1 + n0 + 1)``.

    Parameters
    ----------
    data
        An AnnData with a dense, CSR or CSC matrix, or the path of an h5ad, which is streamed.
    perturbation
        One or several columns of ``obs``. Each combination of labels is tested.
    control
        One or several labels of the first perturbation column.
    replicate, strata
        Columns of ``obs``. Cells are never compared across their labels.
    keep
        Row filters, such as ``{"time": [24]}``.
    layer
        The layer to test in place of ``X``, or ``"raw"``.
    normalize
        ``"total"`` divides each cell by its sum, the name of an ``obs`` column by that, and None
        ranks the values as they are.
    tie_correct
        Whether ties shrink the variance, as they do in SciPy.
    genes
        A filter, such as ``{"min_cells": 100}``, ``{"min_fraction": 0.01}`` or
        ``{"panel": ["STAT1", "IRF1"]}``.
    threads
        By default, all available cores.

    Returns
    -------
    anndata.AnnData
        z in ``X``, with a row per replicate and perturbation. ``obs`` has their labels and
        ``n_cells``. ``uns["skipped"]`` lists what was left out, and why. It goes straight into
        `rsr_curve`.

    Examples
    --------
    >>> cells = ad.AnnData(np.array([[1.0], [2.0], [3.0], [4.0]]))
    >>> cells.obs["drug"] = ["DMSO", "DMSO", "aspirin", "aspirin"]
    >>> rank_test(cells, "drug", "DMSO", normalize=None).X.round(3).tolist()
    [[1.549]]
    """
    given = {"perturbation": perturbation, "control": control, "strata": strata, "layer": layer}
    given |= {"replicate": replicate, "keep": keep or {}, "genes": genes or {}}
    settings = Settings.read(given | {"normalize": normalize, "tie_correct": tie_correct})
    if not settings.perturbation or not settings.control:
        raise InputError("rank_test needs a perturbation column and a control label.")
    screen = open_screen(data, settings, threads)
    layout = lay_out(screen.obs, screen.name, settings)
    without_single_cells(with_controls(layout))  # Labels that leave nothing fail before the scan.
    counts = Counts.check(screen, layout, settings, threads, {})
    layout = without_single_cells(with_controls(counts.layout))
    counts = replace(counts, layout=layout)
    tiles = counts.tiles(layers=0)  # The scores are held whole anyway.
    shape = (len(layout.replicates), len(layout.perturbations), len(counts.genes))
    treated = layout.rows[~layout.is_control]
    keys = (treated["replicate"] * shape[1] + treated["perturbation"]).to_numpy()
    keys, examples, sizes = np.unique(keys, return_index=True, return_counts=True)

    z = np.zeros(shape)
    for tile in progress("Ranking", tiles):
        part = z if len(tiles) == 1 else z[:, tile.perturbations, tile.genes].copy()
        rank_tile(counts.load(tile, threads), part, settings.tie_correct, threads)
        if part is not z:
            z[:, tile.perturbations, tile.genes] = part
    counts.blank_unmeasured(z, slice(None))
    rows = z.reshape(-1, shape[2])

    obs = screen.obs[[*several(replicate), *settings.perturbation]].iloc[treated.index[examples]]
    obs = obs.assign(n_cells=sizes).set_axis(np.arange(len(obs)).astype(str))
    uns = {"skipped": layout.skipped, "perturbation": settings.perturbation}
    uns |= {"replicate": replicate} if replicate else {}
    uns |= {"simulated": True} if screen.simulated else {}
    var = screen.var.iloc[counts.genes.to_numpy()].copy()
    return ad.AnnData(rows if len(keys) == len(rows) else rows[keys], obs=obs, var=var, uns=uns)


def rank_tile(loaded: LoadedTile, z: np.ndarray, tie_correct: bool, threads: int | None) -> None:
    """Fill the zeroed `z[replicate, perturbation, gene]` of a tile."""
    cells = loaded.cells
    groups = cells["replicate"].to_numpy() * z.shape[1] + loaded.tile.rows_of(cells)
    groups[cells["perturbation"] == CONTROL] = CONTROL
    rank_groups(loaded, groups, z.reshape(-1, z.shape[2]), tie_correct, threads)


def rank_groups(
    loaded: LoadedTile, groups: np.ndarray, z: np.ndarray, tie_correct: bool, threads: int | None
) -> None:
    """Fill the zeroed `z[group, gene]`. `groups` gives each cell's row of it, or `CONTROL`."""
    stratum, position = loaded.cells["stratum"].to_numpy(), loaded.cells["position"].to_numpy()
    sizes = np.ones(len(loaded.values.bounds) - 1)
    sizes[position] = loaded.cells["size"]
    order = np.argsort(stratum * (len(z) + 1) + groups, kind="stable")
    strata = []
    for members in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        controls, treated = np.split(members, [np.searchsorted(groups[members], 0)])
        if len(treated):
            strata.append(Stratum(position[controls], position[treated], groups[treated]))
    rank_scores(loaded.values, sizes, strata, z, tie_correct=tie_correct, threads=threads)
