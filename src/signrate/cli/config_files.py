"""Read config files with their labels as typed, which YAML would respell."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from signrate.errors import InputError, nearest
from signrate.settings import plain

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries `workflow/`, `scripts/`, `config/` and `envs/` inside the package.
ROOT = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parents[1]


class _AsTyped(yaml.SafeLoader):
    """Leaves as text what YAML would respell, such as 010, 2.10, NO and 2024-01-05.

    A setting that wants a number or a truth value reads it from that text.
    """

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if not isinstance(node, yaml.ScalarNode) or node.tag.endswith(":null"):
            return super().construct_object(node, deep)
        if node.tag.endswith((":int", ":float", ":bool")):
            value = super().construct_object(node, deep)
            if node.value in (str(value), str(value).lower()):
                return value
        return node.value

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                place = f"{key.start_mark.name}, line {key.start_mark.line + 1}"
                raise InputError(f"{place}: {key.value!r} is given twice.")
            seen.add(str(key.value))
        return node


def read_file(path: str | Path, loader: type[yaml.SafeLoader] = _AsTyped) -> dict[str, Any]:
    """Read a config file with its labels as typed, refusing a key that is given twice."""
    try:
        with Path(path).open("rb") as file:
            found = yaml.load(file, loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"The config {path} cannot be read: {error}") from None
    if not isinstance(found, dict):
        raise InputError(f"The config {path} must hold settings, starting with `analyses:`.")
    return plain(found)


def as_typed(config: Mapping[str, Any], files: Iterable[str | Path]) -> dict[str, Any]:
    """Undo what Snakemake's reading of `files` did to labels, but keep what `--config` changed."""
    typed: dict[str, Any] = {}
    respelt: dict[str, Any] = {}
    for path in files:
        typed = merged(typed, read_file(path))
        respelt = merged(respelt, read_file(path, yaml.SafeLoader))
    return _restored(plain(config), respelt, typed)


def _restored(value: Any, respelt: Any, typed: Any) -> Any:
    if value == respelt:
        return typed
    if not all(isinstance(one, dict) for one in (value, respelt, typed)):
        return value
    restored = {key: item for key, item in typed.items() if key not in respelt}
    for key, item in value.items():
        if key in typed:
            restored[key] = _restored(item, respelt.get(key), typed[key])
        elif item != respelt.get(key):
            restored[key] = item
    return restored


def bundled(name: object) -> dict[str, Any]:
    """Read a config of `config/` by its name, over any that it extends."""
    files = {path.stem: path for path in (ROOT / "config").glob("*.yaml")}
    if str(name) not in files:
        raise InputError(f"`extends` must name a bundled config. {nearest(name, files)}")
    config = read_file(files[str(name)])
    return merged(bundled(config.pop("extends")), config) if "extends" in config else config


def merged(base: Any, changes: Any) -> Any:
    """Merge as Snakemake does: mappings accumulate, and anything else is replaced."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}
