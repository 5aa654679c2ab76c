"""Find the workflow's files, and fingerprint the library's code."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# A wheel carries `workflow/`, `scripts/`, `config/` and `envs/` inside the package.
ROOT = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parents[1]


@cache
def fingerprint(*parts: str) -> str:
    """Hash the named subpackages or modules. As a parameter, this reruns a rule on changes."""
    digest = hashlib.sha256()
    for part in parts:
        for path in sorted([*_PACKAGE.glob(f"{part}/*.*"), *_PACKAGE.glob(f"{part}.py")]):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
