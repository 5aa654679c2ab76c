"""Every setting of a screen with its default, in groups that apply to the same kinds and step."""

# Pydantic copies a default for each instance.
# ruff: noqa: RUF012

from typing import Annotated, Any, Literal

from pydantic import Field

from signrate.settings.model import (
    ByCondition,
    Columns,
    Correction,
    Labels,
    Model,
    Seed,
    Share,
    Whole,
)

# The cut on abs(z) that summaries and diagnostics speak of: a two-sided p of 0.001.
STRONG = 3.29


class Files(Model):
    """Which files are read, and how."""

    kind: Literal["counts", "bulk", "guides", "profiles", "scores"] = "counts"
    """What was measured."""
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
    genome: str | None = None
    """The genome to read from 10x output."""
    sheet: str | None = None
    """The sheet to read from a workbook."""


class Measurements(Model):
    """For tables that hold labels and measurements side by side."""

    measurements: Columns = []
    """The columns of a table that hold measurements, by name or by a pattern such as Cells_*."""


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


class Comparisons(Model):
    """What is compared with what, in a screen of any kind."""

    perturbation: Columns = []
    """Each combination of these columns' labels is a perturbation."""
    control: Labels = []
    """The controls' labels in the first perturbation column, or patterns such as NTC*."""
    replicate: str | None = None
    """The column of replicates. By default `replicate`; without one, the screen is split."""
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
    unit: Columns = []
    """What was handled independently: the columns that name a well or sample, or `cell`."""
    blocks: Columns = []
    """Perturbations that share a combination of these columns' labels are related."""
    ignore: Columns = []
    """Columns of labels that are known not to matter, so that a run does not ask about them."""
    trend: str | None = None
    """A column of doses or times: test whether the response grows with it."""
    gene_sets: str | None = None
    """A GMT file of gene sets to test."""
    validation: Literal["matched", "paper"] = "matched"
    """Compare cells of matched depth and name hits, or follow the paper's design."""
    calibrate: CalibrationSettings | None = None
    """Test which perturbations are active."""


class Interaction(Model):
    """For measurements that are still to be compared with their controls."""

    interaction: dict[str, Labels] = {}
    """A column and two of its labels: test whether each effect differs between them."""


class Adjustments(Model):
    """For measurements of cells, wells or samples."""

    normalize: str | None = "total"
    """Divide each cell or sample by its total, by an obs column, or by nothing."""
    covariates: Columns = []
    """Columns of labels or numbers to allow for, such as sex and age."""


class Reagents(Model):
    """For screens whose rows can each have a guide."""

    guide: str | None = None
    """The column that names each cell's guide."""


class Cells(Model):
    """For single cells."""

    tie_correct: bool = False
    """With `validation: paper`, whether ties shrink the rank test's variance."""
    moi: Literal["low", "high"] = "low"
    """Whether a cell holds one guide, or many."""
    pairs: str | None = None
    """With `moi: high`, a table of the targets and genes to test."""


class Cultures(Model):
    """For guide counts."""

    reference: ByCondition = []
    """For guide counts, the plasmid or day-0 columns; or those of each condition."""
    samples: ByCondition = []
    """For guide counts, the screened columns; or those of each condition."""


class ReadyMade(Model):
    """For scores that were made elsewhere."""

    own_controls: bool = False
    """Confirms that each replicate was scored against controls of its own, if a run asks."""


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
    """Predict the hits of a screen with more or fewer cells, controls, replicates or reads."""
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
