"""All that an analysis concludes from its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from signrate.analysis.hits import Hits
from signrate.diagnostics.result import Diagnostics
from signrate.errors import InputError, nearest
from signrate.labels import likeness
from signrate.present import wording
from signrate.settings import STRONG, Settings
from signrate.stats.curve import ratio
from signrate.stats.strong import find_strong
from signrate.store.scores import Scores

if TYPE_CHECKING:
    from signrate.studies.calibration import Calibration
    from signrate.studies.planning import Planning

_DIAGNOSTIC_TABLES = ("perturbations", "strata", "genes", "replicates", "training_range")


@dataclass(frozen=True, repr=False, eq=False)
class Conclusions:
    """Which of a screen's hits to trust, and whether it reproduces.

    Attributes
    ----------
    scores, settings
        What ``scores.h5ad`` holds, and the settings that were used.
    calls
        Every pair's q-value and effect, which `hits` and the methods below tabulate.
    curve
        A row per threshold, as in ``curve.tsv``.
    diagnostics
        What went wrong, if anything did.
    calibration, planning
        Which perturbations are active, and what the next screen should spend on, if asked for.
    """

    scores: Scores
    settings: Settings
    calls: Hits
    curve: pd.DataFrame
    diagnostics: Diagnostics
    calibration: "Calibration | None" = None
    planning: "Planning | None" = None

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    @property
    def simulated(self) -> bool:
        return self.scores.simulated

    @property
    def skipped(self) -> pd.DataFrame:
        """Each filter and skipped group, with the rows dropped and left."""
        return self.scores.skipped

    @property
    def headline(self) -> pd.Series:
        """The curve's row for strong calls: abs(z) >= 3.29, or its equal in other units."""
        return self.curve[self.curve["threshold"] == self.scores.assay.strong].iloc[0]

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
        return self.calls.positions(self.settings.q)

    @property
    def obstacle(self) -> str | None:
        """Why the design gives no q-values, and what would; None if it does."""
        if self.calls.test is not None:
            return None
        return self.scores.assay.obstacle or "The screen is too small to give q-values."

    @property
    def set_aside(self) -> list[str]:
        """The replicates that confirmed nothing, which the hits therefore do not rest on."""
        unused = sorted(set(self.scores.used) - set(self.calls.replicates))
        return [self.scores.replicates[number] for number in unused]

    @property
    def q_values(self) -> np.ndarray:
        """Every q-value, perturbation by gene; NaN where the screen cannot tell."""
        return self.calls.q_values(slice(None), slice(None))

    def pairs(self, rows: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
        """Tabulate any pairs, given by their numbers, with the columns of `hits`."""
        return self.calls.table(np.asarray(rows, int), np.asarray(genes, int), self.settings.q)

    def effects(self, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Return the effects of these perturbations on these genes, as a matrix."""
        grid = np.meshgrid(np.asarray(rows, int), np.asarray(genes, int), indexing="ij")
        return self.calls.effects(grid[0].ravel(), grid[1].ravel())[0].reshape(grid[0].shape)

    def perturbation(self, name: str) -> pd.DataFrame:
        """Tabulate all genes of one perturbation, with the columns of `hits`."""
        genes = np.arange(len(self.scores.genes))
        return self._ranked(np.full(len(genes), _number(name, self.scores.names)), genes)

    def gene(self, name: str) -> pd.DataFrame:
        """Tabulate all perturbations of one gene, with the columns of `hits`."""
        rows = np.arange(len(self.scores.names))
        return self._ranked(rows, np.full(len(rows), _number(name, list(self.scores.genes.index))))

    def _ranked(self, rows: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
        keys = [-np.abs(self.scores.train[rows, genes])]
        if self.calls.test is not None:
            q_values = self.calls.q_values(rows, genes)
            keys += [
                np.where(q_values < 1, -np.abs(self.calls.test.steps[rows, genes]), 0),
                q_values,
            ]
        order = np.lexsort(keys)
        return self.pairs(rows[order], genes[order])

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row per perturbation, those with most hits first, as in ``ranking.tsv``."""
        scores, count = self.scores, len(self.scores.names)
        hits = self.hits[self.hits["certified"]]
        rows = pd.Index(hits["perturbation"].cat.categories).get_indexer(scores.names)

        def by_row(values: pd.Series) -> np.ndarray:
            return np.bincount(hits["perturbation"].cat.codes, values, count)[rows]

        up, down = (by_row(hits["sign"] == sign).astype(int) for sign in (1, -1))
        table = pd.DataFrame(
            {"perturbation": scores.names, "hits": up + down, "up": up, "down": down}
        )
        test = self.calls.test
        table["best_q"] = np.nan if test is None else test.best_q_values()
        table["n_treated"] = scores.sizes()[self.calls.replicates].sum(axis=0)
        own = self._own_genes()
        measured = np.flatnonzero(own >= 0)
        found = self.pairs(measured, own[measured]).set_axis(measured)
        table["own_effect"], table["own_q_value"] = found["effect"], found["q_value"]
        if "guides" in hits:
            table["guide_agreement"] = ratio(
                by_row(hits["guides_agreeing"]), by_row(hits["guides"])
            )
        ordered = table.sort_values(["hits", "best_q"], ascending=[False, True], kind="stable")
        return ordered.reset_index(drop=True)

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
        labels, test = self.scores.decoys.labels, self.calls.test
        rows, genes = self.calls.positions(self.settings.q, decoys=True)
        rises = np.zeros(0, bool) if test is None else test.decoy_steps[rows, genes] > 0
        up, down = (np.bincount(rows[side], minlength=len(labels)) for side in (rises, ~rises))
        return labels.assign(hits=up + down, up=up, down=down).iloc[: 0 if test is None else None]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table that a run writes, by the name of its file."""
        tables = {
            name: getattr(self, name) for name in ("hits", "ranking", "decoys", "curve", "skipped")
        }
        tables |= {name: getattr(self.diagnostics, name) for name in _DIAGNOSTIC_TABLES}
        if self.calibration:
            tables["activity"] = self.calibration.activity
            tables["control_units"] = self.calibration.controls
            tables["control_curve"] = self.calibration.curve
        if self.planning:
            tables["planning"] = self.planning.table
        return tables

    def summary(self) -> list[str]:
        """Give the verdict: the hits, the agreement, what needs a look, and the optional steps."""
        scores, ranking, q = self.scores, self.ranking, self.settings.q
        if self.obstacle:
            lead, limits = [f"Cannot tell which hits are real. {self.obstacle}"], []
        else:
            lead = [wording.about_hits(scores, q, ranking)]
            if not self.n_hits:
                lead.append(wording.after_no_hits(self.calls, q, ranking["best_q"].min()))
            limits = [
                wording.about_controls(self.calls, ranking, self.decoys),
                *wording.about_omissions(scores, self.set_aside, ranking),
            ]
        sentences = [
            *lead,
            wording.about_agreement(scores, self.headline, self.settings.confidence_level),
            scores.assay.caveat,
            *limits,
            *self.problems,
            scores.assay.advice,
        ]
        if self.calibration:
            sentences.append(wording.about_activity(self.calibration, ranking))
        if self.planning:
            sentences.append(self.planning.summary()[0])
        return [sentence for sentence in sentences if sentence]

    @property
    def problems(self) -> list[str]:
        """The part of `summary` that says what looks amiss in the input or the results."""
        return [*self.scores.warnings, *(finding.text for finding in self.diagnostics.findings)]

    def assumptions(self) -> list[str]:
        """List what the q-values and the band take for granted."""
        return wording.assumptions(self.calls, self.settings.q)

    def methods(self) -> str:
        """Describe the analysis for a paper's methods section."""
        return wording.methods(self.calls, self.settings)


def _number(name: object, names: list[str]) -> int:
    for spelling in (str, likeness):
        if found := [n for n, known in enumerate(names) if spelling(known) == spelling(name)]:
            return found[0]
    raise InputError(f"The screen has no {str(name)!r}. {nearest(name, names)}")
