"""Start Snakemake on the bundled workflow."""

import fcntl
import io
import os
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stderr, suppress
from itertools import pairwise
from pathlib import Path

from signrate import closing
from signrate.bundle import ROOT
from signrate.config import check_file
from signrate.errors import InputError


def run(arguments: Sequence[str]) -> int:
    """Run the workflow with Snakemake's `arguments`, and return the exit status."""
    from snakemake import cli

    words, folder = command_line(arguments)
    # Snakemake pastes this into each job's shell command, where a space would split it.
    sys.executable = shlex.quote(sys.executable)
    if not os.access(os.environ.get("HOME", ""), os.W_OK):  # Snakemake must have a cache.
        os.environ.setdefault("XDG_CACHE_HOME", str(folder / ".snakemake" / "cache"))
    try:
        with _recovering(folder / ".snakemake"):
            cli.main(words)
    except OSError as error:
        raise InputError(closing.plain_message(error) or str(error)) from error
    except SystemExit as stop:
        if stop.code:
            closing.tell_if_full(folder)
            raise
    with chdir(folder):
        closing.tell_results()
    return 0


def command_line(arguments: Sequence[str]) -> tuple[list[str], Path]:
    """Return Snakemake's arguments and the run's folder. Defaults yield to options and profiles."""
    words = ["--snakefile", str(ROOT / "workflow" / "Snakefile"), *_with_bundled_files(arguments)]
    given = _parsed(words)
    for path in given.configfile or ():
        check_file(path)
    if not given.ignore_incomplete:
        words = ["--rerun-incomplete", *words]
    # On a cluster, `--cores` would cap every job at the login node's size, and `--quiet rules`
    # would hide why the scheduler ended a job.
    if given.executor in (None, "local"):
        if given.cores is None and given.jobs is None:
            words = ["--cores", "all", *words]
        if given.quiet is None and not (given.dryrun or given.verbose or given.printshellcmds):
            words = ["--quiet", "rules", "host", "reason", *words]
    return words, Path(given.directory or ".").absolute()


def _parsed(words: list[str]) -> Namespace:
    """Read the options and profiles, leaving it to the run itself to announce the profiles."""
    from snakemake import cli
    from snakemake_interface_common.exceptions import WorkflowError

    try:
        with redirect_stderr(io.StringIO()) as said:
            return cli.parse_args(words)[1]
    except SystemExit:
        sys.stderr.write(said.getvalue())
        raise
    except (WorkflowError, cli.CliException) as error:
        raise InputError(str(error)) from error


def _with_bundled_files(arguments: Sequence[str]) -> Iterator[str]:
    """Let `config/paper.yaml` and `--profile slurm` mean the bundled ones, if the user has none."""
    from snakemake.cli import get_profile_dir

    words = []
    for word in arguments:
        joined = word.startswith(("--profile=", "--configfile="))
        words += word.split("=", 1) if joined else [word]
    for before, word in pairwise(["", *words]):
        if before == "--profile":
            bundled, own = ROOT / "workflow" / "profiles" / word, bool(get_profile_dir(word))
        else:
            bundled, own = ROOT / word, not word.startswith("config/") or Path(word).exists()
        yield word if own or not bundled.exists() else str(bundled)


@contextmanager
def _recovering(state: Path) -> Iterator[None]:
    """Clear the locks of a killed run, which Snakemake cannot tell from a live one's.

    A run and its jobs hold a lock that the system releases when they die, and the run leaves a
    marker until it ends.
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
