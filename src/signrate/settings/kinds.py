"""The settings that each kind of screen takes, and `Settings`, which refuses all others."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import ValidationInfo, model_validator

from signrate.errors import listing
from signrate.settings import groups
from signrate.settings.model import Model, several


class _AnyKind(
    groups.WorkflowSettings, groups.ConclusionSettings, groups.Comparisons, groups.Files
):
    """What every kind takes."""


class CellSettings(groups.Cells, groups.Reagents, groups.Adjustments, groups.Interaction, _AnyKind):
    """Counts of single cells."""


class WellSettings(groups.Adjustments, groups.Interaction, groups.Measurements, _AnyKind):
    """Counts or other measurements of whole wells or samples."""


class GuideSettings(
    groups.Cultures, groups.Reagents, groups.Interaction, groups.Measurements, _AnyKind
):
    """Read counts of the guides in a pooled screen."""


class ScoreSettings(groups.ReadyMade, groups.Reagents, groups.Measurements, _AnyKind):
    """Ready-made signed scores."""


KINDS: dict[str, type[Model]] = {
    "counts": CellSettings,
    "bulk": WellSettings,
    "profiles": WellSettings,
    "guides": GuideSettings,
    "scores": ScoreSettings,
}


class InputSettings(groups.Measurements, groups.Files):
    """What decides how the input is read."""


class DesignSettings(
    groups.ReadyMade,
    groups.Cultures,
    groups.Cells,
    groups.Reagents,
    groups.Adjustments,
    groups.Interaction,
    groups.Comparisons,
):
    """What decides the scores."""


class Settings(groups.WorkflowSettings, groups.ConclusionSettings, DesignSettings, InputSettings):
    """Everything that an analysis of a screen can set. What its kind lacks keeps its default."""

    @model_validator(mode="after")
    def _every_setting_has_an_effect(self, info: ValidationInfo) -> Self:
        conflicts = dict(_conflicts(self))
        if conflicts and info.context != "stored":
            raise ValueError(next(iter(conflicts.values())))
        return self

    @classmethod
    def stored(cls, given: Mapping[str, Any]) -> Self:
        """Read the settings of any release's results, without those that had no effect there."""
        known = {field.alias or name for name, field in cls.model_fields.items()}
        given = {key: value for key, value in given.items() if key in known}
        if calibrate := given.get("calibrate"):
            known = set(groups.CalibrationSettings.model_fields)
            given["calibrate"] = {key: value for key, value in calibrate.items() if key in known}
        idle = dict(_conflicts(cls.model_validate(given, context="stored")))
        given = {key: value for key, value in given.items() if key not in idle}
        return cls.model_validate(given, context="stored")

    def label_columns(self) -> list[str]:
        """List the columns of labels that the settings name."""
        units = [*self.unit, *(self.calibrate.unit if self.calibrate else ())]
        names = [
            *self.perturbation,
            *several(self.replicate),
            *several(self.guide),
            *self.strata,
            *self.keep,
            *self.drop,
            *self.covariates,
            *self.interaction,
            *several(self.trend),
            *self.blocks,
            *(name for name in units if name != "cell"),
            *(name for name in several(self.normalize) if name != "total"),
        ]
        return list(dict.fromkeys(names))


def _conflicts(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each setting that could have no effect, and why."""
    kind, given = settings.kind, settings.model_dump(exclude_defaults=True, by_alias=False)
    for name in given:
        if name not in KINDS[kind].model_fields:
            kinds = [other for other, model in KINDS.items() if name in model.model_fields]
            yield name, f"`{name}` does not apply to `kind: {kind}`, only to {listing(kinds)}."
    if "cell" in settings.unit and kind != "counts":
        yield "unit", f"`unit: cell` does not apply to `kind: {kind}`, only to 'counts'."
    are_pooled = kind == "counts" and settings.unit in ([], ["cell"])
    if settings.covariates and are_pooled and settings.moi == "low":
        yield "covariates", "For single cells, `covariates` needs a `unit` that names the wells."
    if settings.pairs and settings.moi != "high":
        yield "pairs", "`pairs` applies only with `moi: high`."
    if settings.moi == "high":
        for name in ("interaction", "trend", "covariates", "blocks", "unit"):
            if name in given and given[name] != ["cell"]:
                yield name, f"`{name}` does not apply with `moi: high`. `strata` groups its cells."
        if len(settings.perturbation) > 1:
            yield "perturbation", "With `moi: high`, `perturbation` is one column of targets."
    groups_compared = [set(map(str, labels)) for labels in settings.interaction.values()]
    if [*map(len, groups_compared)] not in ([], [2]):
        yield "interaction", "`interaction` takes one column and two of its labels."
    if settings.interaction and settings.trend:
        yield "trend", "`interaction` and `trend` are two questions. Give each its own analysis."
    for name in ("interaction", "trend", "covariates", "gene_sets", "moi"):
        if name in given and settings.validation == "paper":
            yield name, f"`{name}` does not apply with `validation: paper`."
    contrasted = [*settings.interaction, *several(settings.trend)]
    if settings.replicate in contrasted:
        yield (
            "replicate",
            f"The column {settings.replicate!r} cannot be a contrast and `replicate`.",
        )
    used = [*settings.perturbation, *settings.strata, *settings.unit, *settings.covariates]
    if both := [
        name for name in settings.ignore if name in [*used, *contrasted, settings.replicate]
    ]:
        yield "ignore", f"`ignore` lists {listing(both)}, which another setting uses."
