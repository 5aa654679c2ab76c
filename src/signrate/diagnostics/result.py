"""The tables and findings of a diagnosis."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from signrate.labels import joined


@dataclass(frozen=True)
class Finding:
    """A fault of some `kind`, the labels at fault, and what to do about it in plain words."""

    kind: str
    culprits: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class Check:
    """How the search for one `kind` of fault ended: what it saw, or why it could not run."""

    kind: str
    title: str
    status: Literal["passed", "flagged", "not run"]
    detail: str


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """Where calls reproduce and where they do not. `docs/diagnostics.md` has the columns.

    Attributes
    ----------
    perturbations, strata, genes
        The user's labels, then ``discoveries``, ``agreement`` and more. Where a label column has
        one of our names, ours gains an underscore: `measure` and `names` allow for that.
    replicates, training_range
        Each replicate's calls, checked in each other one (up to 20) and in all the rest. Both are
        empty with two replicates.
    findings, checks
        The faults found, and the outcome of every check.
    """

    perturbations: pd.DataFrame
    strata: pd.DataFrame
    genes: pd.DataFrame
    replicates: pd.DataFrame
    training_range: pd.DataFrame
    findings: list[Finding]
    checks: list[Check]

    def __repr__(self) -> str:
        found = ", ".join(check.kind for check in self.checks if check.status == "flagged")
        ran = sum(check.status != "not run" for check in self.checks)
        return f"Diagnostics({ran} checks ran and flagged {found or 'nothing'})"


def measure(table: pd.DataFrame, name: str) -> pd.Series:
    """Return our column `name`, even if a user's column has pushed it to another name.

    >>> measure(pd.DataFrame({"flag": ["theirs"], "flag_": ["ours"]}), "flag").tolist()
    ['ours']
    """
    return table[[column for column in table.columns if column.rstrip("_") == name][-1]]


def names(table: pd.DataFrame) -> list[str]:
    """Name each row by the user's labels, which are the columns before ``discoveries``."""
    labels = table.iloc[:, : list(table.columns).index(measure(table, "discoveries").name)]
    return joined(labels)
