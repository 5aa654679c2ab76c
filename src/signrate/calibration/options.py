"""The keys of an analysis's `calibrate` setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

from signrate.errors import InputError, nearest
from signrate.settings import DesignSettings, several

# The other procedures need an order, weights, or one set of controls for all tests.
METHODS = ("bh", "bonferroni", "holm", "hochberg", "hommel", "lehmann-romano")


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions:
    """How to calibrate. `docs/negative-controls.md` describes each field."""

    unit: Sequence[str] = ()
    held_out: float = 0.7
    method: str = "bh"
    level: float = 0.1
    second_control: Sequence[Any] = ()


def read_options(settings: DesignSettings, given: Mapping[str, Any]) -> CalibrationOptions:
    """Check the options and fill in their defaults, or raise `InputError`."""
    known = [item.name for item in fields(CalibrationOptions)]
    for name in given.keys() - set(known):
        raise InputError(f"`calibrate` has no option {name!r}. {nearest(name, known)}")
    options = CalibrationOptions(**{key: given[key] for key in given if given[key] is not None})
    unit = several(options.unit) or list(settings.unit)
    if not unit or "cell" in unit:
        raise InputError(
            "`calibrate: unit` must name the column of guides or wells. Single cells will not do: "
            "groups of pooled cells vary less than real guides or wells, and give false calls."
        )
    if not settings.control:
        raise InputError("`calibrate` needs `control`: the labels of the unperturbed rows.")
    if options.method not in METHODS:
        raise InputError(
            f"`calibrate: method` cannot be {options.method!r}. {nearest(options.method, METHODS)}"
        )
    if not _is_share(options.level):
        raise InputError(f"`calibrate: level` must lie between 0 and 1, not {options.level!r}.")
    if not (_is_share(options.held_out) or _is_count(options.held_out)):
        raise InputError(
            "`calibrate: held_out` must be a share between 0 and 1 or a number of units, "
            f"not {options.held_out!r}."
        )
    return replace(options, unit=unit, second_control=several(options.second_control))


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


def _is_count(value: Any) -> bool:
    whole = isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer()
    return whole and value >= 1
