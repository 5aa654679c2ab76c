"""Complete and check a config, before anything runs."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from signrate.config.models import (
    NAME,
    RESERVED_NAMES,
    AnalysisSettings,
    ComparisonSettings,
    Config,
    Folders,
    SourceOptions,
)
from signrate.config.reading import bundled, merged
from signrate.errors import InputError, listing, nearest
from signrate.io.files import input_files
from signrate.settings import RETIRED, Settings, plain
from signrate.settings.table import TableSettings
from signrate.sources.catalog import SOURCES, Source

_PLACEHOLDER = re.compile(r"\{[^}]*\}|<[a-z]\w*>")
_REANALYSES = {"l1000_bayesian": "l1000"}


def resolve(given: Mapping[str, Any]) -> Config:
    """Return the config to run: the example's if it declares no analyses, with kinds filled in."""
    given = plain(given)
    base = given.pop("extends", None if "analyses" in given else "config")
    if base is not None:
        given = merged(bundled(base), given)
    analyses, comparisons = _named(given, "analyses"), _named(given, "comparisons")
    for name in analyses:
        with _within(f"the analysis {name!r}"):
            analyses[name] = _analysis(name, analyses[name])
    for name in comparisons:
        with _within(f"the comparison {name!r}"):
            comparisons[name] = ComparisonSettings.read(comparisons[name])
    sources = _named(given, "sources")
    for name, options in sources.items():
        _source(name)
        if options and name not in SourceOptions.model_fields:
            raise InputError(f"The source {name} has no options. Remove it from `sources`.")
    given["sources"] = {name: options for name, options in sources.items() if options}
    given.setdefault("mirror", os.environ.get("SIGNRATE_MIRROR") or None)
    with _within("the config"):
        config = Config.read(given | {"analyses": {}, "comparisons": {}})
    if not analyses:
        raise InputError("The config's `analyses` is empty. Declare at least one.")
    config = config.model_copy(update={"analyses": analyses, "comparisons": comparisons})

    for name in analyses:
        with _within(f"the analysis {name!r}"):
            _check_files(config, name)
    for name, comparison in comparisons.items():
        with _within(f"the comparison {name!r}"):
            _check_comparison(comparison, config.screens)
    if config.rehearsal:
        _check_rehearsal(config)
    elif config.mirror:
        _check_mirror(config, Path(config.mirror).expanduser())
    return config


def retired_settings(given: Mapping[str, Any]) -> list[str]:
    """List the settings of a valid config that no longer do anything."""
    found = []
    for analysis in given.get("analyses", {}).values():
        found += [key for key in RETIRED if key in analysis]
        if "held_out" in (analysis.get("calibrate") or {}):
            found.append("calibrate: held_out")
    return list(dict.fromkeys(found))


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


def _source(name: object) -> Source:
    if str(name) not in SOURCES:
        raise InputError(f"There is no source {name!r}. {nearest(name, SOURCES)}")
    return SOURCES[str(name)]


def _analysis(name: str, given: dict[str, Any]) -> AnalysisSettings:
    if name.casefold() in RESERVED_NAMES:
        raise InputError(f"The names {listing(RESERVED_NAMES)} are taken by other results.")
    source = _source(given["source"]) if given.get("source") else None
    if source:
        given = {"kind": source.kind} | given
        if given["kind"] != source.kind:
            raise InputError(
                f"{given['source']} is of the kind {source.kind!r}, not {given['kind']!r}."
            )
    kind = str(given.get("kind"))
    if kind != "negative_controls" and kind.casefold().startswith("negative"):
        raise InputError(f"There is no kind {kind!r}. Did you mean 'negative_controls'?")
    settings = TableSettings.read(given) if kind == "negative_controls" else Settings.read(given)
    if (settings.path is None) == (source is None):
        raise InputError("Give either `path` or `source`.")
    return settings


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


def _check_comparison(comparison: ComparisonSettings, screens: Mapping[str, Settings]) -> None:
    first, second = comparison.first, comparison.second
    for name in (first, second):
        if name not in screens:
            raise InputError(f"{name!r} is no analysis of a screen. {nearest(name, screens)}")
    if first == second:
        raise InputError("`first` and `second` are the same analysis.")
    if not comparison.paired and _origins(screens[first]) & _origins(screens[second]):
        raise InputError(
            f"{first!r} and {second!r} analyse the same experiment, so they are not "
            "independent. Set `paired: true`."
        )


def _origins(settings: Settings) -> set[object]:
    """Name the experiment behind an analysis: its source, or its files but for tables of labels."""
    if settings.source:
        return {_REANALYSES.get(settings.source, settings.source)}
    # The sheets or columns of one file may hold separate experiments; the scores will tell.
    part = json.dumps([settings.sheet, settings.columns, settings.samples], sort_keys=True)
    tables = dict.fromkeys(("labels", "gene_labels", "feature_reference"))
    return {
        (Path(path).resolve(), part) for path in input_files(settings.model_copy(update=tables))
    }


def _check_rehearsal(config: Config) -> None:
    from signrate.rehearsal import SOURCE_NAMES

    for name, analysis in config.analyses.items():
        source = analysis.source
        if source and SOURCES[source].files and source not in SOURCE_NAMES:
            raise InputError(
                f"The analysis {name!r} cannot be rehearsed: {source} has no stand-in. "
                f"These sources have one: {listing(SOURCE_NAMES)}."
            )
    for name in Folders.model_fields:
        if config.folder(name).name != "rehearsal":
            raise InputError(
                f"A rehearsal must stay apart from real files. Under `pathvars`, set `{name}` to "
                f"{config.folder(name) / 'rehearsal'}."
            )


def _check_mirror(config: Config, mirror: Path) -> None:
    if not mirror.is_dir():
        raise InputError(f"The mirror {config.mirror} is not a folder.")
    downloads = config.folder("resources") / "downloads"
    for name, source in SOURCES.items():
        for file in source.files:
            if (mirror / name / file.name).resolve() == (downloads / name).resolve() / file.name:
                raise InputError(
                    f"The mirror {config.mirror} leads to {downloads}, whose files Snakemake "
                    "deletes before it fetches them again. Files there are used as they are, so "
                    "unset the mirror, or move it elsewhere."
                )
