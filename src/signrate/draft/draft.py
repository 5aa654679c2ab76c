"""A config in the making, and the lines of it that all kinds of input share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from signrate.draft.guesses import (
    Guesses,
    as_pattern,
)
from signrate.errors import listing
from signrate.guesses import OPEN_CHOICE, control_candidates
from signrate.io import open_screen
from signrate.io.screen import Screen
from signrate.labels import as_labels
from signrate.settings import Settings

_MOST_LISTED = 12
# What the rows and columns of each kind are.
_AXES = {
    "counts": ("cells", "genes"),
    "bulk": ("samples", "genes"),
    "guides": ("guides", "samples"),
    "profiles": ("wells", "features"),
    "scores": ("rows", "genes"),
}


@dataclass
class Draft:
    """Settings in the order of the config, each with a comment, and what was seen in the data."""

    values: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    suggestions: list[str] = field(default_factory=list)
    description: list[str] = field(default_factory=list)
    size: int = 0

    def guess(self, key: str, value: Any, meaning: str) -> None:
        """Set a key that the user should confirm. Without a value, leave it open."""
        if value:
            self.values[key], self.comments[key] = value, meaning
        else:
            self.ask(key, meaning)

    def ask(self, key: str, question: str) -> None:
        """Leave a key open, so that the config cannot run until the user has answered."""
        self.values[key] = f"{OPEN_CHOICE}: {question}"
        self.comments.pop(key, None)

    def choose(self, key: str, candidates: Sequence[Any], meaning: str) -> None:
        """Take the only candidate. If there are several, list them and leave the key open."""
        if len(candidates) == 1:
            self.guess(key, candidates[0], meaning)
        elif len(candidates):
            self.ask(key, f"{meaning}; choose {_alternatives(candidates)}")
        else:
            self.ask(key, meaning)

    def choose_control(self, labels: pd.Categorical, meaning: str) -> None:
        """Name the controls among these labels, or list those that could be."""
        known = labels.categories
        if found := control_candidates(labels):
            self.choose("control", [as_pattern(one, known) for one in found], meaning)
        else:
            self.ask("control", f"{meaning}, among {listing(known)}")

    def suggest(self, key: str, value: Any, meaning: str) -> None:
        """Offer a setting as a commented line."""
        self.suggestions.append(f"# {key}: {_quoted(value)}  # {meaning}")

    @property
    def open_keys(self) -> list[str]:
        return [key for key, value in self.values.items() if str(value).startswith(OPEN_CHOICE)]

    def open(self, **more: Any) -> Screen:
        """Open the screen with the settings that are known so far."""
        known = {key: value for key, value in self.values.items() if key not in self.open_keys}
        return open_screen(None, Settings.read(known | more))

    def describe(self, heading: str, labels: pd.DataFrame) -> None:
        """Record what each column of labels holds."""
        self.description.append(heading)
        self.description += [f"  {name!s:<24} {_summary(cells)}" for name, cells in labels.items()]

    def describe_screen(self, screen: Screen) -> None:
        """Record a screen's size and labels."""
        n_rows, n_columns = screen.matrix.shape
        rows, columns = _AXES[self.values["kind"]]
        self.size = n_rows * n_columns
        self.describe(f"{screen.name}: {n_rows:,} {rows} and {n_columns:,} {columns}.", screen.obs)

    def text(self, name: str) -> str:
        """Write the config, with one analysis of this name."""
        lines = [
            f"{key}: {_quoted(value)}"
            + (f"  # CONFIRM: {self.comments[key]}" if key in self.comments else "")
            for key, value in self.values.items()
        ]
        head = "# Drafted by `signrate init`. Check each line marked CONFIRM: it is only a guess."
        body = (f"    {line}" for line in [*lines, *self.suggestions])
        return "\n".join([head, "analyses:", f"  {_quoted(name)}:", *body, ""])


def draft_design(draft: Draft, guesses: Guesses) -> None:
    """Name the columns of labels, for any kind but guide counts."""
    kind, first = draft.values["kind"], guesses.perturbation
    if guesses.labels.empty and kind != "scores" and "labels" not in draft.values:
        draft.guess("labels", None, "a table with the id and the treatment of each cell or sample")
    roles = ["dose", "time", "cell type"] if kind == "scores" else ["dose", "time"]
    keys = [name for name in [first, *map(guesses.within_perturbations, roles)] if name]
    if first:
        draft.guess(
            "perturbation", list(dict.fromkeys(keys)), "each combination of these is tested"
        )
    else:
        choices = f", one of {listing(guesses.labels)}" if guesses.labels.size else ""
        draft.guess("perturbation", None, f"the column that names each treatment{choices}")
    if guesses.controls or kind != "scores":
        known = as_labels(guesses.obs[first]).categories if first else []
        meaning = "the label of the untreated controls"
        if first and not guesses.controls:
            meaning += f", one of {listing(known)}"
        draft.guess("control", as_pattern(guesses.controls, known), meaning)
    _draft_replicates(draft, guesses)
    if len(keys) > 1:
        draft.guess("blocks", keys[:1], "the doses or times of one treatment are related")
    elif kind == "scores":
        draft.suggestions.append(
            f"# blocks: {_quoted(keys)}  # CONFIRM: remove the # if these share no control wells."
        )
    if kind == "counts":
        _draft_unit(draft, guesses)


def _draft_replicates(draft: Draft, guesses: Guesses) -> None:
    """An off-target effect recurs in every repeat, so only another reagent can expose it."""
    kind = draft.values["kind"]
    reagent = None if kind == "counts" else guesses.reagent
    strata = guesses.strata if reagent or kind != "scores" else []
    if reagent:
        meaning = "a target's reagents confirm one another, against off-target effects"
        draft.guess("replicate", reagent, meaning)
        strata = [*filter(None, [guesses.replicate]), *strata]
    elif guesses.replicate:
        draft.guess("replicate", guesses.replicate, "separate repeats of the experiment")
    if guesses.guide and kind == "counts":
        draft.guess("guide", guesses.guide, "guides of one target confirm one another")
    elif guesses.guide and kind == "scores":
        draft.guess("guide", guesses.guide, "the column that names each row's guide")
    if strata:
        draft.guess("strata", strata, "rows are compared only within these")
    if kind != "counts" and not reagent and guesses.averaged:
        draft.suggestions += [
            f"# CONFIRM: rows that differ in {_quoted(guesses.averaged[0])} are pooled. If these",
            "# are a target's reagents, such as siRNAs, the off-target effect of one can pass for",
            "# a hit. Add the column to `perturbation` to test each on its own.",
        ]


def _draft_unit(draft: Draft, guesses: Guesses) -> None:
    if guesses.unit:
        draft.guess("unit", guesses.unit, "the wells or samples that were treated separately")
    elif guesses.is_pooled:
        draft.guess("unit", "cell", "in a pooled screen, each cell got its own guide")
    else:
        draft.suggestions += [
            "# CONFIRM: say what was treated separately, and remove the #. That is a column",
            "# of wells or samples, or `cell` in a pooled screen.",
            '# unit: "cell"',
        ]


def _summary(cells: pd.Series) -> str:
    if cells.dtype.kind in "iuf" and cells.nunique() > 50:
        return f"numbers from {cells.min():g} to {cells.max():g}"
    counts = as_labels(cells).remove_unused_categories().value_counts()
    commonest = counts.sort_values(ascending=False, kind="stable").index
    return f"{len(counts):,} labels: {listing(commonest, limit=5)}"


def _alternatives(candidates: Sequence[Any]) -> str:
    """Spell each as it can be typed. Single quotes need no escape inside the question."""
    shown = " or ".join(repr(one) for one in candidates[:_MOST_LISTED])
    return shown + (" or another" if len(candidates) > _MOST_LISTED else "")


def _quoted(value: object) -> str:
    """JSON is YAML, and keeps labels such as `NO` and `#1` as text."""
    return json.dumps(value, ensure_ascii=False)
