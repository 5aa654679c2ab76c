"""Stack the screens of several files into one, joining genes by id."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.io.files import replicate_column
from signrate.io.matrix import Matrix, StackedMatrix
from signrate.io.screen import Screen
from signrate.labels import as_labels, distinct_names, likeness, lookalike_error, unused_name
from signrate.settings import Settings


def stacked(screens: list[Screen], settings: Settings) -> Screen:
    """Return the files' screens as one."""
    return screens[0] if len(screens) == 1 else _Stack(screens, settings).whole()


class _Stack:
    """Several files. `genes` are in the order in which they appear, with each file's `places`."""

    def __init__(self, screens: list[Screen], settings: Settings) -> None:
        self.screens, self.settings = screens, settings
        self._replicate = replicate_column(settings)
        ids = [screen.var.index for screen in screens]
        if all(own.equals(ids[0]) for own in ids):
            self.genes, self.places = distinct_names(ids[0]), [np.arange(len(ids[0]))] * len(ids)
            return
        for screen, own in zip(screens, ids, strict=True):
            if own.has_duplicates:
                raise InputError(
                    f"{screen.name}: genes are repeated, so they cannot be matched with those of "
                    f"the other files: {listing(own[own.duplicated()].unique())}. Name an "
                    "annotation in `columns: {gene: }`."
                )
        self.genes = ids[0].append(ids[1:]).unique().astype(object).rename(None)
        self.places = [self.genes.get_indexer(own) for own in ids]

    def whole(self) -> Screen:
        first, *others = screens = self.screens
        obs = self._obs()
        skipped: Counter[tuple[str, str]] = Counter()
        for what, reason, rows in (entry for screen in screens for entry in screen.skipped):
            skipped[what, reason] += rows
        notes = [note for screen in screens for note in screen.notes] + self._check_shared_genes()
        effects = [screen.effects for screen in screens if screen.effects is not None]
        score_names = {screen.score_name for screen in screens}
        return replace(
            first,
            name=f"{first.name} (with {len(others)} more file{'s' if others[1:] else ''})",
            obs=obs,
            var=self._var(),
            matrix=self._stacked([screen.matrix for screen in screens], len(obs)),
            effects=self._stacked(effects, len(obs)) if len(effects) == len(screens) else None,
            score_name=first.score_name if len(score_names) == 1 else "score",
            simulated=any(screen.simulated for screen in screens),
            log_intensities=all(screen.log_intensities for screen in screens),
            notes=list(dict.fromkeys(notes)),
            measured=self._measured(),
            truth=None,
            calls=self._calls(),
            skipped=[(what, reason, rows) for (what, reason), rows in skipped.items()],
        )

    def _stacked(self, matrices: list[Matrix], n_rows: int) -> Matrix:
        return StackedMatrix(matrices, self.places, (n_rows, len(self.genes)))

    def _calls(self) -> pd.DataFrame | None:
        tables = [screen.calls for screen in self.screens if screen.calls is not None]
        if not tables:
            return None
        firsts = np.cumsum([0, *(len(screen.obs) for screen in self.screens[:-1])])
        cells = [table["cell"] + first for table, first in zip(tables, firsts, strict=True)]
        labels = {
            name: _stack_column([table[name] for table in tables], sort=False)
            for name in ("guide", "target")
        }
        return pd.DataFrame({"cell": np.concatenate(cells), **labels})

    def _obs(self) -> pd.DataFrame:
        tables = [screen.obs for screen in self.screens]
        names = list(dict.fromkeys(name for table in tables for name in table))
        declared = set(self.settings.label_columns()) - {replicate_column(self.settings)}
        columns = {}
        for name in names:
            pieces = [table.get(name, pd.Series(np.nan, table.index)) for table in tables]
            columns[name] = _stack_column(pieces, sort=name in declared or name == self._replicate)
            if name in declared and isinstance(columns[name], pd.Categorical):
                self._check_spellings(name, pieces)
        files = distinct_names(screen.name for screen in self.screens)
        codes = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        columns[unused_name("file", names)] = pd.Categorical.from_codes(codes, files)
        ids = [f"{id_}:{number}" for number, table in enumerate(tables, 1) for id_ in table.index]
        return pd.DataFrame(columns, index=ids)

    def _check_spellings(self, name: str, pieces: list[pd.Series]) -> None:
        """Labels such as 2.1 and 2.10 may be one dose or two clones, unless one file has both."""
        holders: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for number, piece in enumerate(pieces):
            for label in as_labels(piece, sort=False).remove_unused_categories().categories:
                holders[likeness(label)][label].add(number)
        for spellings in holders.values():
            files = [number for numbers in spellings.values() for number in numbers]
            if len(spellings) > 1 and len(set(files)) == len(files):
                one, other = (
                    f"{label!r} in {self.screens[min(numbers)].name}"
                    for label, numbers in list(spellings.items())[:2]
                )
                raise lookalike_error(f"The column {name!r} has {one} and {other}")

    def _check_shared_genes(self) -> list[str]:
        """Tables of a few hits may well share none; long lists share none only by mistake."""
        n_files = np.bincount(np.concatenate(self.places))
        largest = sorted(self.screens, key=lambda screen: len(screen.var))[-2:]
        notes = []
        for screen, places in zip(self.screens, self.places, strict=True):
            if n_files[places].max() > 1:
                continue
            other = largest[0] if screen is largest[1] else largest[1]
            finding = (
                f"{screen.name} shares no gene with the other files: it has "
                f"{listing(screen.var.index, 2)}, and {other.name} has "
                f"{listing(other.var.index, 2)}. Use `columns: {{gene: ...}}` to match the ids."
            )
            if len(self.screens) == 2 or len(places) >= 100:
                raise InputError(finding)
            notes.append(finding)
        return notes

    def _var(self) -> pd.DataFrame:
        """Each annotation of a gene comes from the first file that gives one."""
        var = pd.DataFrame(index=self.genes)
        for name in dict.fromkeys(name for screen in self.screens for name in screen.var):
            pieces, filled = [], np.full(len(self.genes), -1)
            for screen, places in zip(self.screens, self.places, strict=True):
                if name in screen.var and (filled[places] < 0).any():
                    new = screen.var[name].notna().to_numpy() & (filled[places] < 0)
                    filled[places[new]] = filled.max() + 1 + np.arange(new.sum())
                    pieces.append(screen.var[name][new])
            var[name] = pd.Series(_stack_column(pieces, sort=False)).reindex(filled).array
        return var

    def _measured(self) -> pd.DataFrame | None:
        """A replicate has measured a gene only if all of its files have."""
        if all(len(places) == len(self.genes) for places in self.places):
            return None
        measured: dict[str, np.ndarray] = {}
        everywhere = np.ones(len(self.genes), bool)
        for screen, places in zip(self.screens, self.places, strict=True):
            present = np.bincount(places, minlength=len(self.genes)) > 0
            everywhere &= present
            if self._replicate in screen.obs:
                labels = as_labels(screen.obs[self._replicate]).remove_unused_categories()
                for name in labels.categories:
                    measured[name] = measured.get(name, present) & present
        return pd.DataFrame(measured or {"": everywhere}, index=self.genes)


def _stack_column(pieces: list[pd.Series], *, sort: bool) -> Any:
    types = {piece.dtype for piece in pieces}
    # Widened, a float32 dose of 0.1 would no longer be the label 0.1.
    mixes_floats = len({dtype for dtype in types if dtype.kind == "f"}) > 1
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in types):
        widened = (piece.astype(str).astype(float) for piece in pieces)
        return np.concatenate(list(widened) if mixes_floats else pieces)
    return pd.api.types.union_categoricals([as_labels(piece, sort=sort) for piece in pieces])
