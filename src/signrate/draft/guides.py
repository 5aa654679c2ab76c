"""Draft the config of a table of guide counts."""

import numpy as np
import pandas as pd

from signrate.design.guides import reads_of, without_failed
from signrate.design.guides_comparisons import Comparison, GuideCounts
from signrate.design.guides_names import (
    cultures_by_name,
    is_start,
    low_bins,
    nearest_references,
    same_times,
    vehicles,
)
from signrate.draft.draft import Draft, as_pattern
from signrate.errors import InputError, listing
from signrate.guesses import columns_named, control_candidates, is_named
from signrate.io.guide_table import guide_columns
from signrate.io.screen import Screen
from signrate.labels import as_labels
from signrate.settings import Settings

# For each condition, what it is compared with.
Reading = dict[str, list[str]]

_REFERENCE = (
    "what each condition is compared with (its vehicle or low bin, or the plasmid or day 0)"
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
    draft.guess_kind("guides")
    screen = draft.open()
    draft.describe_screen(screen)
    draft.description.append(f"Columns of counts: {listing(screen.var.index, 24)}.")
    if "labels" in draft.values:
        draft.describe(f"{draft.values['labels']}:", screen.var)
        _draft_sheet(draft, screen.var.apply(as_labels))
    else:
        _draft_columns(draft, screen)
    targets = as_labels(screen.obs["target"])
    # Non-targeting and safe-harbour guides are both controls, so there is nothing to choose.
    if controls := [name for kind in control_candidates(targets) for name in kind]:
        draft.guess("control", as_pattern(controls, targets.categories), "guides that hit no gene")


def _readings(conditions: list[str], starts: list[str]) -> list[Reading]:
    """List the plausible ways to compare these conditions, by their names."""
    if bins := low_bins(conditions):
        return [bins]
    from_start = nearest_references(conditions, starts) if starts else {}
    named = vehicles(conditions)
    if not (treated := named or same_times(conditions)):
        return _alternatives(from_start)
    used = {name for own in treated.values() for name in own}
    rest = {name: own for name, own in from_start.items() if name not in used}
    found = _alternatives(rest | treated)
    # A vehicle is the plain choice, unless it has a day 0 of its own, as another cell line would.
    is_plain = named and all(
        from_start.get(one) == from_start.get(own[0]) for one, own in named.items()
    )
    return found if is_plain else found + _alternatives(from_start)


def _alternatives(reading: Reading) -> list[Reading]:
    """Where a condition could have several references, give a reading for each."""
    count = max(map(len, reading.values()), default=0)
    return [
        {name: [own[min(number, len(own) - 1)]] for name, own in reading.items()}
        for number in range(count)
    ]


def _shortened(reading: Reading, conditions: list[str]) -> Reading | list[str]:
    """One list will do if all the conditions have the same reference."""
    first = next(iter(reading.values()))
    is_shared = all(reading.get(name) == first for name in conditions)
    return first if is_shared else reading


def _draft_columns(draft: Draft, screen: Screen) -> None:
    """Group the columns by their names, as a run does, and write the groups down."""
    headers = list(screen.var.index)
    first_columns = [name for name in headers if is_start(name)]
    others = [name for name in headers if name not in first_columns]
    groups = {name: list(own) for name, own in cultures_by_name(others).items()}
    starts = _starts(list(groups), first_columns)
    if not (readings := _readings(list(groups), list(starts))):
        draft.ask("reference", f"the columns that hold {_REFERENCE}, among {listing(headers, 24)}")
        return
    columns = groups | starts
    readings = [
        {name: [column for one in own for column in columns[one]] for name, own in each.items()}
        for each in readings
    ]
    samples = {name: own for name, own in groups.items() if any(name in one for one in readings)}
    groupings = _groupings(screen, samples, readings[0])
    names = list(dict.fromkeys(name for grouping in groupings for name in grouping))
    whole = {column: name for name, own in samples.items() for column in [name, *own]}
    readings = [{n: each[whole[n]] for n in names if whole[n] in each} for each in readings]
    draft.choose("reference", [_shortened(each, names) for each in readings], _REFERENCE)
    draft.choose("samples", groupings, "the cultures of each condition")


def _starts(conditions: list[str], columns: list[str]) -> dict[str, list[str]]:
    """Group the cultures of day 0, unless conditions tell them apart, as batches of plasmid."""
    taken = list(nearest_references(conditions, columns).values()) if columns else []
    starts: Reading = {}
    for name, own in cultures_by_name(columns).items():
        are_alike = all(len({column in some for column in own}) == 1 for some in taken)
        starts |= {name: list(own)} if are_alike else {column: [column] for column in own}
    return starts


def _groupings(screen: Screen, samples: Reading, references: Reading) -> list[Reading]:
    """Check the groups against the counts. A second grouping means that they leave it open."""
    reads = without_failed(reads_of(screen, Settings(kind="guides")))[0]
    target = as_labels(screen.obs["target"]).codes.astype(int)
    counts = GuideCounts(reads, target, np.zeros(len(target), int))
    together: Reading = {}
    apart: Reading = {}
    for name, columns in samples.items():
        own, reference = (
            [column for column in side if column in reads]
            for side in (columns, references.get(name, []))
        )
        found = counts.dissents(Comparison(own, reference)) if reference and own[1:] else []
        odd, single = {one.cultures[0] for one in found}, {column: [column] for column in columns}
        # If a reference is at odds too, a donor's samples were swapped, and the run will say so.
        is_doubtful = odd and odd <= {*own}
        together |= single if odd == {*own} else {name: columns}
        apart |= single if is_doubtful else {name: columns}
    return [together] if apart == together else [together, apart]


def _draft_sheet(draft: Draft, sheet: pd.DataFrame) -> None:
    """Find the sheet's column of conditions by the baseline among its labels."""
    readings = {}
    for name, cells in sheet.items():
        labels = list(cells.dropna().unique())
        starts = [label for label in labels if is_start(label)]
        found = _readings([label for label in labels if label not in starts], starts)
        if found and (len(labels) < len(sheet) or is_named(name, "perturbation")):
            readings[name] = found
    # Of columns that divide the samples alike, one is enough.
    named = columns_named(readings, "cell type", "perturbation") or list(readings)
    choices = [
        name
        for place, name in enumerate(named)
        if not any(
            _decides(sheet, one, name) or _decides(sheet, name, one) for one in named[:place]
        )
    ]
    if len(choices) != 1:
        draft.choose("perturbation", choices or list(sheet), "the sheet's column of conditions")
        draft.ask("reference", f"that column's label for {_REFERENCE}")
        return
    first = choices[0]
    baselines = [label for own in readings[first][0].values() for label in own]
    draft.guess("perturbation", [first], "each combination of these is a condition")
    labels = list(sheet[first].dropna().unique())
    references = [
        _shortened(one, [label for label in labels if [label] not in one.values()])
        for one in readings[first]
    ]
    draft.choose("reference", references, _REFERENCE)
    _draft_roles(draft, sheet, first, sheet[first].isin(baselines))


def _draft_roles(draft: Draft, sheet: pd.DataFrame, first: str, is_reference: pd.Series) -> None:
    """Give the sheet's other columns a role, so that different samples are not averaged."""
    others = [name for name in sheet if name != first and 1 < sheet[name].nunique() < len(sheet)]
    replicates, lanes = (columns_named(others, role) for role in ("replicate", "technical"))
    replicates = [name for name in replicates if name not in lanes]
    units = [name for name in columns_named(others, "specimen") if _decides(sheet, name, first)]
    strata = []
    for name in (name for name in others if name not in [*replicates, *lanes, *units]):
        is_shared = sheet.loc[~is_reference, name].isin(sheet.loc[is_reference, name]).all()
        if is_named(name, "batch", "run"):
            strata += [name] if is_shared else []
        elif not (_decides(sheet[~is_reference], first, name) or is_named(name, "quality")):
            draft.values["perturbation"].append(name)
    if replicates:
        draft.guess("replicate", replicates[0], "the donor or culture that pairs the samples")
    if lanes and (units or replicates):
        draft.guess("unit", (units or replicates)[0], "lanes of one sample are added up")
    if strata:
        draft.guess("strata", strata, "samples are compared only within these")
    for name in draft.values["perturbation"][1:]:
        if is_named(name, "dose", "time") and sheet.loc[~is_reference, name].nunique() > 2:
            draft.suggest("trend", name, "Ask whether each effect grows with this.")
        elif sheet[name].nunique() == 2:
            groups = {name: list(sheet[name].dropna().unique())}
            draft.suggest("interaction", groups, "Ask whether each effect differs between these.")


def _decides(sheet: pd.DataFrame, column: str, other: str) -> bool:
    """Say whether samples that share a label in `column` nearly always share one in `other`."""
    return bool(sheet.groupby(column, observed=True)[other].nunique().quantile(0.9) <= 1)
