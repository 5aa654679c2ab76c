"""Merge the rows of each unit, such as a library's lanes or a well's images."""

from dataclasses import replace

import numpy as np
import pandas as pd

from signrate.design.layout import Layout
from signrate.design.units import unit_labels
from signrate.errors import InputError, listing
from signrate.guesses import are_positions, columns_named
from signrate.io.matrix import Matrix, MemoryMatrix
from signrate.io.screen import Screen
from signrate.labels import as_labels, distinct_names
from signrate.settings import Settings, config_line, several
from signrate.sparse import adder

_MOST_LANES = 50
MERGED = "merged with other rows of their unit"


def merge_units(
    screen: Screen, layout: Layout, settings: Settings, how: str
) -> tuple[Screen, Layout]:
    """Give each unit one row for each treatment that it had: their "sum", or their "mean".

    A column that differs within units, as their lanes do, is no longer a stratum.
    """
    rows = layout.rows.index.to_numpy()
    obs = screen.obs.iloc[rows]
    labels, names = unit_labels(screen.obs, layout, settings.unit, "unit")
    units, pooled = _units(obs, layout, settings, labels)
    first = np.unique(units, return_index=True)[1]
    if len(first) == len(units):
        return screen, layout

    def merged(matrix: Matrix) -> Matrix:
        values = matrix.dense(rows, np.arange(matrix.shape[1]))
        add = adder(units, np.arange(len(units)), (len(first), len(units))).astype(float)
        if how == "sum":
            return MemoryMatrix(add @ values, screen.name)
        known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            return MemoryMatrix(add @ np.where(known, values, 0) / (add @ known), screen.name)

    table = _labels_of_units(obs, units, first, settings)
    table.index = distinct_names(np.take(names, labels[first]))
    effects = None if screen.effects is None else merged(screen.effects)
    layout = layout.without_strata(pooled).without(~np.isin(np.arange(len(units)), first), MERGED)
    layout = layout.with_rows(layout.rows.reset_index(drop=True))
    return replace(screen, obs=table, matrix=merged(screen.matrix), effects=effects), layout


def _units(
    obs: pd.DataFrame, layout: Layout, settings: Settings, labels: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Number the units in the order of their first rows, and list the strata that they span."""
    positions = any(are_positions(name, as_labels(obs[name]).categories) for name in settings.unit)
    keys = [labels, layout.rows["perturbation"].to_numpy()]
    # A01 is another well on each plate, and in each replicate.
    apart = [*several(settings.replicate), *columns_named(obs, "culture plate")] * positions
    apart += [*settings.perturbation[1:], *settings.interaction, *several(settings.trend)]
    units = _combined(*keys, *(as_labels(obs[name]).codes for name in apart))
    pooled = []
    for name in [*several(settings.replicate), *settings.strata]:
        codes = as_labels(obs[name]).codes
        spans = pd.Series(codes).groupby(units).agg(frozenset)
        if (spans.map(len) == 1).all():
            continue
        if name == settings.replicate or positions or not _are_alike(spans, units, layout):
            raise _spanning_error(name, settings)
        pooled.append(name)
    return units, pooled


def _are_alike(spans: pd.Series, units: np.ndarray, layout: Layout) -> bool:
    """Say whether each treated unit spans the same strata as some control, as over lanes."""
    of_controls = set(spans[np.unique(units[layout.is_control])])
    return spans.nunique() == 1 or set(spans) <= of_controls


def _spanning_error(column: str, settings: Settings) -> InputError:
    if column == settings.replicate:
        remedy = f"remove `replicate`, and add {config_line('ignore', [*settings.ignore, column])}"
    else:
        remedy = f"move {column!r} from `strata` to `ignore`"
    return InputError(
        f"Rows with the same `unit` ({listing(settings.unit)}) differ in {column!r}. If they are "
        f"repeated measurements of one sample, {remedy}. If they are separate samples that only "
        f"share a label, write {config_line('unit', [column, *settings.unit])}."
    )


def _combined(*codes: np.ndarray) -> np.ndarray:
    return pd.MultiIndex.from_arrays(codes).factorize()[0]


def _labels_of_units(
    obs: pd.DataFrame, units: np.ndarray, first: np.ndarray, settings: Settings
) -> pd.DataFrame:
    """Label each unit. Its lanes are listed, its library sizes add up, and covariates average."""
    table, varies = obs.iloc[first], obs.groupby(units).nunique(dropna=False).max() > 1
    needed = [*settings.perturbation, *settings.unit, *settings.blocks]
    unneeded = varies.index[varies].difference(needed)
    table = table.drop(columns=unneeded)
    for name in unneeded[obs[unneeded].nunique() <= _MOST_LANES]:
        labels = pd.DataFrame({"unit": units, "label": obs[name].astype(str).to_numpy()})
        distinct = labels.drop_duplicates().sort_values("label")
        table[name] = distinct.groupby("unit")["label"].agg(" + ".join).to_numpy()
    for name in [*settings.covariates, *several(settings.normalize)]:
        if name in obs and (varies[name] or name == settings.normalize):
            values = pd.to_numeric(obs[name].astype(object), errors="coerce")
            if values.isna().all():
                raise InputError(f"Rows with the same `unit` differ in the covariate {name!r}.")
            how = "sum" if name == settings.normalize else "mean"
            table[name] = values.groupby(units).agg(how).to_numpy()
    return table
