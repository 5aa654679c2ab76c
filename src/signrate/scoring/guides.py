"""The scorer for read counts of guides in a pooled screen: `kind: guides`."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.design.genes import choose_genes
from signrate.design.guides import GuideDesign, counts_of
from signrate.design.guides_comparisons import LEAST_CONTROLS
from signrate.errors import InputError, counted, listing
from signrate.guesses import is_named
from signrate.hits.guides import Ranked, as_hits, rank_sets, rank_targets, supported_by
from signrate.labels import as_labels, joined
from signrate.scoring.confirmations import claims_of_others, tally_rows
from signrate.scoring.doses import ACTIVE_Q, LISTED_Q
from signrate.scoring.guides_changes import LEAST_READS, Changes, measure
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.settings import STRONG, config_line
from signrate.sparse import adder
from signrate.store.hits import Hits
from signrate.store.scores import Assay, Scores

_MANY_TARGETS, _CLEAR_SCORE = 0.25, 2.58  # So many move that the others may be the ones that did.
_MOST_POOLS, _LEAST_POOL = 50, 50


class GuideScorer(Scorer):
    """Each condition is a readout. A hit needs several guides, and the support of the cultures."""

    design_type = GuideDesign
    design: GuideDesign

    def prepare(self) -> None:
        design, layout = self.design, self.design.usable
        self.genes, self.notes = choose_genes(
            self._conditions(), self.screen.name, self.settings.genes
        )
        everything = list(design.comparisons.items())
        self.comparisons = dict(everything[number] for number in self.genes)
        self.cultures = sorted({name for own in self.comparisons.values() for name in own.cultures})
        self.counts = counts_of(design.reads, layout)
        changes = [measure(self.counts, own) for own in self.comparisons.values()]
        self._ask_about_pools(changes)

        self.kept = np.any([~np.isnan(own.score) for own in changes], axis=0)
        self.measured = np.unique(self.counts.target[self.kept & (self.counts.target >= 0)])
        layout = layout.without(~self.kept, "too few reads").compact()
        self.design = design.measured(layout, self._keys()[self.kept])
        self.effects, self.spreads, self.scores = (
            self._by_guide(changes, name) for name in ("effect", "spread", "score")
        )
        self.ranked, self.by_culture = self._test(changes), [own.cultures for own in changes]
        self._check_baseline()
        self.settings = design.given
        self.assay = self._assay()

    def _conditions(self) -> pd.DataFrame:
        """List each condition with its screened and reference columns."""
        own = self.design.comparisons
        columns = [[", ".join(one.samples), ", ".join(one.reference)] for one in own.values()]
        return pd.DataFrame(columns, list(own), ["samples", "reference"])

    def annotated_genes(self) -> pd.DataFrame:
        return self._conditions().iloc[self.genes.to_numpy()]

    def _keys(self) -> np.ndarray:
        """Order the guides by their reads in the references, and then elsewhere: never by name."""
        references = sorted({name for own in self.comparisons.values() for name in own.reference})
        before, anywhere = (
            np.nansum(self.counts.reads[names].to_numpy() ** power, axis=1)
            for names, power in ((references, 1), (self.cultures, 0.5))
        )
        return -before - anywhere / (1 + anywhere.max())

    def _by_guide(self, changes: list[Changes], name: str) -> np.ndarray:
        return np.column_stack([getattr(own, name)[self.kept] for own in changes])

    def _assay(self) -> Assay:
        settings, comparisons = self.settings, self.comparisons.values()
        effect = "difference in log2 fold change" if settings.interaction else "log2 fold change"
        if settings.trend:
            timed = is_named(settings.trend, "time")
            effect += f" per {'unit of' if timed else 'tenfold'} {settings.trend}"
        if unused := [name for name in self.design.reads if name not in self.cultures]:
            self.notes.append(f"These columns of counts were not used: {listing(unused, 24)}.")
        if missing := int(self.counts.reads[self.cultures].isna().to_numpy().sum()):
            self.notes.append(f"Left out: {counted(missing, 'missing count')}.")
        obstacle = "`validation: paper` only measures agreement. Remove it to get hits."
        facts = {
            "centred_on": "controls" if self.layout.is_control.sum() >= LEAST_CONTROLS else "all",
            "least_reads": LEAST_READS,
            "paired_by": next((own.paired_by for own in comparisons if own.paired_by), None),
            "conditions": {
                name: {
                    "samples": own.samples,
                    "reference": own.reference,
                    "cultures_tested": own.degrees > 0,
                }
                for name, own in self.comparisons.items()
            },
            "cultures_tested": any(own.degrees for own in comparisons),
            "missing_counts": missing,
            "unused_columns": unused,
            "pools": self.design.settings.strata,
        }
        return Assay(
            test=None if self.follows_paper else "ranks",
            obstacle=obstacle if self.follows_paper else None,
            method="guides",
            facts=facts,
            row="guide",
            readout="condition",
            replicate="guide set",
            effect=effect,
            level=effect,
        )

    def _ask_about_pools(self, changes: list[Changes]) -> None:
        """Stop if an undeclared column divides the library into parts that shift as a whole."""
        settings, rows = self.design.settings, self.design.usable.rows.index
        declared = {*settings.perturbation, *settings.strata, *settings.ignore, "guide", "target"}
        is_target = self.counts.target >= 0
        for column, cells in self.screen.obs.items():
            if column in declared or not 1 < cells.nunique() <= _MOST_POOLS:
                continue
            labels = as_labels(cells)[rows][is_target]
            for name, own in zip(self.comparisons, changes, strict=True):
                scores = pd.Series(own.score[is_target] / self.counts.noise(own.score))
                parts = scores.groupby(labels, observed=True).agg(["median", "count"])
                middles = parts.loc[parts["count"] >= _LEAST_POOL, "median"]
                if middles.max() - middles.min() > 1:
                    raise InputError(
                        f"In {self.screen.name}, guides whose {column!r} is {middles.idxmin()!r} "
                        f"fall as a group in {name!r}, against those with {middles.idxmax()!r}. "
                        "If these are sub-pools that were grown or sequenced apart, add "
                        f"{config_line('strata', [*self.design.given.strata, str(column)])}. If "
                        "the column only describes the targets, add "
                        f"{config_line('ignore', [*settings.ignore, str(column)])}."
                    )

    def _check_baseline(self) -> None:
        """Without control guides, the commonest change is taken for none. That can be wrong."""
        if self.layout.is_control.sum() >= LEAST_CONTROLS:
            return
        statistic = self.ranked.statistic[: self.shape[1]]
        up, down = (np.mean(side * statistic > _CLEAR_SCORE, axis=0) for side in (1, -1))
        remedy = "Name non-targeting guides, or targets that do nothing, in `control`."
        if up.max() > _MANY_TARGETS:
            worst = np.argmax(up)
            examples = np.array(joined(self.layout.perturbations))[
                statistic[:, worst] > _CLEAR_SCORE
            ]
            raise InputError(
                f"In {self.genes.index[worst]!r}, {up.max():.0%} of the targets rise against the "
                f"rest, such as {listing(examples, 3)}. Without control guides, the counts cannot "
                f"tell whether these rose or the rest fell. {remedy}"
            )
        if down.max() > _MANY_TARGETS:
            self.warnings.append(
                f"Up to {down.max():.0%} of the targets fall in a condition, and there are no "
                f"control guides, so the commonest change was taken for none. {remedy}"
            )

    def _test(self, changes: list[Changes]) -> Ranked:
        """Test the targets and then the decoys, on their guides and between cultures."""
        target, count = self.layout.rows["perturbation"].to_numpy(), self.shape[1]
        groups = np.where(self.decoy_of >= 0, count + self.decoy_of, target)
        ranked = rank_targets(self._by_guide(changes, "score"), groups, self.layout.is_control)
        for statistic, own in zip(ranked.statistic.T, changes, strict=True):
            if own.cultures:
                statistic[:count] = supported_by(
                    statistic[:count], own.cultures.test()[self.measured]
                )
        return ranked

    def test_sets(self, members: sparse.sparray) -> Hits:
        """Test sets of targets by their members' ranks and, as a whole, between cultures."""
        statistic = rank_sets(self.ranked.statistic[: self.shape[1]], members)
        everyone = adder(
            self.measured, np.arange(self.shape[1]), (self.counts.target.max() + 1, self.shape[1])
        )
        for own, cultures in zip(statistic.T, self.by_culture, strict=True):
            if cultures:
                own[:] = supported_by(own, cultures.of_sets(everyone @ members).test())
        return as_hits(statistic, len(statistic))

    def _by_set(
        self, values: np.ndarray, members: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``[set, member, condition]`` the mean of the guides' values, and their worth."""
        guides = np.flatnonzero(members >= 0)
        groups = self.layout.rows["replicate"].to_numpy()[guides] * count + members[guides]
        add, shape = adder(groups, guides, (2 * count, len(values))), (2, count, values.shape[1])
        present = (add @ ~np.isnan(values)).reshape(shape)
        present[present == 0] = np.nan
        # A target with dozens of guides is still one locus, which may drift as a whole.
        worth = np.minimum(present, self.design.typical_guides)
        return (add @ np.nan_to_num(values)).reshape(shape) / present, worth

    def _z(self, members: np.ndarray, count: int) -> np.ndarray:
        mean, worth = self._by_set(self.scores, members, count)
        return (mean * np.sqrt(worth)).astype(np.float32)

    def _error(self, spreads: np.ndarray) -> np.ndarray:
        target = self.layout.rows["perturbation"].to_numpy()
        variance, worth = self._by_set(spreads**2, target, self.shape[1])
        return self.error_of_mean(variance / worth).astype(np.float32)

    def score(self, tile: Tile) -> ScoredTile:
        target, count = self.layout.rows["perturbation"].to_numpy(), self.shape[1]
        z, guides = self._z(target, count), np.flatnonzero(target >= 0)
        places = self.layout.rows.iloc[guides].drop_duplicates()
        own = z[places["replicate"], places["perturbation"]]
        by_target = adder(target[guides], guides, (count, len(target)))
        return ScoredTile(
            z,
            tally_rows(places, own, places["perturbation"].to_numpy(), claims_of_others(z, STRONG)),
            effect=self._by_set(self.effects, target, count)[0].astype(np.float32),
            error=self._error(self.spreads),
            guides_up=(by_target @ (self.effects > 0)).astype(np.uint16),
            guides_down=(by_target @ (self.effects <= 0)).astype(np.uint16),
        )

    def decoy_evidence(self) -> np.ndarray:
        return self._z(self.decoy_of, len(self.decoy_names))

    def control_level(self) -> np.ndarray:
        return pd.DataFrame(self.effects[self.layout.is_control]).median().to_numpy()

    def fingerprint(self) -> np.ndarray:
        return np.sort(self.design.reads.sum().to_numpy())

    def tested(self, scores: Scores) -> Scores:
        scores = replace(scores, tables={"guides": self._guide_table()})
        if self.follows_paper:
            return scores
        scores = replace(scores, hits=(hits := as_hits(self.ranked.statistic, self.shape[1])))
        if self.settings.interaction:
            matrices = {
                name: self._of_targets(self._by_guide(self._measure_parts(level), "effect"))
                for name, level in (("effect_first", 1), ("effect_second", 0))
            }
            return replace(scores, matrices=matrices)
        return self._with_doses(scores, hits) if self.settings.trend else scores

    def _measure_parts(self, level: float) -> list[Changes]:
        return [measure(self.counts, own.parts[level]) for own in self.comparisons.values()]

    def _of_targets(self, values: np.ndarray) -> np.ndarray:
        """Average the two sets of each target's guides, as its reported effect does."""
        target = self.layout.rows["perturbation"].to_numpy()
        means = np.ma.masked_invalid(self._by_set(values, target, self.shape[1])[0])
        return means.mean(axis=0).filled(np.nan).astype(np.float32)

    def _with_doses(self, scores: Scores, hits: Hits) -> Scores:
        """Test each dose on its own, and list the doses of every likely trend."""
        lowest, tables = np.full(self.shape[1:], np.nan, np.float32), []
        for column, (name, comparison) in enumerate(self.comparisons.items()):
            doses = sorted(comparison.parts)
            changes = [measure(self.counts, comparison.parts[dose]) for dose in doses]
            each = as_hits(self._test(changes).statistic, self.shape[1])
            agrees = each.statistic * hits.statistic[:, [column]] > 0
            is_active = agrees & (each.q_value <= ACTIVE_Q)
            lowest[:, column] = np.fmin.reduce(np.where(is_active, doses, np.nan), axis=1)
            rows = np.flatnonzero(hits.q_value[:, column] <= LISTED_Q)
            effects, spreads = (self._by_guide(changes, key) for key in ("effect", "spread"))
            table = {
                "perturbation": np.repeat(np.array(scores.names, object)[rows], len(doses)),
                "gene": name,
                "dose": np.tile(doses, len(rows)),
                "effect": self._of_targets(effects)[rows].ravel(),
                "effect_se": self._error(spreads)[rows].ravel(),
                "q_value": each.q_value[rows].ravel(),
            }
            tables.append(pd.DataFrame(table))
        tables_by_name = scores.tables | {"doses": pd.concat(tables, ignore_index=True)}
        return replace(scores, tables=tables_by_name, matrices={"lowest_active_dose": lowest})

    def _guide_table(self) -> pd.DataFrame:
        """List each guide in each condition where it has enough reads."""
        rows, columns = np.nonzero(~np.isnan(self.scores))
        obs, places = self.screen.obs, self.layout.rows.index[rows]
        target = self.layout.rows["perturbation"].to_numpy()[rows]
        effect, reads = self.effects[rows, columns], self.counts.reads[self.kept]
        columns_of = {
            "guide": obs["guide"].array[places],
            "perturbation": self._targets[rows],
            "gene": pd.Categorical.from_codes(columns, self.genes.index),
            "control": target < 0,
        }
        for name, side in (("reads_reference", "reference"), ("reads_sample", "samples")):
            totals = [
                np.nansum(reads[getattr(own, side)], axis=1) for own in self.comparisons.values()
            ]
            columns_of[name] = np.array(totals, np.float32)[columns, rows]
        overall = self._of_targets(self.effects)[target, columns]
        return pd.DataFrame(
            columns_of
            | {
                "effect": effect.astype(np.float32),
                "p_value": self.ranked.guide_p[rows, columns].astype(np.float32),
                "agrees": ((effect > 0) == (overall > 0)) & (target >= 0),
            }
        )

    @cached_property
    def _targets(self) -> pd.Categorical:
        """Name each guide's target. A control keeps its own label."""
        layout, column = self.layout, self.design.settings.perturbation[0]
        controls = as_labels(self.screen.obs[column].iloc[layout.rows.index[layout.is_control]])
        controls, names = controls.remove_unused_categories(), joined(layout.perturbations)
        codes = layout.rows["perturbation"].to_numpy(copy=True)
        codes[layout.is_control] = len(names) + controls.codes.astype(int)
        return pd.Categorical.from_codes(codes, pd.Index([*names, *controls.categories], object))

    def _decoy_labels(self) -> pd.DataFrame:
        decoys, first_rows = np.unique(self.decoy_of, return_index=True)
        labels = self._targets[first_rows[decoys >= 0]]
        return pd.DataFrame({"name": self.decoy_names, "control": list(labels)})
