"""`Design`: who is compared with whom, fixed from the labels and settings before any scoring."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from signrate.design import contrasts, doubts
from signrate.design.layout import Layout, lay_out, on_unlabelled_rows, with_controls
from signrate.design.merging import merge_units
from signrate.design.replicates import (
    choose_sides,
    without_empty_replicates,
    without_idle_perturbations,
)
from signrate.design.strata import complete_strata
from signrate.design.units import declared_blocks, match_decoys, unit_labels
from signrate.errors import InputError
from signrate.guesses import columns_named
from signrate.io.screen import Screen
from signrate.labels import as_labels, labels_of
from signrate.settings import Settings, several

_CONTROLS_NAMED_APART = 4


class DecoyRows(NamedTuple):
    """Each row's decoy, or -1; the decoys' names; and the columns that matched their rows."""

    of_row: np.ndarray
    names: list[str]
    columns: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The units, strata, replicates, controls and contrasts of a screen.

    This class serves ready-made scores. Its subclasses split a screen that has no replicates.
    Whatever is given for each row follows the order of `layout.rows`.

    Attributes
    ----------
    screen
        The screen, with the rows of each unit merged.
    settings
        The user's settings, with what the run filled in.
    usable
        Every row that the labels allow, under its declared replicate and stratum.
    completed
        The settings that the run filled in, and with what.
    split_by
        Without replicates, what is split into sets instead: "cell", "guide" or "well".
    keys
        A number for each row of `usable`, which orders the rows when they are split into sets.
    """

    screen: Screen
    settings: Settings
    usable: Layout
    completed: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    split_by: str | None = None
    keys: pd.Series | None = None

    compares_with_controls: ClassVar[bool] = False
    # How rows that share a unit become one; None if the scorer takes them as they are.
    merges_by: ClassVar[str | None] = "mean"

    @classmethod
    def of(cls, screen: Screen, settings: Settings) -> Self:
        """Work out the design, or raise `InputError` with what the settings must say."""
        completed = cls._defaults(screen.obs, settings)
        if not (settings.perturbation or "perturbation" in completed):
            raise InputError(f"`kind: {settings.kind}` needs the setting `perturbation`.")
        if cls.compares_with_controls and not settings.control:
            names = settings.perturbation or completed["perturbation"]
            labels = labels_of(screen.obs, names[0], "perturbation", screen.name)
            raise InputError(
                f"`kind: {settings.kind}` needs the setting `control`."
                + on_unlabelled_rows(screen.obs, labels, names)
            )
        screen, settings = contrasts.set_up(screen, settings.model_copy(update=completed))
        layout = lay_out(screen.obs, screen.name, settings, screen.skipped)
        warnings = doubts.about_missing_labels(screen.obs, settings)
        layout = contrasts.without_unlabelled(screen.obs, layout, settings)
        if cls.merges_by and settings.unit:
            screen, layout = merge_units(screen, layout, settings, cls.merges_by)
        layout, added = complete_strata(screen.obs, layout, settings, cls.compares_with_controls)
        completed |= {"strata": added} if added else {}
        settings = settings.model_copy(update={"strata": list(layout.strata.columns[1:])})
        layout = without_empty_replicates(cls._testable(screen.obs, layout, settings))
        design = cls(screen, settings, layout, completed, warnings)._with_split()
        if design.follows_paper:
            return design
        design._ask_about_columns()
        if cls.compares_with_controls:
            warnings = warnings + doubts.about_comparisons(screen.obs, layout, settings, added)
        return replace(design, warnings=warnings)

    @classmethod
    def _defaults(cls, obs: pd.DataFrame, settings: Settings) -> dict[str, Any]:
        """Return the settings whose documented default depends on the columns at hand."""
        is_free = "replicate" not in [*settings.ignore, *settings.perturbation, *settings.unit]
        # Samples that are numbered straight through pair with no control.
        is_serial = cls.compares_with_controls and "replicate" in obs and obs["replicate"].is_unique
        if settings.replicate is None and "replicate" in obs and is_free and not is_serial:
            return {"replicate": "replicate"}
        return {}

    @classmethod
    def _testable(cls, obs: pd.DataFrame, layout: Layout, settings: Settings) -> Layout:
        contrasts.require_both_groups(layout, settings, cls.compares_with_controls)
        layout = with_controls(layout) if cls.compares_with_controls else layout
        return contrasts.estimable(obs, layout, settings)

    def _ask_about_columns(self) -> None:
        """Stop if a column could pass for the treatment. Wells are checked with their values."""

    def _with_split(self) -> Self:
        """Choose what to split, if there are no replicates."""
        return self

    def measured(self, layout: Layout, keys: np.ndarray | None = None) -> Self:
        """Return the design of `layout`: the `usable` rows, less those that their values rule out.

        `keys` should be hashed from the rows' values, so that no name decides a row's set.
        """
        ordering = None if keys is None else pd.Series(keys, layout.rows.index)
        if len(layout.rows) < len(self.usable.rows):
            layout = self._testable(self.screen.obs, layout, self.settings)
        return replace(self, usable=layout, keys=ordering)

    @cached_property
    def layout(self) -> Layout:
        """The rows to score. Without replicates, its `replicate` is the set that a row went to."""
        return without_idle_perturbations(self._dealt, self.training, self.validating)

    @cached_property
    def declared(self) -> Layout:
        """The rows and perturbations of `layout`, under their declared replicates and strata."""
        if not self.split_by:
            return self.layout
        usable, rows = self.usable, self.layout.rows
        rows = usable.rows.loc[rows.index].assign(perturbation=rows["perturbation"])
        return replace(self.layout, rows=rows, replicates=usable.replicates, strata=usable.strata)

    @cached_property
    def _dealt(self) -> Layout:
        return self.usable

    @property
    def training(self) -> list[int]:
        """The replicates or sets of `layout` that make the curve's calls."""
        return choose_sides(self._dealt, self.settings)[0]

    @property
    def validating(self) -> list[int]:
        """Those that check them. A declared replicate that does neither is not used at all."""
        return choose_sides(self._dealt, self.settings)[1]

    @cached_property
    def sides(self) -> np.ndarray | None:
        """With `interaction`, +1 for each row of the first group and -1 for the second."""
        sides = contrasts.sides_of_strata(self.layout, self.settings)
        return None if sides is None else sides[self.layout.rows["stratum"]]

    @cached_property
    def doses(self) -> np.ndarray | None:
        """With `trend`, each row's dose in the column's commonest unit; NaN for controls."""
        return contrasts.doses_of(self.screen.obs, self.layout, self.settings)

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """Each row's covariates: columns of numbers as floats, and the others as categories."""
        return contrasts.covariates_of(self.screen.obs, self.layout, self.settings)

    @cached_property
    def families(self) -> np.ndarray:
        """Each perturbation's group of related ones, such as the doses of a drug."""
        if self.settings.blocks:
            return self._declared_blocks
        return pd.factorize(self.layout.perturbations.iloc[:, 0])[0]

    @cached_property
    def blocks(self) -> np.ndarray:
        """Each perturbation's independent block. Scores are all related until `blocks` says not."""
        if self.settings.blocks or self.follows_paper:
            return self._declared_blocks
        return np.zeros(len(self.layout.perturbations), int)

    @cached_property
    def _declared_blocks(self) -> np.ndarray:
        return declared_blocks(self.screen.obs, self.layout, self.validating, self.settings.blocks)

    @property
    def decoy_of(self) -> np.ndarray:
        """Each row's decoy, or -1. A decoy is a control guide or well, followed over replicates."""
        return self.decoys.of_row

    @property
    def decoy_names(self) -> list[str]:
        return self.decoys.names

    @cached_property
    def decoys(self) -> DecoyRows:
        return self._match_decoys(self._decoy_columns("guide", "well"), by_plate=True)

    @property
    def follows_paper(self) -> bool:
        return self.settings.validation == "paper"

    def _keys_of(self, layout: Layout) -> np.ndarray:
        """Return these rows' keys. Until a scorer gives better ones, their ids serve."""
        if self.keys is not None:
            return self.keys.loc[layout.rows.index].to_numpy()
        ids = self.screen.obs.index[layout.rows.index].to_numpy(object)
        return pd.util.hash_array(ids, categorize=False)

    def _decoy_columns(self, *roles: str) -> list[str]:
        """Name the column of control guides or wells: the declared one, or else a likely one."""
        settings, obs = self.settings, self.screen.obs
        calibrated = settings.calibrate.unit if settings.calibrate else []
        units = [name for name in settings.unit if name != "cell"]
        if declared := calibrated or units or several(settings.guide):
            return declared
        controls = obs.iloc[self.layout.rows.index[self.layout.is_control]]
        for name in columns_named(obs.columns.difference(settings.ignore), *roles):
            numeric = pd.api.types.is_numeric_dtype(obs[name])
            if not numeric and controls[name].nunique() > 1 and controls[name].notna().all():
                return [name]
        # The controls may be named one by one, as NTC1 and NTC2 are.
        first = settings.perturbation[0]
        return [first] if controls[first].nunique() >= _CONTROLS_NAMED_APART else []

    def _no_decoys(self) -> DecoyRows:
        return DecoyRows(np.full(len(self.layout.rows), -1), [], [])

    def _match_decoys(self, columns: list[str], by_plate: bool, least_rows: int = 1) -> DecoyRows:
        """Make a decoy of each control guide or well that `columns` name; without any, of a row."""
        layout, obs = self.layout, self.screen.obs
        if not layout.is_control.any() or self.follows_paper:
            return self._no_decoys()
        controls = layout.with_rows(layout.rows[layout.is_control])
        labels = np.zeros(len(layout.rows), int)
        if columns:
            labels[layout.is_control], names = unit_labels(obs, controls, columns, "unit")
        else:
            ids = as_labels(obs.index[controls.rows.index].to_series())
            labels[layout.is_control], names = ids.codes, list(ids.categories)
        order = labels if self.keys is None else self._keys_of(layout)
        matched = match_decoys(layout, labels, names, order, by_plate, least_rows)
        return DecoyRows(*matched, columns)
