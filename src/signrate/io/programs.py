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
    marks
        Columns that together show that the program wrote the table.
    ids, symbols
        The columns that may identify and name a row. The first that is there is taken.
    values
        Patterns for the columns of values, best first. A group holds the sample's name. If none
        fits, the columns are chosen as in any other table.
    flags
        Columns in which a '+' marks a row that is no finding.
    missing
        What stands for a missing value, besides the usual.
    """

    name: str
    kind: str
    marks: tuple[str, ...]
    ids: tuple[str, ...]
    values: tuple[str, ...]
    symbols: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    missing: str | None = None

    def value_columns(self, table: pd.DataFrame) -> np.ndarray:
        """Mark the columns of the best kind of value that the table has."""
        if self is _STAR:
            return np.asarray(table.columns == _strand(table))
        fitting = np.zeros(table.shape[1], bool)
        for pattern in self.values:
            fitting = np.array([bool(re.fullmatch(pattern, name, re.I)) for name in table], bool)
            if fitting.any():
                break
        return fitting

    def sample_of(self, header: str) -> str:
        """Return a column's name without the words that the program puts around the sample's."""
        found = (re.fullmatch(pattern, header, re.I) for pattern in self.values)
        return next((one[1] for one in found if one and one.groups()), header)


_STAR = Program("STAR", "bulk", _STRANDS, ("gene_id",), ())
_PROGRAMS = (
    _STAR,
    Program("featureCounts", "bulk", ("Geneid", "Strand", "Length"), ("Geneid",), ()),
    Program("salmon", "bulk", ("EffectiveLength", "NumReads"), ("Name",), ("NumReads",)),
    Program("kallisto", "bulk", ("eff_length", "est_counts"), ("target_id",), ("est_counts",)),
    Program(
        "RSEM",
        "bulk",
        marks=("effective_length", "expected_count"),
        ids=("transcript_id", "gene_id"),
        values=("expected.count",),
    ),
    Program(
        "DIA-NN",
        "profiles",
        marks=("Protein.Group", "Genes"),
        ids=("Precursor.Id", "Protein.Group"),
        values=(
            r"(?!(?:protein|first\.protein|precursor|n)\.|genes$|proteotypic$|\w+\.sequence$)(.+)",
        ),
        symbols=("Genes",),
    ),
    Program(
        "MaxQuant",
        "profiles",
        marks=("Protein IDs",),
        ids=("Protein IDs",),
        values=("LFQ.intensity.(.+)", "Reporter.intensity.corrected.(.+)", "Intensity.(.+)"),
        symbols=("Gene names",),
        flags=("Reverse", "Potential contaminant", "Contaminant", "Only identified by site"),
    ),
    Program(
        "FragPipe",
        "profiles",
        marks=("Protein ID", "Protein Probability"),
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
        marks=("PG.ProteinGroups",),
        ids=("PG.ProteinGroups",),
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
    """Say which program wrote a table, if it is a known one."""
    for marks, advice in _LONG_REPORTS.items():
        if len(present(table, marks)) == len(marks):
            raise InputError(
                f"{table.attrs['file']} is {advice}, with a row for each protein and a column for "
                "each run."
            )
    return next(
        (one for one in _PROGRAMS if len(present(table, one.marks)) == len(one.marks)), None
    )


def present(table: pd.DataFrame, names: tuple[str, ...]) -> list[str]:
    """Return the table's spelling of those names that it has. R writes points for spaces."""
    known = {_spelt(name): name for name in table.columns[:1000]}
    return [known[_spelt(name)] for name in names if _spelt(name) in known]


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
