"""Read gene sets from a GMT file, and find their members among a screen's genes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.errors import InputError, listing
from signrate.guesses import columns_named
from signrate.io import table_files
from signrate.labels import distinct_names, text_of

LEAST_GENES = 3


@dataclass(frozen=True, eq=False, repr=False)
class GeneSets:
    """The sets that a screen can test: `members[gene, set]` is 1 where a gene belongs.

    `listed` counts all the file's sets, with those that have too few measured genes.
    """

    names: pd.Index
    members: sparse.csc_array
    listed: int


def read_gmt(path: Path) -> list[tuple[str, list[str]]]:
    """Return each line's name and genes. Between the two stands a description, which is unused."""
    with table_files.explained(path), table_files.open_text(path) as file:
        lines = [[cell.strip(' "\r\n') for cell in line.split("\t")] for line in file]
    sets = [(line[0], list(filter(None, line[2:]))) for line in lines if any(line)]
    if not any(genes for _, genes in sets):
        raise InputError(
            f"{path} holds no gene sets. Each line of a GMT file has a set's name, a description "
            "and then its genes, all separated by tabs."
        )
    return sets


def match_sets(path: str, genes: pd.DataFrame) -> GeneSets:
    """Match a file's sets to `genes`: by its index, or the column of ids that fits best."""
    sets = read_gmt(Path(path).expanduser())
    listed = [gene for _, own in sets for gene in own]
    codes, spellings = pd.factorize(np.array(listed, object))
    wanted = gene_keys(spellings)
    columns = [genes.index, *(genes[name] for name in columns_named(genes, "gene name"))]
    measured = max(map(gene_keys, columns), key=lambda keys: wanted.isin(keys).sum())
    entries = pd.DataFrame(
        {"key": wanted[codes], "set": np.repeat(range(len(sets)), [len(own) for _, own in sets])}
    ).drop_duplicates()
    entries = entries.merge(pd.DataFrame({"key": measured, "gene": range(len(genes))}))
    members = sparse.csc_array(
        (np.ones(len(entries), np.float32), (entries["gene"], entries["set"])),
        (len(genes), len(sets)),
    )
    kept = np.flatnonzero(members.sum(axis=0) >= LEAST_GENES)
    if not len(kept):
        raise InputError(
            f"No set of {path} has {LEAST_GENES} of the screen's genes. The sets list names like "
            f"{listing(spellings[:3])}, and the screen has {listing(genes.index[:3])}. Use sets "
            "of the same species and kind of name."
        )
    return GeneSets(distinct_names(name for name, _ in sets)[kept], members[:, kept], len(sets))


def gene_keys(names: Iterable[object]) -> pd.Index:
    """Spell names without their letter case, and Ensembl's without their version.

    >>> gene_keys(["Stat1", "ENSG00000115415.20", 6772]).tolist()
    ['STAT1', 'ENSG00000115415', '6772']
    """
    spelt = pd.Index([text_of(name).upper() for name in names], dtype="str")
    return spelt.str.replace(r"^(ENS[A-Z]+\d+)\.\d+$", r"\1", regex=True)
