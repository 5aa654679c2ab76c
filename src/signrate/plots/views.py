"""Choose what to show of a screen's hits. The figures and the report's page both draw these."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from signrate.conclusions.screen import Conclusions
from signrate.labels import unused_name

# With fewer readouts than this, a count of hits cannot rank the perturbations.
_FEW_READOUTS = 4


@dataclass(frozen=True)
class Subject:
    """One perturbation across all genes, or one gene across all perturbations."""

    axis: Literal["perturbation", "gene"]
    name: str

    @property
    def across(self) -> str:
        """The column that names this subject's points."""
        return "gene" if self.axis == "perturbation" else "perturbation"

    def pairs(self, conclusions: Conclusions) -> pd.DataFrame:
        look_up = conclusions.perturbation if self.axis == "perturbation" else conclusions.gene
        return look_up(self.name)


@dataclass(frozen=True)
class Grid:
    """A heatmap's effects, which of them are hits, and the effect that ends the colour scale."""

    effects: pd.DataFrame
    hits: np.ndarray
    limit: float


def is_one_list(conclusions: Conclusions) -> bool:
    """Say whether the screen has a single perturbation, or a single readout."""
    return 1 in conclusions.scores.z.shape[1:]


def is_narrow(conclusions: Conclusions) -> bool:
    """Say whether the screen has one perturbation, only a few readouts, or guide counts."""
    scores = conclusions.scores
    few = len(scores.genes) < _FEW_READOUTS or scores.settings.kind == "guides"
    return few or len(scores.names) == 1


def name_replicate(conclusions: Conclusions, name: str) -> str:
    """Put the noun before a name such as "1" or "A", which would say little alone."""
    bare = name.isdigit() or len(name) == 1
    return f"{conclusions.scores.assay.replicate} {name}" if bare else name


def leading_subject(conclusions: Conclusions) -> Subject:
    """Return what to show first: the strongest perturbation, or a narrow screen's readout."""
    scores = conclusions.scores
    if len(scores.names) > 1 and is_narrow(conclusions):
        busiest = findings(conclusions)["gene"].astype(object).mode()
        return Subject("gene", str(busiest.iloc[0] if len(busiest) else scores.genes.index[0]))
    return Subject("perturbation", ranked(conclusions)["perturbation"].iloc[0])


def findings(conclusions: Conclusions) -> pd.DataFrame:
    """Return the hits or, without any, the calls that recurred in perturbations without a fault."""
    table = conclusions.hits
    if conclusions.n_hits:
        return table[table["certified"]]
    return table[(table["agreement"] > 0.5) & ~table["perturbation"].isin(conclusions.flagged)]


def strongest_first(pairs: pd.DataFrame) -> pd.DataFrame:
    """Order pairs by q-value, then by p-value, and then by their effect less two standard errors.

    By size alone, the noisy effects on rare genes would lead. The page's script does the same.
    """
    sizes = pairs["effect"].abs() - 2 * pairs["effect_se"].fillna(0)
    return pairs.iloc[np.lexsort((-sizes, pairs["p_value"], pairs["q_value"]))]


def in_turns(pairs: pd.DataFrame, groups: list[str]) -> pd.DataFrame:
    """Order pairs so that each group offers its strongest in turn, and none crowds out another."""
    ordered = strongest_first(pairs)
    return ordered.iloc[
        np.argsort(ordered.groupby(groups, observed=True).cumcount(), kind="stable")
    ]


def ranked(conclusions: Conclusions) -> pd.DataFrame:
    """Return the ranking. Without hits, its `up` and `down` count the calls that recurred,
    and perturbations with a fault come last.
    """
    ranking = conclusions.ranking
    if conclusions.n_hits:
        return ranking
    found = findings(conclusions)
    up, down = (
        rows["perturbation"].value_counts().reindex(ranking["perturbation"], fill_value=0).values
        for rows in (found[found["sign"] > 0], found[found["sign"] < 0])
    )
    by_calls = -(up + down) if conclusions.obstacle else np.zeros(len(ranking))
    order = np.lexsort((by_calls, ranking["perturbation"].isin(conclusions.flagged)))
    return ranking.assign(up=up, down=down).iloc[order]


def replicate_columns(conclusions: Conclusions) -> dict[str, str]:
    """Name the column of each replicate's effect."""
    names = [conclusions.scores.replicates[number] for number in conclusions.scores.used]
    return {name: unused_name(f"effect_{name}", ["effect_se"]) for name in names}


def heatmap(conclusions: Conclusions, rows: int, columns: int) -> Grid | None:
    """Cluster the effects of the leading perturbations on the genes that they change most.

    Where the screen has one perturbation or one readout, its replicates take that side.
    """
    scores, found = conclusions.scores, findings(conclusions)
    if found.empty:
        return None
    if is_one_list(conclusions):
        return _by_replicate(conclusions, found, columns)

    if is_narrow(conclusions):
        names = strongest_first(found)["perturbation"].unique()[:rows]
        genes = scores.genes.index
    else:
        leading = ranked(conclusions).query("up + down > 0")
        names = leading["perturbation"].head(rows)
        found = found[found["perturbation"].isin(names)]
        genes = in_turns(found, ["perturbation", "sign"])["gene"].unique()[:columns]
    row_numbers = np.flatnonzero(pd.Index(scores.names).isin(names))
    gene_numbers = np.flatnonzero(scores.genes.index.isin(genes))
    grid = np.meshgrid(row_numbers, gene_numbers, indexing="ij")
    pairs = conclusions.pairs(grid[0].ravel(), grid[1].ravel())
    values, hits = (
        pairs[name].to_numpy().reshape(grid[0].shape) for name in ("effect", "certified")
    )
    effects = pd.DataFrame(
        values,
        pd.Index(scores.names, name="perturbation")[row_numbers],
        scores.genes.index[gene_numbers].rename("gene"),
    )
    limit = _colour_limit(effects)
    clipped = effects.fillna(0).clip(-limit, limit).to_numpy(float)
    down, along = _alike_together(clipped), _alike_together(clipped.T)
    return Grid(effects.iloc[down, along], hits[np.ix_(down, along)], limit)


def _by_replicate(conclusions: Conclusions, found: pd.DataFrame, columns: int) -> Grid:
    across = leading_subject(conclusions).across
    shown = in_turns(found, ["sign"]).head(columns).sort_values("effect")
    replicates = replicate_columns(conclusions)
    effects = pd.DataFrame(
        shown[list(replicates.values())].to_numpy().T,
        pd.Index([name_replicate(conclusions, name) for name in replicates], name="replicate"),
        pd.Index(shown[across].astype(object), name=across),
    )
    return Grid(effects, np.zeros(effects.shape, bool), _colour_limit(effects))


def _colour_limit(effects: pd.DataFrame) -> float:
    """Choose the end of the colour scale, so that a few huge effects do not pale the rest."""
    sizes = effects.abs().to_numpy(float)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(f"{np.quantile(sizes, 0.98):.2g}") if len(sizes) else 1.0


def _alike_together(effects: np.ndarray) -> np.ndarray:
    """Order rows by average-linkage clustering of their directions, whatever their strengths."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(effects) < 3:
        return np.arange(len(effects))
    lengths = np.linalg.norm(effects, axis=1, keepdims=True)
    directions = effects / np.where(lengths > 0, lengths, 1)
    return leaves_list(linkage(directions, "average", optimal_ordering=True))
