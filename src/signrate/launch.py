"""Start Snakemake on the bundled workflow."""

import fcntl
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from signrate import closing
from signrate.bundle import ROOT


def run(arguments: Sequence[str]) -> int:
    """Run the workflow with Snakemake's `arguments`, and return the exit status."""
    from snakemake import cli

    arguments = _with_bundled_configs(arguments)
    _, given = cli.parse_args(arguments)
    defaults = ["--rerun-incomplete", "--snakefile", str(ROOT / "workflow" / "Snakefile")]
    if given.cores is None and given.jobs is None:
        defaults += ["--cores", "all"]
    if given.quiet is None and not (given.dryrun or given.verbose or given.printshellcmds):
        defaults = ["--quiet", "rules", "host", "reason", *defaults]
    try:
        with _recovering(Path(given.directory or ".") / ".snakemake"):
            cli.main([*defaults, *arguments])
    except SystemExit as stop:
        if stop.code:
            raise
    closing.tell_results()
    return 0


def _with_bundled_configs(arguments: Sequence[str]) -> list[str]:
    """Let `config/paper.yaml` and `--profile slurm` mean the bundled ones, from any folder."""
    resolved = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        bundled = ROOT / "workflow" / "profiles" / word if before == "--profile" else ROOT / word
        shipped = (before == "--profile" or word.startswith("config/")) and bundled.exists()
        resolved.append(str(bundled) if shipped and not Path(word).exists() else word)
    return resolved


@contextmanager
def _recovering(state: Path) -> Iterator[None]:
    """Clear the locks of a killed run, which Snakemake cannot tell from a live one's.

    Each run holds a lock that the system releases when it dies, and leaves a marker until it ends.
    """
    state.mkdir(parents=True, exist_ok=True)
    unfinished = state / "signrate.unfinished"
    with (state / "signrate.lock").open("a+") as lock:
        with suppress(OSError):  # Another run is alive, or the file system has no locks.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if unfinished.exists():
                shutil.rmtree(state / "locks")
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_SH)
        unfinished.touch()
        try:
            yield
        finally:
            if not any((state / "locks").glob("*")):
                unfinished.unlink(missing_ok=True)
