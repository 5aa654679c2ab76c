"""Values for a rule's `params`, which change when Snakemake should run it again.

Snakemake itself goes by dates, and knows nothing of the library that a script imports.
"""

import hashlib
import importlib.util
from functools import cache
from pathlib import Path

from signrate import __version__

RELEASE = f"signrate {__version__}"
# Every start of a run reads the inputs of an analysis, if together they are no larger than this.
HASHED_BYTES = 100_000_000
# These only read scores, so that a change to them calls for no new ones.
AFTER_SCORING = (
    "diagnostics",
    "studies",
    "conclusions",
    "analysis",
    "plots",
    "present",
    "draft",
    "cli",
)


@cache
def of_inputs(*names: str) -> list[str]:
    """Describe files by their content or, if they are large, by every sign of a change."""
    statuses = [Path(name).stat() for name in names]
    if sum(status.st_size for status in statuses) <= HASHED_BYTES:
        return [_digest(Path(name)) for name in names]
    # The second time is the file system's own, which `mv`, `cp -p` and `touch` cannot set back.
    return [f"{own.st_size} {own.st_mtime_ns} {own.st_ctime_ns} {own.st_ino}" for own in statuses]


@cache
def of_code(*packages: str, without: tuple[str, ...] = ()) -> str:
    """Name the release, and digest the files of these packages, but for some of their folders."""
    digest = hashlib.sha256()
    for package in packages:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for path in sorted(folder.rglob("*.*")):
            parts = path.relative_to(folder).parts
            litter = any(part.startswith((".", "__pycache__", "_bundle")) for part in parts)
            if path.is_file() and not litter and parts[0] not in without:
                digest.update(path.read_bytes())
    return f"{RELEASE} {digest.hexdigest()[:12]}"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
