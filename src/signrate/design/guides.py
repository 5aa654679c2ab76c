"""`GuideDesign`: the targets and the comparisons of a pooled screen's guide counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from signrate.design.design import DecoyRows, Design
from signrate.design.guides_comparisons import Comparison, GuideCounts
from signrate.design.guides_samples import (
    Conditions,
    ask_about_sheet,
    from_columns,
    from_sheet,
    listed,
    on_dissenters,
    read_sheet,
)
from signrate.design.layout import CONTROL, Layout, lay_out
from signrate.errors import InputError, listing
from signrate.guesses import is_non_targeting
from signrate.io.screen import Screen
from signrate.labels import as_labels, text_of
from signrate.settings import Settings, config_line, several

_FAILED_DEPTH = 0.1  # A culture has failed if it has this share of the usual reads, or less.
_ENOUGH_READS = 30  # Unless it has so many a guide, and the others were just sequenced deeply.
_LARGEST_LOG = 30
_OF_SHEET = ("replicate", "unit", "interaction", "trend")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GuideDesign(Design):
    """Rows are guides and each condition is a readout. Two sets of guides make the curve.

    Attributes
    ----------
    settings
        Only those that describe the guides. `given` has those of the sample sheet too.
    reads
        A row for each of the screen's guides and a column for each culture, its lanes added up.
    """

    given: Settings
    reads: pd.DataFrame
    comparisons: dict[str, Comparison]

    @classmethod
    def of(cls, screen: Screen, settings: Settings) -> Self:
        of_guides, of_sheet = _divided(screen, settings)
        layout = lay_out(screen.obs, screen.name, of_guides, screen.skipped)
        _refuse_repeated_guides(screen, layout)
        reads, given = reads_of(screen, settings), of_guides
        if of_sheet:
            table = read_sheet(screen.var, of_sheet, f"the sample sheet of {screen.name}")
            table, reads = _merged(table[table.index.isin(reads.columns)], reads, of_sheet)
            reads, warnings = without_failed(reads)
            table = table[table.index.isin(reads.columns)]
            conditions = from_sheet(table, of_sheet, screen.name)
            ask_about_sheet(screen.var, table, of_sheet, f"the sample sheet of {screen.name}")
            changes = {"control": of_guides.control, "reference": of_sheet.reference}
            given = settings.model_copy(update=changes | {"replicate": of_sheet.replicate})
        else:
            reads, warnings = without_failed(reads)
            conditions = from_columns(counts_of(reads, layout), list(screen.var.index), settings)
        if not conditions.comparisons:
            told = " ".join([*warnings, *conditions.warnings])
            raise InputError(f"{screen.name} has no column of counts besides the reference. {told}")
        _refuse_copies(reads, conditions, screen.name)
        warnings += conditions.warnings + _on_unnamed_controls(layout, of_guides)
        warnings += on_dissenters(counts_of(reads, layout), conditions, settings)
        fields = {"given": given, "reads": reads, "comparisons": conditions.comparisons}
        return cls(screen, of_guides, layout, conditions.completed, warnings, "guide", **fields)

    def measured(self, layout: Layout, keys: np.ndarray | None = None) -> Self:
        """Return the design of the guides in `layout`, to be split in the order of their `keys`."""
        return replace(self, usable=layout, keys=pd.Series(keys, layout.rows.index))

    @cached_property
    def _turns(self) -> np.ndarray:
        """Number the guides within each target, and the controls among themselves."""
        order = np.argsort(self._keys_of(self.usable))
        target, turns = self.usable.rows["perturbation"].to_numpy(), np.empty(len(order), int)
        turns[order] = pd.Series(order).groupby(target[order], sort=False).cumcount()
        if not turns[target != CONTROL].any():
            raise InputError(
                f"Every target of {self.screen.name} has one guide, which nothing confirms."
            )
        return turns

    @cached_property
    def _dealt(self) -> Layout:
        # Sets take guides in the order 1, 2, 2, 1, which balances their reads.
        return self.usable.split((self._turns + 1) // 2 % 2, "guide set", "set")

    @cached_property
    def blocks(self) -> np.ndarray:
        return self._declared_blocks

    @cached_property
    def typical_guides(self) -> int:
        sizes = np.bincount(self.layout.rows["perturbation"][~self.layout.is_control])
        return max(int(np.median(sizes)), 2)

    @cached_property
    def decoys(self) -> DecoyRows:
        """Control guides, in groups as large as a typical target."""
        is_control, groups = self.layout.is_control, self._turns // self.typical_guides
        count = 0 if self.follows_paper else is_control.sum() // self.typical_guides
        names = [f"control guides {number + 1}" for number in range(count)]
        return DecoyRows(np.where(is_control & (groups < count), groups, -1), names, [])


def counts_of(reads: pd.DataFrame, layout: Layout) -> GuideCounts:
    """Return the reads of a layout's guides. Its strata are the library's sub-pools."""
    target, pool = layout.rows[["perturbation", "stratum"]].to_numpy().T
    return GuideCounts(reads.iloc[layout.rows.index], target, pool)


def reads_of(screen: Screen, settings: Settings) -> pd.DataFrame:
    """Return the columns of counts that are not ignored, refusing what cannot be counts."""
    kept = np.flatnonzero(~screen.var.index.isin(settings.ignore))
    values = screen.matrix.dense(np.arange(len(screen.obs)), kept).astype(float, copy=False)
    reads = pd.DataFrame(values, columns=screen.var.index[kept])
    are_small = (reads.max() <= _LARGEST_LOG) & (np.floor(values) < values).any(axis=0)
    if len(odd := reads.columns[are_small | (reads.min() < 0) | np.isinf(values).any(axis=0)]):
        raise InputError(
            f"In {screen.name}, the values under {listing(odd)} are negative, infinite or small "
            "fractions, like log values, and not counts. Give raw read counts; or, if these are no "
            f"samples, add {config_line('ignore', [*settings.ignore, *odd])}."
        )
    return reads


def without_failed(reads: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Leave out the cultures with hardly any reads, and say so."""
    depths = reads.mean().fillna(0)
    usual = depths.quantile(interpolation="lower")
    is_shallow = (depths <= _FAILED_DEPTH * usual) & (depths < _ENOUGH_READS)
    failed = reads.columns[is_shallow | (depths < min(1, depths.max() / 100))]
    warning = (
        f"Left out as failed, with under {_FAILED_DEPTH:.0%} of the usual reads: {listing(failed)}."
    )
    return reads.drop(columns=failed), [warning] if len(failed) else []


def _divided(screen: Screen, settings: Settings) -> tuple[Settings, Settings | None]:
    """Divide the settings into those of the guides and, if there is one, those of the sheet."""
    sheet = screen.var.drop(columns=screen.obs.columns, errors="ignore")

    def is_of_sheet(column: str) -> bool:
        return not sheet.columns.empty and column not in screen.obs

    of_guides: dict[str, Any] = {"replicate": None, "unit": [], "interaction": {}, "trend": None}
    of_sheet: dict[str, Any] = {"guide": None, "blocks": [], "calibrate": None, "control": []}
    for key in ("perturbation", "strata", "keep", "drop"):
        given = getattr(settings, key)
        for own, in_sheet in ((of_guides, False), (of_sheet, True)):
            names = [name for name in given if is_of_sheet(name) == in_sheet]
            own[key] = {name: given[name] for name in names} if isinstance(given, dict) else names
    of_guides["perturbation"] = of_guides["perturbation"] or ["target"]
    if sheet.columns.empty:
        if misplaced := [key for key in _OF_SHEET if getattr(settings, key)]:
            raise InputError(
                f"For guide counts, `{misplaced[0]}` names a column of a sample sheet. Give one "
                "in `labels`, with a row for each column of counts."
            )
        if not settings.reference:
            raise InputError(
                "`kind: guides` needs the setting `reference`: the columns of the plasmid library, "
                f"day 0, the vehicle or the low bin, among {listing(screen.var.index, 12)}."
            )
        return settings.model_copy(update=of_guides), None

    of_sheet["perturbation"] = of_sheet["perturbation"] or several(settings.trend)
    if not of_sheet["perturbation"] or settings.samples:
        raise InputError(
            "With a sample sheet, `perturbation` names its column of conditions, in place of "
            f"`samples`. The sheet has {listing(sheet.columns)}."
        )
    # As for other kinds, `control` may name the baseline; here it names control guides too.
    first = of_sheet["perturbation"][0]
    conditions = as_labels(sheet[first]).categories if first in sheet else pd.Index([])
    baselines = [text_of(one) for one in settings.control if text_of(one) in conditions]
    of_sheet["reference"] = settings.reference or baselines
    targets = as_labels(screen.obs[of_guides["perturbation"][0]]).categories
    of_guides["control"] = [
        one for one in settings.control if text_of(one) not in baselines or text_of(one) in targets
    ]
    if not listed(of_sheet["reference"]) and first in sheet:
        raise InputError(
            f"`reference` must name the baseline among the labels of {first!r}: "
            f"{listing(conditions, 12)}."
        )
    taken = [*settings.ignore, *settings.label_columns()]
    if settings.replicate is None and "replicate" in sheet and "replicate" not in taken:
        of_sheet["replicate"] = "replicate"
    return settings.model_copy(update=of_guides), settings.model_copy(update=of_sheet)


def _merged(
    table: pd.DataFrame, reads: pd.DataFrame, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add up the lanes that share a unit and all other labels, under the first one's name."""
    if not settings.unit:
        return table, reads[table.index]
    keys = table[settings.model_copy(update={"keep": {}, "drop": {}}).label_columns()]
    keys = keys.assign(_=np.where((table[settings.unit] == "").any(axis=1), table.index, ""))
    lanes = {min(own): list(own) for own in keys.groupby(list(keys)).groups.values()}
    totals = {name: reads[own].sum(axis=1, skipna=False) for name, own in lanes.items()}
    return table.loc[list(lanes)], pd.DataFrame(totals)


def _refuse_repeated_guides(screen: Screen, layout: Layout) -> None:
    """One file's repeats were settled on reading, but several files may list the same guide."""
    if "file" not in screen.obs and "replicate" not in screen.obs:
        return
    guides = screen.obs[["guide", "target"]].iloc[layout.rows.index[~layout.is_control]]
    if len(repeated := guides.loc[guides.duplicated(), "guide"]):
        raise InputError(
            f"Several files list the guides {listing(repeated, 3)}, which would confirm "
            "themselves. Give one table, with a column for each sample."
        )


def _refuse_copies(reads: pd.DataFrame, conditions: Conditions, source: str) -> None:
    totals = reads.sum()
    for own in conditions.comparisons.values():
        suspects = totals[own.cultures].duplicated(keep=False)
        if suspects.any():
            copies = reads[suspects.index[suspects]].T.duplicated(keep=False)
            if copies.any():
                raise InputError(
                    f"In {source}, {listing(copies.index[copies])} hold the same counts, and data "
                    "always agrees with itself. Leave the copy out with `ignore`."
                )


def _on_unnamed_controls(layout: Layout, settings: Settings) -> list[str]:
    """Control guides that are tested as one huge target can be its top hit."""
    sizes = np.bincount(layout.rows["perturbation"][~layout.is_control])
    large = layout.perturbations.iloc[sizes > 2 * np.median(sizes), 0]
    if not (names := [name for name in large if is_non_targeting(name)]):
        return []
    line = config_line("control", [*map(text_of, settings.control), *names])
    return [f"{listing(names)} was tested as a target. If its guides are controls, add {line}."]
