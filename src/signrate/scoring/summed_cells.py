"""Sum the cells of each well, since `covariates` describe wells and not cells."""

import numpy as np
import pandas as pd

from signrate.design.layout import lay_out
from signrate.errors import InputError, listing
from signrate.io.matrix import MemoryMatrix
from signrate.io.screen import Screen
from signrate.labels import as_labels, column_of, distinct_names, joined, unused_name
from signrate.scoring.counts import Counts
from signrate.settings import Settings, several


def summed_wells(
    screen: Screen, settings: Settings, threads: int | None
) -> tuple[Screen, Settings]:
    """Return the wells as bulk counts; or as profiles of means, if the values are not counts."""
    # A panel is applied later, so that the wells are scaled by all their genes.
    no_panel = settings.genes.model_copy(update={"panel": None})
    of_cells = settings.model_copy(update={"genes": no_panel})
    of_wells = settings.genes.model_copy(update={"min_cells": 0, "min_fraction": 0})
    layout = lay_out(screen.obs, screen.name, settings, screen.skipped)
    counts = Counts.check(screen, layout, of_cells, threads, {})
    rows, genes = counts.layout.rows.index.to_numpy(), counts.genes.to_numpy()
    if screen.measured is not None:  # A gene that some file lacks would pass for zero there.
        genes = genes[screen.measured.all(axis=1).to_numpy()[genes]]
    obs, wells = _wells(screen.obs.iloc[rows], counts.layout.rows, settings, screen.name)
    sums, sizes = counts.sums(rows, wells, len(obs), genes, threads), counts.sizes[rows]

    changes = {"kind": "bulk", "genes": of_wells, "keep": {}, "drop": {}}
    changes |= {"guide": None, "tie_correct": False}
    if not counts.found.counts:
        sums /= np.bincount(wells, sizes)[:, None]
        changes |= {"kind": "profiles", "normalize": "total"}
    elif settings.normalize != "total":
        changes["normalize"] = column = settings.normalize or unused_name("n_cells", obs)
        obs[column] = np.bincount(wells, sizes)
    note = (
        f"Since `covariates` describe wells, {len(rows):,} of the {len(screen.obs):,} cells were "
        f"pooled by {listing(settings.unit)}, and analysed as {len(obs):,} samples."
    )
    summed = Screen(
        screen.name,
        obs,
        screen.var.iloc[genes],
        MemoryMatrix(sums, screen.name),
        simulated=screen.simulated,
        notes=[*screen.notes, note],
    )
    return summed, settings.model_copy(update=changes)


def _wells(
    obs: pd.DataFrame, places: pd.DataFrame, settings: Settings, source: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """Label the wells with what their cells share, and give each cell the number of its well."""
    apart = [
        *settings.unit,
        *settings.perturbation,
        *settings.interaction,
        *several(settings.trend),
    ]
    keys = [as_labels(column_of(obs, name, "unit", source)).codes for name in apart]
    wells = places.groupby([places["stratum"].to_numpy(), *keys]).ngroup().to_numpy()
    varies = obs.groupby(wells).nunique(dropna=False).max() > 1
    table = obs.iloc[np.unique(wells, return_index=True)[1]].drop(columns=varies.index[varies])
    for name in varies.index[varies].intersection(settings.covariates):
        if not pd.api.types.is_numeric_dtype(obs[name]):
            raise InputError(
                f"In {source}, the cells of one `unit` differ in the covariate {name!r}. To "
                "compare cells only within it, move it from `covariates` to `strata`."
            )
        table[name] = obs[name].groupby(wells).mean().to_numpy()
    return table.set_axis(distinct_names(joined(table[settings.unit].astype(str)))), wells
