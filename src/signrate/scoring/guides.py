"""The scorer for read counts of guides in a pooled screen: `kind: guides`."""

import re

import numpy as np
import pandas as pd

from signrate.design.genes import choose_genes
from signrate.design.layout import CONTROL, Layout, lay_out
from signrate.errors import InputError, listing
from signrate.labels import find
from signrate.scoring.confirmations import claims_of_others, tally_rows
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.settings import STRONG
from signrate.sparse import adder
from signrate.stats.noise import robust_spread
from signrate.store.scores import Assay

_LEAST_READS, _PSEUDOCOUNT = 30, 0.01  # The pseudocount is this share of the median guide.
_FOCUSED_LIBRARY, _CONTROLS_TO_CENTRE = 1000, 20
# Endings that tell a condition's cultures apart: T18A, treated_rep2, day14.R1, drug-b, drug_3.
_CULTURE = re.compile(
    r"(?<=\d)[A-Fa-f]$|[ ._-]*(?i:rep(licate)?)[ ._-]*\w$|[ ._-][Rr]?\d$|[ ._-][A-Fa-f]$"
)


class GuideScorer(Scorer):
    """Each condition is a readout, and two sets of a target's guides confirm one another.

    Cultures cannot: they share their guides, and the noise of their reference.
    """

    def prepare(self) -> None:
        self.require("reference")
        self.refuse("unit", "strata", "guide")
        if self.settings.replicate:
            raise InputError(
                "Guide counts are confirmed across guides, so `replicate` does not apply. Cultures "
                "of a condition are averaged; `samples` says which those are."
            )
        self.change_settings(perturbation=self.settings.perturbation or ["target"])
        screen = self.screen
        layout = lay_out(screen.obs, screen.name, self.settings, screen.skipped)
        self.conditions = self._conditions()
        self.genes, notes = choose_genes(
            self._listed_conditions(), screen.name, self.settings.genes
        )
        self.notes += notes
        by_controls = (
            len(layout.perturbations) < _FOCUSED_LIBRARY
            and layout.is_control.sum() >= _CONTROLS_TO_CENTRE
        )
        changes, reads = self._measure(layout, by_controls)
        usable = ~np.isnan(changes).all(axis=1)
        layout = layout.without(~usable, "too few reads in the reference").compact()
        self.turn = self._turns(layout, reads[usable])
        # Sets take guides in the order 1, 2, 2, 1, which balances their reads.
        self.use(layout.split((self.turn.to_numpy() + 1) // 2 % 2, "guide set", "set"))
        self.changes = changes[usable][layout.rows.index.get_indexer(self.layout.rows.index)]
        self.spread = np.array([robust_spread(own[~np.isnan(own)]) for own in self.changes.T])
        self.blocks = self.declared_blocks()
        self._group_controls()
        self.assay = Assay(
            **self.test_without_model(),
            row="guide",
            readout="condition",
            replicate="guide set",
            effect="log2 fold change",
            level="log2 fold change",
            methods=[
                "Each guide's log2 fold change from the reference was centred on the median "
                f"{'control guide' if by_controls else 'guide'} and averaged over cultures.",
                "Each target's guides were dealt into two sets, which served as replicates.",
            ],
            assumptions=["Guides of one target share no off-target or copy-number effect."],
            caveat="Two sets of each target's guides confirm one another, since cultures share "
            "their guides and their reference. So a hit does not rest on one guide.",
            shift_advice="check the reference",
            sharing_advice="",
        )

    def _measure(self, layout: Layout, by_controls: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return each guide's fold change in each condition, and its reads in the references."""
        screen, everything = self.screen, list(self.conditions.values())
        counts = screen.matrix.dense(layout.rows.index.to_numpy(), np.arange(len(screen.var)))
        chosen = [everything[number] for number in self.genes]
        samples, references = (
            np.unique(np.concatenate(side)) for side in zip(*chosen, strict=True)
        )
        if not (counts[:, [*samples, *references]] >= 0).all():
            raise InputError(f"{screen.name} has missing or negative counts. Give raw read counts.")
        centre = layout.is_control if by_controls else np.ones(len(counts), bool)
        changes = [_fold_changes(counts, own, reference, centre) for own, reference in chosen]
        return np.column_stack(changes), counts[:, references].sum(axis=1)

    def _turns(self, layout: Layout, reads: np.ndarray) -> pd.Series:
        """Number each target's guides from the best read, so the file's order cannot matter."""
        names = self.screen.obs["guide"].to_numpy(object)[layout.rows.index]
        ranked = layout.rows.assign(reads=-reads, tie=pd.util.hash_array(names, categorize=False))
        turn = ranked.sort_values(["reads", "tie"]).groupby("perturbation").cumcount().sort_index()
        if not turn[~layout.is_control].any():
            raise InputError(
                f"Every target of {layout.source} has one guide, which nothing confirms."
            )
        return turn

    def _listed_conditions(self) -> pd.DataFrame:
        """List each condition with its screened and reference columns."""
        names = self.screen.var.index
        columns = [[", ".join(names[side]) for side in pair] for pair in self.conditions.values()]
        return pd.DataFrame(columns, list(self.conditions), ["samples", "reference"])

    def annotated_genes(self) -> pd.DataFrame:
        return self._listed_conditions().iloc[self.genes.to_numpy()]

    def _columns(self, names: list[str], setting: str) -> list[int]:
        known = list(self.screen.var.index)
        return [column for name in names for column in find(known, name, setting, "header")]

    def _conditions(self) -> dict[str, tuple[list[int], list[int]]]:
        """Give each condition its screened columns and its reference columns."""
        names = self.screen.var.index
        samples = self.settings.samples
        reference = self.settings.reference
        listed = (
            [n for own in reference.values() for n in own]
            if isinstance(reference, dict)
            else reference
        )
        references = self._columns(listed, "reference")
        if isinstance(samples, dict):
            groups = {name: self._columns(own, "samples") for name, own in samples.items()}
        else:
            others = [column for column in range(len(names)) if column not in references]
            groups = {}
            for column in self._columns(samples, "samples") or others:
                condition = _CULTURE.sub("", names[column]) or names[column]
                groups.setdefault(condition, []).append(column)
            told = "; ".join(f"{name}: {', '.join(names[own])}" for name, own in groups.items())
            self.notes.append(
                f"Conditions were read from the columns' names ({told}). `samples` can regroup "
                "them."
            )
        screened = [column for own in groups.values() for column in own]
        if not screened:
            raise InputError(f"{self.screen.name} has no column of counts besides the reference.")
        if both := set(screened) & set(references):
            raise InputError(
                f"{listing(names[sorted(both)])} is under both `samples` and `reference`."
            )
        if not isinstance(reference, dict):
            return {name: (own, _nearest(name, names, references)) for name, own in groups.items()}
        if missing := groups.keys() - reference.keys():
            raise InputError(
                f"`reference` gives no column for the conditions {listing(sorted(missing))}."
            )
        return {
            name: (own, self._columns(reference[name], "reference")) for name, own in groups.items()
        }

    def _group_controls(self) -> None:
        """Deal control guides into decoys that have as many guides as a typical target."""
        rows, is_control = self.layout.rows, self.layout.is_control
        self.typical = int(rows[~is_control].groupby("perturbation").size().median())
        decoys = self.turn.loc[rows.index].to_numpy() // max(self.typical, 2)
        count = 0 if self.follows_paper else is_control.sum() // max(self.typical, 2)
        self.decoy_of = np.where(is_control & (decoys < count), decoys, CONTROL)
        self.decoy_names = [f"control guides {number + 1}" for number in range(count)]

    def _mean(
        self, guides: np.ndarray, members: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean change of each set and member, and its variance."""
        groups = self.layout.rows["replicate"].to_numpy()[guides] * count + members
        add = adder(groups, np.arange(len(guides)), (2 * count, len(guides)))
        changes = self.changes[guides]
        present = (add @ ~np.isnan(changes)).reshape(2, count, -1)
        present[present == 0] = np.nan
        # A target with dozens of guides is still one locus, which may drift as a whole.
        worth = np.minimum(present, self.typical)
        totals = (add @ np.nan_to_num(changes)).reshape(present.shape)
        return totals / present, self.spread**2 / worth

    def score(self, tile: Tile) -> ScoredTile:
        guides = np.flatnonzero(~self.layout.is_control)
        rows, changes = self.layout.rows.iloc[guides], self.changes[guides]
        target = rows["perturbation"].to_numpy()
        effect, variance = self._mean(guides, target, self.shape[1])
        z = (effect / np.sqrt(variance)).astype(np.float32)
        places = rows.drop_duplicates()
        own = z[places["replicate"], places["perturbation"]]
        by_target = adder(target, np.arange(len(guides)), (self.shape[1], len(guides)))
        return ScoredTile(
            z,
            tally_rows(places, own, places["perturbation"].to_numpy(), claims_of_others(z, STRONG)),
            effect=effect.astype(np.float32),
            error=self.error_of_mean(variance).astype(np.float32),
            guides_up=(by_target @ (changes > 0)).astype(np.uint16),
            guides_down=(by_target @ (changes <= 0)).astype(np.uint16),
        )

    def decoy_evidence(self) -> np.ndarray:
        guides = np.flatnonzero(self.decoy_of >= 0)
        if not len(guides):
            return super().decoy_evidence()
        effect, variance = self._mean(guides, self.decoy_of[guides], len(self.decoy_names))
        return (effect / np.sqrt(variance)).astype(np.float32)

    def control_level(self) -> np.ndarray:
        return pd.DataFrame(self.changes[self.layout.is_control]).median().to_numpy()

    def fingerprint(self) -> np.ndarray:
        matrix = self.screen.matrix
        return np.sort(
            matrix.dense(np.arange(matrix.shape[0]), np.arange(matrix.shape[1])).sum(axis=0)
        )


def _nearest(condition: str, names: pd.Index, references: list[int]) -> list[int]:
    """Choose the references that share most words with a condition, as a cell line's do."""
    words = [re.split(r"[ ._-]+", name) for name in (condition, *names[references])]
    shared = [len(set(words[0]) & set(own)) for own in words[1:]]
    return [
        column for column, count in zip(references, shared, strict=True) if count == max(shared)
    ]


def _fold_changes(
    counts: np.ndarray, samples: list[int], reference: list[int], centre: np.ndarray
) -> np.ndarray:
    """Return each guide's mean log2 fold change; NaN if the reference barely holds it."""
    before = counts[:, reference].sum(axis=1, dtype=float)
    usable = before >= max(min(_LEAST_READS, 0.1 * np.median(before)), 1)
    after = counts[usable][:, samples].astype(float)
    if not usable.any() or not after.sum(axis=0).all():
        raise InputError(
            "A reference or a screened column holds no reads. Check `reference` and `samples`."
        )
    expected = before[usable, None] * after.sum(axis=0) / before[usable].sum()
    added = np.maximum(_PSEUDOCOUNT * np.median(expected, axis=0), 0.5)
    logs = np.log2((after + added) / (expected + added))
    middle = np.median(logs[centre[usable]] if centre[usable].any() else logs, axis=0)
    changes = np.full(len(counts), np.nan)
    changes[usable] = (logs - middle).mean(axis=1)
    return changes
