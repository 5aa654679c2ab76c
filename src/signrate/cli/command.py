"""The `signrate` command, which starts Snakemake on the bundled workflow or drafts a config."""

import argparse
import atexit
import gc
import io
import logging
import os
import shlex
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import chdir, redirect_stderr
from itertools import pairwise
from pathlib import Path

from signrate import __version__
from signrate.cli.failures import MAKE_ROOM, plain_message, refuse_read_only
from signrate.cli.locks import refuse_if_locked
from signrate.errors import InputError

# Snakemake's options that run no jobs, and those that ask to hear about them.
_OTHER_MODES = (
    *("dryrun", "unlock", "lint", "report", "dag", "rulegraph", "filegraph", "summary"),
    *("detailed_summary", "list_rules", "list_target_rules", "list_changes", "list_untracked"),
    *("delete_all_output", "delete_temp_output", "cleanup_metadata", "archive", "d3dag"),
    *("list_params_changes", "list_input_changes", "list_conda_envs", "containerize"),
)
_CHATTY = ("verbose", "printshellcmds", "logger", "use_conda", "software_deployment_method")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="signrate",
        description="Does a perturbation screen reproduce, and which of its hits can be trusted?",
    )
    parser.add_argument("--version", action="version", version=f"signrate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "run",
        help="run the workflow in this folder",
        usage="signrate run [TARGET ...] [--configfile FILE] [Snakemake's options]",
        description="Run the analyses of a config, or without one a simulated example. All "
        "arguments go to Snakemake: try --dry-run, --cores 4 or --profile slurm. Its account of "
        "each job goes to .snakemake/log/, and with --printshellcmds to the terminal too.",
        allow_abbrev=False,
    )
    init = commands.add_parser("init", help="show a screen's labels and draft a config for it")
    init.add_argument("screen", help="the file or folder of measurements")
    init.add_argument("--labels", help="a table that labels its cells, samples or wells")
    init.add_argument("-o", "--output", help="the config to write (default: <screen's name>.yaml)")

    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if parser.parse_known_args(words)[0].command == "run":
            return run(words[1:])
        from signrate.draft import draft_config

        options = parser.parse_args(words)
        print(draft_config(options.screen, options.output, labels=options.labels))
    except InputError as error:
        print(f"signrate: {error}", file=sys.stderr)
        return 1
    return 0


def run(arguments: Sequence[str]) -> int:
    """Run the workflow with Snakemake's `arguments`, and return the exit status."""
    collect_garbage_rarely()
    from snakemake import cli
    from snakemake.logging import logger

    from signrate.cli.hooks import Run

    words, given = command_line(arguments)
    folder = Path(given.directory or ".").absolute()
    refuse_read_only(folder)  # Snakemake keeps its notes there, even in a dry run.
    runs_jobs = not any(getattr(given, mode) for mode in _OTHER_MODES) or given.report_after_run
    # On a cluster, Snakemake's account is the only sign of progress.
    chatty = given.quiet is not None or any(getattr(given, option) for option in _CHATTY)
    terminal = _Terminal()
    if runs_jobs and _is_local(given) and not chatty:
        logger.addFilter(terminal.watch)
    # Snakemake and its executors paste this into each job's shell command without quoting it,
    # and have no setting for it. A path without spaces stays as it is.
    sys.executable = shlex.quote(sys.executable)
    if not os.access(os.environ.get("HOME", ""), os.W_OK):  # Snakemake must have a cache.
        os.environ.setdefault("XDG_CACHE_HOME", str(folder / ".snakemake" / "cache"))

    try:
        if runs_jobs and not given.nolock and folder.is_dir():
            with chdir(folder):
                refuse_if_locked()
        cli.main(words)
    except OSError as error:
        raise InputError(plain_message(error) or str(error)) from error
    except SystemExit as stop:
        if stop.code:
            # Snakemake may have had no room for its own records or the logs.
            if folder.is_dir() and shutil.disk_usage(folder).free < 2**16:
                raise InputError(f"The disk is full at {folder}. {MAKE_ROOM}") from None
            if not (Run.latest and Run.latest.explained):
                terminal.tell_errors()
            raise
    finally:
        _cancel_timers()
        if Run.latest:  # Snakemake calls no hook if it has nothing to do, or itself fails.
            with chdir(folder):
                Run.latest.end()
    return 0


def _cancel_timers() -> None:
    """Snakemake's scheduler leaves a timer running, for which Python would wait a second."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()


def collect_garbage_rarely() -> None:
    """Spare a short process the collector's passes over its libraries, a fifth of its time."""
    gc.set_threshold(1_000_000)  # More objects than importing them all makes.
    atexit.register(gc.freeze)


def command_line(arguments: Sequence[str]) -> tuple[list[str], argparse.Namespace]:
    """Return Snakemake's arguments, and what the user's own mean. Defaults yield to those."""
    from signrate.cli.config_files import ROOT, read_file

    words = ["--snakefile", str(ROOT / "workflow" / "Snakefile"), *_with_bundled_files(arguments)]
    given = _parsed(words)
    for path in given.configfile or ():
        read_file(path)  # Snakemake would report a broken file without its line.
    # One failed download or analysis leaves the others to finish.
    defaults = ["--keep-going"]
    if not given.ignore_incomplete:
        defaults.append("--rerun-incomplete")
    # On a cluster, `--cores` would cap every job at the login node's size.
    if _is_local(given) and given.cores is None and given.jobs is None:
        defaults += ["--cores", "all"]
    return [*defaults, *words], given


def _is_local(given: argparse.Namespace) -> bool:
    return given.executor in (None, "local")


def _parsed(words: list[str]) -> argparse.Namespace:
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

    from signrate.cli.config_files import ROOT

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


class _Terminal:
    """Keeps Snakemake's account of the jobs off the terminal. Its log file still gets all."""

    _MANY_STEPS = 10

    def __init__(self) -> None:
        self._errors: list[str] = []
        self._interrupted = False

    def watch(self, record: logging.LogRecord) -> bool:
        """As a filter of Snakemake's logger, reach the handlers that it sets up only later."""
        for handler in logging.getLogger(record.name).handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.addFilter(self._shows)
        return True

    def _shows(self, record: logging.LogRecord) -> bool:
        from snakemake_interface_logger_plugins.common import LogEvent

        details = vars(record)
        if details.get("event") == LogEvent.PROGRESS:
            return bool(details["total"] >= self._MANY_STEPS)
        if record.levelno >= logging.ERROR:
            self._errors.append(record.getMessage())
        self._interrupted |= str(record.msg).startswith("Terminating")
        return str(record.msg).startswith(("Nothing to be done", "Terminating"))

    def tell_errors(self) -> None:
        """Say why a run failed that left no message of its own."""
        if self._interrupted:
            raise InputError("Stopped. Run the same command again; finished steps are kept.")
        for error in dict.fromkeys(self._errors):
            print(error, file=sys.stderr)
