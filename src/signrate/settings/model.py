"""What all settings share: their types, how they are read, and how a mistake is explained."""

import json
import re
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from signrate.errors import InputError, nearest


def several(value: Any) -> list[Any]:
    """Turn None, one value or a collection of them into a list."""
    if value is None:
        return []
    return [value] if isinstance(value, str) or not hasattr(value, "__len__") else list(value)


def plain(value: Any) -> Any:
    """Copy as lists, dictionaries and scalars, whether it came from YAML, NumPy or pathlib."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, list | tuple | set | range):
        return [plain(item) for item in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def config_line(key: str, columns: Iterable[str]) -> str:
    """Write a setting as a line to paste into a config.

    >>> config_line("strata", ["plate", "run: 2"])
    '`strata: [plate, "run: 2"]`'
    """
    names = (
        name if re.fullmatch(r"[^\W\d][\w.]*", name) else json.dumps(name, ensure_ascii=False)
        for name in columns
    )
    return f"`{key}: [{', '.join(names)}]`"


Label = str | bool | int | float
Columns = Annotated[list[str], BeforeValidator(several, json_schema_input_type=str | list[str])]
Labels = Annotated[
    list[Label], BeforeValidator(several, json_schema_input_type=Label | list[Label])
]
ByCondition = Annotated[dict[str, Columns] | Columns, Field(union_mode="left_to_right")]
# YAML 1.1 leaves `1e3` as text.
Whole = Annotated[int, BeforeValidator(lambda n: float(n) if isinstance(n, str) else n)]
Share = Annotated[float, Field(gt=0, lt=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Correction = Literal["bh", "bonferroni", "holm", "hochberg", "hommel", "lehmann-romano"]
Part = TypeVar("Part", bound="Model")


class Model(BaseModel):
    """A group of settings that refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        populate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        """Check what a user wrote, or raise `InputError` with the first thing to mend."""
        try:
            return cls.model_validate(plain(given))
        except ValidationError as error:
            raise InputError(_explain(cls, error)) from None

    def part(self, model: type[Part]) -> dict[str, Any]:
        """Return, as plain values, the settings that belong to one of the groups."""
        return self.model_dump(include=set(model.model_fields))


def _explain(model: type[BaseModel], error: ValidationError) -> str:
    # A misspelt key is often why a required one is missing.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    schema, keys = model.model_json_schema(), []
    known = schema.get("properties", {})
    for key in first["loc"]:
        if key in known:
            keys.append(str(key))
            known = _nested_keys(known[key], schema)
    place = f"Under `{': '.join(keys)}`, " if keys else ""
    if first["type"] == "extra_forbidden":
        key = first["loc"][-1]
        return f"{place}{'t' if keys else 'T'}here is no setting {key!r}. {nearest(key, known)}"
    if first["type"] == "missing":
        return f"The setting `{': '.join(keys)}` is required."
    if first["type"] == "value_error":
        return f"{place}{first['ctx']['error']}"
    return f"{place}{first['input']!r} is not allowed. {first['msg'].replace('Input', 'It', 1)}."


def _nested_keys(field: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of a setting that is itself a group of settings."""
    for option in field.get("anyOf", [field]):
        if "$ref" in option:
            return schema["$defs"][option["$ref"].rpartition("/")[2]].get("properties", {})
    return {}
