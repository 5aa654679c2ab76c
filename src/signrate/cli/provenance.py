"""Record what each result was made from, and which files are signrate's to replace.

Snakemake goes by file times, and by notes in `.snakemake/` that do not travel with the results.
So every step leaves a record in `provenance/` beside its files. It holds a digest of the step's
settings and of the code, and the versions of the files that the step read and wrote.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

from signrate.cli.config_files import ROOT
from signrate.errors import InputError

FOLDER = "provenance"
# A larger file is not read a second time to hash it. Any sign of a change then counts as one.
HASHED_BYTES = 100_000_000
# What release 0.1, which kept no records, wrote into an analysis's folder.
_FIRST_RELEASE = (
    *("report.html", "summary.txt", "scores.h5ad", "curve.tsv", "curve.png", "hits.tsv"),
    *("diagnostics.png", "perturbations.tsv", "strata.tsv", "genes.tsv", "replicates.tsv"),
    *("training_range.tsv", "skipped.tsv", "calibration.png", "activity.tsv"),
    *("control_units.tsv", "control_curve.tsv", "orderings.tsv", "orderings.png", "entropy.png"),
    *("coverage.tsv", "coverage_bands.tsv", "coverage.png", "work/*.pickle", "work/tiles/*.pickle"),
)
_SINCE_FIRST_RELEASE = ".hits.tsv"


@dataclass(frozen=True)
class Version:
    """What a file held at one moment."""

    size: int
    # The second time is the file system's own, which `mv`, `cp -p` and `touch` cannot set back.
    times: list[int]
    sha256: str | None

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        digest = _digest(path) if path.is_file() and status.st_size <= HASHED_BYTES else None
        return cls(status.st_size, [status.st_mtime_ns, status.st_ctime_ns], digest)

    def fits(self, path: Path, *, if_unsure: bool) -> bool:
        """Say whether the file holds this version. Of a large, touched file one cannot be sure."""
        status = path.stat()
        if status.st_size != self.size:
            return False
        if [status.st_mtime_ns, status.st_ctime_ns] == self.times:
            return True
        return if_unsure if self.sha256 is None else _digest(path) == self.sha256


@dataclass(frozen=True)
class Record:
    """One finished step. `outputs` are named from its `folder`, and `inputs` from the run's."""

    folder: str
    key: str
    inputs: dict[str, Version]
    outputs: dict[str, Version]
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return the record in a file, unless that is missing or was cut short."""
        try:
            found = json.loads(path.read_bytes())
            for side in ("inputs", "outputs"):
                found[side] = {name: Version(**one) for name, one in found[side].items()}
            return cls(**found)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def vouches_for(self, folder: Path, name: str) -> bool:
        """Say whether a file is there as this step wrote it."""
        path = folder / name
        if name not in self.outputs or not path.is_file():
            return False
        # An empty file is what a crash leaves, and nothing is lost with it.
        return not path.stat().st_size or self.outputs[name].fits(path, if_unsure=True)


def record_path(first_output: str | Path) -> Path:
    """Locate the record of the step whose first output is given."""
    return Path(first_output).parent / FOLDER / f"{Path(first_output).name}.json"


@cache
def fingerprint() -> str:
    """Hash the library and the rules' scripts, so that any change to them reruns the steps."""
    digest = hashlib.sha256()
    for folder in (Path(__file__).parent, ROOT / "scripts"):
        for path in sorted(folder.rglob("*.*")):
            names = path.relative_to(folder).parts
            if path.is_file() and not any(name.startswith((".", "__pycache__")) for name in names):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class Step:
    """A job, known by its rule, the outputs that it declares in one folder, and its settings."""

    def __init__(self, rule: str, outputs: Sequence[str], params: Mapping[str, Any]) -> None:
        self.folder = Path(outputs[0]).parent
        self.names = [Path(output).name for output in outputs]
        self.path = record_path(outputs[0])
        described = [fingerprint(), rule, str(self.folder), self.names, params]
        self.key = hashlib.sha256(json.dumps(described).encode()).hexdigest()

    def why_outdated(self) -> str | None:
        """Say why the step's files do not answer to today's inputs and settings, if so."""
        record = Record.read(self.path)
        if record is None:
            made = any((self.folder / name).exists() for name in self.names)
            return "It has no record." if made else None
        if record.key != self.key:
            return "Its settings, or signrate itself, changed."
        for name, version in record.inputs.items():
            # Downloads and intermediate files may be deleted to make room.
            if Path(name).exists() and not version.fits(Path(name), if_unsure=False):
                return f"{name} changed."
        for name, version in record.outputs.items():
            path = self.folder / name
            # Snakemake remakes a step's only file when another step needs it.
            lost = path.stat().st_size != version.size if path.exists() else len(record.outputs) > 1
            if lost:
                return f"{path} is missing or incomplete."
        return None

    def refuse_foreign(self, names: Iterable[str] | None = None) -> None:
        """Stop if the step would replace a file that signrate did not write."""
        records = self._records().values()
        foreign = [
            str(self.folder / name)
            for name in (self.names if names is None else names)
            if ((self.folder / name).exists() or (self.folder / name).is_symlink())
            and not any(record.vouches_for(self.folder, name) for record in records)
        ]
        if foreign:
            raise InputError(
                "This run would replace what signrate did not write, or what was edited since: "
                f"{', '.join(foreign)}. Move, rename or delete that, and run again."
            )

    def discard(self, results: Path, *, whole_folder: bool = False) -> None:
        """Delete the step's earlier files, and whatever under `results` was made from them."""
        pending = {
            path: record
            for path, record in self._records().items()
            if whole_folder or not record.key or record.outputs.keys() & set(self.names)
        }
        others = _records_in([*results.glob("*/"), *results.glob("*/work")]) if pending else {}
        while pending:
            path, record = pending.popitem()
            folder = path.parents[1]
            for name in record.outputs:
                if record.vouches_for(folder, name):
                    (folder / name).unlink(missing_ok=True)
            for inner in {(folder / name).parent for name in record.outputs} - {folder}:
                with suppress(OSError):  # It holds other files.
                    inner.rmdir()
            path.unlink(missing_ok=True)
            gone = {str(folder / name) for name in record.outputs}
            for place, other in list(others.items()):
                # A folder that was copied to keep it still names the original's files.
                if other.inputs.keys() & gone and other.folder == str(place.parents[1]):
                    pending[place] = others.pop(place)

    @contextmanager
    def writing(self, inputs: Iterable[str], facts: dict[str, Any]) -> Iterator[Path]:
        """Give a folder to write to. Its files take their places, on record, once all are whole."""
        read = {name: Version.of(Path(name)) for name in inputs if Path(name).exists()}
        unfinished = self.path.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        try:
            yield unfinished
            files = sorted(path for path in unfinished.rglob("*") if path.is_file())
            written = {str(path.relative_to(unfinished)): Version.of(path) for path in files}
            self.refuse_foreign(written)
            record = Record(str(self.folder), self.key, read, written, facts)
            self.path.write_text(json.dumps(asdict(record), indent=1), encoding="utf-8")
            for name in written:
                (self.folder / name).parent.mkdir(exist_ok=True)
                (unfinished / name).replace(self.folder / name)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)

    def _records(self) -> dict[Path, Record]:
        """Return the folder's records, with a keyless one for what the first release left."""
        records = _records_in([self.folder])
        of_analysis = self.names[0] in ("scores.h5ad", "curve.tsv", "report.html")
        if of_analysis and self.folder.name != "comparisons":
            ours = not records and _is_first_release(self.folder)
            patterns = list(_FIRST_RELEASE)
        else:
            # A figure's or a comparison's whole set of names is no coincidence.
            patterns = [name for name in self.names if not name.endswith(_SINCE_FIRST_RELEASE)]
            whole = all((self.folder / name).is_file() for name in patterns)
            ours = whole and self.path not in records
        if ours:
            files = [path for pattern in patterns for path in self.folder.glob(pattern)]
            versions = {str(path.relative_to(self.folder)): Version.of(path) for path in files}
            records[self.path] = Record(str(self.folder), "", {}, versions)
        return records


def _records_in(folders: Iterable[Path]) -> dict[Path, Record]:
    paths = [path for folder in folders for path in folder.glob(f"{FOLDER}/*.json")]
    return {path: record for path in paths if (record := Record.read(path))}


def _is_first_release(folder: Path) -> bool:
    page = folder / "report.html"
    if page.is_file() and b": signrate report</title>" in page.read_bytes():
        return True
    return any((folder / name).is_file() for name in ("training_range.tsv", "work/plan.pickle"))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
