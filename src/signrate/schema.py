"""Hold settings to the workflow's schema, and say plainly where they depart from it."""

import json
import re
from collections.abc import Mapping
from functools import cache, reduce
from operator import getitem
from typing import Any

import jsonschema
import yaml

from signrate.bundle import ROOT
from signrate.errors import InputError, nearest

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_TYPE_WORDS = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}


def plain(value: Any) -> Any:
    """Copy as JSON types with text keys, whether it came from YAML, NumPy or pathlib."""

    def convert(item: Any) -> Any:
        if hasattr(item, "tolist"):
            return item.tolist()
        return list(item) if isinstance(item, set | range) else str(item)

    return json.loads(json.dumps(value, default=convert))


def conform(settings: dict[str, Any], definition: str | None = None) -> None:
    """Validate a config, or one of the schema's definitions. Text for a number becomes one.

    That is how `1e-3` arrives, since YAML 1.1 wants a decimal point in a number.
    """
    schema = _schema()
    if definition:
        schema = {"$defs": schema["$defs"], "$ref": f"#/$defs/{definition}"}
    validator = jsonschema.Draft202012Validator(schema)
    errors = list(validator.iter_errors(settings))
    if numbers := list(filter(_is_number_as_text, errors)):
        for error in numbers:
            *parents, key = error.absolute_path
            number = float(error.instance)
            reduce(getitem, parents, settings)[key] = int(number) if number.is_integer() else number
        errors = list(validator.iter_errors(settings))
    if errors:
        # A misspelt key is often why a required one is missing.
        error = min(errors, key=lambda error: error.validator != "additionalProperties")
        place = ": ".join(map(str, error.absolute_path))
        whole = "the settings" if definition else "the config"
        raise InputError(f"In {whole}{f', under `{place}`' * bool(place)}: {_explain(error)}")


@cache
def _schema() -> Mapping[str, Any]:
    text = (ROOT / "workflow" / "schemas" / "config.schema.yaml").read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def _is_number_as_text(error: Any) -> bool:
    wants_number = error.validator == "type" and error.validator_value in ("number", "integer")
    return (
        wants_number and isinstance(error.instance, str) and bool(_NUMBER.fullmatch(error.instance))
    )


def _explain(error: Any) -> str:
    rule, allowed = error.validator, error.validator_value
    if rule == "additionalProperties":
        known = error.schema["properties"]
        key = next(key for key in error.instance if key not in known)
        return f"there is no setting {key!r}. {nearest(key, known)}"
    if rule == "enum":
        return f"{error.instance!r} is not allowed. {nearest(error.instance, allowed)}"
    if rule == "type":
        kinds = [
            _TYPE_WORDS.get(kind, kind)
            for kind in ([allowed] if isinstance(allowed, str) else allowed)
        ]
        return f"expected {' or '.join(kinds)}, not {error.instance!r}."
    if rule in ("pattern", "anyOf"):
        return f"{error.instance!r} is not allowed. {error.schema['description']}"
    return f"{error.message}."
