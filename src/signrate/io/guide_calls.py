"""Give cells their guide and its target, from Cell Ranger's calls or from a column of guides."""

import difflib
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.guesses import BETWEEN_GUIDES, is_unassigned, target_in_name
from signrate.io.features import TARGETS, is_gene
from signrate.io.files import InputFile
from signrate.io.screen import Screen
from signrate.io.tables import column, find_column, label_table
from signrate.labels import PLACEHOLDERS, as_labels, text_of
from signrate.settings import Settings

CALLS = "feature_call"
_BETWEEN_GUIDES = re.compile(BETWEEN_GUIDES)


def with_guides(screen: Screen, file: InputFile, settings: Settings) -> Screen:
    """Add the columns of guides and targets if they are lacking, and unlabel multiplets."""
    if settings.guide or settings.perturbation or CALLS in screen.obs:
        return _with_guides(screen, file, settings)
    # Nothing has been asked for, as when a config is drafted, so a column of guides is only a hint.
    if find_column(screen.obs, "perturbation") is None:
        with suppress(InputError):
            return _with_guides(screen, file, settings)
    return screen


def _with_guides(screen: Screen, file: InputFile, settings: Settings) -> Screen:
    guide, target = settings.guide or "guide", next(iter(settings.perturbation), "target")
    guide, target = (file.columns.get(name, name) for name in (guide, target))
    obs = screen.obs.copy(deep=False)
    found = [name for name in (guide, CALLS) if find_column(obs, name) is not None]
    if not found or (settings.guide and guide not in found and _is_misspelt(guide, obs)):
        return screen
    has_targets = find_column(obs, target) is not None or target in file.fixed_labels(settings)
    is_declared = bool(settings.guide) or CALLS in found or target == guide
    if not is_declared and (has_targets or target != "target"):
        return screen
    guides = as_labels(column(obs, found[0]))
    combined = [name for name in guides.categories if _BETWEEN_GUIDES.search(name)]
    if has_targets and _are_constructs(guides.categories, combined):
        combined = []
    multiple = np.asarray(guides.isin(combined))
    if multiple.sum() > guides.notna().sum() / 2:
        raise InputError(
            f"In {screen.name}, {multiple.sum():,} of the {guides.notna().sum():,} cells with a "
            f"guide have several, such as {listing(combined[:1])}. If the screen was at high MOI, "
            "set `moi: high`."
        )
    unassigned = _are_unassigned(guides, settings)
    if find_column(obs, target) is not None:
        given = as_labels(column(obs, target))
        # Controls may have no guide, as untransduced cells do.
        unassigned &= ~given.isin([one for one in given.categories if is_control(one, settings)])
        if (multiple | unassigned).any():
            obs[column(obs, target).name] = _without(given, multiple | unassigned)
    left_out = {"several guides": multiple, "no single guide was called": unassigned}
    guides = _without(guides, multiple | unassigned)
    obs[column(obs, guide).name if guide in found else guide] = guides
    if not (has_targets or target == guide or _is_misspelt(target, obs)):
        targets = targets_of(guides.categories.difference(PLACEHOLDERS), screen, file, settings)
        labels = as_labels(pd.Series(guides).map(targets).astype(object))
        left_out["the guide has no target"] = _are_unassigned(labels, settings)
        obs[target] = _without(labels, left_out["the guide has no target"])
    skipped = [("cells", why, int(rows.sum())) for why, rows in left_out.items() if rows.any()]
    return replace(screen, obs=obs, skipped=[*screen.skipped, *skipped])


def is_control(name: str, settings: Settings) -> bool:
    """Say whether a label is one of the controls, or fits their pattern."""
    return any(fnmatchcase(name, text_of(control)) for control in settings.control)


def _are_unassigned(labels: pd.Categorical, settings: Settings) -> np.ndarray:
    """Mark the cells called 'Doublet', 'Ignore' or the like, unless those are the controls."""
    names = filter(is_unassigned, labels.categories)
    return np.asarray(labels.isin([name for name in names if not is_control(name, settings)]))


def _without(labels: pd.Categorical, rows: np.ndarray) -> pd.Categorical:
    codes = np.where(rows, -1, labels.codes)
    return pd.Categorical.from_codes(codes, labels.categories).remove_unused_categories()


def _is_misspelt(name: str, obs: pd.DataFrame) -> bool:
    known = [str(known).casefold() for known in obs]
    return bool(difflib.get_close_matches(name.casefold(), known, n=1, cutoff=0.8))


def _are_constructs(names: pd.Index, combined: list[str]) -> bool:
    """A library with two guides in each construct has them in the same pairs throughout."""
    uses = Counter(part for name in names for part in _BETWEEN_GUIDES.split(name))
    fixed = [name for name in combined if all(uses[p] == 1 for p in _BETWEEN_GUIDES.split(name))]
    return len(fixed) >= 0.9 * len(names)


def targets_of(
    guides: pd.Index, screen: Screen, file: InputFile, settings: Settings
) -> dict[str, str]:
    """Give each guide the target that is listed for it, or else the one in its name."""
    listed = _listed_targets(screen, file)
    if file.feature_reference and listed and not guides.isin(listed).any():
        raise InputError(
            f"{file.feature_reference.path} gives the targets of guides such as "
            f"{listing(listed, 2)}, but {screen.name} has {listing(guides, 2)}."
        )
    var = screen.var[is_gene(screen.var)]
    genes = {*var.index, *var.get("symbol", ())}
    targets = {name: listed.get(name) or target_in_name(name, genes) for name in guides}
    unexplained = [name for name in guides if targets[name] == name and name not in genes]
    if not listed and (len(unexplained) > len(guides) / 2 or len(set(targets.values())) < 2):
        raise InputError(
            f"The targets in {screen.name} cannot be told from guides named like "
            f"{listing(unexplained or guides, 3)}. Set `feature_reference` to a table with the "
            f"columns id and {TARGETS}, or `perturbation` to a column of targets or of guides."
        )
    # Controls may be asked for by their guides' names, which then stay as labels.
    return {
        name: name if is_control(name, settings) and not is_control(target, settings) else target
        for name, target in targets.items()
    }


def _listed_targets(screen: Screen, file: InputFile) -> dict[str, str]:
    """Read the feature reference, or the copy of it that Cell Ranger puts beside the counts."""
    if file.feature_reference:
        table = label_table(file.feature_reference, ["id", TARGETS])
        keys = [table.get("name", column(table, "id")), column(table, "id")]
        # Cell Ranger does not require targets.
        given = [
            name for name in (TARGETS, "target_gene_id") if find_column(table, name) is not None
        ]
        if not given:
            return {}
        targets = column(table, given[0])
    elif TARGETS in screen.var:
        keys = [screen.var.get("symbol", screen.var.index), screen.var.index]
        targets = screen.var[TARGETS]
    else:
        return {}
    return {
        text_of(name): target
        for names in keys
        for name, target in zip(names, as_labels(targets, sort=False), strict=True)
        if isinstance(target, str)
    }
