"""What the Snakefile does as a run starts and ends, under `signrate run` and bare Snakemake."""

import sys
from pathlib import Path
from typing import Any

from signrate.cli import locks
from signrate.cli.earlier import EarlierResults, record_of
from signrate.cli.failures import ERROR_PREFIX, cause_in, plain_message, refuse_read_only
from signrate.errors import InputError


class Run:
    """The run of Snakemake's `workflow`, which writes to `results` and `resources`."""

    latest: "Run | None" = None

    def __init__(self, workflow: Any, results: Path, resources: Path) -> None:
        Run.latest = self
        self.explained = self._ended = False
        self._workflow, self._earlier = workflow, EarlierResults(workflow, results)
        self._made = [
            *results.glob("*/*"),
            *results.glob("*/work/*"),
            *resources.glob("prepared/*"),
        ]
        locks.clear_dead_locks()
        self._earlier_locks = locks.held()

    def distrust_unrecorded(self) -> None:
        """Have Snakemake remake the outputs that it has no record of, such as copied ones.

        It would take them for up to date, whatever settings or release they came from. Snakemake
        has no hook before it plans the jobs, so the rules' input functions call this.
        """
        made, self._made = self._made, []
        if self._workflow.is_main_process:
            unrecorded = [str(path) for path in made if not record_of(self._workflow, path)]
            self._workflow.dag.forcefiles.update(unrecorded)

    def start(self) -> None:
        """Make sure that the jobs can write, and that they destroy nothing."""
        locks.claim(self._earlier_locks)
        files = [file for job in self._workflow.dag.needrun_jobs() for file in job.products()]
        try:
            for folder in {Path(file).parent for file in files}:
                refuse_read_only(folder)
            if not self._workflow.touch:
                self._earlier.move_aside()
        except (InputError, OSError) as error:
            self.end()
            sys.exit(f"{ERROR_PREFIX}{plain_message(error)}")

    def end(self) -> None:
        """Print, once, the verdicts that were asked for, and then each failure's cause."""
        dag, scheduler = self._workflow.dag, self._workflow.scheduler
        # Only a run that executes jobs has a scheduler. Others print something for a program.
        if self._ended or scheduler is None or self._workflow.dryrun:
            return
        self._ended, notes = True, self._earlier.settle()
        current = [job.output for job in set(dag.jobs) - set(dag.needrun_jobs())]
        for summary in sorted(Path(files.get("summary_txt", "")) for files in current):
            if summary.is_file():
                print(summary.read_text(encoding="utf-8"), end="", flush=True)
        for note in notes:
            print(f"\n{note}", file=sys.stderr)
        first_log: dict[str, Path] = {}
        for log in sorted(Path(job.log[0]) for job in scheduler.failed):
            first_log.setdefault(cause_in(log), log)
        for message, log in first_log.items():
            print(f"\n{ERROR_PREFIX}{message}\n  (from {log})", file=sys.stderr)
        self.explained = bool(first_log)
