"""Keep the results that a run is about to replace, which Snakemake would delete.

They wait in ``results/<name>/earlier/<date>/``. They come back if their job fails, and are deleted
only if this release wrote them, nobody edited them, and their whole folder was made anew.
"""

import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from snakemake.io import IOFile

from signrate.cli.fingerprints import RELEASE


@dataclass(frozen=True)
class _Moved:
    """A job's earlier output, where it waits, and Snakemake's record of how it was made."""

    job: Any
    folder: Path
    kept: Path
    record: Any
    replaceable: bool


class EarlierResults:
    """The files under `results` that the pending jobs of Snakemake's `workflow` would replace."""

    def __init__(self, workflow: Any, results: Path) -> None:
        self._workflow, self._results = workflow, results
        self._moved: dict[Path, _Moved] = {}
        self._date = time.strftime("%Y-%m-%d_%H%M%S")

    def move_aside(self) -> None:
        """Move them out of Snakemake's reach, before any job starts."""
        for job in self._workflow.dag.needrun_jobs():
            if self._workflow.async_run(self._workflow.persistence.incomplete(job)):
                self._workflow.persistence.cleanup(job)  # Its records are of an earlier run.
            for path in map(Path, job.output):
                if path.exists() and self._results in path.parents and path.parent.name != "work":
                    self._move(job, path)
        # What a job wrote last time and writes no longer, as for a study that was turned off.
        for job, folder in {(moved.job, moved.folder) for moved in self._moved.values()}:
            for path in [*folder.glob("*"), *folder.glob("figures/*")]:
                record = record_of(self._workflow, path)
                if record and record.log == list(job.log) and _is_unedited(path, record):
                    self._move(job, path)

    def settle(self) -> list[str]:
        """Put back or delete what was moved, once the jobs have ended, and say what is where."""
        unfinished = set(self._workflow.dag.needrun_jobs())
        # A cluster's job may outlive an interruption, and would remove its outputs as it ends.
        running = set() if self._workflow.local_exec else self._workflow.scheduler.running
        outdated = {Path(path).parent for job in unfinished for path in job.output}
        restored = set()
        for path, moved in self._moved.items():
            if moved.job in unfinished and moved.job not in running:
                self._put_back(path, moved)
                restored.add(moved.folder)
            elif moved.replaceable and moved.folder not in outdated:
                _remove(moved.kept)
        notes = [
            f"The results in {folder} that this run could not replace are from the earlier "
            "settings or input."
            for folder in sorted(restored)
        ]
        for folder in sorted({moved.folder for moved in self._moved.values()}):
            kept = folder / "earlier" / self._date
            for empty in (kept / "figures", kept, kept.parent):
                with suppress(OSError):
                    empty.rmdir()
            if kept.exists():
                notes.append(f"Earlier files, with any edits of yours, are kept in {kept}.")
        return notes

    def _move(self, job: Any, path: Path) -> None:
        name, *inner = path.relative_to(self._results).parts
        folder, record = self._results / name, record_of(self._workflow, path)
        ours = bool(record) and any(f"'{RELEASE} " in value for value in record.params or ())
        replaceable = ours and _is_unedited(path, record)
        kept = folder.joinpath("earlier", self._date, *inner)
        os.renames(path, kept)
        self._moved[path] = _Moved(job, folder, kept, record and record.model_copy(), replaceable)

    def _put_back(self, path: Path, moved: _Moved) -> None:
        # Snakemake records a failed job's settings too, and would take the file for up to date.
        persistence = self._workflow.persistence
        persistence.cleanup_metadata(IOFile(str(path)))
        _remove(path)
        os.renames(moved.kept, path)
        if moved.record:
            with suppress(OSError):  # On a full disk it stays unrecorded, and so is made again.
                persistence._write_record(str(path), moved.record)


def record_of(workflow: Any, path: Path) -> Any:
    """Return Snakemake's record of the job that wrote a file, or None."""
    return workflow.persistence.metadata(IOFile(str(path)))


def _is_unedited(path: Path, record: Any) -> bool:
    return max(own.lstat().st_mtime for own in [path, *path.glob("*")]) == record.endtime


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
