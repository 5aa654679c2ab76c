"""Read label columns as text, and match them with what a user typed.

Two labels are *equal* when `text_of` spells them alike. They *look alike* when they have the same
`likeness`, as 'b1', 'B1' and 'b1.' do. Labels that only look alike stay apart, since 'Myc' and
'MYC' may both be meant, but one that seems a slip of the hand is refused.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from signrate.errors import InputError, counted, listing, nearest
from signrate.settings import several

# What R, pandas and spreadsheets write for a missing value. The number is R's integer NA.
PLACEHOLDERS = frozenset({"NA", "nan", "NaN", "N/A", "n/a", "#N/A", "<NA>", "NaT", "-2147483648"})
TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"^[+-]?[1-9]\d{0,2},\d{3}$")

_WHOLE_NUMBER = re.compile(r"-?\d+\.0")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9]+")
_INVISIBLE = dict.fromkeys(map(ord, "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"))
_AS_TYPED = str.maketrans("_\N{EN DASH}\N{HYPHEN}\N{MINUS SIGN}", " ---")
# A spelling this many times rarer than its lookalike is taken for a slip.
_RARITY_OF_SLIP = 50


def text_of(value: object) -> str:
    """Spell a label the same way however it is stored.

    >>> text_of(10.0), text_of("10.0"), text_of(np.float32(0.1)), text_of(b"DMSO "), text_of("2.10")
    ('10', '10', '0.1', 'DMSO', '2.10')
    """
    if isinstance(value, str):
        text = str(value)
    elif isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    elif isinstance(value, np.datetime64 | pd.Timestamp):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    else:
        text = value.decode() if isinstance(value, bytes) else str(value)
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    text = " ".join(text.split())
    return text[:-2] if text.endswith(".0") and _WHOLE_NUMBER.fullmatch(text) else text


def likeness(label: object) -> str:
    """Return what is left of a label or a column's name without the usual slips of typing.

    >>> likeness("Negative_control. "), likeness("0,50"), likeness("CD4+")
    ('negative control', '0.5', 'cd4+')
    """
    if isinstance(label, str) and label.isascii() and label.isidentifier() and "_" not in label:
        return label.lower()  # Most genes and targets need no more.
    text = text_of(label)
    if text.isascii():
        text = text.replace("_", " ")
    else:
        text = unicodedata.normalize("NFKC", text).translate(_AS_TYPED)
    text = " ".join(text.casefold().split()).rstrip(".,;:") or text
    if text.isdecimal():  # As floats, long ids would lose their last digits.
        return text.lstrip("0") or "0"
    return text_of(float(text.replace(",", "."))) if _NUMBER.fullmatch(text) else text


def as_labels(values: pd.Series, *, sort: bool = True) -> pd.Categorical:
    """Return a column as categories of text. Only blanks are missing.

    A categorical column keeps its order. Others take the natural one, which does not depend on
    the order of the rows. Without `sort` they come as they appear, which is quicker for ids.

    >>> as_labels(pd.Series(["b10", "b2 ", None, "b2"])).categories.tolist()
    ['b2', 'b10']
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, distinct, sort = values.cat.codes.to_numpy(copy=True), values.cat.categories, False
    else:
        codes, distinct = pd.factorize(values)
    if _are_spelt(distinct.to_numpy()):
        names = distinct.astype(object, copy=False).rename(None)
    else:
        texts = pd.Index([text_of(value) or None for value in distinct.to_numpy()], dtype=object)
        merged, names = texts.factorize()
        codes = _renumbered(codes, merged)
    if sort:
        order = _natural_order(names.tolist())
        codes, names = _renumbered(codes, np.argsort(order)), names.take(order)
    return pd.Categorical.from_codes(codes, names)


def as_numbers(labels: Iterable[str]) -> np.ndarray:
    """Return the number that each label spells, or NaN.

    >>> as_numbers(["1e3", "0,5", "high"]).tolist()
    [1000.0, 0.5, nan]
    """
    return np.array(
        [float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan for text in labels]
    )


def _are_spelt(values: np.ndarray) -> bool:
    """Say at a glance that `text_of` would leave these alone: barcodes can number millions."""
    if pd.api.types.infer_dtype(values, skipna=False) != "string":
        return False
    together = f",{','.join(values.tolist())},"
    is_visible = together.isascii() and together.isprintable()
    return is_visible and not any(mark in together for mark in (" ", ".0,", ",,"))


def _renumbered(codes: np.ndarray, new_codes: np.ndarray) -> np.ndarray:
    """The -1 at the end serves the rows that are missing."""
    return np.append(new_codes, -1).astype(np.int32)[codes]


def _natural_order(names: list[str]) -> list[int]:
    """Order numbers by value, and other labels so that 'b2' comes before 'b10'."""
    keys: Sequence[Any]
    if all(_NUMBER.fullmatch(name) for name in names):
        keys = [float(name.replace(",", ".")) for name in names]
    else:
        keys = _DIGITS.sub(_padded, "\n".join(names)).split("\n")
    alphabetical = sorted(range(len(names)), key=names.__getitem__)
    return sorted(alphabetical, key=keys.__getitem__)


def _padded(digits: re.Match[str]) -> str:
    return "\0" + digits[0].zfill(20)


def column_of(table: pd.DataFrame, column: str, setting: str, source: str) -> pd.Series:
    """Return the column that a setting names."""
    if column not in table.columns:
        raise InputError(
            f"`{setting}` names the column {column!r}, which {source} lacks. "
            + nearest(column, table.columns)
        )
    return table[column]


def labels_of(
    table: pd.DataFrame,
    column: str,
    setting: str,
    source: str,
    asked: Any = (),
    strict: bool = True,
) -> pd.Categorical:
    """Return a column of the design as `as_labels` does, refusing slips of typing.

    Text such as 'NA' and 'nan' is missing too, unless it is among the labels that the user
    `asked` for by name. `unlabelled_notes` reports it. Slips are let pass unless `strict`.
    """
    labels = as_labels(column_of(table, column, setting, source))
    if placeholders := _placeholders(labels, asked, names=setting == "perturbation"):
        labels = labels.remove_categories(placeholders).reorder_categories(
            labels.categories.drop(placeholders)
        )
    if strict:
        refuse_slips(labels, column, source)
    if setting == "replicate":
        names = list(labels.remove_unused_categories().categories)
        refuse_case_variants(names, names, column)
    return labels


def unlabelled_notes(table: pd.DataFrame, column: str, setting: str, asked: Any = ()) -> list[str]:
    """Say how `labels_of` reads text that may stand for a missing label, and in how many rows."""
    labels = as_labels(table[column], sort=False)
    missing = _placeholders(labels, asked, names=setting == "perturbation")
    rows = {text: int((labels == text).sum()) for text in _placeholders(labels, asked, names=False)}
    return [
        f"In the column {column!r}, {text!r} was read as no label ({counted(count, 'row')}). "
        "If it is a real label, rename it."
        if text in missing
        else f"In the column {column!r}, {text!r} was read as a name ({counted(count, 'row')}). "
        "If it means unlabelled, leave those labels empty."
        for text, count in rows.items()
        if count
    ]


def with_not_applicable(
    labels: pd.Categorical, treatments: pd.Categorical, treated: np.ndarray
) -> pd.Categorical:
    """Give the label 'NA' to treatments with none in any row, as LPS among drugs has no dose."""
    labelled = np.unique(treatments.codes[labels.codes >= 0])
    lacking = treated & ~np.isin(treatments.codes, [-1, *labelled])
    if not lacking.any():
        return labels
    labels = labels.copy() if "NA" in labels.categories else labels.add_categories("NA")
    labels[lacking] = "NA"
    return labels


def _placeholders(labels: pd.Categorical, asked: Any, *, names: bool) -> list[str]:
    found = list(PLACEHOLDERS.intersection(labels.categories))
    # Among the names of perturbations, NA is also a gene; among their doses it is not.
    if names and found == ["NA"] and not all(map(_NUMBER.fullmatch, labels.categories.drop("NA"))):
        found = []
    # 'Total' may name a fraction of RNA, but not when it is only the last row of many.
    last = labels[-1] if len(labels) > 2 else None
    if isinstance(last, str) and TOTAL.fullmatch(last) and (labels == last).sum() == 1:
        found.append(last)
    return sorted(set(found) - {text_of(label) for label in several(asked)})


def slips(labels: pd.Categorical) -> list[tuple[int, int]]:
    """Pair the code of each spelling that is too rare to be meant with that of its lookalike."""
    counts = np.bincount(labels.codes[labels.codes >= 0], minlength=len(labels.categories))
    if counts.max(initial=0) < 2:
        return []
    names, found = labels.categories.tolist(), []
    labels_recur = np.median(counts[counts > 0]) > 1
    commonest: dict[str, int] = {}
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        usual = commonest.setdefault(likeness(names[code]), code)
        if usual != code:
            alone = counts[code] == 1 and (labels_recur or counts[usual] > 1)
            if alone or counts[code] * _RARITY_OF_SLIP <= counts[usual]:
                found.append((code, usual))
    return found


def refuse_slips(labels: pd.Categorical, column: str, source: str) -> None:
    """Refuse a column in which a label seems to be a slip of the hand."""
    if found := slips(labels):
        rare, usual = (
            f"{labels.categories[code]!r} in {counted((labels.codes == code).sum(), 'row')}"
            for code in found[0]
        )
        raise lookalike_error(f"In {source}, the column {column!r} has {rare} and {usual}")


def refuse_case_variants(chosen: Sequence[str], labels: Sequence[str], column: str) -> None:
    """Refuse any label that looks like a chosen one, however many rows have it.

    This is for controls and replicates. Numbers such as 2.1 and 2.10 may be different clones.
    """
    spelling = {likeness(label): label for label in chosen}
    for label in labels:
        other = spelling.get(likeness(label), label)
        if other != label and not (_NUMBER.fullmatch(label) and _NUMBER.fullmatch(other)):
            raise lookalike_error(f"The column {column!r} has both {other!r} and {label!r}")


def lookalike_error(finding: str) -> InputError:
    """Say what to do about two labels that only look alike."""
    return InputError(
        f"{finding}. If they are the same thing, spell them alike; if not, rename one."
    )


def unique_ids(source: object, ids: Any, what: str) -> pd.Index:
    """Return `ids` as an index, refusing repeats."""
    index = (ids if isinstance(ids, pd.Index) else pd.Index(ids)).rename(None)
    if index.has_duplicates:
        repeated = listing(index[index.duplicated()].unique())
        raise InputError(f"{source}: {what} are repeated: {repeated}.")
    return index


def without_unused(labels: pd.Categorical) -> pd.Categorical:
    """As `remove_unused_categories`, in a time that grows with the rows alone."""
    known = labels.codes >= 0
    codes = labels.codes.copy()
    codes[known], used = pd.factorize(codes[known], sort=True)
    return pd.Categorical.from_codes(codes, labels.categories[used])


def find(labels: Sequence[str], wanted: object, setting: str, column: str) -> list[int]:
    """Return which `labels` mean `wanted`: the same text or, failing that, the same number."""
    text, known = text_of(wanted), pd.Index(labels, dtype=object)
    found = known == text
    if not found.any() and text.casefold() in ("true", "false"):
        found = known.str.casefold() == text.casefold()
    if not found.any() and _NUMBER.fullmatch(text):
        number = float(likeness(text))
        noise = 0 if number.is_integer() else 1e-6  # A float32 dose, widened, is not quite 0.1.
        numbers = pd.to_numeric(known.map(likeness), errors="coerce")
        found = np.isclose(numbers, number, rtol=noise, atol=0)
        found &= np.array([not MAYBE_THOUSANDS.match(label) for label in known], bool)
    if not found.any():
        raise InputError(
            f"`{setting}` asks for {text!r}, but the column {column!r} has no such label. "
            + nearest(text, labels)
        )
    return np.flatnonzero(found).tolist()


def is_among(labels: pd.Categorical, wanted: Any, setting: str, column: str) -> np.ndarray:
    """Say which rows carry one of the `wanted` labels, each of which must occur.

    One that is no label may be a pattern, such as ``NTC*``.
    """
    labels = labels.remove_unused_categories()
    names, codes = labels.categories, []
    for text in map(text_of, several(wanted)):
        is_pattern = text not in names and any(mark in text for mark in "*?[")
        fitting = (
            [n for n, name in enumerate(names) if fnmatchcase(name, text)] if is_pattern else []
        )
        codes += fitting or find(names, text, setting, column)
    return np.isin(labels.codes, codes)


def combinations(
    columns: dict[str, pd.Categorical], rows: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Number the combinations of labels that `rows` hold, and list them in order."""
    codes, count = np.zeros(len(rows), np.int64), 1
    for labels in columns.values():
        codes *= len(labels.categories) + 1
        codes += labels.codes[rows]
        codes += 1  # A missing label is -1.
        count *= len(labels.categories) + 1
        if count > len(rows):
            codes, distinct = pd.factorize(codes, sort=True)
            count = len(distinct)
    # With no more possible codes than rows, counting is quicker than hashing.
    codes = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    example = np.empty(codes.max(initial=-1) + 1, np.int64)
    example[codes] = rows
    table = {name: np.asarray(labels[example], dtype=object) for name, labels in columns.items()}
    return codes, pd.DataFrame(table, index=range(len(example)))


def joined(table: pd.DataFrame) -> list[str]:
    """Name each row by its labels, for messages and plots."""
    columns = [map(str, column) for column in table.to_numpy().T.tolist()]
    return [*map(" / ".join, zip(*columns, strict=True))] if columns else [""] * len(table)


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Return `name`, with underscores after it if a user's column is already called that."""
    return unused_name(f"{name}_", taken) if name in list(taken) else name


def distinct_names(names: Iterable[str]) -> pd.Index:
    """Number the repeats of a name, passing over numbers that another name has already.

    >>> distinct_names(["A", "A", "A (2)"]).tolist()
    ['A', 'A (3)', 'A (2)']
    """
    index = pd.Index(list(names), dtype=object)
    if index.is_unique:
        return index
    renamed, taken = index.tolist(), set(index)
    last_number: dict[str, int] = {}
    for place in np.flatnonzero(index.duplicated()):
        name = renamed[place]
        while renamed[place] in taken:
            last_number[name] = last_number.get(name, 1) + 1
            renamed[place] = f"{name} ({last_number[name]})"
        taken.add(renamed[place])
    return pd.Index(renamed, dtype=object)
