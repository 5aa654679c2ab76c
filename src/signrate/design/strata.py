"""Find what, besides the treatment, would differ between treated rows and their controls."""

import numpy as np
import pandas as pd

from signrate.design.layout import Layout
from signrate.guesses import columns_named, is_named
from signrate.labels import as_labels
from signrate.settings import Settings

_NESTED = 0.9  # The share of its rows that a perturbation must have under one label.
_MOST_LABELS = 5000
ROWS_OF_A_PLATE = 24  # With so many rows, a plate's median shows its offset.


def contexts(obs: pd.DataFrame, layout: Layout, settings: Settings) -> list[str]:
    """List the later perturbation columns that apply to controls too, like time or cell line."""

    def is_context(name: str) -> bool:
        codes = as_labels(obs[name]).codes[layout.rows.index]
        of_controls = np.unique(codes[layout.is_control & (codes >= 0)])
        shared = np.isin(np.unique(codes[~layout.is_control]), of_controls)
        if is_named(name, "time"):
            return len(of_controls) > 0 and len(np.union1d(codes, of_controls)) > 1
        # A vehicle is often given some drug's dose, which does not tie it to that dose.
        if is_named(name, "dose", "measure of dose") or len(of_controls) == 1:
            return len(of_controls) > 1 and shared.mean() > 0.5
        return bool(shared.any())

    return [
        name
        for name in settings.perturbation[1:]
        if name not in settings.strata and is_context(name)
    ]


def undeclared_strata(obs: pd.DataFrame, layout: Layout, settings: Settings) -> list[str]:
    """List the plates, times and the like that the settings do not mention.

    A column counts if its name says so. Under any other name it must hold each perturbation's many
    cells under one label, and spread the controls over all those labels.
    """
    declared = {*settings.perturbation, *settings.strata, settings.replicate, settings.guide}
    stratum, found = layout.rows["stratum"].to_numpy(), []
    for name in sorted(map(str, obs), key=lambda name: (not is_named(name, "plate"), len(name))):
        named = is_named(name, "plate", "time")
        if name in declared or (not named and pd.api.types.is_float_dtype(obs[name])):
            continue
        codes = pd.factorize(obs[name])[0][layout.rows.index]
        if codes.min() < 0 or codes.max() > _MOST_LABELS:
            continue
        finer = pd.factorize(stratum * (codes.max() + 1) + codes)[0]
        if finer.max() >= len(np.unique(stratum)) and _confounds(layout, finer, codes, named=named):
            stratum = finer
            found.append(name)
    return found


def undeclared_plates(obs: pd.DataFrame, layout: Layout, settings: Settings) -> list[str]:
    """Name the column of plates in a screen whose scores are not compared with controls."""
    rows, strata = layout.rows, layout.rows["stratum"].nunique()
    for name in [] if settings.strata else columns_named(obs, "plate"):
        plates = rows.assign(plate=pd.factorize(obs[name])[0][rows.index])
        sizes = plates.groupby(["stratum", "plate"]).size()
        free = name not in settings.perturbation and plates["plate"].min() >= 0
        if free and len(sizes) > strata and sizes.median() >= ROWS_OF_A_PLATE:
            return [name]
    return []


def _confounds(layout: Layout, finer: np.ndarray, codes: np.ndarray, *, named: bool) -> bool:
    is_control, rows = layout.is_control, layout.rows
    treated = pd.DataFrame({"label": codes, "finer": finer}, rows.index).join(rows)[~is_control]
    controls = np.bincount(finer[is_control], minlength=finer.max() + 1)
    accompanied = np.mean(controls[treated["finer"]] > 0)
    sizes = treated.groupby(["replicate", "perturbation", "label"]).size()
    largest = sizes.groupby(level=[0, 1]).max()
    nested = largest.sum() >= _NESTED * len(treated)
    if named:
        # A column of names for single wells or samples is no plate, whatever it is called.
        return accompanied >= _NESTED or (nested and accompanied > 0)
    homes = treated.groupby("perturbation")["label"].first().nunique()
    even = controls[treated["finer"]].min() >= max(0.1 * controls.mean(), 2)
    return nested and homes > 1 and even and largest.median() >= 5
