import importlib.util
import math
import re
import sys
import time
from pathlib import Path

# A clone must parse, and run with conda, before the library is installed.
if importlib.util.find_spec("signrate") is None:
    sys.path.append(str(Path(str(workflow.current_basedir)).parents[1] / "src"))

from signrate.cli.checking import needs_catalog, resolve
from signrate.cli.config import Config, Folders, data_files
from signrate.cli.config_files import as_typed
from signrate.errors import InputError
from signrate.io.files import needs_conversion
from signrate.cli.provenance import Record, fingerprint, record_path
from signrate.cli.runs import ERROR_PREFIX, Run, plain_message, trigger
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

RUN = Run(CONFIG.folder("results"), CONFIG.folder("logs"))
SCREENS = CONFIG.screens
TABLES = [name for name in CONFIG.analyses if name not in SCREENS]
REPORTED = [name for name in SCREENS if SCREENS[name].report]
UNREPORTED = [name for name in SCREENS if name not in REPORTED]
# A screen that is scored in one job plans as it goes, unless the command asks for `plan`.
PLAN_FIRST = not {"plan", "--until=plan"}.isdisjoint(sys.argv)
# The SLURM plugin ignores `mem_mb` when a site's profile sets `mem_mb_per_cpu`.
MEMORY_PER_CPU = "mem_mb_per_cpu" in (workflow.resource_settings.default_resources or ())
MB_PER_PART = 5000
# Files that are read a piece at a time. Any other is parsed whole.
STREAMED = (".h5ad", ".h5mu", ".h5", ".hdf5", ".gctx")
# A figure of each optional step, which stands for all its files.
OPTIONAL_FIGURES = {
    "calibrate": "calibration.png",
    "planning": "planning.png",
    "orderings": "orderings.png",
    "coverage_study": "coverage.png",
    "entropy": "entropy.png",
}


def one_of(names):
    return "|".join(map(re.escape, names)) or "(?!)"


def asking_for(step):
    """The wildcard constraint of an optional step."""
    return one_of(name for name in SCREENS if getattr(SCREENS[name], step))


def requested():
    """Everything that the config asks for."""
    return [
        *reports_of([*REPORTED, *TABLES]),
        *(f"<results>/comparisons/{name}.tsv" for name in CONFIG.comparisons),
        *(rules.paper.input if config.get("paper") else ()),
    ]


def reports_of(names):
    pages = [f"<results>/{name}/report.html" for name in names]
    return pages + [
        f"<results>/{name}/{figure}"
        for name in names
        for step, figure in OPTIONAL_FIGURES.items()
        if getattr(CONFIG.analyses[name], step, None)
    ]


def provenance(rule_name):
    """An input that reruns the rule when its files' record no longer matches.

    It also stops the run before the rule could replace a file that signrate did not write.
    """

    def check(wildcards):
        declared = getattr(rules, rule_name)
        outputs = {name: str(path).format(**wildcards) for name, path in declared.output.items()}
        params = {name: value(wildcards) for name, value in declared.params.items()}
        try:
            step = RUN.add(rule_name, outputs, params)
            reason = step.why_outdated()
            return trigger(step, reason) if reason else ancient(trigger(step, None))
        except (InputError, OSError) as error:
            sys.exit(f"{ERROR_PREFIX}{plain_message(error)}")

    return check


def by_content(files):
    """A user's files count by their content, which `provenance` checks, and not by their times.

    One that is dated in the future is left out, since Snakemake would fail the job over it.
    """
    return [
        path if CONFIG.is_made(path) else ancient(path)
        for path in files
        if CONFIG.is_made(path) or Path(path).stat().st_mtime <= time.time()
    ]


def name_of(wildcards):
    return wildcards.get("analysis") or wildcards.table


def files_of(wildcards):
    return CONFIG.files(name_of(wildcards))


def converted_of(wildcards):
    """The h5ad copy of counts that came as text, if they did."""
    needed = needs_conversion(SCREENS[wildcards.analysis])
    return [f"<results>/{wildcards.analysis}/work/input.h5ad"] if needed else []


def source_options(wildcards):
    return CONFIG.source_options(CONFIG.analyses[name_of(wildcards)].source)


def share(*groups):
    """A rule's share of its analysis's settings, so that no other setting reruns it."""

    def settings(wildcards):
        located = CONFIG.located(wildcards.analysis)
        return {key: value for group in groups for key, value in located.part(group).items()}

    return settings


def label_columns(wildcards):
    settings = SCREENS[wildcards.analysis]
    return [settings.replicate, settings.guide, *settings.label_columns()]


def all_settings(wildcards):
    return CONFIG.analyses[name_of(wildcards)].model_dump()


def parts_of(name):
    """The number of scoring jobs, which by default follows the size of the user's counts."""
    settings = SCREENS[name]
    size = megabytes(data_files(settings)) if settings.kind == "counts" else 0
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
    return lambda wildcards: paper_settings() and list(paths)


def paper_settings():
    if not config.get("paper"):
        sys.exit(
            f"{ERROR_PREFIX}This needs --configfile config/paper.yaml or config/rehearsal.yaml."
        )
    return CONFIG.paper.model_dump(exclude_none=True)


def stand_in_of(wildcards):
    return [f"<resources>/stand_ins/{wildcards.source}.simulated"] if CONFIG.rehearsal else []


def megabytes(files):
    """Unlike `input.size_mb`, this also works in a report, and a missing file counts as empty."""
    return sum(path.stat().st_size for path in map(Path, files) if path.exists()) / 1e6


def by_size(base, per_input_gb):
    """An amount that follows the size of a job's input."""
    return lambda wildcards, input: base + per_input_gb * megabytes(input) / 1000


def reading_memory(base):
    """Text and workbooks take several times their size to parse, and more if compressed."""

    def amount(wildcards, input):
        parsed = [] if input.converted else input.files
        parsed = [path for path in parsed if not path.lower().endswith(STREAMED)]
        packed = [path for path in parsed if not path.lower().endswith((".csv", ".tsv", ".txt"))]
        return base + 6 * megabytes(parsed) + 24 * megabytes(packed)

    return amount


def scores_memory(base, copies=1):
    """Scores are held as 4 bytes per perturbation and gene, for each replicate and two more."""

    def amount(wildcards, input):
        total = 0
        for path in input.scores:
            record = Record.read(record_path(path))
            replicates, perturbations, genes = record.facts["shape"] if record else (0, 0, 0)
            total += 4 * perturbations * genes * (replicates + 2) / 1e6
        return base + copies * total

    return amount


def concluding_memory(wildcards, input):
    settings = SCREENS[wildcards.analysis]
    studies = settings.orderings or settings.coverage_study or settings.planning
    return scores_memory(1500, copies=3 if studies else 1.5)(wildcards, input)


def of_source(field):
    return lambda wildcards, input: getattr(SOURCES[wildcards.source], field)


def needs(memory_mb, minutes=10):
    """A rule's resources, from numbers or the functions above. They double with each retry."""

    def doubling(amount):
        def grown(wildcards, input, attempt):
            first = amount(wildcards, input) if callable(amount) else amount
            return int(first) * 2 ** (attempt - 1)

        return grown

    def per_cpu(wildcards, input, attempt, threads):
        return math.ceil(doubling(memory_mb)(wildcards, input, attempt) / threads)

    resources = {"mem_mb": doubling(memory_mb), "runtime": doubling(minutes)}
    return resources | ({"mem_mb_per_cpu": per_cpu} if MEMORY_PER_CPU else {})


def up_to(threads):
    """Small inputs gain nothing from threads, and more of their jobs can then run at once."""
    return lambda wildcards, input: threads if megabytes(input) > 100 else 1
