"""Warn of settings that a run obeys, although the labels suggest that they are a mistake."""

from itertools import takewhile

import pandas as pd

from signrate.design.confounding import undeclared_columns
from signrate.design.doses import are_doses
from signrate.design.layout import Layout
from signrate.errors import listing
from signrate.guesses import columns_named, control_candidates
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


def about_comparisons(
    obs: pd.DataFrame, layout: Layout, settings: Settings, added: list[str]
) -> list[str]:
    """Point out pooled doses, unmerged repeats, and a likelier control. The run `added` strata."""

    def labels_in(column: str) -> pd.Categorical:
        return as_labels(obs[column].iloc[layout.rows.index], sort=False)

    def divides_treatments(column: str) -> bool:
        rows = layout.rows.assign(label=labels_in(column))[~layout.is_control]
        return bool(rows.groupby("perturbation")["label"].nunique().median() > 1)

    are_cells, columns = settings.kind == "counts", undeclared_columns(obs, settings)
    doses = [
        f"The doses in {name!r} were pooled. To test each, write "
        f"{config_line('perturbation', [*settings.perturbation, name])}."
        for name in (columns_named(columns, "dose") if are_cells else columns)
        if are_doses(name, labels_in(name), layout.is_control) and divides_treatments(name)
    ]
    if are_cells:
        return doses[:1]
    # A declared replicate or unit says which rows are separate samples.
    columns = [name for name in columns if not obs[name].is_unique]
    repeats = several(settings.replicate) or ([] if settings.unit else [*added, *columns])
    found = doses[:1] + [
        f"Rows that differ in {name!r} were taken for separate samples. If they measure one sample "
        "again, they cannot confirm a hit: name the samples in `unit`."
        for name in filter(divides_treatments, columns_named(repeats, "technical")[:1])
    ]
    labels = labels_in(settings.perturbation[0])
    controls, candidates = set(labels[layout.is_control]), control_candidates(labels)
    likelier = list(takewhile(controls.isdisjoint, candidates))
    if 0 < len(likelier) < len(candidates):
        found.append(
            f"{listing(likelier[0])} was tested as a treatment. If the treatments were handled as "
            "it was, it is the better `control`: otherwise that handling passes for their effect."
        )
    return found
