"""Ask about the undeclared columns that leave their mark on the measurements."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betainc

from signrate.design.confounding import (
    follows,
    refuse_confounded,
    refuse_skewed_numbers,
    undeclared_columns,
    undeclared_labels,
    undeclared_numbers,
)
from signrate.design.contrasts import treatments_of
from signrate.design.design import Design
from signrate.design.layout import Layout
from signrate.design.strata import ROWS_OF_A_PLATE
from signrate.design.units import join
from signrate.errors import InputError
from signrate.guesses import are_positions, columns_named
from signrate.settings import config_line
from signrate.sparse import adder

_MOST_FEATURES, _LEAST_FEATURES = 500, 5
_SWEEPS = 8
# Rows are alike if nearly all lean towards the rest of their group, by this median cosine.
_NEARLY_ALL, _ALIKE = 0.9, 0.2
_UNUSUAL, _RARE = 0.05, 0.001
_MANY_FEATURES = 0.02  # Twenty times the share that is rare by chance.
_PLATE_OFFSETS = 0.1  # Plates matter if they hold this share of the scores' variance.


@dataclass(frozen=True)
class _Fit:
    """What is `left` of each feature's noise once a column is fitted, and the `chance` of that."""

    left: np.ndarray
    chance: np.ndarray

    @classmethod
    def of(cls, before: np.ndarray, after: np.ndarray, fitted: int, freedom: int) -> "_Fit":
        total = (before**2).sum(axis=0)
        left = np.minimum((after**2).sum(axis=0)[total > 0] / total[total > 0], 1)
        return cls(left, betainc((freedom - fitted) / 2, fitted / 2, left))

    @property
    def adds_noise(self) -> bool:
        """Whether the column explains most of many features."""
        strong = (self.left > 0) & (self.left < 0.5) & (self.chance < _RARE)
        return bool(strong.sum() > _MANY_FEATURES * len(strong))

    @property
    def matters(self) -> bool:
        """Whether it explains anything beyond chance. It may, if that cannot be worked out."""
        expected = _UNUSUAL * len(self.chance)
        unusual = np.count_nonzero(~(self.chance > _UNUSUAL))
        return self.adds_noise or bool(unusual > expected + 3 * np.sqrt(expected))


def check_groups_of_wells(design: Design, values: np.ndarray) -> list[str]:
    """Refuse near-copies and confounded columns, and warn of balanced ones that add much noise."""
    obs, layout, settings = design.screen.obs, design.declared, design.settings
    if not undeclared_columns(obs, settings) or values.shape[1] < _LEAST_FEATURES:
        refuse_confounded(obs, layout, settings)
        refuse_skewed_numbers(obs, layout, settings)
        return []
    treatments, stratum = treatments_of(obs, layout, settings), layout.rows["stratum"].to_numpy()
    residuals = _residuals(_features(values, settings.kind == "bulk"), stratum, treatments)
    freedom = len(values) - len(np.unique(stratum)) - treatments.max()

    def without(codes: np.ndarray) -> np.ndarray:
        return _residuals(residuals, stratum, treatments, codes)

    def fit(codes: np.ndarray, left: np.ndarray) -> _Fit:
        return _Fit.of(residuals, left, len(np.unique(codes)) - 1, freedom)

    def fit_slope(numbers: np.ndarray) -> _Fit:
        own = _residuals(numbers[:, None], stratum, treatments)
        slopes = own.T @ residuals / max((own**2).sum(), 1e-30)
        return _Fit.of(residuals, residuals - own @ slopes, 1, freedom)

    def is_harmless(codes: np.ndarray) -> bool:
        # Labels that no chain of treatments links to the controls' cannot be measured.
        is_linked = not join(treatments.max() + 1, (treatments, codes.astype(int))).any()
        return is_linked and not fit(codes, without(codes)).matters

    noisy = {}
    for column, labels in undeclared_labels(obs, layout, settings):
        codes = labels.codes
        if are_positions(column, labels.categories):
            codes = _combined(codes, _plates(layout))  # A01 is another well on each plate.
        groups, is_crossed = _combined(codes, treatments), _is_crossed(codes, treatments)
        left = without(codes) if is_crossed else residuals
        treated_in_groups = np.bincount(groups)[groups][treatments > 0] > 1
        if treated_in_groups.mean() > 0.5 and _are_alike(left, groups, within=treatments):
            raise _near_copies_error(design, column, groups, is_crossed)
        if is_crossed and fit(codes, left).adds_noise:
            noisy[column] = config_line("strata", [*settings.strata, column])
    refuse_confounded(obs, layout, settings, is_harmless=is_harmless)
    refuse_skewed_numbers(obs, layout, settings, lambda numbers: fit_slope(numbers).matters)
    for column, numbers in undeclared_numbers(obs, layout, settings):
        if fit_slope(numbers).adds_noise:
            noisy[column] = config_line("covariates", [*settings.covariates, column])
    return [
        f"Many measurements differ by the column {column!r}, which is not allowed for. "
        f"Adding {line} should find more hits, and truer ones."
        for column, line in noisy.items()
    ]


def refuse_plates_of_scores(design: Design, layout: Layout, values: np.ndarray) -> None:
    """Refuse a column that holds whole perturbations, and shifts their scores as a plate would."""
    perturbation, stratum = layout.rows[["perturbation", "stratum"]].to_numpy().T
    for column, labels in undeclared_labels(design.screen.obs, layout, design.settings):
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


def _near_copies_error(
    design: Design, column: str, groups: np.ndarray, is_crossed: bool
) -> InputError:
    settings, layout = design.settings, design.declared
    remedy = f"add {config_line('unit', [column])} to merge them"
    spans_replicates = not follows(layout.rows["replicate"].to_numpy(), groups)
    if is_crossed and (spans_replicates or design.split_by):
        remedy += f", and write `replicate: {json.dumps(column, ensure_ascii=False)}`"
    elif spans_replicates:
        repeats = config_line("ignore", [*settings.ignore, str(settings.replicate)])
        remedy += f", and put {repeats} in place of `replicate`"
    return InputError(
        f"In {layout.source}, the rows of a treatment that share a label of {column!r} are much "
        "more alike than its other rows, so they cannot confirm one another. If they are lanes, "
        f"injections or images of one sample, {remedy}. If they were treated separately, add "
        f"{config_line('ignore', [*settings.ignore, column])}."
    )
