import importlib.util
import re
import sys
import time
from itertools import filterfalse
from pathlib import Path

# A clone must parse, and run with conda, before the library is installed.
if importlib.util.find_spec("signrate") is None:
    sys.path.append(str(Path(str(workflow.current_basedir)).parents[1] / "src"))

from signrate.cli import fingerprints
from signrate.cli.checking import needs_catalog, resolve
from signrate.cli.config import Config, Folders, data_files
from signrate.cli.config_files import as_typed
from signrate.cli.failures import ERROR_PREFIX
from signrate.cli.hooks import Run
from signrate.errors import InputError
from signrate.settings import DesignSettings, InputSettings

try:
    GIVEN = as_typed(config, workflow.config_settings.configfiles)
    if needs_catalog(GIVEN):
        from signrate_paper.config import SOURCES, PaperConfig as Config
    CONFIG = resolve(GIVEN, Config)
except InputError as error:
    sys.exit(f"{ERROR_PREFIX}{error}")

config.clear()
config.update(CONFIG.model_dump(exclude_unset=True))
config["pathvars"] = {name: str(CONFIG.folder(name)) for name in Folders.model_fields}

RUN = Run(workflow, CONFIG.folder("results"), CONFIG.folder("resources"))
SCREENS = CONFIG.screens
TABLES = [name for name in CONFIG.analyses if name not in SCREENS]
REPORTED = [name for name in SCREENS if SCREENS[name].report]
# A screen that is scored in one job plans as it goes, unless the command asks for `plan`.
PLAN_FIRST = not {"plan", "--until=plan"}.isdisjoint(sys.argv)
MB_PER_PART = 5000


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


def name_of(wildcards):
    return wildcards.get("analysis") or wildcards.table


def files_of(wildcards):
    return CONFIG.files(name_of(wildcards))


def counts_of(wildcards):
    files = data_files(SCREENS[wildcards.analysis])
    return [path for path in files if path.lower().endswith((".mtx", ".mtx.gz"))]


def undated(paths):
    """Declare files as inputs. A user's own count by their fingerprints, and not by their dates.

    One that is dated in the future is left out, since Snakemake would fail the job over it.
    """
    RUN.distrust_unrecorded()
    return [
        path if CONFIG.is_made(path) else ancient(path)
        for path in paths
        if CONFIG.is_made(path) or Path(path).stat().st_mtime <= time.time()
    ]


def inputs(files):
    """Turn one of the functions here that list files into a rule's input."""
    return lambda wildcards: undated(files(wildcards))


def contents(files):
    """Turn it into the parameter that goes with that input."""
    return lambda wildcards: fingerprints.of_inputs(*filterfalse(CONFIG.is_made, files(wildcards)))


def code(*packages, without=()):
    """A parameter that changes with the library. Snakemake watches only the scripts."""
    return lambda wildcards: fingerprints.of_code("signrate", *packages, without=without)


def scoring_code(*packages):
    return code(*packages, without=fingerprints.AFTER_SCORING)


def converted_of(wildcards):
    """The HDF5 copy of counts that came as text, if they did."""
    needed = counts_of(wildcards)
    return [f"<results>/{wildcards.analysis}/work/counts.h5"] if needed else []


def source_options(wildcards):
    return CONFIG.source_options(CONFIG.analyses[name_of(wildcards)].source)


def share(*groups):
    """A rule's share of its analysis's settings, so that no other setting reruns it."""

    def settings(wildcards):
        located = CONFIG.located(wildcards.analysis)
        return {key: value for group in groups for key, value in located.part(group).items()}

    return settings


def all_settings(wildcards):
    return CONFIG.analyses[name_of(wildcards)].model_dump()


def parts_of(name):
    """The number of scoring jobs, which by default follows the size of the user's counts."""
    settings = SCREENS[name]
    # With many guides in a cell, every part would have to read the whole matrix.
    divisible = settings.kind == "counts" and settings.moi == "low"
    size = megabytes(data_files(settings)) if divisible else 0
    return settings.parts or 1 + int(size // MB_PER_PART)


def survey_of(wildcards):
    needed = PLAN_FIRST or parts_of(wildcards.analysis) > 1
    return [f"<results>/{wildcards.analysis}/work/survey.npz"] if needed else []


def scored_parts(wildcards):
    numbers = range(parts_of(wildcards.analysis))
    return [f"<results>/{wildcards.analysis}/work/part{number}.h5" for number in numbers]


def scores_of(*names):
    return [f"<results>/{name}/scores.h5ad" for name in names]


def compared_scores(wildcards):
    comparison = CONFIG.comparisons[wildcards.comparison]
    return scores_of(comparison.first, comparison.second)


def for_paper(*paths):
    """A paper rule's input, which only a config that declares the paper can supply."""

    def checked(wildcards):
        paper_settings()
        RUN.distrust_unrecorded()
        return list(paths)

    return checked


def paper_settings():
    if not config.get("paper"):
        sys.exit(
            f"{ERROR_PREFIX}This needs --configfile config/paper.yaml or config/rehearsal.yaml."
        )
    return CONFIG.paper.model_dump(exclude_none=True)


def stand_in_of(wildcards):
    return [f"<resources>/stand_ins/{wildcards.source}.simulated"] if CONFIG.rehearsal else []
