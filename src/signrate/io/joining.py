"""Join a table of labels to cells, wells, samples or genes: by id, and never by position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.errors import InputError, listing
from signrate.guesses import columns_named, is_named, without_metadata
from signrate.io.files import InputFile, LabelFile, replicate_column
from signrate.io.guide_calls import CALLS
from signrate.io.ids import LEAST_OVERLAP, Ids, match
from signrate.io.screen import Screen
from signrate.io.tables import UNNAMED, column, find_column, is_row_numbers, label_table
from signrate.labels import as_labels, likeness, text_of, unique_ids, without_unused
from signrate.settings import Settings

_PLACES = ("culture plate", "well")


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

    def rows_in(self, other: "_Column") -> np.ndarray:
        """Return the other column's code for each of this one's rows, or -1."""
        return np.append(self.codes_in(other), -1)[self.labels.codes]

    def overlap(self, other: "_Column") -> int:
        return int(np.count_nonzero(self.codes_in(other) >= 0))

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
    def holds_numbers(self) -> bool:
        return bool(pd.to_numeric(self.labels.categories[:100], errors="coerce").notna().all())


# One of the data's columns, and the table's column that has the same ids.
_Key = tuple[_Column, _Column]


class _Groups:
    """A table's rows, grouped by their keys. Rows that lack a key are in no group."""

    def __init__(self, columns: list[_Column]) -> None:
        self.columns = columns
        combined = self._combined([one.labels.codes for one in columns])
        rows = np.flatnonzero(combined >= 0)
        keys, numbers = np.unique(combined[rows], return_inverse=True)
        self.has_repeats = len(keys) < len(rows)
        is_every_code = len(keys) and keys[-1] == len(keys) - 1
        self._keys = pd.RangeIndex(len(keys)) if is_every_code else pd.Index(keys)
        # Row i marks the members of the i-th group.
        shape = (len(keys), len(combined))
        self.members = sparse.csr_array((np.ones(len(rows), bool), (numbers, rows)), shape)
        self.firsts = self.members.indices[self.members.indptr[:-1]]

    def numbers(self, codes: list[np.ndarray]) -> np.ndarray:
        """Return the group that has each combination of the key columns' codes, or -1."""
        return self._keys.get_indexer(self._combined(codes))

    def _combined(self, codes: list[np.ndarray]) -> np.ndarray:
        sizes = [len(one.labels.categories) + 1 for one in self.columns]
        combined = np.ravel_multi_index(codes, sizes, mode="clip")
        return np.where(np.min(codes, axis=0) >= 0, combined, -1)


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
        self._last_user = {_identity(file.labels): file for file in files if file.labels}
        # For each table, by the number of each row, the name of the file that it labelled.
        self._owners: dict[object, np.ndarray] = {}
        self._left_unlabelled: set[object] = set()

    def label(self, screen: Screen, file: InputFile) -> Screen:
        """Return the screen with its labels."""
        if file.labels is None:
            return screen
        are_cells = self._settings.kind == "counts"
        wanted = list(file.stored_columns(self._settings).values())
        wanted += [CALLS] if are_cells else []
        table = whole = LabelTable.of(file.labels, wanted)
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
        if len(screen.obs) == 1 and joined.by_id and len(shared) and not file.replicate:
            raise InputError(
                f"{file.labels.path}: row {shared[0]} fits both {owners[shared[0]]} and "
                f"{file.name}. Give each file a row of its own; if they are lanes of one sample, "
                "name the column of samples in `unit`."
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
        return replace(screen, obs=joined.labels, notes=notes)


def _identity(table: LabelFile) -> tuple[Path, str | None]:
    return table.path.resolve(), table.sheet


class LabelTable:
    """A table of labels. Work on all of its rows is done once, however many files it labels.

    `wanted` names the columns that the analysis uses. They take those spellings.
    """

    def __init__(self, file: LabelFile, wanted: Sequence[str], table: pd.DataFrame) -> None:
        self.file, self.wanted, self.table = file, wanted, table
        self._columns = [_Column(values) for _, values in self.table.items()]
        self._groups: dict[tuple[str, ...], _Groups] = {}
        self._parts: dict[str, dict[object, LabelTable]] = {}

    @classmethod
    def of(cls, file: LabelFile, wanted: Sequence[str]) -> "LabelTable":
        """Read the table, unless that has been done."""
        if tuple(wanted) not in file.opened:
            file.opened[tuple(wanted)] = cls(file, wanted, label_table(file, wanted))
        return file.opened[tuple(wanted)]

    @cached_property
    def possible_ids(self) -> list[Ids]:
        """The labels of each column that could hold the ids of samples."""
        named = [self._named(name) for name in self.file.id_columns]
        is_numbered = len(self._columns) > 1 and is_row_numbers(self._columns[0].values)
        return [one.ids for one in named or self._columns[is_numbered:]]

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
            keys = self._named_keys(obs, index) or self._find_keys(obs, index)
            codes = [own.rows_in(theirs) for own, theirs in keys]
        except InputError as error:
            cause = str(error).removeprefix(f"{self.file.path}: ")
            raise InputError(f"{self.file.path}, as labels of {source}: {cause}") from None
        by_id = keys[0][0] is index
        if by_id:
            unique_ids(source, obs.index, "the ids to label")
        groups = self._grouped(keys)
        numbers = groups.numbers(codes)
        found = np.sort(numbers[numbers >= 0])  # np.unique hashes, which is slow for millions.
        found = found[np.diff(found, prepend=-1) > 0]
        n_own = len(obs) if by_id else _distinct_rows(keys)
        if len(found) < max(1, LEAST_OVERLAP * min(n_own, len(groups.firsts))):
            own, theirs = keys[0]
            raise InputError(
                f"{self.file.path}: only {len(found):,} ids match those of {source}. Column "
                f"{theirs.name!r} has {listing(theirs.ids.exact, 2)}; the data has "
                f"{listing(own.ids.exact, 2)}. If other columns hold the ids, name them, as in "
                "`labels: {path: ..., id: {the data's column: the table's column}}`."
            )
        rows = np.where(numbers >= 0, groups.firsts[numbers], -1)
        among_found, used = groups.members[found].nonzero()
        unlabelled = np.flatnonzero(rows < 0)
        # An id in two rows while another is in none is a slip, whichever columns are used.
        is_strict = by_id and len(unlabelled) > 0 and not index.ids.are_barcodes
        columns, notes = self._constant_columns(
            groups, used, groups.firsts[found[among_found]], is_strict
        )
        added = {name: without_unused(one.take(rows, allow_fill=True)) for name, one in columns}
        labels = pd.concat(
            [obs.drop(columns=list(added), errors="ignore"), pd.DataFrame(added, obs.index)], axis=1
        )
        if not by_id and not self.file.id:
            pairs = ", ".join(f"{own.name}: {theirs.name}" for own, theirs in keys)
            notes.append(f"{self.file.path} was joined as if by `id: {{{pairs}}}`.")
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

    def _named_keys(self, obs: pd.DataFrame, index: _Column) -> list[_Key]:
        """Follow `id`, if it is set."""
        named = self.file.id
        if isinstance(named, dict):
            return [(_Column(column(obs, own)), self._named(str(named[own]))) for own in named]
        columns = [self._named(name) for name in self.file.id_columns]
        if len(columns) == 1 and not index.holds_numbers and index.overlap(columns[0]):
            return [(index, columns[0])]
        keys = _shared_columns(obs, columns)
        if len(columns) > 1 and len(keys) < len(columns):
            raise InputError(
                f"not all of {listing(named)} are columns of the data. Write `id` as a mapping, "
                "from the data's columns to the table's."
            )
        return keys or _other_ids(obs, columns) or [(index, one) for one in columns]

    def _find_keys(self, obs: pd.DataFrame, index: _Column) -> list[_Key]:
        """Take the column that has the data's own ids, or else the columns that both sides have."""
        size = min(len(obs), len(self.table))
        # A column with few labels, such as the replicate, cannot hold the ids.
        candidates = [one for one in self._columns if len(one.ids.exact) >= size / 2]
        best = max(candidates or self._columns, key=index.overlap)
        has_ids = index.overlap(best) >= max(1, LEAST_OVERLAP * size / 2)
        if has_ids and not index.holds_numbers:
            keys = [(index, best)]
            if self._grouped(keys).has_repeats:  # As when one plate meets a table of all plates.
                keys += _places(_shared_columns(obs, [c for c in self._columns if c is not best]))
            return keys
        shared = _shared_columns(obs, self._columns)
        # Plates and wells come first, since a column such as the drug may be there to be corrected.
        if keys := _places(shared) or _other_ids(obs, candidates) or ([] if has_ids else shared):
            return keys
        return [(index, self._numbered_ids(index, candidates) if has_ids else best)]

    def _numbered_ids(self, index: _Column, candidates: list[_Column]) -> _Column:
        """Ids that are numbers also fit the row numbers that R and pandas write."""
        most = max(map(index.overlap, candidates or self._columns))
        rivals = [one for one in candidates or self._columns if index.overlap(one) >= most / 2]
        rivals = [one for one in rivals if len(one.ids.exact) >= 0.95 * len(self.table)] or rivals
        if all(one.labels.tolist() == rivals[0].labels.tolist() for one in rivals):
            return rivals[0]
        names = [one.name for one in rivals if one.name not in UNNAMED] + [""]
        raise InputError(
            f"the columns {listing(one.name for one in rivals)} all fit the data's ids. Name the "
            f"right one, as in `labels: {{path: {self.file.path}, id: {names[0]}}}`."
        )

    def _grouped(self, keys: list[_Key]) -> _Groups:
        names = tuple(theirs.name for _, theirs in keys)
        if names not in self._groups:
            self._groups[names] = _Groups([theirs for _, theirs in keys])
        return self._groups[names]

    def _constant_columns(
        self, groups: _Groups, used: np.ndarray, firsts: np.ndarray, is_strict: bool
    ) -> tuple[list[tuple[str, pd.Categorical]], list[str]]:
        """Return the columns that have one label for each id, and a note on the others.

        `used` is every row that has a matched id, and `firsts` the first row with the same id.
        """
        present = [name for name in self.wanted if find_column(self.table, name) is not None]
        wanted = {name: self._named(name) for name in present}
        # Barcodes would only repeat the index, and take longer than all other labels.
        taken = [*wanted.values(), *(one for one in groups.columns if one.ids.are_barcodes)]
        others = {one.name: one for one in self._columns if one.name and one not in taken}
        repeated = used != firsts
        used, firsts = used[repeated], firsts[repeated]
        constant, varying = [], []
        for name, one in (others | wanted).items():
            differing = np.flatnonzero(one.labels.codes[used] != one.labels.codes[firsts])[:1]
            if not len(differing):
                constant.append((name, one.ordered if name in wanted else one.labels))
            elif name in wanted or (is_strict and is_named(name, "perturbation")):
                clash = self.table.index[np.r_[firsts[differing], used[differing]]]
                raise InputError(
                    f"{self.file.path}: {_spelled(groups.columns, used[differing])} is listed "
                    f"twice, in rows {clash[0]} and {clash[1]}, with different labels in {name!r}. "
                    "Keep one row for each id. If the table covers several files, give it a column "
                    "of replicates with the names used in `path`, or name more key columns in `id`."
                )
            else:
                varying.append(name)
        if not varying:
            return constant, []
        return constant, [
            f"{self.file.path} lists some ids more than once. The columns that differ between "
            f"such rows are left out: {listing(varying)}."
        ]


def _shared_columns(obs: pd.DataFrame, columns: list[_Column]) -> list[_Key]:
    """Pair the columns that have one name, and then each side's only plate and only well."""
    theirs = {likeness(without_metadata(one.name)): one for one in columns if one.name}
    own = {likeness(without_metadata(str(name))): name for name in obs}
    pairs = {own[name]: theirs[name] for name in own if name in theirs}
    by_name = {one.name: one for one in columns if one not in pairs.values()}
    for role in _PLACES:
        ours, others = columns_named(obs, role), columns_named(by_name, role)
        if len(ours) == len(others) == 1:
            pairs.setdefault(ours[0], by_name[others[0]])
    return [(_Column(obs[name]), one) for name, one in pairs.items()]


def _other_ids(obs: pd.DataFrame, columns: list[_Column]) -> list[_Key]:
    """Find a column that names each row of the data, as a column of the table does."""
    keys = (
        (own, theirs)
        for own in (_Column(values) for _, values in obs.items() if columns and values.is_unique)
        for theirs in columns
        # Numbers fit by chance, so they need the same name too.
        if likeness(own.name) == likeness(theirs.name) or not own.holds_numbers
        if own.overlap(theirs) >= min(len(obs), len(theirs.ids.exact)) / 2
    )
    return list(islice(keys, 1))


def _places(keys: list[_Key]) -> list[_Key]:
    """Keep the keys that say where a well lies."""
    return [
        (own, theirs)
        for own, theirs in keys
        if is_named(own.name, *_PLACES)
        or likeness(without_metadata(own.name)) in ("row", "col", "column")
    ]


def _distinct_rows(keys: Sequence[_Key]) -> int:
    return len(pd.MultiIndex.from_arrays([own.labels.codes for own, _ in keys]).unique())


def _spelled(columns: list[_Column], rows: np.ndarray) -> str:
    ids = (" / ".join(str(one.labels[row]) for one in columns) for row in rows)
    return listing(dict.fromkeys(ids))
