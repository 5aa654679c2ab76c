"""Complete and check a config, before anything runs."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from signrate.cli.config import (
    NAME,
    RESERVED_NAMES,
    AnalysisSettings,
    ComparisonSettings,
    Config,
)
from signrate.cli.config_files import bundled, merged
from signrate.errors import OPEN_CHOICE, InputError, listing, nearest
from signrate.io.files import input_files
from signrate.settings import Settings, plain
from signrate.settings.table import TableSettings

_PLACEHOLDER = re.compile(r"\{[^}]*\}|<[a-z]\w*>")


def extended(given: Mapping[str, Any]) -> dict[str, Any]:
    """Lay a config over the bundled one that it extends: the example if it has no analyses."""
    given = plain(given)
    base = given.pop("extends", None if "analyses" in given else "config")
    return given if base is None else merged(bundled(base), given)


def needs_catalog(given: Mapping[str, Any]) -> bool:
    """Say whether a config speaks of published data, which only `signrate_paper` knows."""
    given = extended(given)
    sources = [own["source"] for own in _named(given, "analyses").values() if own.get("source")]
    named = {*map(str, sources), *_named(given, "sources")}
    return bool(named - Config.source_kinds.keys() or given.keys() - Config.model_fields.keys())


def resolve(given: Mapping[str, Any], model: type[Config] = Config) -> Config:
    """Return the config to run, with its kinds filled in, or say what is wrong with it."""
    given = extended(given)
    analyses, comparisons = _named(given, "analyses"), _named(given, "comparisons")
    for name in analyses:
        with _within(f"the analysis {name!r}"):
            analyses[name] = _analysis(name, analyses[name], model)
    for name in comparisons:
        with _within(f"the comparison {name!r}"):
            comparisons[name] = ComparisonSettings.read(comparisons[name])
    sources = _named(given, "sources")
    for name, options in sources.items():
        _kind_of(name, model)
        if options and name not in model().sources.model_dump():
            raise InputError(f"The source {name} has no options. Remove it from `sources`.")
    given["sources"] = {name: options for name, options in sources.items() if options}
    with _within("the config"):
        config = model.read(given | {"analyses": {}, "comparisons": {}})
    if not analyses:
        raise InputError("The config's `analyses` is empty. Declare at least one.")
    config = config.model_copy(update={"analyses": analyses, "comparisons": comparisons})

    for name in analyses:
        with _within(f"the analysis {name!r}"):
            _check_files(config, name)
    for name, comparison in comparisons.items():
        with _within(f"the comparison {name!r}"):
            _check_comparison(comparison, config)
    config.check_sources()
    return config


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None


def _named(given: Mapping[str, Any], section: str) -> dict[str, Any]:
    """Return a section that maps names to settings."""
    entries = given.get(section, {})
    if not isinstance(entries, dict):
        raise InputError(f"`{section}` must map names to their settings, not be {entries!r}.")
    for name, entry in entries.items():
        if not re.fullmatch(NAME, name):
            raise InputError(
                f"Under `{section}`, the name {name!r} is not allowed. A name becomes a folder, "
                "so use letters, digits, dots, hyphens and underscores."
            )
        if not isinstance(entry, dict):
            raise InputError(
                f"Under `{section}`, {name!r} must be followed by its settings, indented further, "
                f"not by {entry!r}."
            )
    return dict(entries)


def _kind_of(source: object, model: type[Config]) -> str:
    if str(source) not in model.source_kinds:
        raise InputError(f"There is no source {source!r}. {nearest(source, model.source_kinds)}")
    return model.source_kinds[str(source)]


def _analysis(name: str, given: dict[str, Any], model: type[Config]) -> AnalysisSettings:
    if name.casefold() in RESERVED_NAMES:
        raise InputError(f"The names {listing(RESERVED_NAMES)} are taken by other results.")
    if choices := [f"`{key}`{text}" for key, value in given.items() for text in _open(value)]:
        lines = "".join(f"\n  {choice}" for choice in choices)
        raise InputError(f'A choice is still open. Write yours in place of "{OPEN_CHOICE}".{lines}')
    if source := given.get("source"):
        kind = _kind_of(source, model)
        given = {"kind": kind} | given
        if given["kind"] != kind:
            raise InputError(f"{source} is of the kind {kind!r}, not {given['kind']!r}.")
    kind = str(given.get("kind"))
    if kind != "negative_controls" and kind.casefold().startswith("negative"):
        raise InputError(f"There is no kind {kind!r}. Did you mean 'negative_controls'?")
    settings = TableSettings.read(given) if kind == "negative_controls" else Settings.read(given)
    if (settings.path is None) == (not source):
        raise InputError("Give either `path` or `source`.")
    return settings


def _open(value: Any) -> list[str]:
    """List the questions that `signrate init` left in a setting."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [question for item in items for question in _open(item)]
    asks = isinstance(value, str) and value.startswith(OPEN_CHOICE)
    return [value.removeprefix(OPEN_CHOICE)] if asks else []


def _check_files(config: Config, name: str) -> None:
    results = config.folder("results") / name
    for path in config.files(name):
        if mark := _PLACEHOLDER.search(path):
            raise InputError(
                f"Snakemake would take {mark[0]} in {path} for a placeholder. Rename it."
            )
        # The file may be a link there to somewhere else, or a link from elsewhere to there.
        places = (Path(path).resolve(), Path(path).parent.resolve())
        if any(place.is_relative_to(results.resolve()) for place in places):
            raise InputError(
                f"{path} lies in {results}, where this analysis writes its results. Move the "
                "file out of there, or give the analysis another name."
            )
        if not Path(path).exists() and not config.is_made(path):
            raise InputError(f"{path} does not exist. Paths start from {Path.cwd()}.")


def _check_comparison(comparison: ComparisonSettings, config: Config) -> None:
    first, second, screens = comparison.first, comparison.second, config.screens
    for name in (first, second):
        if name not in screens:
            raise InputError(f"{name!r} is no analysis of a screen. {nearest(name, screens)}")
    if first == second:
        raise InputError("`first` and `second` are the same analysis.")
    shared = _origins(screens[first], config) & _origins(screens[second], config)
    if shared and not comparison.paired:
        raise InputError(
            f"{first!r} and {second!r} analyse the same experiment, so they are not "
            "independent. Set `paired: true`."
        )


def _origins(settings: Settings, config: Config) -> set[object]:
    """Name the experiment behind an analysis: its source, or its files but for tables of labels."""
    if settings.source:
        return {config.experiment(settings.source)}
    # The sheets or columns of one file may hold separate experiments; the scores will tell.
    part = json.dumps([settings.sheet, settings.columns, settings.samples], sort_keys=True)
    tables = dict.fromkeys(("labels", "gene_labels", "feature_reference"))
    return {
        (Path(path).resolve(), part) for path in input_files(settings.model_copy(update=tables))
    }
