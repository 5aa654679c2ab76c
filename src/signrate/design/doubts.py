"""Warn of settings that a run obeys, although the labels suggest that they are a mistake."""

from itertools import takewhile

import pandas as pd

from signrate.design.confounding import undeclared_columns
from signrate.design.doses import are_doses
from signrate.design.layout import Layout
from signrate.errors import listing
from signrate.guesses import columns_named, control_candidates, is_named
from signrate.labels import as_labels, unlabelled_notes
from signrate.settings import Settings, config_line, several


def about_missing_labels(obs: pd.DataFrame, settings: Settings) -> list[str]:
    """Say how labels such as 'NA' were read."""
    roles = dict.fromkeys([*several(settings.replicate), *settings.strata], "strata")
    roles[settings.perturbation[0]] = "perturbation"
    return [
        note
        for column, role in roles.items()
        for note in unlabelled_notes(obs, column, role, settings.control)
    ]


def about_comparisons(obs: pd.DataFrame, layout: Layout, settings: Settings) -> list[str]:
    """Point out pooled doses, technical repeats used as replicates, and a likelier control."""

    def labels_in(column: str) -> pd.Categorical:
        return as_labels(obs[column].iloc[layout.rows.index], sort=False)

    are_cells, found = settings.kind == "counts", []
    columns, treated = undeclared_columns(obs, settings), layout.rows[~layout.is_control]
    for column in columns_named(columns, "dose") if are_cells else columns:
        labels = labels_in(column)
        if are_doses(column, labels, layout.is_control):
            rows = treated.assign(dose=labels[~layout.is_control])
            if rows.groupby("perturbation")["dose"].nunique().median() > 1:
                line = config_line("perturbation", [*settings.perturbation, column])
                found = [f"The doses in {column!r} were pooled. To test each, write {line}."]
    if are_cells:
        return found
    if settings.replicate and is_named(settings.replicate, "technical"):
        found.append(
            f"`replicate` is the column {settings.replicate!r}. If its rows measure one sample "
            "again, they cannot confirm a hit: name the samples in `unit` instead."
        )
    labels = labels_in(settings.perturbation[0])
    controls, candidates = set(labels[layout.is_control]), control_candidates(labels)
    likelier = list(takewhile(controls.isdisjoint, candidates))
    if 0 < len(likelier) < len(candidates):
        found.append(
            f"{listing(likelier[0])} was tested as a treatment. If the treatments were handled as "
            "it was, it is the better `control`: otherwise that handling passes for their effect."
        )
    return found
