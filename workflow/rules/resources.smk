import math

# The SLURM plugin ignores `mem_mb` when a site's profile sets `mem_mb_per_cpu`.
MEMORY_PER_CPU = "mem_mb_per_cpu" in (workflow.resource_settings.default_resources or ())
# Files that are read a piece at a time, if need be after `convert`. Any other is parsed whole.
STREAMED = (".h5ad", ".h5mu", ".h5", ".hdf5", ".gctx", ".mtx", ".mtx.gz")


def megabytes(files):
    """Unlike `input.size_mb`, this also works in a report, and a missing file counts as empty."""
    return sum(path.stat().st_size for path in map(Path, files) if path.exists()) / 1e6


def by_size(base, per_input_gb):
    """An amount that follows the size of a job's input."""
    return lambda wildcards, input: base + per_input_gb * megabytes(input) / 1000


def reading_memory(base):
    """Text and workbooks take several times their size to parse, and more if compressed."""

    def amount(wildcards, input):
        parsed = [path for path in input.files if not path.lower().endswith(STREAMED)]
        packed = [path for path in parsed if not path.lower().endswith((".csv", ".tsv", ".txt"))]
        return base + 6 * megabytes(parsed) + 24 * megabytes(packed)

    return amount


def joining_memory(wildcards, input):
    """Hits are called on the replicates' scores and two more matrices: about what the parts hold."""
    return max(reading_memory(4000)(wildcards, input), 500 + megabytes(input.parts))


def concluding_memory(wildcards, input):
    """Half of the file's matrices are held, with room to work on them. The rest stay on disk."""
    settings = SCREENS[wildcards.analysis]
    studies = settings.orderings or settings.coverage_study or settings.planning
    return 1500 + (1.5 if studies else 0.75) * megabytes(input.scores)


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


def share_overrides(rule_name, variant):
    """Let `--set-resources` and `--set-threads` for a rule reach a variant of it too."""
    settings = workflow.resource_settings
    for overrides in (settings._parsed_overwrite_resources, settings._parsed_overwrite_threads):
        if rule_name in overrides:
            overrides.setdefault(variant, overrides[rule_name])
