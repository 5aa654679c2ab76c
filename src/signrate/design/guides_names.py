"""What the names of a guide screen's samples suggest. A run checks it against their counts."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from signrate.guesses import is_untreated

_ALONE = r"(?<![^\W_])({})(?![^\W_])"
# What tells cultures apart, the surest first: drug_rep2, T18A, T15_A_drug, hypoxia1, Teff_D1_high.
_MARKS = (
    _ALONE.format(r"(?i:(?:bio)?rep(?:licate)?|donor|mouse|culture)[ ._-]?(?:\d\d?|[A-Za-z])"),
    _ALONE.format(r"[Rr]\d\d?"),
    r"(?<=\d)([A-Fa-f])$",
    _ALONE.format("[A-Fa-f]"),
    r"(?<!\d)(\d\d?)$",
    _ALONE.format(r"[DM]\d\d?"),
)
_COUNTED = _MARKS[-2:]  # These mark cultures only if they count up from 1.
_NUMBERS_SOMETHING_ELSE = re.compile(
    r"(?i)(?<![a-z])(day|d|t|time|week|wk|p|passage|bin|q|fraction|dose|moi)[ ._-]?$"
)
_START = re.compile(r"(?i)plasmid|pdna|(?<![a-z0-9])(t|d|day)[ ._-]?0+(?!\d)")
_START_WORDS = {"library", "lib", "initial", "input", "baseline", "unsorted", "presort"}
_LOW_BINS = {"high": "low", "hi": "lo", "top": "bottom"}
_TIME = re.compile(r"(?i)(?:day|d|t)[ ._-]?(\d+)")


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def cultures_by_name(names: Sequence[str]) -> dict[str, dict[str, str]]:
    """Group the names that differ only in a culture's mark, and give each one's mark.

    >>> found = cultures_by_name(["T18A", "T18B", "T15_A_drug", "T15_B_drug", "Day_3", "Day_7"])
    >>> {condition: list(own.values()) for condition, own in found.items()}
    {'T18': ['A', 'B'], 'T15_drug': ['A', 'B'], 'Day_3': [''], 'Day_7': ['']}
    """
    found: dict[str, dict[str, str]] = {}
    left = list(names)
    for pattern in _MARKS:
        groups: dict[str, dict[str, str]] = {}
        for name in left:
            if marks := list(re.finditer(pattern, name)):
                before, after = name[: marks[-1].start()], name[marks[-1].end() :]
                if not (pattern in _COUNTED and _NUMBERS_SOMETHING_ELSE.search(before)):
                    stem = (before.rstrip(" ._-") + after).strip(" ._-")
                    groups.setdefault(stem, {})[name] = marks[-1][1]
        for stem, own in groups.items():
            is_free = stem and stem not in found and stem not in names
            if is_free and len(own) > 1 and (pattern not in _COUNTED or _count_up(own.values())):
                found[stem] = own
                left = [name for name in left if name not in own]
    found |= {name: {name: ""} for name in left}
    return dict(sorted(found.items(), key=lambda group: min(map(names.index, group[1]))))


def _count_up(marks: Iterable[str]) -> bool:
    """Allow for one lost culture, as in D2 and D3, but not for doses of 1 and 10."""
    numbers = [int(mark.lstrip("DM")) for mark in marks]
    return min(numbers) >= 1 and max(numbers) <= len(numbers) + 1


def is_start(name: str) -> bool:
    """Say whether a name suggests the library before any selection."""
    return bool(_START.search(name) or _START_WORDS.intersection(words_of(name)))


def nearest_references(
    conditions: Sequence[str], references: Sequence[str]
) -> dict[str, list[str]]:
    """Give each condition the references that share most words with it, as a cell line's do.

    One that shares none takes those that no other condition claims.

    >>> nearest_references(["HAP1_T18", "HT29_T18"], ["plasmid", "HAP1_T0"])
    {'HAP1_T18': ['HAP1_T0'], 'HT29_T18': ['plasmid']}
    """
    phrases, claimed = {name: _phrases(name) for name in [*conditions, *references]}, {}
    for name in conditions:
        shared = {other: len(phrases[name] & phrases[other]) for other in references}
        claimed[name] = [other for other in shared if shared[other] == max(*shared.values(), 1)]
    spare = [name for name in references if not any(name in own for own in claimed.values())]
    return {name: own or spare or list(references) for name, own in claimed.items()}


def _phrases(name: str) -> set[object]:
    """Pairs of words count too, so that 'AML-2_batch-3' belongs to 'batch-3' and not 'batch-2'."""
    return {*words_of(name), *pairwise(words_of(name))}


def low_bins(conditions: Sequence[str]) -> dict[str, list[str]]:
    """Give each high bin of a sort its low bin.

    >>> low_bins(["CD25_high", "CD25_low", "IL2_high", "GFP"])
    {'CD25_high': ['CD25_low']}
    """
    by_words = {tuple(words_of(name)): name for name in conditions}
    lows = {
        name: tuple(_LOW_BINS.get(word, word) for word in own) for own, name in by_words.items()
    }
    return {name: [by_words[low]] for name, low in lows.items() if by_words.get(low, name) != name}


def vehicles(conditions: Sequence[str]) -> dict[str, list[str]]:
    """Give each treatment the untreated conditions whose other words fit it best.

    >>> vehicles(["T9_DMSO", "T15_DMSO", "T15_drug"])
    {'T15_drug': ['T15_DMSO']}
    """
    context = {}
    for name in conditions:
        others = {word for word in words_of(name) if not _means_untreated(word)}
        if others != set(words_of(name)):
            context[name] = others
    found = {}
    for name in (name for name in conditions if name not in context):
        fitting = {other: len(own) for other, own in context.items() if own <= {*words_of(name)}}
        if fitting:
            found[name] = [other for other in fitting if fitting[other] == max(fitting.values())]
    return found


def _means_untreated(word: str) -> bool:
    return word.isalpha() and word not in ("wt", "parental", "gfp") and is_untreated(word, [])


def same_times(conditions: Sequence[str]) -> dict[str, list[str]]:
    """Give each condition the one that is named only for its day, and so may be its vehicle.

    >>> same_times(["D7", "D14", "PLX14"])
    {'PLX14': ['D14']}
    """
    days = {found[1]: name for name in conditions if (found := _TIME.fullmatch(name))}
    found_days = {
        name: [days[number] for number in re.findall(r"\d+", name)[-1:] if number in days]
        for name in conditions
        if name not in days.values()
    }
    return {name: own for name, own in found_days.items() if own}
