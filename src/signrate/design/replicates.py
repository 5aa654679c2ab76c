"""Make replicates where a screen has none, and divide them between training and validation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from signrate.design.layout import CONTROL, Layout
from signrate.errors import InputError, listing
from signrate.labels import find
from signrate.settings import Settings

MOST_REPLICATES = 500


def halves(layout: Layout, units: np.ndarray, keys: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Split each perturbation's guides or wells into two sets with about as many cells."""
    rows = layout.rows.assign(unit=units, key=keys, level=levels)
    groups = rows.groupby(["perturbation", "unit"])
    table = groups.agg(level=("level", "min"), cells=("key", "size"), key=("key", "min"))
    table = table.reset_index().sort_values(["level", "cells", "key"], ascending=False)
    filled = np.zeros((len(layout.perturbations) + 1, 2), int)
    sets = np.zeros(len(table), int)
    for number, perturbation, cells in table[["perturbation", "cells"]].itertuples():
        sets[number] = filled[perturbation, 1] < filled[perturbation, 0]
        filled[perturbation, sets[number]] += cells
    return sets[groups.ngroup()]


def in_turn(layout: Layout, keys: np.ndarray, count: int, levels: np.ndarray) -> np.ndarray:
    """Give each perturbation's rows to `count` sets in turn: by level, stratum and then key.

    A stratum's controls go round the sets that have a perturbation there.
    """
    rows = layout.rows.assign(key=keys, level=levels)
    # Strata are numbered by their names, which must not matter.
    rows["first_key"] = rows.groupby("stratum")["key"].transform("min")
    rows = rows.sort_values(["level", "first_key", "key"], kind="stable")
    is_control = rows["perturbation"] == CONTROL
    treated, controls = rows[~is_control], rows[is_control]
    sets = treated.groupby("perturbation").cumcount() % count
    present = sets.groupby(treated["stratum"]).unique().map(np.sort)
    of_controls = [
        pd.Series(np.resize(present.get(stratum, np.arange(count)), len(own)), own.index)
        for stratum, own in controls.groupby("stratum")
    ]
    return pd.concat([sets, *of_controls]).loc[layout.rows.index].to_numpy()


def without_empty_replicates(layout: Layout) -> Layout:
    """Drop the replicates that hold only controls, as when spare control wells are numbered on."""
    replicate = layout.rows["replicate"].to_numpy()
    used = np.unique(replicate[~layout.is_control])
    if len(used) == len(layout.replicates):
        return layout
    layout = layout.without(~np.isin(replicate, used), "in a replicate of only controls")
    rows = layout.rows.assign(replicate=np.searchsorted(used, layout.rows["replicate"]))
    return replace(layout, rows=rows, replicates=[layout.replicates[number] for number in used])


def choose_sides(layout: Layout, settings: Settings) -> tuple[list[int], list[int]]:
    """Number the replicates of each side. By default the first trains and the others validate."""
    names, column = layout.replicates, layout.strata.columns[0] or "replicate"
    if not 2 <= len(names) <= MOST_REPLICATES:
        raise InputError(
            f"From 2 to {MOST_REPLICATES} replicates are needed, but the usable rows of "
            f"{layout.source} have {len(names):,}: {listing(names)}. `replicate` names their "
            "column."
        )
    first, second = (
        sorted({number for name in wanted for number in find(names, name, setting, column)})
        for setting, wanted in (("train", settings.train), ("validate", settings.validate_))
    )
    if both := set(first) & set(second):
        raise InputError(
            f"{listing(names[number] for number in both)} is under both `train` and `validate`, "
            "and data always agrees with itself."
        )
    first = first or [number for number in range(len(names)) if number not in second][:1]
    second = second or [number for number in range(len(names)) if number not in first]
    if not first or not second:
        raise InputError(f"No replicate is left to {'validate' if first else 'train'} on.")
    return first, second


def without_idle_perturbations(layout: Layout, train: list[int], validate: list[int]) -> Layout:
    """Drop the perturbations that are on neither side, and insist that some are on both."""
    perturbation, replicate = layout.rows["perturbation"], layout.rows["replicate"]
    sides = [perturbation[replicate.isin(side)].unique() for side in (train, validate)]
    if not (np.intersect1d(*sides) != CONTROL).any():
        first, second = (listing(np.take(layout.replicates, side)) for side in (train, validate))
        causes = ", ".join(layout.skipped["reason"].unique())
        advice = f"Rows were skipped: {causes}."
        if not causes:
            columns = listing(layout.perturbations)
            advice = f"A perturbation's labels in {columns} must be the same in each replicate."
        raise InputError(
            f"No perturbation of {layout.source} is in both training ({first}) and validation "
            f"({second}). {advice}"
        )
    idle = ~perturbation.isin([CONTROL, *np.union1d(*sides)])
    return layout.without(idle.to_numpy(), "only in replicates that are not used").compact()
