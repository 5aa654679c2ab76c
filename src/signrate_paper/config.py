"""What a config may say of published data and the paper. Run this to print the whole schema."""

import os
from pathlib import Path
from typing import ClassVar

import yaml
from pydantic import Field

from signrate.cli.config import Config, Folders, SimulationOptions, SourceOptions
from signrate.errors import InputError, listing
from signrate.settings import Model, Whole
from signrate_paper.rehearsal import SOURCE_NAMES
from signrate_paper.sources.catalog import SOURCES

_REANALYSES = {"l1000_bayesian": "l1000"}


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


class PublishedOptions(SourceOptions):
    """Options for the built-in sources that have any."""

    l1000: L1000Options | None = None
    l1000_bayesian: L1000Options | None = None
    sciplex3: SciPlexOptions | None = None
    shifrut2018: ShifrutOptions | None = None
    schmidt2022: SchmidtOptions | None = None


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


class PaperConfig(Config):
    """The config of the signrate workflow."""

    source_kinds: ClassVar = Config.source_kinds | {name: own.kind for name, own in SOURCES.items()}

    paper: PaperSettings | None = None
    """Draw the paper's figures, with these settings for its simulations."""
    sources: PublishedOptions = Field(default_factory=PublishedOptions)
    """Options for reading each built-in source."""
    mirror: str | None = Field(default_factory=lambda: os.environ.get("SIGNRATE_MIRROR") or None)
    """A folder laid out as <source>/<file name>, used instead of downloading."""
    rehearsal: bool = False
    """Replace the paper's downloads with simulated stand-ins, kept apart from real ones."""

    def folder(self, name: str) -> Path:
        if self.rehearsal and not getattr(self.pathvars, name):
            return Path(name, "rehearsal")
        return super().folder(name)

    def downloads(self, source: str) -> dict[str, str]:
        folder = self.folder("resources") / "downloads" / source
        files = SOURCES[source].files if source in SOURCES else ()
        return {file.name: str(folder / file.name) for file in files}

    def source_paths(self, source: str) -> dict[str, str]:
        if source not in SOURCES:
            return {}
        if reads := SOURCES[source].reads:
            return {key: self.downloads(source)[file] for key, file in reads.items()}
        suffix = "parquet" if SOURCES[source].kind == "negative_controls" else "h5ad"
        return {"path": str(self.folder("resources") / "prepared" / f"{source}.{suffix}")}

    def experiment(self, source: str) -> str:
        return _REANALYSES.get(source, source)

    def check_sources(self) -> None:
        if self.rehearsal:
            _check_rehearsal(self)
        elif self.mirror:
            _check_mirror(self, Path(self.mirror).expanduser())


def _check_rehearsal(config: PaperConfig) -> None:
    for name, analysis in config.analyses.items():
        source = analysis.source
        if source in SOURCES and source not in SOURCE_NAMES:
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


def _check_mirror(config: PaperConfig, mirror: Path) -> None:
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


def schema() -> str:
    """Describe every setting as a JSON schema, in YAML."""
    header = "# Generated by `python -m signrate_paper.config`. Change the models instead.\n"
    described = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    described |= PaperConfig.model_json_schema()
    return header + yaml.safe_dump(described, sort_keys=False, default_flow_style=None, width=100)


if __name__ == "__main__":
    print(schema(), end="")
