"""All that an analysis concludes from its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from signrate.conclusions.pairs import Pairs
from signrate.diagnostics.diagnose import diagnose
from signrate.diagnostics.result import Diagnostics
from signrate.errors import InputError, nearest
from signrate.labels import likeness
from signrate.settings import STRONG, Settings
from signrate.stats.curve import ratio
from signrate.stats.strong import find_strong
from signrate.store.scores import Scores
from signrate.studies.curve import curve_table
from signrate.studies.neighbours import neighbours

if TYPE_CHECKING:
    from signrate.studies.calibration import Calibration
    from signrate.studies.planning import Planning

_TABLES = ("hits", "ranking", "decoys", "curve", "skipped", "lost", "gene_sets", "neighbours")
_DIAGNOSTIC_TABLES = ("perturbations", "strata", "genes", "replicates", "training_range")


@dataclass(frozen=True, repr=False, eq=False)
class Conclusions:
    """Which of a screen's hits to trust, and whether it reproduces.

    Attributes
    ----------
    scores, settings
        What ``scores.h5ad`` holds, and the settings that were used.
    calibration, planning
        Which perturbations are active, and what the next screen should spend on, if asked for.
    """

    scores: Scores
    settings: Settings
    calibration: "Calibration | None" = None
    planning: "Planning | None" = None

    @cached_property
    def all_pairs(self) -> Pairs:
        """Reads any pair's effect and test, for the tables below."""
        return Pairs(self.scores)

    @cached_property
    def curve(self) -> pd.DataFrame:
        """A row per threshold, as in ``curve.tsv``."""
        return curve_table(self.scores, self.settings)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """What went wrong, if anything did."""
        return diagnose(self.scores)

    @property
    def simulated(self) -> bool:
        return self.scores.simulated

    @property
    def noun(self) -> str:
        """What this screen calls a perturbation."""
        return "target" if self.settings.kind == "guides" else "perturbation"

    @property
    def skipped(self) -> pd.DataFrame:
        """Each filter and skipped group, with the rows dropped and left."""
        return self.scores.skipped

    @property
    def headline(self) -> pd.Series:
        """The curve's row for strong calls: abs(z) >= 3.29, or its equal in other units."""
        return self.curve[self.curve["threshold"] == self.scores.assay.strong].iloc[0]

    @property
    def interval(self) -> np.ndarray:
        """The limits of the strong calls' agreement; NaN if too few perturbations hold them."""
        if self.settings.validation == "paper" and self.scores.n_blocks == 1:
            return np.full(2, np.nan)  # The worst case of one group allows anything.
        return self.headline[["agreement_low", "agreement_high"]].to_numpy(float)

    @cached_property
    def lost(self) -> pd.DataFrame:
        """The perturbations of the input that lost all their rows, and why: ``lost.tsv``."""
        lost = self.scores.assay.facts.get("lost", {})
        rows = [(name, reason) for reason, names in lost.items() for name in names]
        return pd.DataFrame(rows, columns=["perturbation", "reason"], dtype=object)

    @property
    def flagged(self) -> set[str]:
        """The labels that the diagnostics blame for some fault."""
        return {name for finding in self.diagnostics.findings for name in finding.culprits}

    @cached_property
    def gene_sets(self) -> pd.DataFrame | None:
        """Each perturbation's effect on each gene set, with the setting `gene_sets`."""
        if (stored := self.scores.tables.get("gene_sets")) is None:
            return None
        table = stored.copy()
        place = table.columns.get_loc("q_value") + 1
        table.insert(place, "certified", table["q_value"] <= self.settings.q)
        return table

    @cached_property
    def neighbours(self) -> pd.DataFrame:
        """The perturbations that most resemble each one, as in ``neighbours.tsv``."""
        return neighbours(self.scores)

    @cached_property
    def hits(self) -> pd.DataFrame:
        """The hits by q-value, and then the other strong calls, as in ``hits.tsv``."""
        scores, cut = self.scores, self.settings.hit_threshold
        strong = find_strong(scores.train, scores.assay.strong if cut == STRONG else cut)
        listed = [self._positions, (strong.rows, strong.genes)]
        places = np.union1d(*(np.ravel_multi_index(own, scores.train.shape) for own in listed))
        return self._ranked(*np.divmod(places, scores.train.shape[1]))

    @property
    def n_hits(self) -> int:
        return len(self._positions[0])

    @cached_property
    def _positions(self) -> tuple[np.ndarray, np.ndarray]:
        hits, none = self.scores.hits, np.zeros(0, int)
        return (none, none) if hits is None else hits.positions(self.settings.q)

    @property
    def obstacle(self) -> str | None:
        """Why the design gives no q-values, and what would; None if it does."""
        if self.scores.hits is not None:
            return None
        return self.scores.assay.obstacle or "The screen is too small to give q-values."

    @property
    def q_values(self) -> np.ndarray:
        """Every q-value, perturbation by gene; NaN where the screen cannot tell."""
        return self.all_pairs.tests(slice(None), slice(None))[1]

    def pairs(self, rows: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
        """Tabulate any pairs, given by their numbers, with the columns of `hits`."""
        return self.all_pairs.table(np.asarray(rows, int), np.asarray(genes, int), self.settings.q)

    def perturbation(self, name: str) -> pd.DataFrame:
        """Tabulate all genes of one perturbation, with the columns of `hits`."""
        genes = np.arange(len(self.scores.genes))
        return self._ranked(np.full(len(genes), _number(name, self.scores.names)), genes)

    def gene(self, name: str) -> pd.DataFrame:
        """Tabulate all perturbations of one gene, with the columns of `hits`."""
        rows = np.arange(len(self.scores.names))
        return self._ranked(rows, np.full(len(rows), _number(name, list(self.scores.genes.index))))

    def _ranked(self, rows: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
        statistic, q_values = self.all_pairs.tests(rows, genes)
        order = np.lexsort((-abs(self.scores.train[rows, genes]), -abs(statistic), q_values))
        return self.pairs(rows[order], genes[order])

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row per perturbation, by its hits and then its strongest pair: ``ranking.tsv``."""
        scores, count = self.scores, len(self.scores.names)
        hits = self.hits[self.hits["certified"]]
        rows = pd.Index(hits["perturbation"].cat.categories).get_indexer(scores.names)

        def by_row(values: pd.Series) -> np.ndarray:
            return np.bincount(hits["perturbation"].cat.codes, values, count)[rows]

        up, down = (by_row(hits["sign"] == sign).astype(int) for sign in (1, -1))
        strongest = np.arange(count), self._strongest_genes()
        best = self.pairs(*strongest)
        table = pd.DataFrame({"perturbation": scores.names, "hits": up + down})
        table = table.assign(up=up, down=down, best_q=best["q_value"])
        table["condition" if "condition" in best else "best_gene"] = best["gene"]
        shared = ["effect", "effect_se", "statistic", "p_value", "n_treated"]
        table[shared] = best[shared]
        if scores.settings.kind == "guides":
            table["guides_agreeing"] = best["guides_agreeing"]
        else:
            own = self._own_genes()
            measured = np.flatnonzero(own >= 0)
            found = self.pairs(measured, own[measured]).set_axis(measured)
            table["own_effect"], table["own_q_value"] = found["effect"], found["q_value"]
        if "guides" in hits:
            agreeing, guides = by_row(hits["guides_agreeing"]), by_row(hits["guides"])
            table["guide_agreement"] = ratio(agreeing, guides)
        strength = self.all_pairs.strength(*strongest, best["statistic"].to_numpy())
        order = np.lexsort((-table["effect"].abs(), -strength, table["best_q"], -table["hits"]))
        return table.iloc[order].reset_index(drop=True)

    def _strongest_genes(self) -> np.ndarray:
        """Number each perturbation's strongest gene, among those with its smallest q-value."""
        found = []
        for block in self.all_pairs.blocks():
            statistic, q_values = self.all_pairs.tests(*block)
            strength = self.all_pairs.strength(*block, statistic)
            smallest = np.fmin.reduce(q_values, axis=1, keepdims=True)
            eligible = (q_values == smallest) | np.isnan(smallest)
            found.append(np.where(eligible, strength, -2).argmax(axis=1))
        return np.concatenate(found)

    def _own_genes(self) -> np.ndarray:
        """Number the gene that each perturbation is named for; -1 if it was not measured."""
        genes = self.scores.genes
        names = [*genes.get("symbol", ()), *genes.index]
        numbers = {str(name).casefold(): n % len(genes) for n, name in enumerate(names)}
        targets = self.scores.perturbations.iloc[:, 0]
        return np.array([numbers.get(str(target).casefold(), -1) for target in targets])

    @cached_property
    def decoys(self) -> pd.DataFrame:
        """The hits that each control well or guide got when treated as a perturbation."""
        labels, hits = self.scores.decoys.labels, self.scores.hits
        if hits is None or not len(hits.decoy_q_value):
            return labels.assign(hits=0, up=0, down=0).iloc[:0]
        found = hits.decoy_q_value <= self.settings.q
        count, up = found.sum(axis=1), (found & (hits.decoy_statistic > 0)).sum(axis=1)
        tested = ~np.isnan(hits.decoy_q_value).all(axis=1)
        return labels.assign(hits=count, up=up, down=count - up)[tested]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table that a run writes, by the name of its file."""
        tables = self.scores.tables | {name: getattr(self, name) for name in _TABLES}
        tables |= {name: getattr(self.diagnostics, name) for name in _DIAGNOSTIC_TABLES}
        if self.calibration:
            tables["activity"] = self.calibration.activity
            tables["control_units"] = self.calibration.controls
            tables["control_curve"] = self.calibration.curve
        if self.planning:
            tables["planning"] = self.planning.table
        return {name: table for name, table in tables.items() if table is not None}


def _number(name: object, names: list[str]) -> int:
    for spelling in (str, likeness):
        if found := [n for n, known in enumerate(names) if spelling(known) == spelling(name)]:
            return found[0]
    raise InputError(f"The screen has no {str(name)!r}. {nearest(name, names)}")
