"""Test the rows of a table against the negative controls in the same table."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from signrate.conclusions.table_result import LeftOut, TableResult, name_rows
from signrate.errors import InputError, listing, nearest
from signrate.io.tables import (
    cell_error,
    column,
    file_of,
    find_column,
    is_row_numbers,
    number_columns,
    numbers,
    read_table,
)
from signrate.labels import likeness, unused_name
from signrate.ranc.falsification import falsification_test
from signrate.ranc.pvalues import rank_among_controls
from signrate.ranc.result import RancResult, ranc_test
from signrate.settings import Label, several
from signrate.settings.table import TableSettings

_MOST_RISES_BY_CHANCE = 10
_ROLE_NAMES = {"tested": "tested", "control": "control", "second_control": "second-control"}
_TYPO_SIMILARITY = 0.8


def rank_file(path: str | Path, **settings: Any) -> TableResult:
    """Run `rank_table` on a CSV, TSV, Parquet or Excel file, or on one `sheet` of it."""
    chosen = TableSettings.read({**settings, "path": path})
    names = [chosen.label, *chosen.statistic, *chosen.minus, *several(chosen.id)]
    return rank_table(
        read_table(Path(path).expanduser(), columns=names, sheet=chosen.sheet), chosen
    )


def rank_table(table: pd.DataFrame, settings: TableSettings) -> TableResult:
    """Rank each tested row among the control rows, and call the ones that stand out."""
    labels = column(table, settings.label)
    statistic = _Statistic.of(table, settings.statistic, settings.minus)
    named_ids = None if settings.id is None else column(table, settings.id)
    if is_row_numbers(table.iloc[:, 0]):
        table = table.iloc[:, 1:]
    taken = [labels, *statistic.plus, *statistic.minus]
    ids = _default_ids(table, taken) if named_ids is None else named_ids

    wanted = {role: getattr(settings, role) for role in _ROLE_NAMES if getattr(settings, role)}
    roles, left_out = _assign_roles(labels, wanted, settings.ignore)
    used = np.logical_or.reduce(list(roles.values()))
    statistics, incomplete = statistic.values(used)
    values, missing = {}, np.isnan(statistics)
    for role, rows in roles.items():
        values[role] = statistics[rows & ~missing]
        if not len(values[role]):
            raise InputError(
                f"{file_of(table)}no {_ROLE_NAMES[role]} row has a value of {statistic.name!r} "
                f"({name_rows(table.index[rows])})."
            )
        if (rows & missing).any():
            reason = f"of the {_ROLE_NAMES[role]} set with no value of {statistic.name!r}"
            left_out.append(LeftOut(reason, table.index[rows & missing]))

    result = _test(values, settings)
    tested = roles["tested"]
    calls = _calls(ids[tested], statistics[tested], result)
    # The input's columns that `calls` already shows under the same name are not repeated.
    shown = ({"id", ""} & {ids.name}) | ({"statistic"} & {statistic.name})
    own = table.loc[tested, ~table.columns.isin(shown)]
    named = ids.iloc[:0] if named_ids is None else ids[used].dropna()
    return TableResult(
        table=calls,
        hits=_sorted(_beside(calls, own), values["control"], settings.direction),
        curves=_curves(values["tested"], values["control"], result),
        statistic=statistic.name,
        result=result,
        falsification=falsification_test(values["control"], values["second_control"])
        if settings.second_control
        else None,
        settings=settings,
        values=values,
        left_out=tuple(left_out),
        repeated_ids=named.index[named.duplicated()],
        incomplete=table.index[incomplete],
    )


def _assign_roles(
    labels: pd.Series, wanted: Mapping[str, Sequence[Label]], ignore: Sequence[Label] | None
) -> tuple[dict[str, np.ndarray], list[LeftOut]]:
    """Return a mask of rows for each role in `wanted`, and the rows that have none.

    Other labels are left out, unless they look like a misspelling of a wanted one. With
    `ignore`, every label must be accounted for.
    """
    codes, spellings = pd.factorize(labels)
    # Empty cells have the code -1, and so take the last key.
    keys = pd.Index([*map(likeness, spellings), ""])
    role_of = _roles_by_key(labels, wanted, set(keys))
    masks = {role: (keys.map(role_of) == role)[codes] for role in wanted}

    ignored = {likeness(label) for label in ignore or ()}
    if clash := ignored & role_of.keys():
        raise InputError(f"{listing(sorted(clash))} cannot be both ignored and used.")
    others = set(keys) - role_of.keys() - ignored - {""}
    if ignore is not None and others:
        problem = "has labels that are not under 'tested', 'control' or 'ignore'"
        raise cell_error(labels, keys.isin(others)[codes], problem)
    for key in role_of:
        if typos := difflib.get_close_matches(key, others, n=100, cutoff=_TYPO_SIMILARITY):
            meant = spellings[keys.tolist().index(key)]
            problem = f"has labels that resemble '{meant}' (correct them, or list under 'ignore')"
            raise cell_error(labels, keys.isin(typos)[codes], problem)

    unused = ~keys.isin([*role_of, ""])
    unused_labels = spellings[unused[:-1] & ~keys[:-1].duplicated()]
    left_out = [LeftOut("with no label", labels.index[(keys == "")[codes]])]
    if len(unused_labels) > 5:
        left_out.append(LeftOut(f"labelled {listing(unused_labels)}", labels.index[unused[codes]]))
    else:
        left_out += [
            LeftOut(f"labelled {listing([label])}", labels.index[(keys == likeness(label))[codes]])
            for label in unused_labels
        ]
    return masks, [group for group in left_out if len(group.rows)]


def _roles_by_key(
    labels: pd.Series, wanted: Mapping[str, Sequence[Label]], present: set[str]
) -> dict[str, str]:
    role_of: dict[str, str] = {}
    for role, names in wanted.items():
        for name in names:
            if likeness(name) not in present:
                raise InputError(
                    f"{file_of(labels)}no row has the {role} label '{name}' in column "
                    f"{labels.name!r}. {nearest(name, labels.dropna().unique())}"
                )
            if role_of.setdefault(likeness(name), role) != role:
                raise InputError(
                    f"'{name}' is under both {role_of[likeness(name)]!r} and {role!r}."
                )
    return role_of


@dataclass(frozen=True)
class _Statistic:
    """The mean of some columns, less the mean of others if there are any."""

    plus: list[pd.Series]
    minus: list[pd.Series]

    @classmethod
    def of(
        cls, table: pd.DataFrame, statistic: Sequence[str], minus: Sequence[str]
    ) -> "_Statistic":
        """Find the columns that the settings name."""
        for name in statistic:
            if " - " in name and find_column(table, name) is None:
                raise InputError(
                    f"{file_of(table)}there is no column {name!r}. For a difference, give the "
                    "first column as `statistic` and the second as `minus`."
                )
        found = cls(*([column(table, name) for name in side] for side in (statistic, minus)))
        names = [cells.name for cells in found.plus]
        if len(set(names)) < len(names) or any(cells.name in names for cells in found.minus):
            raise InputError(f"The statistic {found.name!r} uses one column twice.")
        return found

    @property
    def name(self) -> str:
        """The formula, such as ``mean(a1, a2) - b``."""
        sides = [[str(cells.name) for cells in side] for side in (self.plus, self.minus) if side]
        return " - ".join(f"mean({', '.join(side)})" if side[1:] else side[0] for side in sides)

    def values(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each `used` row's statistic (else NaN), and whether it lacks some replicates."""
        columns = [*self.plus, *self.minus]
        operands = np.full((len(columns), len(used)), np.nan)
        operands[:, used] = [numbers(cells[used]) for cells in columns]
        if len(columns) == 1:
            return operands[0], np.zeros(len(used), bool)
        plus, minus = np.split(operands, [len(self.plus)])
        if len(plus) == len(minus):
            # The two columns of a replicate may share an offset, which cancels only in pairs.
            unpaired = np.isnan(plus) | np.isnan(minus)
            plus[unpaired] = minus[unpaired] = np.nan
        single = any("float32" in str(cells.dtype).lower() for cells in columns)
        with np.errstate(all="ignore"):
            values = _mean(plus) - _mean(minus) if len(minus) else _mean(plus)
            values = _rounded(values, np.fmax.reduce(np.abs(operands)), 6 if single else 12)
        return values, np.isnan(operands).any(axis=0) & ~np.isnan(values)


def _mean(replicates: np.ndarray) -> np.ndarray:
    return np.nansum(replicates, axis=0) / np.sum(~np.isnan(replicates), axis=0)


def _rounded(values: np.ndarray, operands: np.ndarray, digits: int) -> np.ndarray:
    """Keep `digits` digits of each value's largest operand, so that ties stay ties.

    >>> differences = np.array([0.3 - 0.1, 0.5 - 0.3])
    >>> differences.tolist(), _rounded(differences, np.array([0.3, 0.5]), 12).tolist()
    ([0.19999999999999998, 0.2], [0.2, 0.2])
    """
    decimals = digits - np.ceil(np.log10(operands))
    scale = 10.0**decimals
    # Only these powers of ten are exact.
    exact = (decimals >= 0) & (decimals <= 22)
    return np.where(exact, np.rint(values * scale) / scale + 0.0, values)


def _test(values: Mapping[str, np.ndarray], settings: TableSettings) -> RancResult:
    options = settings.model_dump(include={"method", "level", "fdp", "cutoff"})
    try:
        result = ranc_test(
            values["tested"], values["control"], alternative=settings.direction, **options
        )
    except ValueError as error:
        raise InputError(f"{str(error).rstrip('.')}.") from None
    if np.isinf(result.null_proportion):
        raise InputError("no control is less extreme than the cutoff. Move it, or leave it out.")
    if settings.method in ("fixed-sequence", "fallback"):
        steps = np.diff(result.p)
        if (steps >= 0).all() and np.count_nonzero(steps) > _MOST_RISES_BY_CHANCE:
            raise InputError(
                f"the rows are sorted by their statistic, but method {settings.method!r} needs an "
                "order that was fixed before the data were seen. Restore that order, or use 'holm'."
            )
    return result


def _default_ids(table: pd.DataFrame, taken: list[pd.Series]) -> pd.Series:
    """Take a first column of text or whole numbers. Failing any names, number the rows."""
    is_free, first = ~table.columns.isin([cells.name for cells in taken]), table.iloc[:, 0]
    could_name = is_free & ~number_columns(table)
    if could_name[0] or (is_free[0] and (pd.to_numeric(first, "coerce") % 1 == 0).mean() > 0.9):
        return first
    if could_name.any():
        raise InputError(
            f"{file_of(table)}which column names the rows? Set `id` to one of "
            f"{listing(table.columns[could_name])}."
        )
    return pd.Series(table.index, index=table.index)


def _beside(calls: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """Add the user's columns as they are, renaming only those whose names are taken."""
    names = list(calls.columns)
    for name in own.columns:
        names.append(unused_name(str(name), names))
    return pd.concat([calls, own.reset_index(drop=True)], axis=1).set_axis(names, axis=1)


def _sorted(calls: pd.DataFrame, controls: np.ndarray, direction: str) -> pd.DataFrame:
    """Put the calls first, by p-value. Rows that beat every control tie, and go by statistic."""
    statistics = calls["statistic"].to_numpy()
    if direction == "two-sided":
        with np.errstate(invalid="ignore"):
            weakness = -np.abs(statistics - np.median(controls))
    else:
        weakness = statistics if direction == "less" else -statistics
    order = np.lexsort((weakness, calls["p"], ~calls["call"]))
    return calls.iloc[order].reset_index(drop=True)


def _calls(ids: pd.Series, statistics: np.ndarray, result: RancResult) -> pd.DataFrame:
    measured = ~np.isnan(statistics)
    calls = pd.DataFrame({"row": ids.index, "id": ids.array, "statistic": statistics})
    for name, values, otherwise in (
        ("p", result.p, np.nan),
        ("adjusted", result.adjusted, np.nan),
        ("local_fdr", result.local_fdr, np.nan),
        ("call", result.rejected, False),
    ):
        filled = np.full(len(calls), otherwise)
        filled[measured] = values
        calls[name] = filled
    return calls


def _curves(statistics: np.ndarray, controls: np.ndarray, result: RancResult) -> pd.DataFrame:
    parts = []
    for tail in rank_among_controls(statistics, controls, result.alternative).tails:
        last = tail.last_of_ties()
        positions = tail.positions[last]
        estimate = result.estimated_fdr[positions]
        part = {
            "tail": "low" if tail.sign > 0 else "high",
            "threshold": tail.statistics[last],
            "tests": last + 1,
            "controls": tail.controls_beyond[last],
            "estimated_fdr": np.where(np.isinf(estimate), np.nan, np.minimum(estimate, 1)),
            "local_fdr": result.local_fdr[positions],
        }
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)
