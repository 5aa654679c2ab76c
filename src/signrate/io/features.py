"""Tell genes from a matrix's other features, and settle what the genes are called."""

from dataclasses import replace

import numpy as np
import pandas as pd

from signrate.errors import listing
from signrate.guesses import SYMBOL_COLUMNS
from signrate.io.screen import Screen
from signrate.io.tables import column
from signrate.labels import as_labels, likeness

TARGETS = "target_gene_name"
_TYPE_COLUMNS = ("feature types", "feature type", "modality", "assay")
_EXPRESSION = ("gene expression", "gex", "rna")
GUIDE_TYPES = ("crispr guide capture", "crispr", "gdo", "guide", "grna", "sgrna")


def is_gene(var: pd.DataFrame) -> np.ndarray:
    """Say which features are not marked as guides, antibodies, peaks or the like.

    In a matrix with no genes, such as one of antibodies, only guides are left out.
    """
    for name, values in var.items():
        if likeness(name) in _TYPE_COLUMNS:
            labels = as_labels(values, sort=False)
            types = pd.Index([*map(likeness, labels.categories), ""])[labels.codes]
            if types.isin(_EXPRESSION).any():
                return types.isin([*_EXPRESSION, ""])
    guides = is_guide(var)
    return ~guides | guides.all()


def is_guide(var: pd.DataFrame) -> np.ndarray:
    """Say which features are marked as guides, by their type or else by having a target."""
    for name, values in var.items():
        if likeness(name) in _TYPE_COLUMNS:
            labels = as_labels(values, sort=False)
            if types := [one for one in labels.categories if likeness(one) in GUIDE_TYPES]:
                return labels.isin(types)
    if TARGETS in var:
        return as_labels(var[TARGETS], sort=False).notna()
    return np.zeros(len(var), bool)


def with_only_genes(screen: Screen) -> Screen:
    """Leave other features out of tests and totals, and put gene symbols in ``var["symbol"]``."""
    kept = is_gene(screen.var)
    var = screen.var.drop(columns=[] if kept.all() else [TARGETS], errors="ignore")
    names = {likeness(name): name for name in var}
    symbols = [names[name] for name in SYMBOL_COLUMNS if name in names]
    if symbols and "symbol" not in var:
        var["symbol"] = var[symbols[0]]
    return replace(screen, var=var).with_genes(kept)


def with_genes_named(screen: Screen, annotation: str) -> Screen:
    """Identify genes by an annotation, so that they meet those of another technology."""
    var = screen.var.copy(deep=False)
    var.attrs = {"file": f"{screen.name}, among the gene annotations"}
    names = pd.Series(np.asarray(as_labels(column(var, annotation), sort=False), dtype=object))
    unclear = (names.isna() | names.duplicated(keep=False)).to_numpy()
    notes = list(screen.notes)
    if unclear.any():
        notes.append(
            f"In {screen.name}, genes whose {annotation!r} is empty or shared keep their ids: "
            f"{listing(var.index[unclear], 3)}."
        )
    ids = pd.Index(np.where(unclear, var.index, names), dtype=object)
    return replace(screen, var=screen.var.set_axis(ids), notes=notes)
