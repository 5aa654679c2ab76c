"""The typed form of a config, and where its analyses find their files."""

from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field

from signrate.io.files import input_files
from signrate.settings import Model, Seed, Settings, Share, Whole
from signrate.settings.table import TableSettings
from signrate.sources.catalog import SOURCES

NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
RESERVED_NAMES = ("paper", "comparisons", "coverage", "rehearsal")

Name = Annotated[str, Field(pattern=NAME)]
AnalysisSettings = Settings | TableSettings


# The models below pass on only what a config sets. The functions that they feed hold the defaults.
class ComparisonSettings(Model):
    """Two analyses, compared at matched numbers of calls."""

    first: str
    """An analysis."""
    second: str
    """The analysis whose RSR is subtracted from the first's."""
    paired: bool
    """True for two analyses of one experiment, false for separate experiments."""
    q: Share | None = None
    """The level at which the summary compares the hits."""
    matched_on: Literal["median_discoveries", "discoveries"] | None = None
    """The count that both analyses are cut to reach."""
    at: list[Annotated[float, Field(gt=0)]] | None = Field(None, min_length=1, max_length=1000)
    """The counts to compare at. The summary speaks of the first."""
    alternative: Literal["two-sided", "greater", "less"] | None = None
    """Two-sided limits, or one-sided ones for the first being greater or less."""
    confidence_level: Share | None = None
    """The limits' level."""
    interval: Literal["product", "hoeffding"] | None = None
    """The inequality behind the limits."""


class L1000Options(Model):
    """Which wells of L1000 are read."""

    cell_lines: list[str] | None = None
    """The cell lines to keep."""
    replicates: list[str] | None = None
    """The replicates to keep."""
    complete_only: bool | None = None
    """Keep only treatments with every replicate."""
    dose_tolerance: float | None = Field(None, ge=0, lt=1)
    """Doses within this fraction of a commoner one count as that one."""


class SciPlexOptions(Model):
    """Which cells of Sci-Plex are read."""

    hash_qc: bool | None = None
    """Drop the cells whose hashes are unclear."""


class ShifrutOptions(Model):
    """Which cells of Shifrut 2018 are read."""

    include_unassigned: bool | None = None
    """Keep the cells without a guide."""


class SchmidtOptions(Model):
    """Which cells of Schmidt 2022 are read."""

    include_resting: bool | None = None
    """Keep the resting cells."""


class SimulationOptions(Model):
    """How a simulated source is drawn."""

    seed: Seed | None = None
    """Fixes the draws."""


class SourceOptions(Model):
    """Options for the built-in sources that have any."""

    l1000: L1000Options | None = None
    l1000_bayesian: L1000Options | None = None
    sciplex3: SciPlexOptions | None = None
    shifrut2018: ShifrutOptions | None = None
    schmidt2022: SchmidtOptions | None = None
    simulated_screen: SimulationOptions | None = None
    simulated_table: SimulationOptions | None = None


class Regime(Model):
    """A panel of Figure 1."""

    blocks: Whole = Field(ge=2, le=100_000)
    """The paper's m."""
    epsilon: float = Field(ge=0, le=1)
    """The correlation."""


class CopulaSettings(SimulationOptions):
    """Figure 1's Gaussian copula."""

    samples: Whole = Field(ge=1, le=10_000_000)
    """Draws per regime."""
    regimes: list[Regime] = Field(min_length=1, max_length=4)
    """A panel each."""


class LocalFdrSettings(SimulationOptions):
    """The comparison of local FDR estimators."""

    runs: Whole | None = Field(None, ge=1, le=100_000)
    """Simulated experiments."""


class PaperSettings(Model):
    """The simulations among the paper's figures."""

    copula: CopulaSettings
    local_fdr: LocalFdrSettings


class Folders(Model):
    """Other places for the folders that a run writes."""

    results: str | None = None
    resources: str | None = None
    logs: str | None = None


class Config(Model):
    """The config of the signrate workflow."""

    extends: str | None = None
    """A bundled config, such as paper, that this one changes."""
    analyses: dict[Name, AnalysisSettings] = Field(default_factory=dict)
    """What to run. Each analysis writes results/<name>/."""
    comparisons: dict[Name, ComparisonSettings] = Field(default_factory=dict)
    """Pairs of analyses to compare. Each writes results/comparisons/<name>.*."""
    paper: PaperSettings | None = None
    """Draw the paper's figures, with these settings for its simulations."""
    sources: SourceOptions = Field(default_factory=SourceOptions)
    """Options for reading each built-in source."""
    mirror: str | None = None
    """A folder laid out as <source>/<file name>, used instead of downloading."""
    rehearsal: bool = False
    """Replace the paper's downloads with simulated stand-ins, kept apart from real ones."""
    pathvars: Folders = Field(default_factory=Folders)
    """Other places for the folders results, resources and logs."""

    @property
    def screens(self) -> dict[str, Settings]:
        """The analyses of screens, as opposed to tables with negative controls."""
        return {name: one for name, one in self.analyses.items() if isinstance(one, Settings)}

    def folder(self, name: str) -> Path:
        """Locate `results`, `resources` or `logs`."""
        usual = Path(name, "rehearsal") if self.rehearsal else name
        return Path(getattr(self.pathvars, name) or usual)

    def source_options(self, source: str | None) -> dict[str, Any]:
        """Return the keywords for a source's reader."""
        return self.sources.model_dump(exclude_none=True).get(source or "", {})

    def downloads(self, source: str) -> dict[str, str]:
        """Map the names of a source's files to where they are downloaded."""
        folder = self.folder("resources") / "downloads" / source
        return {file.name: str(folder / file.name) for file in SOURCES[source].files}

    def has(self, source: str) -> bool:
        """Say whether a source's real files are all downloaded or in the mirror."""
        mirror = Path(self.mirror).expanduser() / source if self.mirror else None
        return not self.rehearsal and all(
            Path(path).exists() or bool(mirror and (mirror / name).exists())
            for name, path in self.downloads(source).items()
        )

    def prepared(self, source: str) -> str:
        """Locate the file that a source's own reader writes."""
        suffix = "parquet" if SOURCES[source].kind == "negative_controls" else "h5ad"
        return str(self.folder("resources") / "prepared" / f"{source}.{suffix}")

    def located(self, name: str) -> AnalysisSettings:
        """Return an analysis's settings, with the paths of its source and its panel filled in.

        A simulated source gets no path, as its job draws it.
        """
        settings, paths = self.analyses[name], {}
        if settings.source and SOURCES[settings.source].files:
            downloads, reads = self.downloads(settings.source), SOURCES[settings.source].reads
            paths = {key: downloads[file] for key, file in reads.items()}
            paths = paths or {"path": self.prepared(settings.source)}
        changes: dict[str, Any] = {
            key: path for key, path in paths.items() if not getattr(settings, key)
        }
        if isinstance(settings, Settings) and isinstance(panel := settings.genes.panel, str):
            for folder in Folders.model_fields:
                panel = panel.replace(f"<{folder}>", str(self.folder(folder)))
            panel = str(Path(panel).expanduser())
            changes["genes"] = settings.genes.model_copy(update={"panel": panel})
        return settings.model_copy(update=changes)

    def files(self, name: str) -> list[str]:
        """List every file that an analysis reads."""
        settings = self.located(name)
        panel = settings.genes.panel if isinstance(settings, Settings) else None
        return data_files(settings) + ([panel] if isinstance(panel, str) else [])

    def is_made(self, path: str) -> bool:
        """Say whether a file lies where the workflow's rules write."""
        folders = [self.folder("results") / name for name in (*self.analyses, *RESERVED_NAMES)]
        folders += [self.folder("resources") / name for name in ("downloads", "prepared")]
        return any(Path(path).is_relative_to(folder) for folder in folders)


def data_files(settings: AnalysisSettings) -> list[str]:
    """List the files of an analysis's measurements and labels."""
    if settings.path is None:
        return []
    if isinstance(settings, TableSettings):
        return [str(Path(settings.path).expanduser())]
    return input_files(settings)


def schema() -> str:
    """Describe every setting as a JSON schema, in YAML."""
    header = "# Generated by `python -m signrate.config`. Change the models, not this file.\n"
    described = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    described |= Config.model_json_schema()
    return header + yaml.safe_dump(described, sort_keys=False, default_flow_style=None, width=100)
