"""Draft the config of a table of guide counts."""

import re
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np
import pandas as pd

from signrate.draft.draft import Draft
from signrate.errors import InputError, listing
from signrate.guesses import columns_named, control_candidates, is_named
from signrate.io.guide_table import guide_columns
from signrate.labels import as_labels, likeness

_REFERENCE = re.compile(r"plasmid|pdna|library|initial|input|baseline|\b(t|d|day) ?0+(?!\d)")
_REPLICATE_MARK = re.compile(
    r"[-_. ]*rep(licate)?[-_. ]?\w$|[-_. ]r\d$|(?<=\d)[A-F]$|[-_. ][A-F]$"
    r"|(?<!day)(?<![-_. ][dt])(?<!^[dt])(?<![-_. \d])[-_. ]?\d$",
    re.IGNORECASE,
)


def are_guides(table: pd.DataFrame, is_number: np.ndarray) -> bool:
    """Each guide has a row of its own, and each target a few."""
    try:
        guide, target = guide_columns(table, is_number, {}, "")
    except InputError:
        return bool(columns_named(table, "guide"))
    guides, targets = table[guide].nunique(), table[target].nunique()
    is_library = guides > 0.9 * len(table) and targets > 20 and 2 <= guides / targets <= 30
    return is_library or is_named(guide, "guide")


def draft_guides(draft: Draft) -> None:
    """Draft the settings of a table of guide counts."""
    draft.guess("kind", "guides", "these are read counts of guides")
    screen = draft.open()
    draft.describe_screen(screen)
    draft.description.append(f"Columns of counts: {listing(screen.var.index, 24)}.")
    reference, conditions = guide_samples(list(screen.var.index))
    meaning = "the columns of the plasmid library or day 0"
    if not reference:
        draft.guess("reference", None, f"{meaning}, among {listing(screen.var.index)}")
    elif len(conditions) > 1:
        each = {name: closest_names(name, reference) for name in conditions}
        is_shared = all(own == reference for own in each.values())
        draft.guess("reference", reference if is_shared else each, meaning)
        draft.guess("samples", conditions, "the columns of each condition or cell line")
    else:
        draft.guess("reference", reference, meaning)
    targets = as_labels(screen.obs["target"])
    if control_candidates(targets):
        draft.choose_control(targets, "guides that hit no gene")


def guide_samples(names: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Find the reference among columns of guide counts, and group the others by condition.

    >>> guide_samples(["HAP1_T0", "HAP1_T18A", "HAP1_T18B", "drug_1", "drug_2", "day_7"])
    (['HAP1_T0'], {'HAP1_T18': ['HAP1_T18A', 'HAP1_T18B'], 'drug': ['drug_1', 'drug_2'], \
'day_7': ['day_7']})
    """
    reference = [name for name in names if _REFERENCE.search(likeness(name))]
    conditions: dict[str, list[str]] = {}
    for name in names:
        if name not in reference:
            conditions.setdefault(_REPLICATE_MARK.sub("", name), []).append(name)
    return reference, conditions


def closest_names(name: str, candidates: Sequence[str]) -> list[str]:
    """Return the candidates that start most like `name`."""
    shared = [len(commonprefix([name, other])) for other in candidates]  # noqa: RUF071
    return [other for other, size in zip(candidates, shared, strict=True) if size == max(shared)]
