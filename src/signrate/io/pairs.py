"""Read the table of targets and genes that limits the tests of a screen at high MOI."""

from pathlib import Path

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.guesses import GENE_COLUMNS, columns_named
from signrate.io.gmt import gene_keys
from signrate.io.tables import read_table
from signrate.labels import as_labels, likeness

_GENE_COLUMNS = ("response id", "response", *GENE_COLUMNS, "ensg", "ensembl id", "ensembl gene id")
_TARGET_COLUMNS = ("grna group", "element", "element id", "enhancer", "perturbation")


def match_pairs(
    path: str, targets: pd.Index, genes: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Return each listed pair's `target` by name and `gene` by number, and what was not found.

    A gene may be listed by the index of `genes`, or by any of its columns of ids and symbols.
    """
    table = read_table(Path(path).expanduser())
    spelt = {likeness(name): name for name in table}
    of_genes = [spelt[name] for name in _GENE_COLUMNS if name in spelt]
    of_targets = [spelt[name] for name in _TARGET_COLUMNS if name in spelt]
    of_targets += columns_named(table, "target")
    if not of_genes or not of_targets:
        raise InputError(
            f"{path} needs the columns 'target' and 'gene', but has {listing(table.columns)}."
        )
    target_column = max(of_targets, key=lambda name: as_labels(table[name]).isin(targets).sum())
    table = table.dropna(subset=[target_column, of_genes[0]])
    listed_targets, listed_genes = (as_labels(table[name]) for name in (target_column, of_genes[0]))
    spellings = [genes.index, *(genes[name] for name in columns_named(genes, "gene name"))]
    known = pd.concat(
        pd.DataFrame({"key": gene_keys(names), "gene": np.arange(len(genes))})
        for names in spellings
    )
    keys = gene_keys(listed_genes.categories)[listed_genes.codes]
    has_target, has_gene = listed_targets.isin(targets), keys.isin(known["key"])
    if not (has_target & has_gene).any():
        raise InputError(
            f"No pair of {path} is in the screen. It lists targets like "
            f"{listing(listed_targets.categories, 2)} and genes like "
            f"{listing(listed_genes.categories, 2)}; the screen has {listing(targets, 2)} and "
            f"{listing(genes.index, 2)}."
        )
    absent = {"targets": listed_targets[~has_target], "genes": listed_genes[~has_gene]}
    warnings = [
        f"{len(names):,} of the {len(table):,} pairs were not tested, as the screen lacks their "
        f"{noun}: {listing(names.unique(), 3)}."
        for noun, names in absent.items()
        if len(names)
    ]
    pairs = pd.DataFrame({"target": np.asarray(listed_targets), "key": keys})[has_target]
    return pairs.merge(known)[["target", "gene"]].drop_duplicates(), warnings
