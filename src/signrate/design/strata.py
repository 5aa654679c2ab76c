"""The strata that a run adds by itself, because comparing within them is safe."""

import numpy as np
import pandas as pd

from signrate.design.layout import Layout
from signrate.guesses import columns_named, is_named
from signrate.labels import labels_of
from signrate.settings import Settings, several

# The median of so many rows, or of so many controls, shows a plate's offset.
ROWS_OF_A_PLATE, CONTROLS_TO_CENTRE = 24, 8


def complete_strata(
    obs: pd.DataFrame, layout: Layout, settings: Settings, compared: bool
) -> tuple[Layout, list[str]]:
    """Add the contexts, plates, lanes, batches and times that `strata` lacks, and list them.

    If rows are not `compared` with controls, only plates matter, whose offsets can be removed.
    """
    added = []
    declared = {*settings.strata, *settings.ignore, *settings.covariates, settings.replicate}
    for name in [*settings.perturbation[1:], *several(settings.trend)] if compared else []:
        labels = labels_of(obs, name, "perturbation", layout.source)
        if name not in declared and _is_context(name, labels.codes[layout.rows.index], layout):
            unlabelled = labels.codes[layout.rows.index] < 0
            layout = layout.without(unlabelled, "no label", name)
            layout = layout.compact().within(name, labels)
            added.append(name)
    if settings.validation == "paper":
        return layout, added
    declared |= {*settings.perturbation, *settings.unit, settings.guide, settings.trend}
    for name in columns_named(obs, "plate", "time") if compared else columns_named(obs, "plate"):
        if name in declared or is_named(name, "outcome"):
            continue
        labels = labels_of(obs, name, "strata", layout.source, strict=False)
        if (labels.codes[layout.rows.index] < 0).any():
            continue
        finer = layout.within(name, labels)
        splits = finer.rows["stratum"].nunique() > layout.rows["stratum"].nunique()
        if splits and (_loses_no_row(layout, finer) if compared else _are_plates(finer)):
            layout = finer
            added.append(name)
    return layout, added


def _is_context(name: str, codes: np.ndarray, layout: Layout) -> bool:
    """Say whether a later perturbation column applies to controls too, as time or cell line can."""
    of_controls = np.unique(codes[layout.is_control & (codes >= 0)])
    shared = np.isin(np.unique(codes[~layout.is_control]), of_controls)
    # A vehicle is often given some drug's dose, which does not tie it to that dose.
    least_share = 0.5 if is_named(name, "dose", "measure of dose") else 0
    return len(of_controls) > 1 and shared.mean() > least_share


def _loses_no_row(layout: Layout, finer: Layout) -> bool:
    return bool((finer.has_controls == layout.has_controls).all())


def _are_plates(layout: Layout) -> bool:
    return bool(layout.rows.groupby("stratum").size().median() >= ROWS_OF_A_PLATE)
