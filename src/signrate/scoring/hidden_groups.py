"""Ask about undeclared columns whose groups of rows are much alike in their values."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from signrate.design.confounding import (
    follows,
    is_excused,
    labels_in,
    treatments_of,
    undeclared_columns,
)
from signrate.design.design import Design
from signrate.design.layout import Layout
from signrate.design.strata import ROWS_OF_A_PLATE
from signrate.errors import InputError
from signrate.guesses import are_positions, columns_named
from signrate.settings import config_line
from signrate.sparse import adder

_MOST_FEATURES, _LEAST_FEATURES = 500, 5
_SWEEPS = 8
# Rows are alike if nearly all lean towards the rest of their group, by this median cosine.
_NEARLY_ALL, _ALIKE = 0.9, 0.2
_MANY_FEATURES = 0.02  # Twenty times the share that chance gives.
_PLATE_OFFSETS = 0.1  # Plates matter if they hold this share of the scores' variance.


def check_groups_of_wells(design: Design, values: np.ndarray) -> list[str]:
    """Refuse near-copies of one sample, and warn of a balanced column that adds much noise."""
    layout, settings = design.declared, design.settings
    columns = list(_candidates(design, layout))
    if not columns or values.shape[1] < _LEAST_FEATURES:
        return []
    values = _features(values, are_counts=settings.kind == "bulk")
    treatments = treatments_of(design.screen.obs, layout, settings)
    stratum, warnings = layout.rows["stratum"].to_numpy(), []
    residuals = _residuals(values, stratum, treatments)
    freedom = len(values) - len(np.unique(stratum)) - treatments.max()
    for column, labels in columns:
        codes = labels.codes
        if are_positions(column, labels.categories):
            codes = _combined(codes, _plates(layout))  # A01 is another well on each plate.
        groups = _combined(codes, treatments)
        is_crossed = _is_crossed(codes, treatments)
        left = _residuals(residuals, stratum, treatments, codes) if is_crossed else residuals
        treated_in_groups = np.bincount(groups)[groups][treatments > 0] > 1
        if treated_in_groups.mean() > 0.5 and _are_alike(left, groups, within=treatments):
            raise _near_copies_error(design, column, groups)
        if is_crossed and _adds_noise(residuals, left, codes, freedom):
            warnings.append(
                f"Many measurements differ by the column {column!r}, which is not allowed for. "
                f"Adding {config_line('strata', [*settings.strata, column])} should find more hits."
            )
    return warnings


def refuse_plates_of_scores(design: Design, layout: Layout, values: np.ndarray) -> None:
    """Refuse a column that holds whole perturbations, and shifts their scores as a plate would."""
    perturbation, stratum = layout.rows[["perturbation", "stratum"]].to_numpy().T
    for column, labels in _candidates(design, layout):
        plates = _combined(labels.codes, stratum)
        sizes = np.bincount(plates)
        is_plate = follows(labels.codes, _combined(perturbation, stratum))
        if not is_plate or np.median(sizes) < ROWS_OF_A_PLATE:
            continue
        signs = np.sign(_features(values, are_counts=False))
        before, after = (_residuals(signs, groups) for groups in (stratum, plates))
        by_chance = (len(sizes) - len(np.unique(stratum))) / len(plates)
        if 1 - (after**2).sum() / max((before**2).sum(), 1) > _PLATE_OFFSETS + 3 * by_chance:
            settings = design.settings
            raise InputError(
                f"In {layout.source}, the perturbations that share a label of {column!r} have "
                "similar scores, which could pass for their effects. If it is a plate or a batch, "
                f"add {config_line('strata', [*settings.strata, column])} to remove its offsets. "
                "If it describes the perturbations, add "
                f"{config_line('ignore', [*settings.ignore, column])}."
            )


def _candidates(design: Design, layout: Layout) -> Iterator[tuple[str, pd.Categorical]]:
    obs = design.screen.obs
    for column in undeclared_columns(obs, design.settings):
        labels = None if is_excused(column, are_cells=False) else labels_in(obs, layout, column)
        if labels is not None:
            yield column, labels


def _plates(layout: Layout) -> np.ndarray:
    """Number each row's plate. Other strata, such as lanes, can hold the same well again."""
    columns = [layout.strata.columns[0], *columns_named(layout.strata, "culture plate")]
    return layout.strata.groupby(columns).ngroup().to_numpy()[layout.rows["stratum"]]


def _features(values: np.ndarray, are_counts: bool) -> np.ndarray:
    """Take some features: of counts the abundant genes, in which sampling hides least."""
    if are_counts:
        logs = np.log1p(values[:, np.argsort(-values.sum(axis=0))[:_MOST_FEATURES]], dtype=float)
        values = logs - np.median(logs - logs.mean(axis=0), axis=1, keepdims=True)
    table = pd.DataFrame(values[:, :: 1 + values.shape[1] // (_MOST_FEATURES + 1)], dtype=float)
    table = table.where(np.isfinite(table))
    return (table - table.median()).fillna(0).to_numpy()


def _combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize((first.astype(int) + 1) * (second.max() + 1) + second)[0]


def _is_crossed(codes: np.ndarray, treatments: np.ndarray) -> bool:
    """Say whether most rows have a label that several treatments share."""
    return bool((pd.Series(treatments).groupby(codes).transform("nunique") > 1).mean() > 0.5)


def _sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Give each row the sum of its group."""
    return (adder(groups, np.arange(len(groups)), (groups.max() + 1, len(groups))) @ values)[groups]


def _residuals(values: np.ndarray, *factors: np.ndarray) -> np.ndarray:
    """Remove each factor's means in turn, which approaches the least-squares fit."""
    for groups in factors * (_SWEEPS if len(factors) > 1 else 1):
        values = values - _sums(values, groups) / np.bincount(groups)[groups, None]
    return values


def _are_alike(residuals: np.ndarray, groups: np.ndarray, within: np.ndarray) -> bool:
    """Say whether rows resemble their own group more than others `within` their treatment."""
    size = np.bincount(groups)[groups]
    has_rivals = pd.Series(groups).groupby(within).transform("nunique").to_numpy() > 1
    rows = (size > 1) & has_rivals
    if rows.sum() < 4:
        return False
    scaled = residuals / np.maximum(np.abs(residuals[rows]).mean(axis=0), 1e-30)
    own, others = scaled[rows], (_sums(scaled, groups) - scaled)[rows]
    lengths = np.linalg.norm(own, axis=1) * np.linalg.norm(others, axis=1)
    cosines = (own * others).sum(axis=1) / np.maximum(lengths, 1e-30)
    return bool((cosines > 0).mean() >= _NEARLY_ALL and np.median(cosines) > _ALIKE)


def _adds_noise(before: np.ndarray, after: np.ndarray, codes: np.ndarray, freedom: int) -> bool:
    """Say whether a column's labels explain most of many features' residuals, beyond chance."""
    fitted = len(np.unique(codes)) - 1
    if not 0 < fitted < freedom:
        return False
    left = (after**2).sum(axis=0) / np.maximum((before**2).sum(axis=0), 1e-30)
    by_chance = betaincinv((freedom - fitted) / 2, fitted / 2, 0.001)
    return bool(((left > 0) & (left < min(by_chance, 0.5))).mean() > _MANY_FEATURES)


def _near_copies_error(design: Design, column: str, groups: np.ndarray) -> InputError:
    settings, layout = design.settings, design.declared
    remedy = f"add {config_line('unit', [column])} to merge them"
    if not follows(layout.rows["replicate"].to_numpy(), groups):
        repeats = config_line("ignore", [*settings.ignore, str(settings.replicate)])
        remedy += f", and put {repeats} in place of `replicate`"
    return InputError(
        f"In {layout.source}, the rows of a treatment that share a label of {column!r} are much "
        "more alike than its other rows, so they cannot confirm one another. If they are lanes, "
        f"injections or images of one sample, {remedy}. If they were treated separately, add "
        f"{config_line('ignore', [*settings.ignore, column])}."
    )
