"""Join a table of labels to cells, wells, samples or genes: by id, and never by position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.errors import InputError, listing
from signrate.io.files import InputFile, LabelFile, replicate_column
from signrate.io.guide_calls import CALLS
from signrate.io.ids import LEAST_OVERLAP, Ids, SeveralSamples, match
from signrate.io.screen import Screen
from signrate.io.tables import UNNAMED, column, find_column, label_table
from signrate.labels import as_labels, likeness, text_of, unique_ids, without_unused
from signrate.settings import Settings

_UNNAMED = (*UNNAMED, "index")
_ID_WORDS = {"id", "cell", "barcode", "well", "sample", "name", "names"}
_FILLER_WORDS = {"image", "metadata"}
_MOST_KEYS = 3


class _Column:
    """A column of labels that may serve as a key."""

    def __init__(self, values: pd.Series) -> None:
        self.name, self.values = str(values.name or ""), values
        self._matches: dict[_Column, np.ndarray] = {}

    @classmethod
    def of_index(cls, ids: pd.Index) -> "_Column":
        """Ids that are distinct serve as their own categories, which spares hashing them again."""
        if ids.is_unique and not ids.hasnans:
            return cls(pd.Series(pd.Categorical.from_codes(np.arange(len(ids)), ids), name=""))
        return cls(pd.Series(ids, name=""))

    def codes_in(self, other: "_Column") -> np.ndarray:
        """Return the other column's code for each of this one's labels, or -1."""
        if other not in self._matches:
            self._matches[other] = match(self.ids, other.ids)
        return self._matches[other]

    def overlap(self, other: "_Column") -> int:
        return int((self.codes_in(other) >= 0).sum())

    @cached_property
    def labels(self) -> pd.Categorical:
        return as_labels(self.values, sort=False)

    @cached_property
    def ordered(self) -> pd.Categorical:
        return as_labels(self.values)

    @cached_property
    def ids(self) -> Ids:
        return Ids(self.labels.categories)

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"[^\W_]+", likeness(self.name))) - _FILLER_WORDS

    @cached_property
    def holds_numbers(self) -> bool:
        return bool(pd.to_numeric(self.labels.categories[:100], errors="coerce").notna().all())


# One of the data's columns, and the table's column that has the same ids.
_Key = tuple[_Column, _Column]


class _Groups:
    """A table's rows, grouped by their keys. Rows that lack a key are in no group."""

    def __init__(self, columns: list[_Column]) -> None:
        self.columns, keys = columns, _combined(columns)
        has_keys = np.min([one.labels.codes for one in columns], axis=0) >= 0
        self.rows = np.flatnonzero(has_keys)
        self.firsts = np.flatnonzero(has_keys & ~keys.duplicated())
        self.keys = keys[self.firsts]
        self.has_repeats = len(self.firsts) < len(self.rows)
        numbers = self.keys.get_indexer(keys[self.rows])
        # Row i marks the members of the i-th group.
        shape = (len(self.firsts), len(keys))
        self.members = sparse.csr_array((np.ones(len(numbers), bool), (numbers, self.rows)), shape)


@dataclass(frozen=True)
class Joined:
    """The data's labels with the table's, and for each of its rows the table's, or -1.

    `used` holds the numbers of all rows of the table that matched, by its columns `key_names`.
    `by_id` says that they matched the data's own ids, rather than columns such as plate and well.
    """

    labels: pd.DataFrame
    rows: np.ndarray
    used: np.ndarray
    key_names: list[str]
    by_id: bool
    notes: list[str]


class Labeller:
    """Joins label tables to files, and remembers which file each of their rows has labelled."""

    def __init__(self, files: list[InputFile], settings: Settings) -> None:
        self._settings = settings
        self._latest: LabelTable | None = None
        self._last_user = {_identity(file.labels): file for file in files if file.labels}
        # For each table, by the number of each row, the name of the file that it labelled.
        self._owners: dict[object, np.ndarray] = {}
        self._left_unlabelled: set[object] = set()

    def label(self, screen: Screen, file: InputFile) -> tuple[Screen, np.ndarray]:
        """Return the screen with its labels, and which of its rows the table has."""
        if file.labels is None:
            return screen, np.ones(len(screen.obs), bool)
        are_cells = self._settings.kind == "counts"
        wanted = list(file.stored_columns(self._settings).values())
        wanted += [CALLS] if are_cells else []
        whole = self._latest
        if whole is None or (whole.file, whole.wanted) != (file.labels, wanted):
            whole = self._latest = LabelTable(file.labels, wanted)
        table = whole
        for name, label in file.fixed_labels(self._settings).items():
            table = table.where(name, text_of(label))
        joined = table.join(screen.obs, file.name)
        identity, size = _identity(file.labels), whole.table.index[-1] + 1
        if (identity, size) not in self._owners:  # Files may find different sheets of a workbook.
            self._owners[identity, size] = np.full(size, None)
        owners = self._owners[identity, size]
        shared = np.sort(joined.used[pd.notna(owners[joined.used])])
        if are_cells and joined.by_id and len(shared):
            raise InputError(
                f"{file.labels.path}: rows {listing(shared, 3)} fit cells of both "
                f"{owners[shared[0]]} and {file.name}. Give each file its own `labels`, or add "
                f"a column {replicate_column(self._settings)!r} with the names used in `path`."
            )
        owners[joined.used] = file.name
        # Cell Ranger lists only the cells in which it found a guide.
        notes = screen.notes + ([] if CALLS in table.table else joined.notes)
        if (joined.rows < 0).any():
            self._left_unlabelled.add(identity)
        if file is self._last_user[identity]:
            used = pd.notna(owners[whole.table.index])
            # Tables often cover more than the data, such as other plates or cells that failed QC.
            # But spare rows may be the unlabelled ones misspelt, or a few samples that got lost.
            lost_samples = joined.by_id and not are_cells and used.mean() > 0.5
            if identity in self._left_unlabelled or lost_samples:
                notes += whole.notes_on_unused(used, joined.key_names)
        return replace(screen, obs=joined.labels, notes=notes), joined.rows >= 0


def _identity(table: LabelFile) -> tuple[Path, str | None]:
    return table.path.resolve(), table.sheet


class LabelTable:
    """A table of labels. Work on all of its rows is done once, however many files it labels.

    `wanted` names the columns that the analysis uses. They take those spellings.
    """

    def __init__(
        self, file: LabelFile, wanted: Sequence[str], table: pd.DataFrame | None = None
    ) -> None:
        self.file, self.wanted = file, wanted
        self.table = label_table(file, wanted) if table is None else table
        self._columns = [_Column(values) for _, values in self.table.items()]
        self._groups: dict[tuple[str, ...], _Groups] = {}
        self._parts: dict[str, dict[object, LabelTable]] = {}

    def _named(self, name: str) -> _Column:
        place = find_column(self.table, name)
        return _Column(column(self.table, name)) if place is None else self._columns[place]

    def where(self, name: str, label: str) -> "LabelTable":
        """Keep one replicate's or sample's rows, if the table tells them apart by this column."""
        if find_column(self.table, name) is None:
            return self
        if name not in self._parts:
            parts = self.table.groupby(self._named(name).labels, observed=True)
            self._parts[name] = {
                key: LabelTable(self.file, self.wanted, rows) for key, rows in parts
            }
        return self._parts[name].get(label, self)

    def join(self, obs: pd.DataFrame, source: str) -> Joined:
        """Add the table's columns to `obs`, in place of any that have the same names."""
        index = _Column.of_index(obs.index)
        try:
            keys = self._named_keys(obs, index, source) or self._find_keys(obs, index, source)
            # The data's keys, as the table's codes for them.
            codes = [np.r_[own.codes_in(theirs), -1][own.labels.codes] for own, theirs in keys]
        except SeveralSamples as error:
            raise InputError(
                f"{self.file.path}: {source} has the barcodes of several samples, such as {error}, "
                "as an unfiltered matrix does. Give the filtered matrix, or a table with the rows "
                "of this sample alone."
            ) from None
        by_id = keys[0][0] is index
        if by_id:
            unique_ids(source, obs.index, "the ids to label")
        groups = self._grouped(keys)
        numbers = groups.keys.get_indexer(pd.MultiIndex.from_arrays(codes))
        found = pd.unique(numbers[numbers >= 0])
        n_own = len(obs) if by_id else np.sum(~_combined([own for own, _ in keys]).duplicated())
        if len(found) < max(1, LEAST_OVERLAP * min(n_own, len(groups.firsts))):
            own, theirs = keys[0]
            raise InputError(
                f"{self.file.path}: only {len(found):,} ids match those of {source}. Column "
                f"{theirs.name!r} has {listing(theirs.ids.exact, 2)}; the data has "
                f"{listing(own.ids.exact, 2)}. If other columns hold the ids, name them in `id`."
            )
        rows = np.where(numbers >= 0, groups.firsts[numbers], -1)
        among_found, used = groups.members[found].nonzero()
        added = self._labels_at(rows, groups, used, groups.firsts[found[among_found]])
        labels = pd.concat(
            [obs.drop(columns=list(added), errors="ignore"), pd.DataFrame(added, obs.index)], axis=1
        )
        notes, unlabelled = [], np.flatnonzero(rows < 0)
        if len(unlabelled):
            notes.append(
                f"{len(unlabelled):,} of the {len(rows):,} ids in {source} are not in "
                f"{self.file.path} and stay unlabelled, such as "
                f"{_spelled([key[0] for key in keys], unlabelled[:2])}."
            )
        key_names = [theirs.name for _, theirs in keys]
        return Joined(labels, rows, self.table.index[used].to_numpy(), key_names, by_id, notes)

    def notes_on_unused(self, used: np.ndarray, key_names: list[str]) -> list[str]:
        """Say how many rows with an id have labelled nothing."""
        columns = [self._named(name) for name in key_names]
        has_id = np.min([one.labels.codes for one in columns], axis=0) >= 0
        unused = np.flatnonzero(has_id & ~used)
        if not len(unused):
            return []
        return [
            f"{len(unused):,} of the {has_id.sum():,} rows of {self.file.path} have ids that are "
            f"not in the data, such as {_spelled(columns, unused[:2])}."
        ]

    def _named_keys(self, obs: pd.DataFrame, index: _Column, source: str) -> list[_Key]:
        """Follow `id`, if it is set."""
        named = self.file.id
        if isinstance(named, dict):
            obs = obs.copy(deep=False)
            obs.attrs = {"file": source}
            return [(_Column(column(obs, own)), self._named(str(named[own]))) for own in named]
        columns = [self._named(name) for name in self.file.id_columns]
        if not columns:
            return []
        if len(columns) == 1 and not index.holds_numbers and index.overlap(columns[0]):
            return [(index, columns[0])]
        keys = _paired_columns(obs, columns)
        if len(columns) > 1 and len(keys) < len(columns):
            raise InputError(
                f"{self.file.path}: not all of {listing(named)} fit a column of {source}. Write "
                "`id` as a mapping, from the data's columns to the table's."
            )
        return keys or [(index, columns[0])]

    def _find_keys(self, obs: pd.DataFrame, index: _Column, source: str) -> list[_Key]:
        """Prefer the data's own ids, unless they only number its rows."""
        enough = min(len(obs), len(self.table)) / 2
        exact = (theirs.ids.exact.get_indexer(index.ids.exact) for theirs in self._columns)
        counts = [] if index.ids.are_barcodes else [int((found >= 0).sum()) for found in exact]
        if max(counts, default=0) < enough:
            counts = [index.overlap(theirs) for theirs in self._columns]
        best = self._columns[int(np.argmax(counts))]
        if index.holds_numbers or max(counts) < max(1, LEAST_OVERLAP * enough):
            keys = _identifying(_paired_columns(obs, self._columns))
            has_ids = self._could_be_ids(best, max(counts), enough)
            if keys and (
                _tells_rows_apart(keys) or not has_ids or not self._grouped(keys).has_repeats
            ):
                return keys
        rivals = [
            theirs
            for theirs, count in zip(self._columns, counts, strict=True)
            if theirs is best or self._could_be_ids(theirs, count, max(counts) / 2)
        ]
        keys = [(index, self._choose_ids(rivals, source) if index.holds_numbers else best)]
        if self._grouped(keys).has_repeats:  # As when one plate meets a table of all plates.
            others = [theirs for theirs in self._columns if theirs is not keys[0][1]]
            keys += [key for key in _paired_columns(obs, others) if key[0].words == key[1].words]
        return keys

    def _could_be_ids(self, theirs: _Column, overlap: int, enough: float) -> bool:
        return overlap >= max(enough, 1) and len(theirs.ids.exact) >= 0.95 * len(self.table)

    def _choose_ids(self, rivals: list[_Column], source: str) -> _Column:
        """Ids that are numbers also fit the row numbers that R and pandas write."""
        if all(np.array_equal(one.labels.tolist(), rivals[0].labels.tolist()) for one in rivals):
            return rivals[0]
        named = [one for one in rivals if one.words & _ID_WORDS]
        if len(named) == 1 and all(one.name in _UNNAMED for one in rivals if one not in named):
            return named[0]
        raise InputError(
            f"{self.file.path}: the columns {listing(one.name for one in rivals)} all fit the ids "
            f"of {source}. Name the right one, as in `labels: {{path: ..., id: cell}}`."
        )

    def _grouped(self, keys: list[_Key]) -> _Groups:
        names = tuple(theirs.name for _, theirs in keys)
        if names not in self._groups:
            self._groups[names] = _Groups([theirs for _, theirs in keys])
        return self._groups[names]

    def _labels_at(
        self, rows: np.ndarray, groups: _Groups, used: np.ndarray, firsts: np.ndarray
    ) -> dict[str, pd.Categorical]:
        """Take the columns at `rows`. One that varies within an id is left out, unless wanted.

        `used` is every row that has a matched id, and `firsts` the first row with the same id.
        """
        present = [name for name in self.wanted if find_column(self.table, name) is not None]
        wanted = {name: self._named(name) for name in present}
        # Barcodes would only repeat the index, and take longer than all other labels.
        taken = [*wanted.values(), *(one for one in groups.columns if one.ids.are_barcodes)]
        others = {one.name: one for one in self._columns if one not in taken}
        added = {}
        for name, one in (others | wanted).items():
            codes = one.labels.codes
            differing = np.flatnonzero(codes[used] != codes[firsts])[:1]
            if len(differing) and name in wanted:
                example = _spelled(groups.columns, used[differing])
                clash = self.table.index[np.r_[firsts[differing], used[differing]]]
                raise InputError(
                    f"{self.file.path}: ids are repeated with different labels in {name!r}: "
                    f"{example} is in rows {clash[0]}, {clash[1]}. Keep "
                    "one row for each id. If the table covers several files, give it a column of "
                    "replicates with the names used in `path`, or name more key columns in `id`."
                )
            if name and not len(differing):
                labels = one.ordered if name in wanted else one.labels
                added[name] = without_unused(labels.take(rows, allow_fill=True))
        return added


def _combined(columns: list[_Column]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([one.labels.codes for one in columns])


def _paired_columns(obs: pd.DataFrame, columns: list[_Column]) -> list[_Key]:
    """Pair the data's columns with the table's, by their labels and, for numbers, their names."""
    keys = []
    for _, values in obs.items():
        own, merits = _Column(values), {}
        for theirs in columns:
            alike = bool(own.words and theirs.words) and (
                own.words <= theirs.words or theirs.words <= own.words
            )
            if alike or not (values.dtype.kind in "biuf" or own.holds_numbers):
                fewer = min(len(own.ids.exact), len(theirs.ids.exact))
                overlap = own.overlap(theirs)
                # Another plate's table must fail to match, and not be joined by well alone.
                is_plate = own.words == theirs.words == {"plate"}
                if is_plate or overlap >= max(fewer / 2, 1 if alike else 2):
                    merits[theirs] = (overlap, own.words == theirs.words, alike)
        if merits:
            keys.append((own, max(merits, key=merits.__getitem__)))
    return keys


def _tells_rows_apart(keys: Sequence[_Key]) -> bool:
    return _combined([own for own, _ in keys]).is_unique


def _identifying(keys: list[_Key]) -> list[_Key]:
    """Choose the fewest keys that tell the data's rows apart, or else all.

    Plates and wells come first, since a column such as the drug may be there to be corrected.
    """
    places = [key for key in keys if key[0].words & {"plate", "well", "row", "column", "col"}]
    if places and _tells_rows_apart(places):
        return places
    for size in range(1, _MOST_KEYS + 1):
        for chosen in combinations(keys[:12], size):
            if _tells_rows_apart(chosen):
                return list(chosen)
    return places or keys


def _spelled(columns: list[_Column], rows: np.ndarray) -> str:
    ids = (" / ".join(str(one.labels[row]) for one in columns) for row in rows)
    return listing(dict.fromkeys(ids))
