"""Find the columns that could play each role in a design, from their names and their labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from signrate.design.doses import are_doses
from signrate.guesses import columns_named, control_candidates, is_named, is_numbered_reagent
from signrate.labels import PLACEHOLDERS, as_labels

# Columns that are named for these roles hold no treatments, whatever their labels say.
_OTHER_ROLES = (
    *("dose", "time", "replicate", "plate", "specimen", "technical", "covariate", "cell type"),
    *("outcome", "quality", "reagent"),
)
_MOST_NUMBERS = 2000


@dataclass(frozen=True)
class Roles:
    """A screen's labels. Where a role has several candidates, the likeliest comes first."""

    obs: pd.DataFrame
    are_cells: bool = False

    @cached_property
    def labels(self) -> dict[str, pd.Categorical]:
        """The columns that tell some rows apart, but for those worked out from a cell's counts."""
        columns = {
            str(name): as_labels(cells).remove_unused_categories()
            for name, cells in self.obs.items()
            if name and (cells.dtype.kind not in "iuf" or cells.nunique() <= _MOST_NUMBERS)
            if not self._is_outcome(str(name))
        }
        return {name: labels for name, labels in columns.items() if len(labels.categories) > 1}

    def _is_outcome(self, column: str) -> bool:
        """A cell's type is worked out from its counts, unless whole wells were seeded with it."""
        if not (self.are_cells and is_named(column, "outcome")):
            return False
        wells = columns_named(self.obs, "specimen") if is_named(column, "cell type") else []
        return not wells or self.obs.groupby(wells, observed=True)[column].nunique().max() > 1

    @cached_property
    def codes(self) -> pd.DataFrame:
        return pd.DataFrame({name: labels.codes for name, labels in self.labels.items()})

    def named(self, *roles: str) -> list[str]:
        """List the columns whose names suggest a role, other than those of the treatment."""
        return [name for name in columns_named(self.labels, *roles) if name not in self.agents]

    @cached_property
    def unexplained(self) -> list[str]:
        """The columns whose names leave it possible that they hold treatments."""
        return [name for name in self.labels if not is_named(name, *_OTHER_ROLES)]

    @cached_property
    def controls(self) -> dict[str, list[str]]:
        """The labels that could be controls, in each column that has some."""
        found = {name: control_candidates(labels) for name, labels in self.labels.items()}
        return {name: np.concatenate(kinds).tolist() for name, kinds in found.items() if kinds}

    @cached_property
    def candidates(self) -> list[str]:
        """The columns that could name the treatments, by preference those with controls."""
        named, guides = (columns_named(self.labels, role) for role in ("perturbation", "guide"))
        others = [name for name in self.unexplained if name in self.controls]
        only = [name for name in self.labels if self.count([name]) < len(self.obs)]
        found = [*named, *others, *guides] or (only if only == self.unexplained[:1] else [])
        ranks = {
            name: (
                # 'pert_type' has controls, but does not tell treatments apart.
                is_named(name, "description"),
                name not in self.controls,
                is_named(name, "guide", *_OTHER_ROLES) and not is_named(name, "target"),
                is_named(name, "context"),
                name not in named,
            )
            for name in found
        }
        ranked = sorted(ranks, key=ranks.__getitem__)
        if not ranked or ranked[0] not in self.controls:
            return ranked[:1]
        finer = [name for name in ranked if self._tells_apart(name, ranked[0], guides)]
        first = max([ranked[0], *finer], key=lambda name: self.count([name]))
        rivals = [name for name in ranked if ranks[name] == ranks[ranked[0]]]
        return [first, *(name for name in rivals if not self.determines([first], [name]))]

    def _tells_apart(self, column: str, coarser: str, guides: list[str]) -> bool:
        """Say whether a column names the drugs that another pools, as under 'treated'."""
        if column not in self.unexplained or len(self.controls.get(column, [])) != 1:
            return False
        treated = self.codes[~self.labels[column].isin(self.controls[column])]
        count = self.count([column], treated)
        are_guides = any(self.count([column, name], treated) == count for name in guides)
        return not are_guides and count < len(treated) and self.determines([column], [coarser])

    @cached_property
    def agents(self) -> list[str]:
        """The column of treatments. If controls are marked only in another, that comes first."""
        first = self.candidates[:1]
        if first and first[0] not in self.controls:
            for name in self.controls:
                if is_named(name, "description") and self.determines(first, [name]):
                    return [name, *first]
        return first

    @cached_property
    def is_control(self) -> np.ndarray:
        return self.labels[self.agents[0]].isin(self.controls.get(self.agents[0], []))

    @cached_property
    def treated(self) -> pd.DataFrame:
        """The codes of the rows that have a treatment."""
        labels = self.labels[self.agents[0]]
        return self.codes[~(self.is_control | labels.isna() | labels.isin(PLACEHOLDERS))]

    def count(self, columns: Iterable[str], rows: pd.DataFrame | None = None) -> int:
        """Count the combinations of labels in some columns."""
        rows = self.codes if rows is None else rows
        return rows.groupby(list(dict.fromkeys(columns))).ngroups

    def recurs(self, *columns: str) -> bool:
        """Say whether any two treated rows have the same labels in these columns."""
        return self.count(columns, self.treated) < len(self.treated)

    def determines(self, columns: Sequence[str], others: Sequence[str]) -> bool:
        """Say whether rows that agree in `columns` agree in `others` too, but for a few slips."""
        return bool(columns) and self.count([*columns, *others]) <= 1.02 * self.count(columns)

    def share_divided(self, column: str, keys: Sequence[str] = ()) -> float:
        """Return the share of treatments, or of groups by `keys`, with several labels here."""
        groups = self.treated.groupby(list(keys or self.agents))
        return float((groups[column].nunique() > 1).mean())

    def has_controls(self, columns: Sequence[str]) -> pd.Series:
        """Say for each treated row whether some control has the same labels in these columns."""
        places = self.codes.groupby(list(columns)).ngroup()
        return places[self.treated.index].isin(places[self.is_control])

    @cached_property
    def doses(self) -> list[str]:
        """The columns of doses, under any name, that divide some treatment."""
        found: list[str] = []
        for name in filter(self._holds_doses, [*self.named("dose"), *self.labels]):
            if self.share_divided(name) and not self.determines([*self.agents, *found], [name]):
                found.append(name)
        return found

    def _holds_doses(self, column: str) -> bool:
        has_other_role = is_named(column, "guide", *_OTHER_ROLES) and not is_named(column, "dose")
        return not has_other_role and are_doses(column, self.labels[column], self.is_control)

    @cached_property
    def times(self) -> list[str]:
        """Times of treatment recur, unlike those at which each sample was measured."""
        found = [name for name in self.named("time") if 2 * self.count([name]) <= len(self.obs)]
        return [name for name in found if not is_named(name, "run")][:1]

    @cached_property
    def contexts(self) -> list[str]:
        """The genotypes, cell lines or other conditions in which one treatment was tried."""
        found: list[str] = []
        conditions = [
            name
            for name in self.named("perturbation")
            if name in self.unexplained and self.has_controls([name]).all()
        ]
        for name in [*self.named("context", "cell type"), *conditions]:
            if self.share_divided(name) and not self.determines([*self.agents, *found], [name]):
                found.append(name)
        return found

    @cached_property
    def treatment(self) -> list[str]:
        """The columns that together name what is tested."""
        times = filter(self.share_divided, self.times)
        return list(dict.fromkeys([*self.agents, *self.doses, *times, *self.contexts]))

    @cached_property
    def rows_each(self) -> float:
        """How many rows a typical treatment has."""
        if not self.agents:
            return len(self.obs)
        return float(self.treated.groupby(self.treatment).size().median())

    def repeats(self, columns: Iterable[str], compared: bool) -> list[str]:
        """Keep the columns across whose labels most treatments, and controls, were repeated."""
        found: list[str] = []
        for name in columns:
            is_alias = self.determines(found, [name]) and self.determines([name], found)
            is_shared = not compared or self.has_controls([name]).mean() > 0.5
            if is_shared and not is_alias and self.share_divided(name, self.treatment) >= 0.5:
                found.append(name)
        return found

    @cached_property
    def guides(self) -> list[str]:
        """Each label in a column of guides has one target."""
        found = [name for name in self.named("guide") if not is_named(name, "description")]
        return [
            name
            for name in found
            if self.count([name, *self.agents]) < 1.1 * self.count([name])
            and self.obs[name].dtype.kind not in "iufb"
        ]

    @cached_property
    def reagents(self) -> list[str]:
        """The columns whose name or labels speak of several siRNAs or guides for each target."""
        return [
            name
            for name, labels in self.labels.items()
            if name not in self.treatment
            and not is_named(name, "description")
            and (is_named(name, "reagent", "guide") or is_numbered_reagent(labels.categories[-1]))
            and self.share_divided(name, self.treatment) >= 0.5
        ]

    def units(self, replicates: Sequence[str]) -> list[str]:
        """Name the wells, libraries or animals that each got one treatment and have several rows.

        Of several, the largest holds the others, as a mouse does its libraries.
        """
        sizes = {}
        for name in self.named("specimen", "replicate"):
            places = [*self.named("culture plate"), *replicates] if is_named(name, "well") else []
            is_finer = self.count([name, *places, *self.treatment]) > self.count(self.treatment)
            is_nested = self.determines([name, *places], self.agents)
            if is_nested and (is_finer or self.are_cells) and self.recurs(name, *places):
                sizes[name] = self.count([name, *places])
        return [min(sizes, key=sizes.__getitem__)] if sizes else []
