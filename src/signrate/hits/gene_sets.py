"""Which gene sets does each perturbation move?

A set's score is the sum of its genes' scores, in every replicate and every decoy. It goes through
the hit caller as a gene's does, so genes that vary together cannot make a set stand out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.hits.caller import call_hits
from signrate.hits.evidence import evidence_of
from signrate.hits.scales import gene_noise
from signrate.io.gmt import LEAST_GENES, GeneSets
from signrate.stats.curve import ratio
from signrate.store.evidence import Evidence
from signrate.store.hits import Hits, Layer, p_values
from signrate.store.scores import Scores

_MOST_ROWS, _ALWAYS_LISTED = 100_000, 0.2  # Beyond so many rows, only those up to this q-value.
_MOST_LEADING, _LEADING_SCORE = 10, 1.96
_VALUES_PER_STEP = 1 << 22
_LARGEST = 1e6


@dataclass(frozen=True)
class _Members:
    """What is known of single genes: matrices with a column for each of `names`."""

    names: np.ndarray
    statistic: Layer
    effects: Sequence[Layer]
    error: Layer | None


def with_gene_sets(
    scores: Scores,
    sets: GeneSets | None,
    threads: int | None = None,
    test_targets: Callable[[sparse.sparray], Hits] | None = None,
) -> Scores:
    """Add the table `gene_sets` to tested scores, if there are any sets.

    In guide counts the sets are of targets, and `test_targets` tests them in each condition.
    """
    if sets is None:
        return scores
    if scores.hits is None:
        warning = "No gene set was tested, since this analysis gives no q-values."
        return replace(scores, warnings=[*scores.warnings, warning])
    layers = scores.evidence if scores.stored_effects is None else scores.stored_effects
    effects, statistic = [layers[number] for number in scores.used], scores.hits.statistic
    if test_targets is not None:
        hits = test_targets(sets.members)
        targets = _Members(np.array(scores.names), statistic.T, [own[:].T for own in effects], None)
        table = _tabulate(hits.statistic.T, hits.q_value.T, scores.genes.index, sets, targets)
    else:
        hits = call_hits(_summed(evidence_of(scores), sets.members, threads), threads)
        genes = _Members(scores.genes.index.to_numpy(), statistic, effects, scores.error)
        table = _tabulate(hits.statistic, hits.q_value, scores.names, sets, genes)
    facts = {"gene_sets": len(sets.names), "gene_sets_listed": sets.listed}
    notes = list(scores.notes)
    if small := sets.listed - len(sets.names):
        notes.append(
            f"{small:,} of {sets.listed:,} gene sets have under {LEAST_GENES} measured genes, and "
            "are left out."
        )
    return replace(
        scores,
        assay=replace(scores.assay, facts=scores.assay.facts | facts),
        notes=notes,
        tables=scores.tables | {"gene_sets": table},
    )


def _summed(evidence: Evidence, members: sparse.csc_array, threads: int | None) -> Evidence:
    """Add up each set's genes, each in units of its own noise, in every row of the evidence."""
    spread = gene_noise(evidence, threads).spread

    def summed(layer: Layer) -> np.ndarray:
        step, parts = max(_VALUES_PER_STEP // layer.shape[1], 1), []
        for start in range(0, max(len(layer), 1), step):
            values = (layer[start : start + step] / spread).clip(-_LARGEST, _LARGEST)
            known = ~np.isnan(values)
            parts.append(ratio(np.where(known, values, 0) @ members, np.sqrt(known @ members)))
        return np.concatenate(parts, dtype=np.float32)

    degrees = np.broadcast_to(evidence.residual_degrees, len(spread))
    return Evidence(
        [summed(unit) for unit in evidence.units],
        np.array([summed(unit) for unit in evidence.decoys]),
        residuals=None if evidence.residuals is None else summed(evidence.residuals),
        residual_degrees=degrees @ members / members.sum(axis=0),
        exposure=evidence.exposure,
    )


def _tabulate(
    statistic: np.ndarray,
    q_value: np.ndarray,
    names: Sequence[str] | pd.Index,
    sets: GeneSets,
    members: _Members,
) -> pd.DataFrame:
    """List the tested pairs of a perturbation and a set, the most convincing first."""
    rows, columns = np.nonzero(~np.isnan(statistic))
    statistic, q_value = statistic[rows, columns], q_value[rows, columns]
    order = np.lexsort([-np.abs(statistic), q_value])
    order = order[: max(_MOST_ROWS, np.count_nonzero(q_value <= _ALWAYS_LISTED))]
    rows, columns, statistic = rows[order], columns[order], statistic[order]

    effect, leading = np.zeros(len(rows), np.float32), np.full(len(rows), "", object)
    for row, own in pd.Series(rows).groupby(rows).indices.items():
        chosen = sets.members[:, columns[own]].T
        effect[own] = _mean_effect(members, row, chosen)
        leading[own] = _leading(members, row, chosen, np.sign(statistic[own]))
    return pd.DataFrame(
        {
            "perturbation": pd.Categorical(names)[rows],
            "gene_set": pd.Categorical.from_codes(columns, sets.names),
            "sign": np.sign(np.where(statistic == 0, effect, statistic)).astype(np.int8),
            "effect": effect,
            "q_value": q_value[order],
            "p_value": p_values(statistic),
            "genes": np.diff(sets.members.indptr)[columns],
            "leading_genes": pd.array([genes or None for genes in leading], "str"),
        }
    )


def _mean_effect(members: _Members, row: int, chosen: sparse.csr_array) -> np.ndarray:
    """Average the effects of each set's genes, weighing them as the sum of their scores does."""
    effects = np.array([layer[row] for layer in members.effects])
    known = np.isfinite(effects)
    weights = known.astype(float)
    if members.error is not None:
        weights = ratio(weights, members.error[row], 0.0)
    totals = (weights * np.where(known, effects, 0)).sum(axis=0)
    return ratio(chosen @ totals, chosen @ weights.sum(axis=0), 0.0)


def _leading(members: _Members, row: int, chosen: sparse.csr_array, signs: np.ndarray) -> list[str]:
    """Name the genes of each set that move its way most clearly."""
    sets = np.repeat(np.arange(len(signs)), np.diff(chosen.indptr))
    support = members.statistic[row][chosen.indices] * signs[sets]
    clear = support >= _LEADING_SCORE
    sets, genes = sets[clear], chosen.indices[clear]
    names = members.names[genes[np.lexsort([-support[clear], sets])]].tolist()
    bounds = np.searchsorted(sets, np.arange(len(signs) + 1)).tolist()
    return [", ".join(names[start:stop][:_MOST_LEADING]) for start, stop in pairwise(bounds)]
