"""The tables that programs for RNA-seq and proteomics write, told by their fixed headers."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.io.files import InputFile
from signrate.io.tables import column, number_columns, numbers, table_of
from signrate.labels import likeness

# STAR's columns have no header. These are the names that the GDC gives them.
_STRANDS = ("unstranded", "stranded_first", "stranded_second")


@dataclass(frozen=True)
class Program:
    """The layout of a program's table, which has a row for each gene or protein.

    Attributes
    ----------
    ids, symbols
        The columns that may identify and name a row. The first that is there is taken.
    values
        Patterns for the columns of values, best first. A group holds the sample's name.
    flags
        Columns in which a '+' marks a row that is no finding.
    missing
        What stands for a missing value, besides the usual.
    """

    name: str
    kind: str
    ids: tuple[str, ...]
    values: tuple[str, ...]
    symbols: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    missing: str | None = None

    def pattern(self, names: pd.Index) -> str | None:
        """Return the first pattern of values that some of the names fit."""
        return next((one for one in self.values if _fitting(names, one).any()), None)

    def value_columns(self, table: pd.DataFrame) -> list[str]:
        """List the columns of the best kind of value that the table has."""
        if self.values == _STRANDS:
            return [_strand(table)]
        return list(table.columns[_fitting(table.columns, self.pattern(table.columns) or "")])

    def sample_of(self, header: str) -> str:
        """Return a column's name without the words that the program puts around the sample's."""
        found = (re.fullmatch(pattern, header, re.I) for pattern in self.values)
        return next((one[1] for one in found if one and one.groups()), header)


_PROGRAMS = (
    Program("STAR", "bulk", ("gene_id",), _STRANDS),
    Program("salmon", "bulk", ("Name",), ("NumReads",)),
    Program("kallisto", "bulk", ("target_id",), ("est_counts",)),
    Program("RSEM", "bulk", ("transcript_id", "gene_id"), ("expected_count",)),
    Program(
        "DIA-NN",
        "profiles",
        ids=("Precursor.Id", "Protein.Group", "Genes"),
        values=(r".+\.(?:raw|d|mzML|wiff|dia)",),
        symbols=("Genes",),
    ),
    Program(
        "MaxQuant",
        "profiles",
        ids=("Protein IDs", "Majority protein IDs"),
        values=("LFQ.intensity.(.+)", "Reporter.intensity.corrected.(.+)", "Intensity.(.+)"),
        symbols=("Gene names",),
        flags=("Reverse", "Potential contaminant", "Contaminant", "Only identified by site"),
    ),
    Program(
        "FragPipe",
        "profiles",
        ids=("Protein ID",),
        values=(
            "(.+)(?<!Unique)(?<!Total).MaxLFQ.Intensity",
            "(.+)(?<!Unique)(?<!Total).Intensity",
        ),
        symbols=("Gene",),
    ),
    Program(
        "Spectronaut",
        "profiles",
        ids=("PG.ProteinGroups", "PG.ProteinAccessions"),
        values=(r"(?:\[\d+\] )?(.+)\.PG\.Quantity",),
        symbols=("PG.Genes",),
        missing="Filtered",
    ),
)
# Reports with a row for each run and precursor, and the table to give in their place.
_LONG_REPORTS = {
    ("Run", "Precursor.Id"): "DIA-NN's main report. Give report.pg_matrix.tsv",
    ("R.FileName", "PG.ProteinGroups"): "a long report of Spectronaut. Export a pivot report",
}


def program_of(table: pd.DataFrame) -> Program | None:
    """Say which program wrote a table, by its ids and values, if it is a known one."""
    leading = table.iloc[:0, :100]  # Ids come early, and a table may have 20,000 columns.
    for marks, advice in _LONG_REPORTS.items():
        if len(present(leading, marks)) == len(marks):
            raise InputError(
                f"{table.attrs['file']} is {advice}, with a row for each protein and a column for "
                "each run."
            )
    known = (one for one in _PROGRAMS if present(leading, one.ids))
    return next((one for one in known if one.pattern(table.columns)), None)


def present(table: pd.DataFrame, names: tuple[str, ...]) -> list[str]:
    """Return the table's spelling of those names that it has. R writes points for spaces."""
    known = {_spelt(name): name for name in table.columns}
    return [known[_spelt(name)] for name in names if _spelt(name) in known]


def _fitting(names: pd.Index, pattern: str) -> np.ndarray:
    return np.array([bool(re.fullmatch(pattern, name, re.IGNORECASE)) for name in names], bool)


def _spelt(name: str) -> str:
    return likeness(name.replace(".", " "))


def with_header(table: pd.DataFrame, file: InputFile) -> pd.DataFrame:
    """Name the columns of STAR and HTSeq, whose first row has been taken for a header."""
    if table.columns[0] == "N_unmapped" and table.shape[1] == 4:
        return table.set_axis(["gene_id", *_STRANDS], axis=1)
    is_headless = file.path and table.shape[1] <= 3 and table.columns[-1].isdecimal()
    if is_headless and number_columns(table).sum() == 1:
        table = table_of(file, [], has_header=False)
        return table.set_axis([*["", "symbol"][: table.shape[1] - 1], str(file.path)], axis=1)
    return table


def _strand(table: pd.DataFrame) -> str:
    """A stranded library has nearly all of its genes' reads on one strand, and others half."""
    is_gene = ~table.iloc[:, 0].astype(str).str.startswith("N_").to_numpy(bool)
    first, second = (np.nansum(numbers(column(table, name))[is_gene]) for name in _STRANDS[1:])
    share = first / max(first + second, 1)
    if 0.35 < share < 0.65:
        return _STRANDS[0]
    if not 0.2 <= share <= 0.8:
        return _STRANDS[1] if share > 0.5 else _STRANDS[2]
    raise InputError(
        f"{table.attrs['file']}: {share:.0%} of the reads are on the first strand, so it is not "
        f"clear which of STAR's columns fits the library. Add `measurements: {_STRANDS[0]}`, or "
        f"one of {listing(_STRANDS[1:])}."
    )
