"""The typed form of a config, and where its analyses find their files."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from signrate.io.files import input_files
from signrate.settings import Model, Seed, Settings, Share
from signrate.settings.table import TableSettings

NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
RESERVED_NAMES = ("paper", "comparisons", "rehearsal")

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


class SimulationOptions(Model):
    """How a simulated source is drawn."""

    seed: Seed | None = None
    """Fixes the draws."""


class SourceOptions(Model):
    """Options for the simulated sources."""

    simulated_screen: SimulationOptions | None = None
    simulated_table: SimulationOptions | None = None


class Folders(Model):
    """Other places for the folders that a run writes."""

    results: str | None = None
    resources: str | None = None
    logs: str | None = None


class Config(Model):
    """The config of the signrate workflow.

    It knows only the simulated sources. `signrate_paper` extends it with the published ones.
    """

    source_kinds: ClassVar = {"simulated_screen": "counts", "simulated_table": "negative_controls"}

    extends: str | None = None
    """A bundled config, such as paper, that this one changes."""
    analyses: dict[Name, AnalysisSettings] = Field(default_factory=dict)
    """What to run. Each analysis writes results/<name>/."""
    comparisons: dict[Name, ComparisonSettings] = Field(default_factory=dict)
    """Pairs of analyses to compare. Each writes results/comparisons/<name>.*."""
    sources: SourceOptions = Field(default_factory=SourceOptions)
    """Options for reading each built-in source."""
    pathvars: Folders = Field(default_factory=Folders)
    """Other places for the folders results, resources and logs."""

    @property
    def screens(self) -> dict[str, Settings]:
        """The analyses of screens, as opposed to tables with negative controls."""
        return {name: one for name, one in self.analyses.items() if isinstance(one, Settings)}

    def folder(self, name: str) -> Path:
        """Locate `results`, `resources` or `logs`."""
        return Path(getattr(self.pathvars, name) or name)

    def source_options(self, source: str | None) -> dict[str, Any]:
        """Return the keywords for a source's reader."""
        return self.sources.model_dump(exclude_none=True).get(source or "", {})

    def downloads(self, source: str) -> dict[str, str]:
        """Map the names of a source's files to where they are downloaded."""
        return {}

    def source_paths(self, source: str) -> dict[str, str]:
        """Map settings such as `path` and `labels` to the files that a source gives them."""
        return {}

    def experiment(self, source: str) -> str:
        """Name the experiment behind a source, which its reanalyses share."""
        return source

    def check_sources(self) -> None:
        """Refuse what would go wrong once the sources are fetched."""

    def located(self, name: str) -> AnalysisSettings:
        """Return an analysis's settings, with the paths of its source and its panel filled in.

        A simulated source gets no path, as its job draws it.
        """
        settings = self.analyses[name]
        paths = self.source_paths(settings.source) if settings.source else {}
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
        lists = [getattr(settings, key, None) for key in ("gene_sets", "pairs")]
        return data_files(settings) + _paths(panel, *lists)

    def is_made(self, path: str) -> bool:
        """Say whether a file lies where the workflow's rules write."""
        folders = [self.folder("results") / name for name in (*self.analyses, *RESERVED_NAMES)]
        folders += [self.folder("resources") / name for name in ("downloads", "prepared")]
        return any(Path(path).is_relative_to(folder) for folder in folders)


def _paths(*values: object) -> list[str]:
    return [str(Path(value).expanduser()) for value in values if isinstance(value, str)]


def data_files(settings: AnalysisSettings) -> list[str]:
    """List the files of an analysis's measurements and labels."""
    if settings.path is None:
        return []
    if isinstance(settings, TableSettings):
        return _paths(settings.path)
    return input_files(settings)
