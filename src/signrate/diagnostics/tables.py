"""Calls and their agreement, by perturbation, stratum, gene and pair of replicates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from signrate.diagnostics.evidence import Evidence, tally
from signrate.labels import unused_name
from signrate.stats.curve import ratio

Flags = Mapping[str, Sequence[int] | np.ndarray]


def by_perturbation(evidence: Evidence, depth_ratio: np.ndarray, flags: Flags) -> pd.DataFrame:
    """Tabulate the analysis's calls by perturbation."""
    labels = evidence.scores.perturbations
    return _beside(
        labels,
        **_totals(evidence, evidence.calls.rows, len(labels)),
        depth_ratio=depth_ratio,
        flag=_flag_column(flags, len(labels)),
    )


def by_gene(evidence: Evidence) -> pd.DataFrame:
    """Tabulate the analysis's calls by gene."""
    labels = pd.DataFrame({"gene": evidence.scores.genes.index})
    return _beside(labels, **_totals(evidence, evidence.calls.genes, len(labels)))


def by_stratum(evidence: Evidence, depth_ratio: np.ndarray, flags: Flags) -> pd.DataFrame:
    """Tabulate how often each stratum confirms the calls of the other replicates."""
    labels, places = evidence.scores.strata, evidence.scores.places
    claims, confirmed = (
        np.bincount(places["stratum"], places[name], len(labels))
        for name in ("claims", "confirmed")
    )
    perturbations = np.bincount(places["stratum"], minlength=len(labels))
    own = (part.sum(axis=1)[places["replicate"], places["perturbation"]] for part in evidence.pairs)
    made, recurring = (np.bincount(places["stratum"], part, len(labels)) for part in own)
    table = _beside(
        labels,
        discoveries=claims.astype(int),
        agreement=ratio(confirmed, claims),
        own_agreement=ratio(recurring, made),
        perturbations=perturbations,
        depth_ratio=depth_ratio,
        flag=_flag_column(flags, len(labels)),
    )
    return table[perturbations > 0].reset_index(drop=True)


def by_pair(evidence: Evidence) -> pd.DataFrame:
    """Tabulate the ordered pairs of replicates that were compared, if there are more than two."""
    names = np.array(evidence.scores.replicates, dtype=object)
    train, place = np.nonzero(np.full(evidence.partners.shape, len(names) > 2))
    measured, confirmed = (part.sum(axis=2, dtype=float)[train, place] for part in evidence.pairs)
    discoveries = evidence.counts.sum(axis=1)[train]
    return pd.DataFrame(
        {
            "train": names[train],
            "validate": names[evidence.partners[train, place]],
            "discoveries": discoveries,
            "agreement": ratio(confirmed, measured),
            "missing": discoveries - measured.astype(int),
        }
    )


def training_range(evidence: Evidence) -> pd.DataFrame:
    """Tabulate each replicate's calls against the rest combined, if there are more than two."""
    rows = []
    for number, agreement in enumerate(evidence.comparison.with_rest):
        found, known = evidence.strong[number], ~np.isnan(agreement)
        mean, error = _mean_and_error(agreement[known], found.rows[known], found.genes[known])
        rows.append((evidence.scores.replicates[number], len(known), mean, np.sum(~known), error))
    table = pd.DataFrame(
        rows, columns=["train", "discoveries", "agreement", "missing", "standard_error"]
    )
    return table if len(rows) > 2 else table.iloc[:0]


def _mean_and_error(
    agreement: np.ndarray, rows: np.ndarray, genes: np.ndarray
) -> tuple[float, float]:
    """Give the largest standard error: of entries alone, or clustered by row or by gene."""
    if not len(agreement):
        return np.nan, np.nan
    residuals = agreement - agreement.mean(dtype=float)
    clusters = (residuals, np.bincount(rows, residuals), np.bincount(genes, residuals))
    error = max(np.linalg.norm(sums) for sums in clusters) / len(agreement)
    return agreement.mean(dtype=float), error


def _totals(evidence: Evidence, groups: np.ndarray, size: int) -> dict[str, np.ndarray]:
    discoveries = np.bincount(groups, minlength=size)
    found = tally(groups, evidence.agreement, size)
    return {
        "discoveries": discoveries,
        "agreement": found.agreement,
        "missing": discoveries - found.measured,
        "up": np.bincount(groups[evidence.calls.scores > 0], minlength=size),
    }


def _flag_column(flags: Flags, size: int) -> list[str]:
    kinds = np.full(size, "", dtype=object)
    for kind, rows in flags.items():
        kinds[np.asarray(rows, int)] += f" {kind}"
    return [text.strip() for text in kinds]


def _beside(labels: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    ours = {unused_name(name, labels.columns): values for name, values in columns.items()}
    return pd.concat([labels, pd.DataFrame(ours, labels.index)], axis=1)
