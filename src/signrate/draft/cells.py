"""Draft the design of single cells, which may carry one guide or many."""

from contextlib import suppress

import pandas as pd

from signrate.draft.design import draft_design
from signrate.draft.draft import Draft
from signrate.draft.roles import Roles
from signrate.errors import InputError
from signrate.guesses import BETWEEN_GUIDES, columns_named, is_named, is_unassigned
from signrate.io.features import TARGETS
from signrate.io.files import InputFile
from signrate.io.formats import format_of
from signrate.io.guide_calls import CALLS
from signrate.io.many_guides import guide_features
from signrate.labels import as_labels
from signrate.settings import Settings


def draft_cells(draft: Draft, obs: pd.DataFrame, file: InputFile) -> None:
    """Name the columns of labels, or the guides of a screen at high MOI."""
    # MuData repeats columns under their modality's name, and 'guides:batch' names no guide.
    repeated = [name for name in obs if ":" in str(name) and str(name).partition(":")[2] in obs]
    roles = Roles(obs.drop(columns=repeated), are_cells=True)
    columns = [*columns_named(roles.labels, "guide"), *roles.agents]
    if crowded := [name for name in columns if _hold_many_guides(roles.labels[name])]:
        if crowded[0] != CALLS:
            draft.guess("guide", crowded[0], "the column that lists each cell's guides")
        _draft_high_moi(draft, roles, _guides_in(roles.labels[crowded[0]]))
    elif not roles.agents and len(targets := _targets_in_matrix(file)):
        _draft_high_moi(draft, roles, targets)
    else:
        roles = _with_targets(draft, roles)
        draft_design(draft, roles)
        if roles.agents:
            _drop_unassigned(draft, roles)


def _guides_in(calls: pd.Categorical) -> pd.Series:
    """List the guides of all cells, as often as each was called."""
    return pd.Series(calls).dropna().astype(str).str.split(BETWEEN_GUIDES).explode()


def _hold_many_guides(calls: pd.Categorical) -> bool:
    """Guides that met by chance make more combinations than those cloned in fixed pairs."""
    names = calls.categories
    is_several = calls.isin(names[names.str.contains(BETWEEN_GUIDES)])
    is_called = calls.isin([name for name in names if not is_unassigned(name)])
    return bool(2 * is_several.sum() > is_called.sum() and len(names) > _guides_in(calls).nunique())


def _targets_in_matrix(file: InputFile) -> pd.Series:
    """List the targets of the guides whose counts come with the genes'."""
    settings = Settings.read({})
    guides = guide_features(format_of(file, "counts").read(file, settings, None), file, settings)
    var = pd.DataFrame() if guides is None else guides.var
    return pd.Series(as_labels(var.get(TARGETS, pd.Series()))).dropna()


def _draft_high_moi(draft: Draft, roles: Roles, targets: pd.Series) -> None:
    draft.guess("moi", "high", "cells carry many guides; compare those with and without each")
    draft.choose_control(as_labels(targets), "the guides that target nothing")
    if strata := roles.named("plate", "replicate"):
        draft.guess("strata", strata, "cells are compared only within these")
    draft.suggest("pairs", "pairs.csv", "Test only these targets and genes.")


def _with_targets(draft: Draft, roles: Roles) -> Roles:
    """Label the cells as a run will: multiplets lose their target, and guides' names give one."""
    with suppress(InputError):
        if roles.agents and is_named(roles.agents[0], "guide"):
            return Roles(draft.open(guide=roles.agents[0], perturbation="target").obs, True)
        if roles.agents and roles.guides:
            return Roles(draft.open(guide=roles.guides[0], perturbation=roles.agents).obs, True)
    return roles


def _drop_unassigned(draft: Draft, roles: Roles) -> None:
    """Leave out labels such as 'Doublet', and those that join two others."""
    column = roles.agents[0]
    known = roles.labels[column].categories
    labels = known.difference(roles.controls.get(column, []))
    unwanted = list(filter(is_unassigned, labels))
    for mark in ";,|":
        joined = labels[labels.str.contains(mark, regex=False)].to_series()
        if len(joined) and joined.str.split(mark).explode().str.strip().isin(known).all():
            unwanted.append(f"*{mark}*")
    if unwanted:
        draft.guess("drop", {column: unwanted}, "these cells have no single treatment")
