"""A config in the making: its guesses, its open choices, and what was seen in the data."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from signrate.errors import OPEN_CHOICE, listing
from signrate.guesses import control_candidates
from signrate.io import open_screen
from signrate.io.screen import Screen
from signrate.labels import as_labels
from signrate.settings import Settings

_MOST_LISTED = 12
# What the rows, the columns and the values of each kind are.
_KINDS = {
    "counts": ("cells", "genes", "each row is a cell"),
    "bulk": ("samples", "genes", "these are read counts of genes in wells or samples"),
    "guides": ("guides", "samples", "these are read counts of guides"),
    "profiles": ("wells", "features", "these are measurements of wells or samples, and not counts"),
    "scores": ("rows", "genes", "the values are signed scores, such as z"),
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

    def guess_kind(self, kind: str) -> None:
        self.guess("kind", kind, _KINDS[kind][2])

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
        rows, columns, _ = _KINDS[self.values["kind"]]
        self.size = n_rows * n_columns
        self.describe(f"{screen.name}: {n_rows:,} {rows} and {n_columns:,} {columns}.", screen.obs)
        self.description += screen.notes

    def text(self, name: str) -> str:
        """Write the config, with one analysis of this name."""
        lines = [
            f"{key}: {_quoted(value)}"
            + (f"  # CONFIRM: {self.comments[key]}" if key in self.comments else "")
            for key, value in self.values.items()
        ]
        head = "# Drafted by `signrate init`. Check each line marked CONFIRM: it is only a guess."
        if self.open_keys:
            head += f"\n# It runs once you have replaced each value that starts with {OPEN_CHOICE}."
        body = (f"    {line}" for line in [*lines, *self.suggestions])
        return "\n".join([head, "analyses:", f"  {_quoted(name)}:", *body, ""])


def as_pattern(chosen: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Shorten many labels to a pattern, if it takes in no other.

    >>> as_pattern([f"NTC_{n}" for n in range(9)], ["NTRK1"])
    ['NTC_*']
    """
    stem, known = re.split(r"[\d*?\[]", chosen[0])[0], set(chosen)
    fitting = {name for name in [*chosen, *labels] if name.startswith(stem)}
    return [f"{stem}*"] if len(chosen) > 4 and fitting == known else list(chosen)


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
