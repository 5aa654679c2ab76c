"""The settings of a screen's analysis, with their defaults, grouped by the step that needs them.

These models are the only place for defaults and allowed values. The workflow's schema is
generated from them.
"""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from signrate.errors import InputError, nearest

# The cut on abs(z) that summaries and diagnostics speak of: a two-sided p of 0.001.
STRONG = 3.29
# Keys of format version 1 that no longer do anything. Configs that have them still run.
RETIRED = ("pools", "draws", "delta", "cap")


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
        """Return, as plain values, the settings that belong to one of the groups below."""
        return self.model_dump(include=set(model.model_fields))


class InputSettings(Model):
    """Which files are read, and how."""

    kind: str = "counts"
    """What was measured: counts, scores, bulk, guides or profiles."""
    source: str | None = None
    """A built-in data set."""
    path: str | list[Any] | dict[str, Any] | None = None
    """A file or 10x folder, a list of them, or a mapping from replicates to either."""
    layer: str | None = None
    """The h5ad layer to read in place of X, or raw."""
    modality: str | None = None
    """The modality to read from a MuData file."""
    labels: str | dict[str, Any] | None = None
    """A table that labels the cells, wells or samples, joined by id."""
    gene_labels: str | dict[str, Any] | None = None
    """A table that labels the genes of a GCT or GCTX file."""
    feature_reference: str | None = None
    """Cell Ranger's feature reference, which gives each guide's target."""
    columns: dict[str, str] = {}
    """The file's own names for gene, statistic, effect, pvalue, guide, target and labels."""
    measurements: Columns = []
    """The columns of a table that hold measurements, by name or by a pattern such as Cells_*."""
    genome: str | None = None
    """The genome to read from 10x output."""
    sheet: str | None = None
    """The sheet to read from a workbook."""


class GeneSettings(Model):
    """Which genes are tested, and what they are called."""

    min_cells: Whole = Field(default=0, ge=0)
    """Keep genes detected in this many cells or samples."""
    min_fraction: float = Field(default=0, ge=0, le=1)
    """Keep genes detected in this share of the cells or samples."""
    among: Literal["kept", "all"] = "kept"
    """The cells in which detections count."""
    panel: str | list[str] | None = None
    """Genes fixed beforehand, as a list or a file."""
    label: str | None = None
    """The var column that names genes."""


class CalibrationSettings(Model):
    """Which perturbations are active, judged against the controls."""

    unit: Columns = []
    """The guides or wells of the controls."""
    method: Correction = "bh"
    """The correction across perturbations."""
    level: Share = 0.1
    """The error rate to hold."""
    second_control: Labels = []
    """The labels of other controls, used to check the first kind."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, given: Any) -> Any:
        return _without(given, ("held_out",))


class DesignSettings(Model):
    """What decides the scores."""

    perturbation: Columns = []
    """Each combination of these columns' labels is a perturbation."""
    control: Labels = []
    """The controls' labels in the first perturbation column, or patterns such as NTC*."""
    replicate: str | None = None
    """The column of replicates. By default `replicate`; without one, the screen is split."""
    guide: str | None = None
    """The column that names each cell's guide."""
    reference: ByCondition = []
    """For guide counts, the plasmid or day-0 columns; or those of each condition."""
    samples: ByCondition = []
    """For guide counts, the screened columns; or those of each condition."""
    train: Labels = []
    """The replicates that make the curve's calls."""
    validate_: Labels = Field(default=[], alias="validate")
    """The replicates that check them."""
    keep: dict[str, Labels] = {}
    """Row filters, from a column to the labels that stay."""
    drop: dict[str, Labels] = {}
    """Row filters, from a column to the labels that go."""
    genes: GeneSettings = Field(default_factory=GeneSettings)
    strata: Columns = []
    """Rows are compared only with controls that share these columns."""
    normalize: str | None = "total"
    """Divide each cell or sample by its total, by an obs column, or by nothing."""
    tie_correct: bool = False
    """Whether ties shrink the rank test's variance."""
    unit: Columns = []
    """What was handled independently: a column of wells, or `cell` in a pooled screen."""
    blocks: Columns = []
    """Perturbations that share a combination of these columns' labels are related."""
    ignore: Columns = []
    """Columns of labels that are known not to matter, so that a run does not ask about them."""
    covariates: Columns = []
    """Columns of labels or numbers to allow for, such as sex and age."""
    interaction: dict[str, Labels] = {}
    """A column and two of its labels: test whether each effect differs between them."""
    trend: str | None = None
    """A column of doses or times: test whether the response grows with it."""
    gene_sets: str | None = None
    """A GMT file of gene sets to test."""
    moi: Literal["low", "high"] = "low"
    """Whether a cell holds one guide, or many."""
    pairs: str | None = None
    """With `moi: high`, a table of the targets and genes to test."""
    validation: Literal["matched", "paper"] = "matched"
    """Compare cells of matched depth and name hits, or follow the paper's design."""
    calibrate: CalibrationSettings | None = None
    """Test which perturbations are active."""


class CoverageSettings(Model):
    """The check of both kinds of band on simulated replicates of the scores."""

    replicates: Whole = Field(default=100, ge=1, le=10_000)
    """How many to draw."""
    confidence_level: Share = 0.95
    """The bands' level."""
    seed: Seed = 0
    """Fixes the replicates."""


class ConclusionSettings(Model):
    """What decides the hits and the curve, given the scores."""

    q: Share = 0.05
    """The expected share of wrong signs among the hits."""
    hit_threshold: float = Field(default=STRONG, gt=0)
    """hits.tsv lists the hits, and all other calls from this abs(z)."""
    thresholds: list[Annotated[float, Field(ge=0)]] = Field(default=[], max_length=10_000)
    """Cuts on abs(z) to add to the curve's default grid."""
    confidence_level: Share = 0.95
    """The band's level."""
    interval: Literal["product", "hoeffding"] | None = None
    """The inequality behind the band; by default hoeffding only with `validation: paper`."""
    entropy: bool = False
    """Add the conditional entropy of signs to the curve."""
    planning: bool = False
    """Foretell the hits of a screen with more or fewer cells, controls, replicates or reads."""
    seed: Seed = 0
    """Fixes the random draws of `planning`."""


class WorkflowSettings(Model):
    """What only the workflow does."""

    parts: Whole | None = Field(default=None, ge=1, le=1000)
    """The number of jobs that share the scoring."""
    report: bool = True
    """If false, make only what a comparison or figure needs of this analysis."""
    orderings: bool = False
    """Check every replicate against every other."""
    coverage_study: bool | CoverageSettings = False
    """Check both kinds of band on simulated replicates of the scores."""


class Settings(WorkflowSettings, ConclusionSettings, DesignSettings, InputSettings):
    """Everything that an analysis of a screen can set."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, given: Any) -> Any:
        return _without(given, RETIRED)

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


def _without(given: Any, keys: tuple[str, ...]) -> Any:
    if not isinstance(given, dict):
        return given
    return {key: value for key, value in given.items() if key not in keys}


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
