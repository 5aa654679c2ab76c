"""Guess a screen's design from the names and labels of its columns, for `signrate init`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
import pandas as pd

from signrate.guesses import columns_named
from signrate.io.tables import without_metadata
from signrate.labels import PLACEHOLDERS, as_labels, likeness

_NON_TARGETING = r"(sg ?)?(non?.?target(ing)?(.?(control|ctrl)s?.*)?|ntc?)"
# The labels of controls, as `likeness` spells them. A screen's best kind is the earliest.
_CONTROLS = (
    _NON_TARGETING,
    r"dmso|vehicle|veh",
    r"(sg ?)?((neg(ative)?.?)?(control|ctrl|ctl)s?|negcon|scrambled?|safe.?(harbou?r|targeting))",
    r"lacz|luciferase|e?gfp|empty( vector)?",
    r"untreated|unperturbed|mock|pbs|wt|wild.?type",
)
_NUMBERED = r"([-. ]*(g|sg|guide)?\d+)*"
_MENTIONS_CONTROL = r"(?!.*\bpos).*\b(control|ctrl|vehicle|dmso)\b.*"
# Columns that are named for these roles hold neither perturbations nor their reagents.
_DESIGN_ROLES = ("dose", "time", "cell type", "replicate", "batch", "culture plate", "lane", "unit")
_DESCRIBES_LABEL = re.compile(r"\b(type|class|n|num|umis?|counts?|fraction)\b")
_TOTALS = re.compile(r"(?!.*(guide|grna|adt|hto|mt\b|mito|ribo|log|pct)).*(total|count|umi|lib)")
# A reagent's number among those of its target, as `likeness` spells it: 'sirna 2', 'sh1'.
_NTH_REAGENT = re.compile(r"((e?si|sh|ds|sg)(rna)?|grna|guide|hairpin|oligo|aso)[-.# ]*(\d+|[a-z])")
_MOST_REAGENTS = 12
_MOST_NUMBERS = 2000


@dataclass(frozen=True)
class Guesses:
    """The likeliest column for each role of a design, or None."""

    obs: pd.DataFrame

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The columns that could be labels, as codes of their text."""
        return pd.DataFrame({name: labels.codes for name, labels in self._varied.items()})

    @cached_property
    def _varied(self) -> dict[str, pd.Categorical]:
        columns = {
            str(name): as_labels(cells).remove_unused_categories()
            for name, cells in self.obs.items()
            if name and (cells.dtype.kind not in "iuf" or cells.nunique() <= _MOST_NUMBERS)
        }
        return {name: labels for name, labels in columns.items() if len(labels.categories) > 1}

    def named_like(self, *roles: str) -> list[str]:
        """List the columns whose names suggest a role, the likeliest first."""
        found = columns_named(map(without_metadata, self._varied), *roles)
        return [name for short in found for name in self._varied if without_metadata(name) == short]

    def _others(self, *roles: str) -> list[str]:
        return [name for name in self.named_like(*roles) if name != self.perturbation]

    @cached_property
    def perturbation(self) -> str | None:
        """The column of treatments: by preference one that has controls, and not one of guides."""
        named = self.named_like("perturbation")
        elsewhere = self.named_like("guide", *_DESIGN_ROLES)
        unnamed = [name for name in self._varied if name not in elsewhere and name not in named]
        ranked = sorted(
            [*named, *unnamed, *self.named_like("guide")],
            key=lambda name: (
                # A column such as 'pert_type' has controls, but does not tell treatments apart.
                bool(_DESCRIBES_LABEL.search(_words(name))),
                not controls_among(self._varied[name]),
                name in elsewhere and "target" not in _words(name),
            ),
        )
        if ranked and (
            len(ranked) == 1 or ranked[0] in named or controls_among(self._varied[ranked[0]])
        ):
            return ranked[0]
        return None

    @cached_property
    def controls(self) -> list[str]:
        return controls_among(self._varied[self.perturbation]) if self.perturbation else []

    def _without(self, names: Iterable[str]) -> pd.DataFrame:
        """Return the rows that have a perturbation, other than those named."""
        labels = self._varied[str(self.perturbation)]
        return self.labels[~labels.isin([*names, *PLACEHOLDERS]) & ~labels.isna()]

    @cached_property
    def _treated(self) -> pd.DataFrame:
        return self._without(self.controls)

    def _share_divided(self, column: str) -> float:
        """Return the share of perturbations that have several labels in a column."""
        return float((self._treated.groupby(self.perturbation)[column].nunique() > 1).mean())

    def _nested(self, columns: Sequence[str | None]) -> bool:
        """Say whether nearly every combination of these columns' labels has one treatment."""
        groups = self._without([]).groupby(list(dict.fromkeys(filter(None, columns))))
        return bool((groups[self.perturbation].nunique() > 1).mean() < 0.1)

    def within_perturbations(self, role: str) -> str | None:
        """Name a column, such as the dose, that divides some perturbation's rows."""
        found = self._others(role) if self.perturbation else []
        return next((n for n in found if self._share_divided(n) > 0), None)

    @cached_property
    def _treatment(self) -> list[str]:
        """The columns that together name a treatment."""
        parts = [self.perturbation, *map(self.within_perturbations, ("dose", "time"))]
        return list(filter(None, parts))

    @cached_property
    def rows_each(self) -> float:
        """How many rows a typical treatment has."""
        if not self.perturbation:
            return len(self.obs)
        return float(self._treated.groupby(self._treatment).size().median())

    @cached_property
    def replicate(self) -> str | None:
        """A batch is a replicate only if most perturbations were repeated in another."""
        found = self._others("replicate", "batch")
        if self.perturbation:
            found = [name for name in found if self._share_divided(name) >= 0.5]
        return next(iter(found), None)

    @cached_property
    def guide(self) -> str | None:
        """A column of guides divides the targets, and each of its labels has one target."""
        found = [n for n in self._others("guide") if self.obs[n].dtype.kind not in "iufb"]
        return next((name for name in found if self.perturbation and self._nested([name])), None)

    @cached_property
    def averaged(self) -> list[str]:
        """List the columns of no known role that divide most treatments within a replicate.

        They may name reagents. Those that say so, by their name or their labels, come first.
        """
        if not self.perturbation or self._treated.empty:
            return []
        keys = [*self._treatment, *filter(None, [self.replicate])]
        known = {*keys, *self.named_like(*_DESIGN_ROLES)}
        found = []
        for name in (name for name in self._varied if name not in known):
            if self.obs[name].dtype.kind == "f" or _DESCRIBES_LABEL.search(_words(name)):
                continue
            each = self._treated.groupby(keys)[name].nunique().median()
            # Reagents come in a library of targets and are used again, unlike a well's own name.
            uses = self._treated.groupby([self.perturbation, name]).size()
            recurs = uses.median() > 1 and self._treated[self.perturbation].nunique() > 2
            if 1 < each <= _MOST_REAGENTS and (recurs or self._names_reagents(name)):
                found.append(name)
        return sorted(found, key=lambda name: not self._names_reagents(name))

    def _names_reagents(self, column: str) -> bool:
        labels = self._varied[column].categories[np.unique(self._treated[column].clip(lower=0))]
        are_numbered = all(_NTH_REAGENT.fullmatch(likeness(label)) for label in labels)
        return are_numbered or column in self.named_like("reagent", "guide")

    @cached_property
    def reagent(self) -> str | None:
        """A column that numbers the reagents of every target alike, and so can name replicates.

        If there are controls, each of its numbers must have some.
        """
        for name in filter(self._names_reagents, self.averaged):
            numbers = set(self._treated[name])
            controls = self.labels[name][self._varied[str(self.perturbation)].isin(self.controls)]
            has_controls = controls.empty or numbers <= set(controls)
            if len(numbers) <= _MOST_REAGENTS and has_controls and not self._nested([name]):
                return name
        return None

    @property
    def is_pooled(self) -> bool:
        """Whether guides, or controls that target nothing, show a pooled CRISPR screen."""
        has_guides = bool(self.guide) or self.perturbation in self.named_like("guide")
        pattern = _NON_TARGETING + _NUMBERED
        return has_guides or any(re.fullmatch(pattern, likeness(name)) for name in self.controls)

    @cached_property
    def strata(self) -> list[str]:
        """Plates, lanes and cell types, but for those that another column already tells apart."""
        chosen: list[str] = []
        lanes = self._others("lane", "batch") if self.perturbation else []
        shared = [name for name in lanes if not self._nested([name])]
        for name in [*self._others("culture plate", "cell type"), *shared]:
            known = [*chosen, *filter(None, [self.replicate])]
            is_new = not known or self.labels.groupby(known)[name].nunique().max() > 1
            if is_new and name != self.replicate:
                chosen.append(name)
        return chosen

    @cached_property
    def unit(self) -> str | None:
        """A column of wells, samples or lanes, each of which got one treatment."""
        places = [self.replicate, *self.strata]
        found = self._others("unit", "lane", "batch") if self.perturbation else []
        return next((name for name in found if self._nested([name, *places])), None)

    @cached_property
    def role(self) -> str | None:
        """The column that says whether a row is a candidate or a negative control."""
        for name in self.named_like("role"):
            labels = self._varied[name]
            if len(labels.categories) <= 6 and controls_among(labels):
                return name
        return None

    def totals(self, rows: np.ndarray, sums: np.ndarray) -> str | None:
        """Name a column of totals that far exceed the `sums` of some rows, as in a gene subset."""
        for name, cells in self.obs.items():
            if cells.dtype.kind in "iuf" and _TOTALS.match(_words(name)):
                totals = cells.to_numpy(float)[rows]
                if (totals >= sums).all() and 2 * sums.sum() < totals.sum():
                    return str(name)
        return None


def _words(name: object) -> str:
    return likeness(without_metadata(str(name)))


def controls_among(labels: pd.Categorical) -> list[str]:
    """Return the labels of the likeliest kind of control."""
    rows = labels.value_counts()
    alike = {name: likeness(name) for name in labels.categories}
    if len(rows) > 50 and rows.get("CTRL", 0) <= 2 * rows.median():
        alike.pop("CTRL", None)  # It is also a human gene.
    for kind in _CONTROLS:
        # WT1 is a gene, so the last kind may not be numbered.
        pattern = re.compile(kind if kind == _CONTROLS[-1] else f"({kind}){_NUMBERED}")
        if found := [name for name in alike if pattern.fullmatch(alike[name])]:
            return found
    mentions = [name for name in alike if re.fullmatch(_MENTIONS_CONTROL, alike[name])]
    return [max(mentions, key=rows.get)] if mentions else []


def as_pattern(chosen: Sequence[str], labels: Iterable[str]) -> list[str]:
    """Shorten many labels to a pattern such as ``NTC*``, if it takes in no other.

    >>> as_pattern([f"NTC_{n}" for n in range(9)], ["NTRK1"])
    ['NTC_*']
    """
    stem, known = re.sub(r"\d+$", "", _shared_start(chosen)), set(chosen)
    others = [name for name in labels if name.startswith(stem) and name not in known]
    is_plain = re.fullmatch(r"[^*?\[]+", stem)
    return [f"{stem}*"] if len(chosen) > 4 and is_plain and not others else list(chosen)


def _shared_start(names: Sequence[str]) -> str:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in alike)
