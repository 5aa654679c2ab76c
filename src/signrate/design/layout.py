"""Sort a screen's rows into perturbations, replicates and strata, and list those left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.guesses import is_named
from signrate.labels import (
    as_numbers,
    combinations,
    is_among,
    joined,
    labels_of,
    lookalike_error,
    refuse_case_variants,
    text_of,
    unused_name,
    with_not_applicable,
)
from signrate.settings import DesignSettings, config_line

CONTROL = -1
Skipped = Sequence[tuple[str, str, int]]


@dataclass(frozen=True)
class Layout:
    """Where each usable row of a screen belongs.

    `rows` is indexed by row of the matrix, and numbers its `perturbation` (or `CONTROL`),
    `replicate` and `stratum`. A stratum lies within one replicate, named in its first column.
    """

    source: str
    rows: pd.DataFrame
    perturbations: pd.DataFrame
    replicates: list[str]
    strata: pd.DataFrame
    ledger: list[dict[str, Any]]

    @property
    def skipped(self) -> pd.DataFrame:
        """What was filtered or skipped and why, with the rows dropped and left at each step."""
        return pd.DataFrame(self.ledger, columns=["what", "reason", "dropped", "left"])

    def without(
        self, unusable: np.ndarray, reason: str, names: str | Sequence[str] = "rows"
    ) -> "Layout":
        """Drop the `unusable` rows, listing them under one name, or each under its own."""
        if not unusable.any():
            return self
        left, ledger, kept = len(self.rows), list(self.ledger), self.rows[~unusable]
        dropped = pd.Series(names, range(unusable.sum()))
        for what, count in dropped.value_counts(sort=False).items():
            left -= count
            ledger.append({"what": what, "reason": reason, "dropped": count, "left": left})
        ledger[-1]["lost"] = _vanished(self.perturbations, self.rows["perturbation"], ~unusable)
        ledger[-1]["lost_replicates"] = _vanished(
            pd.DataFrame(self.replicates), self.rows["replicate"], ~unusable
        )
        layout = replace(self, rows=kept, ledger=ledger)
        if not (layout.rows["perturbation"] != CONTROL).any():
            raise _nothing_left(self.source, ledger)
        return layout

    def compact(self) -> "Layout":
        """Renumber after dropping rows, forgetting the perturbations that have none."""
        numbers = self.rows["perturbation"].to_numpy()
        used = np.flatnonzero(np.bincount(numbers - CONTROL)[1:])
        if len(used) == len(self.perturbations):
            return self
        renumbered = np.where(numbers == CONTROL, CONTROL, np.searchsorted(used, numbers))
        return replace(
            self,
            rows=self.rows.assign(perturbation=renumbered),
            perturbations=self.perturbations.iloc[used].reset_index(drop=True),
        )

    @property
    def is_control(self) -> np.ndarray:
        return self.rows["perturbation"].to_numpy() == CONTROL

    @property
    def has_controls(self) -> np.ndarray:
        """Whether each row's stratum holds a control."""
        stratum = self.rows["stratum"].to_numpy()
        return np.bincount(stratum[self.is_control], minlength=len(self.strata))[stratum] > 0

    def lost(self, what: str = "lost") -> dict[str, list[str]]:
        """Name the perturbations, or the "lost_replicates", that lost all rows, by the reason."""
        names: dict[str, list[str]] = {}
        for entry in self.ledger:
            if entry.get(what):
                names.setdefault(entry["reason"], []).extend(entry[what])
        return names

    def within(self, column: str, labels: pd.Categorical) -> "Layout":
        """Divide the strata by a further column, whose `labels` cover all the screen's rows."""
        count = len(labels.categories)
        finer = self.rows["stratum"].to_numpy() * count + labels.codes[self.rows.index]
        stratum, used = pd.factorize(finer, sort=True)
        strata = self.strata.iloc[used // count].reset_index(drop=True)
        strata[column] = np.asarray(labels.categories[used % count], dtype=object)
        return replace(self, rows=self.rows.assign(stratum=stratum), strata=strata)

    def without_strata(self, columns: Sequence[str]) -> "Layout":
        """Join the strata that differ only in these columns."""
        strata = self.strata.drop(columns=list(columns))
        numbers = strata.groupby(list(strata), sort=False).ngroup().to_numpy()
        rows = self.rows.assign(stratum=numbers[self.rows["stratum"]])
        return replace(self, rows=rows, strata=strata.drop_duplicates().reset_index(drop=True))

    def with_rows(self, rows: pd.DataFrame) -> "Layout":
        """Return the layout of some of the rows, numbered as before."""
        return replace(self, rows=rows)

    def split(self, sets: np.ndarray, column: str, noun: str) -> "Layout":
        """Turn the one replicate into several: each row goes to its number in `sets`."""
        names = [f"{noun}{number + 1}" for number in range(sets.max() + 1)]
        count = len(self.strata)
        used, stratum = np.unique(sets * count + self.rows["stratum"], return_inverse=True)
        strata = self.strata.iloc[used % count, 1:].reset_index(drop=True)
        strata.insert(0, unused_name(column, strata), np.take(names, used // count).astype(object))
        rows = self.rows.assign(replicate=sets, stratum=stratum)
        return replace(self, rows=rows, replicates=names, strata=strata)


def lay_out(
    obs: pd.DataFrame, source: str, settings: DesignSettings, skipped: Skipped = ()
) -> Layout:
    """Apply the row filters, drop unlabelled rows, and number the rest.

    `skipped` accounts for rows whose label was removed on reading.
    """
    perturbation, replicate = settings.perturbation, settings.replicate
    if replicate in perturbation:
        raise InputError(f"The column {replicate!r} cannot be both `replicate` and `perturbation`.")

    def column(name: str, setting: str) -> pd.Categorical:
        asked = [*settings.control, *settings.train, *settings.validate_]
        return labels_of(obs, name, setting, source, [*asked, *settings.keep.get(name, ())])

    keys = {name: column(name, "perturbation") for name in perturbation}
    first = keys[perturbation[0]]
    try:
        is_control = is_among(first, settings.control, "control", perturbation[0])
    except InputError as error:
        raise InputError(f"{error}{on_unlabelled_rows(obs, first, perturbation)}") from None
    keys |= {name: with_not_applicable(keys[name], first, ~is_control) for name in perturbation[1:]}
    control_labels, treated_labels = (
        first[rows].unique().dropna() for rows in (is_control, ~is_control)
    )
    refuse_case_variants(control_labels, treated_labels, perturbation[0])
    if replicate is None:
        replicates = pd.Categorical.from_codes(np.zeros(len(obs), int), ["all"])
    else:
        replicates = column(replicate, "replicate")
    for name, labels in keys.items():
        _refuse_two_spellings(name, labels[~is_control], replicates[~is_control])
    places = {replicate or "": replicates}
    places |= {name: column(name, "strata") for name in settings.strata if name != replicate}

    named = ~is_control & np.all([labels.codes >= 0 for labels in keys.values()], axis=0)
    number = np.full(len(obs), CONTROL)
    number[named], perturbations = combinations(keys, np.flatnonzero(named))
    usable, ledger = np.ones(len(obs), bool), []

    def drop(rows: np.ndarray, what: str, reason: str, always: bool = False) -> None:
        dropped = int((usable & rows).sum())
        entry = {"what": what, "reason": reason, "dropped": dropped}
        if dropped:
            stays, names = ~rows[usable], pd.DataFrame(replicates.categories)
            entry["lost"] = _vanished(perturbations, number[usable], stays)
            entry["lost_replicates"] = _vanished(names, replicates.codes[usable], stays)
            usable[rows] = False
        if dropped or always:
            ledger.append(entry | {"left": usable.sum()})

    for what, reason, count in skipped:
        unlabelled = usable & (first.codes < 0)
        drop(unlabelled & (np.cumsum(unlabelled) <= count), what, reason)
    for name, wanted in settings.keep.items():
        labels = column(name, "keep")
        passes = is_among(labels, wanted, "keep", name)
        if name == perturbation[0] or _describes_treatment(name, labels, is_control, passes):
            passes |= is_control
        drop(~passes, name, f"filtered by keep: {wanted}", always=True)
    for name, unwanted in settings.drop.items():
        labels = labels_of(obs, name, "drop", source, unwanted)
        drop(is_among(labels, unwanted, "drop", name), name, f"left out by drop: {unwanted}")
    for name, labels in keys.items():
        drop((labels.codes < 0) & ~is_control, name, "no label")
    for name, labels in places.items():
        drop(labels.codes < 0, name, "no label")
    for name in first.categories.difference(first.remove_unused_categories().categories):
        drop(np.zeros(len(obs), bool), name, "a category without rows", always=True)
    if not (usable & ~is_control).any():
        raise _nothing_left(source, ledger)

    kept = np.flatnonzero(usable)
    replicate_number, replicate_names = combinations({"name": replicates}, kept)
    stratum, strata = combinations(places, kept)
    rows = pd.DataFrame(
        {"perturbation": number[kept], "replicate": replicate_number, "stratum": stratum}, kept
    )
    names = list(replicate_names["name"])
    return Layout(source, rows, perturbations, names, strata, ledger).compact()


def with_controls(layout: Layout) -> Layout:
    """Keep the rows that have controls beside them."""
    alone = ~layout.has_controls
    names = np.array(joined(layout.strata), dtype=object)[layout.rows["stratum"][alone]]
    where = listing(name for name in layout.strata if name)
    if alone[~layout.is_control].all() and layout.strata.columns[0]:
        column = layout.strata.columns[0]
        if not layout.rows["replicate"][alone].isin(layout.rows["replicate"][~alone]).any():
            raise InputError(
                f"In {layout.source}, no treated row has controls with the same {column!r}, and "
                "each replicate is compared with its own. If it only numbers the samples or "
                f"animals, put {config_line('unit', [column])} in place of `replicate`."
            )
    return layout.without(alone, f"no controls with the same {where or 'labels'}", names).compact()


def without_single_cells(layout: Layout) -> Layout:
    """Keep what a rank test can use: two or more cells to a group."""
    perturbation, replicate = layout.rows[["perturbation", "replicate"]].to_numpy().T
    group = (perturbation - CONTROL) * len(layout.replicates) + replicate
    single = (np.bincount(group)[group] == 1) & (perturbation != CONTROL)
    labels = layout.perturbations.iloc[perturbation[single]]
    if len(layout.replicates) > 1:
        labels = labels.assign(_=np.take(layout.replicates, replicate[single]))
    return layout.without(single, "only one cell", joined(labels)).compact()


def on_unlabelled_rows(obs: pd.DataFrame, labels: pd.Categorical, perturbation: list[str]) -> str:
    """Say how to make controls of the rows that the first perturbation column leaves empty."""
    empty = labels.codes < 0
    if not empty.any():
        return ""
    finding = (
        f" {empty.sum():,} rows have no label in {perturbation[0]!r}, and may be the controls."
    )
    for name, column in obs.items():
        marks = column[empty].unique()
        if len(marks) == 1 and pd.notna(marks[0]) and not column[~empty].isin(marks).any():
            lines = (
                config_line("perturbation", [str(name), *perturbation]),
                config_line("control", [text_of(marks[0])]),
            )
            return f"{finding} The column {name!r} marks them: write {' and '.join(lines)}."
    return f"{finding} If they are, give them a label."


def _refuse_two_spellings(column: str, labels: pd.Categorical, replicates: pd.Categorical) -> None:
    """Refuse a dose that is both 0.5 and 0.50. Clones 2.1 and 2.10 can share a replicate."""
    numbers = pd.Series(as_numbers(labels.categories)).dropna()
    for codes in numbers[numbers.duplicated(keep=False)].groupby(numbers).groups.values():
        first, second = (set(replicates.codes[labels.codes == code]) for code in codes[:2])
        is_dose = is_named(column, "dose", "measure of dose", "time")
        if first and second and (is_dose or first.isdisjoint(second)):
            one, other = labels.categories[codes[:2]]
            raise lookalike_error(f"The column {column!r} has both {one!r} and {other!r}")


def _vanished(labels: pd.DataFrame, numbers: Any, stays: np.ndarray) -> list[str]:
    """Name the perturbations or replicates that have rows, but none that `stays`."""
    numbers = np.asarray(numbers) + 1  # Controls, and rows without a label, are -1.
    before, after = (
        np.bincount(own, minlength=len(labels) + 1) for own in (numbers, numbers[stays])
    )
    return joined(labels[((before > 0) & (after == 0))[1:]])


def _describes_treatment(
    name: str, labels: pd.Categorical, is_control: np.ndarray, passes: np.ndarray
) -> bool:
    """Say whether controls have labels of their own here, as they do for a dose."""
    shared = np.intersect1d(labels.codes[is_control], labels.codes[~is_control])
    return not (passes[is_control].any() or (shared >= 0).any() or is_named(name, "time"))


def _nothing_left(source: str, ledger: list[dict[str, Any]]) -> InputError:
    causes = pd.DataFrame(ledger, columns=["reason", "dropped"]).groupby("reason", sort=False).sum()
    told = "; ".join(f"{reason} ({count:,} rows)" for reason, count in causes["dropped"].items())
    return InputError(
        f"No perturbation of {source} is left to test: {told or 'all rows are controls'}."
    )
