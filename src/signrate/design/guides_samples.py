"""Decide which cultures of a guide screen are compared: from lists of columns, or from a sheet."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from signrate.design.confounding import refuse_confounded
from signrate.design.doses import LEAST_DOSES, read_doses
from signrate.design.guides_comparisons import Comparison, GuideCounts
from signrate.design.guides_names import cultures_by_name, is_start, nearest_references
from signrate.design.layout import lay_out
from signrate.errors import InputError, listing
from signrate.guesses import is_named
from signrate.labels import as_labels, find, is_among, labels_of
from signrate.settings import Settings, config_line, several


@dataclass(frozen=True)
class Conditions:
    """Each condition's comparison, and what was filled in or left out to make them."""

    comparisons: dict[str, Comparison]
    completed: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def listed(setting: dict[str, list[Any]] | list[Any]) -> list[Any]:
    """Return all that `reference` or `samples` lists, for any condition."""
    lists = setting.values() if isinstance(setting, dict) else [setting]
    return list(dict.fromkeys(name for own in lists for name in own))


def from_columns(counts: GuideCounts, headers: list[str], settings: Settings) -> Conditions:
    """Follow `reference` and `samples`. Of the `headers`, only those that `counts` has are used."""
    groups, references = _columns_by_condition(counts, headers, settings)
    comparisons, warnings = {}, []
    completed: dict[str, Any] = {}
    for name, samples in groups.items():
        if both := [column for column in samples if column in references[name]]:
            raise InputError(f"{listing(both)} is under both `samples` and `reference`.")
        if samples and references[name]:
            comparisons[name] = _paired(counts, Comparison(samples, references[name]))
        elif samples:
            warnings.append(f"{name!r} cannot be tested: it has no usable reference.")
    if not isinstance(settings.samples, dict):
        completed["samples"] = {
            name: own.samples for name, own in comparisons.items() if own.samples[1:]
        }
    if not isinstance(settings.reference, dict) and len({*map(tuple, references.values())}) > 1:
        completed["reference"] = {name: own.reference for name, own in comparisons.items()}
    completed["paired"] = [name for name, own in comparisons.items() if own.paired_by]
    return Conditions(comparisons, {key: own for key, own in completed.items() if own}, warnings)


def _columns_by_condition(
    counts: GuideCounts, headers: list[str], settings: Settings
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Give each condition its screened columns, and its references."""
    samples, reference = settings.samples, settings.reference

    def columns(names: list[str], setting: str) -> list[str]:
        places = [n for name in names for n in find(headers, name, setting, "header")]
        return [headers[place] for place in sorted(set(places))]

    all_references = columns(listed(reference), "reference")
    if isinstance(samples, dict):
        groups = {name: columns(own, "samples") for name, own in samples.items()}
    else:
        others = [name for name in headers if name not in [*all_references, *settings.ignore]]
        known = cultures_by_name(columns(samples, "samples") or others)
        groups = {name: list(own) for name, own in known.items()}
    if isinstance(reference, dict):
        # A condition may serve only as another's reference.
        missing = [
            n for n, own in groups.items() if n not in reference and {*own} - {*all_references}
        ]
        if missing:
            raise InputError(
                f"`reference` gives no column for the conditions {listing(missing)}. Give them "
                "one, or list only the others in `samples`."
            )
        groups = {name: own for name, own in groups.items() if name in reference}
        references = {name: columns(reference[name], "reference") for name in groups}
    else:
        references = nearest_references(list(groups), all_references)

    def usable(side: dict[str, list[str]]) -> dict[str, list[str]]:
        return {name: [one for one in own if one in counts.reads] for name, own in side.items()}

    return usable(groups), usable(references)


def _paired(counts: GuideCounts, comparison: Comparison) -> Comparison:
    """Pair the cultures whose names have the same mark, if their counts bear that out."""
    sides = [cultures_by_name(own) for own in (comparison.samples, comparison.reference)]
    if len(sides[0]) > 1 or len(sides[1]) > 1:
        return comparison
    first, second = (next(iter(side.values())) for side in sides)
    if not 1 < len({*first.values()}) == len(first) or sorted(first.values()) != sorted(
        second.values()
    ):
        return comparison
    if counts.are_paired(*(sorted(marks, key=marks.__getitem__) for marks in (first, second))):
        return replace(comparison, blocks=first | second, paired_by="replicate")
    return comparison


def on_dissenters(counts: GuideCounts, conditions: Conditions, settings: Settings) -> list[str]:
    """Name the cultures that disagree with the rest. Stop if only their names joined them."""
    warnings = []
    for name, comparison in conditions.comparisons.items():
        for part in comparison.parts.values() or [comparison]:
            if not (found := counts.dissents(part)):
                continue
            finding = "; ".join(map(str, found))
            cultures = [culture for one in found for culture in one.cultures]
            remedy = "Check their labels, and list any that is wrong under `ignore`."
            if not {*cultures} >= {*part.samples}:
                line = config_line("ignore", [*settings.ignore, *cultures])
                remedy = f"Check for a swap or a failure; {line} leaves that out."
            if name in conditions.completed.get("samples", ()) and {*cultures} & {*part.samples}:
                raise InputError(f"{_on_grouping(name, conditions, finding)} {remedy}")
            warnings.append(f"In {name!r}, {finding}. {remedy}")
    return warnings


def _on_grouping(name: str, conditions: Conditions, finding: str) -> str:
    together = {other: own.samples for other, own in conditions.comparisons.items()}
    apart = {other: own for other, own in together.items() if other != name}
    apart |= {column: [column] for column in together[name]}
    first, second = (json.dumps(own, ensure_ascii=False) for own in (apart, together))
    return (
        f"{listing(together[name])} are named like cultures of one condition, but {finding}. If "
        f"they are different conditions, add `samples: {first}`. If they are one, add "
        f"`samples: {second}`."
    )


def read_sheet(sheet: pd.DataFrame, settings: Settings, source: str) -> pd.DataFrame:
    """Return the labels of the samples that the settings keep, with '' where one is empty.

    A column of counts that `reference` names becomes a condition of that name.
    """
    names, first = settings.label_columns(), settings.perturbation[0]
    asked = [*listed(settings.reference), *listed(settings.keep), *listed(settings.drop)]
    labels = {name: labels_of(sheet, name, _role(name, settings), source, asked) for name in names}
    table = pd.DataFrame(
        {name: np.asarray(own, object) for name, own in labels.items()}, sheet.index
    )
    by_header = table.index.intersection(listed(settings.reference)).difference(
        labels[first].categories
    )
    table.loc[by_header, first] = by_header
    is_reference = _among(table[first], listed(settings.reference), "reference")
    kept = table[first].notna().to_numpy(copy=True)
    for name, wanted in settings.keep.items():
        passes = _among(table[name], wanted, "keep")
        # References stay unless the column tells them apart, as it does for a cell line's day 0.
        is_shared = (
            name != first
            and table.loc[is_reference, name].isin(table.loc[~is_reference, name].dropna()).any()
        )
        kept &= passes | (is_reference & (table[name].isna().to_numpy() | (not is_shared)))
    for name, unwanted in settings.drop.items():
        kept &= ~_among(table[name], unwanted, "drop")
    return table[kept].fillna("")


def _role(column: str, settings: Settings) -> str:
    roles = ("perturbation", "replicate", "unit", "strata", "interaction", "trend", "keep", "drop")
    return next(role for role in roles if column in several(getattr(settings, role)))


def _among(labels: pd.Series, wanted: Any, setting: str) -> np.ndarray:
    return is_among(pd.Categorical(labels), wanted, setting, str(labels.name))


def from_sheet(table: pd.DataFrame, settings: Settings, source: str) -> Conditions:
    """Compare each condition with the references that share its strata and its replicate."""
    first, reference = settings.perturbation[0], settings.reference
    contrasted = [*settings.interaction, *several(settings.trend)]
    keys = [name for name in settings.perturbation if name not in contrasted]
    if not isinstance(reference, dict):
        others = table.loc[~_among(table[first], reference, "reference"), first].unique()
        reference = dict.fromkeys(others, reference)
    wanted = {
        label: own
        for key, own in reference.items()
        for label in table.loc[_among(table[first], key, "reference"), first]
    }
    samples, comparisons, warnings = table[table[first].isin(wanted)], {}, []
    for labels, own in samples.groupby(keys) if keys else [((first,), samples)]:
        name = " / ".join(filter(None, labels))
        is_reference = _among(table[first], wanted[own[first].iloc[0]], "reference")
        references = table[is_reference & ~table.index.isin(own.index)]
        # Further columns pick a condition's references only if those have such labels too.
        matched = [
            column
            for column in dict.fromkeys([*keys[1:], *contrasted])
            if column != first and {*references[column]} & {*samples[column]} - {"", "0"}
        ]
        try:
            comparison, alone = _compare(own, references, [*settings.strata, *matched], settings)
        except _Inestimable as reason:
            warnings.append(f"{name!r} cannot be tested: {reason}.")
            continue
        comparisons[name] = comparison
        warnings += alone
    if not comparisons:
        raise InputError(f"{source}: {' '.join(warnings[:3]) or 'all samples are references.'}")
    return Conditions(comparisons, warnings=warnings)


class _Inestimable(Exception):
    """Says what a condition lacks."""


def _compare(
    samples: pd.DataFrame, references: pd.DataFrame, columns: list[str], settings: Settings
) -> tuple[Comparison, list[str]]:
    """Compare within `columns`, and within replicates if several have their own references."""
    samples, values = _with_values(samples, settings)
    replicate, paired_by = settings.replicate, None
    if replicate:
        near = references[_blocks(references, columns).isin(_blocks(samples, columns))]
        if len({*near[replicate]} & {*samples[replicate]} - {""}) > 1:
            columns, paired_by = [*columns, replicate], replicate
    own, theirs = _blocks(samples, columns), _blocks(references, columns)
    alone, own, theirs = (
        own.index[~own.isin(theirs)],
        own[own.isin(theirs)],
        theirs[theirs.isin(own)],
    )
    reason = f"no reference has the same {listing(columns)}" if columns else "it has no reference"
    if own.empty:
        raise _Inestimable(reason)
    warnings = [f"{listing(alone)} could not be used: {reason}."] if len(alone) else []

    def plain(chosen: pd.Series) -> Comparison:
        beside = theirs[theirs.isin(chosen)]
        pairs = paired_by if chosen.nunique() > 1 else None
        return Comparison([*chosen.index], [*beside.index], {**chosen, **beside}, pairs)

    if values is None:
        return plain(own), warnings
    parts = {level: plain(some) for level, some in own.groupby(values[own.index])}
    steps = values[own.index]
    if settings.interaction and len(parts) < 2:
        [(column, groups)] = settings.interaction.items()
        lacking = groups[1] if 1 in parts else groups[0]
        raise _Inestimable(f"it has no sample, with a reference, whose {column!r} is {lacking!r}")
    if settings.trend and len(parts) < LEAST_DOSES:
        raise _Inestimable(f"`trend` needs at least {LEAST_DOSES} values of {settings.trend!r}")
    if settings.trend and not is_named(settings.trend, "time"):
        steps = np.log10(steps)
    comparison = replace(plain(own), values=steps.tolist(), parts=parts)
    if np.isnan(comparison.model()[0]).any():
        raise _Inestimable(f"its samples cannot be told apart within the same {listing(columns)}")
    return comparison, warnings


def _blocks(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    return pd.Series([" / ".join(row) for row in table[columns].to_numpy()], table.index, object)


def _with_values(
    samples: pd.DataFrame, settings: Settings
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Keep the samples of an interaction's groups, as 1 and 0; or those with a dose or time."""
    values = pd.Series(np.nan, samples.index)
    if trend := settings.trend:
        values[:] = read_doses(pd.Categorical(samples[trend].where(samples[trend] != "")), trend)
        values = values if is_named(trend, "time") else values.where(values > 0)
    elif settings.interaction:
        [(column, groups)] = settings.interaction.items()
        for value, group in zip((1, 0), groups, strict=True):
            try:
                values[_among(samples[column], group, "interaction")] = value
            except InputError as error:
                raise _Inestimable(str(error).rstrip(".")) from None
    else:
        return samples, None
    return samples[values.notna()], values


def ask_about_sheet(
    sheet: pd.DataFrame, table: pd.DataFrame, settings: Settings, source: str
) -> None:
    """Stop if a column of the sheet that has no role could pass for the condition."""
    first, sheet = settings.perturbation[0], sheet.loc[table.index]
    is_reference = _among(table[first], listed(settings.reference), "reference")
    others = [
        name
        for name in sheet.columns.difference(table.columns, sort=False)
        if not _marks_start(name, as_labels(sheet[name])[is_reference].dropna())
    ]
    labels = sheet[others].join(table[[first, *settings.strata]].replace("", "none"))
    controls = list(table.loc[is_reference, first].unique())
    asked = Settings(
        kind="guides",
        perturbation=[first],
        control=controls,
        strata=settings.strata,
        ignore=settings.ignore,
    )
    refuse_confounded(labels, lay_out(labels, source, asked), asked)


def _marks_start(column: str, of_references: pd.Categorical) -> bool:
    """Say whether a column only repeats that the references are the plasmid, or day 0."""
    return len(set(of_references)) < 2 and all(
        is_start(label) or (label == "0" and is_named(column, "time")) for label in of_references
    )
