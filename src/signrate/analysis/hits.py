"""Call a screen's hits from its scores, and tabulate any pairs of perturbation and gene."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from signrate.labels import unused_name
from signrate.stats.curve import agreement_score, ratio
from signrate.stats.hits import Reader, SignTest, choose_test, sample, weigh_signs
from signrate.stats.noise import (
    judged_by_replicates,
    replicate_spread,
    weakest_replicate,
    well_variance,
)
from signrate.stats.strong import find_passing
from signrate.store.hits import Layer, values_at
from signrate.store.scores import Scores

_LARGEST = 1e6  # Evidence is cut here, so that infinite scores can be averaged.
_MOST_REPLICATES_TO_SIFT = 8  # Among more, a dead one does little harm.
_SIFTING_Q, _HITS_TO_SIFT, _FAMILIES_TO_SIFT = 0.05, 10, 3
_ROWS_FOR_NOISE = 200


@dataclass(frozen=True, eq=False, repr=False)
class Hits:
    """Every pair's q-value and effect.

    `test` is None if the design supports no q-value. `replicates` numbers those that it rests on:
    all that the analysis uses, but for any that confirms nothing.
    """

    scores: Scores
    replicates: list[int]
    test: SignTest | None

    def positions(self, q: float, *, decoys: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and genes of the pairs, or of the decoys, with a q-value of at most q."""
        if self.test is None:
            return np.zeros(0, int), np.zeros(0, int)
        steps = self.test.decoy_steps if decoys else self.test.steps
        found = find_passing(steps, partial(self.test.passing, q=q))
        return found.rows.astype(int), found.genes.astype(int)

    def q_values(self, rows: np.ndarray | slice, genes: np.ndarray | slice) -> np.ndarray:
        """Return the q-values at these places; NaN where the screen cannot tell."""
        if self.test is None:
            return np.full(self.scores.z[0][rows, genes].shape, np.nan)
        return self.test.q_values(self.test.steps[rows, genes])

    def effects(self, rows: np.ndarray, genes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the mean effect of each pair, its standard error, and each replicate's effect."""
        scores = self.scores
        each = np.array([values_at(layer, rows, genes) for layer in scores.effects], float)
        present = ~np.isnan(each)
        worth = self._worth[:, rows] * present
        weights, values = worth[self.replicates], np.where(present, each, 0)[self.replicates]
        total, count = weights.sum(axis=0), present[self.replicates].sum(axis=0)
        with np.errstate(invalid="ignore"):  # Ready-made scores may be infinite.
            mean = ratio((weights * values).sum(axis=0), total)
            between = ratio((weights * (values - mean) ** 2).sum(axis=0), total * (count - 1))
        if scores.error is None:
            sampling = ratio(self._gene_variance[genes], count)
        else:
            lost = ratio(worth[scores.used].sum(axis=0), total)
            sampling = values_at(scores.error, rows, genes) ** 2 * lost
        return mean, np.sqrt(np.fmax(between, sampling)), each

    @cached_property
    def _worth(self) -> np.ndarray:
        """Weigh each replicate of a perturbation by its rows and their controls."""
        rows, controls = self.scores.sizes(), self.scores.sizes("controls")
        if not self.scores.assay.sampling_only:
            return np.ones(rows.shape)
        return ratio(rows * controls, rows + controls, empty=0.0)

    @cached_property
    def _gene_variance(self) -> np.ndarray:
        """Measure each gene's noise by how much the replicates of some perturbations differ."""
        rows = slice(None, None, 1 + self.scores.z.shape[1] // _ROWS_FOR_NOISE)
        some = np.array([self.scores.effects[number][rows] for number in self.replicates], float)
        squares, degrees = replicate_spread(some.clip(-_LARGEST, _LARGEST))
        return ratio(squares.sum(axis=0), degrees.sum(axis=0))

    def table(self, rows: np.ndarray, genes: np.ndarray, q: float) -> pd.DataFrame:
        """Tabulate these pairs, in the order given, as ``hits.tsv`` does."""
        scores, names = self.scores, self.scores.replicates
        train, q_values = scores.train[rows, genes], self.q_values(rows, genes)
        effect, error, each = self.effects(rows, genes)
        signs = np.sign(np.nan_to_num(np.where(np.isnan(train), effect, train)))
        if self.test is not None:
            signs = np.where(q_values < 1, np.sign(self.test.steps[rows, genes]), signs)
        statuses = np.where(np.isnan(q_values), 2, q_values > q)
        treated, controls = scores.sizes(), scores.sizes("controls")
        columns = {
            "gene": pd.Categorical.from_codes(genes, scores.genes.index),
            "sign": signs.astype(np.int8),
            "q_value": q_values,
            "certified": q_values <= q,
            "status": pd.Categorical.from_codes(statuses, ["hit", "not a hit", "cannot tell"]),
            "effect": effect.astype(np.float32),
            "effect_se": error.astype(np.float32),
            "control_level": scores.level[genes].astype(np.float32),
            "n_treated": treated[self.replicates].sum(axis=0)[rows],
            "n_control": controls[self.replicates].sum(axis=0)[rows],
        }
        if scores.guides_up is not None:
            up, down = (
                values_at(own, rows, genes) for own in (scores.guides_up, scores.guides_down)
            )
            columns |= {"guides_agreeing": np.where(signs > 0, up, down), "guides": up + down}
        columns |= {"z": train, "agreement": agreement_score(signs, scores.votes[rows, genes])}
        by_replicate = {
            "effect": each.astype(np.float32),
            "z": scores.z[:, rows, genes],
            "n": treated[:, rows],
        }
        for stem, stack in by_replicate.items():
            for name, values in zip(names, stack, strict=True):
                columns[unused_name(f"{stem}_{name}", columns)] = values
        named = {"perturbation": pd.Categorical(scores.names)[rows]}
        labels = scores.perturbations
        for name in labels if labels.shape[1] > 1 else ():
            named[unused_name(name, [*named, *columns])] = pd.Categorical(labels[name])[rows]
        return pd.DataFrame(named | columns)


def call_hits(scores: Scores, threads: int | None = None) -> Hits:
    """Give every pair a q-value, setting aside any replicate that confirms nothing."""
    replicates = scores.used
    test = weigh_replicates(scores, replicates, threads)
    # A well's noise moves many genes at once, so without a model it takes several perturbations.
    least_families = 1 if scores.assay.test == "model" else _FAMILIES_TO_SIFT
    can_sift = scores.families.max() + 1 >= least_families
    while can_sift and test is not None and 2 < len(replicates) <= _MOST_REPLICATES_TO_SIFT:
        weakest = weakest_replicate(sample(*_reader(scores, replicates))[:, : len(scores.families)])
        if weakest is None:
            break
        fewer = [*replicates[:weakest], *replicates[weakest + 1 :]]
        without = weigh_replicates(scores, fewer, threads)
        if without is None or not _clearly_better(scores, without, test, least_families):
            break
        replicates, test = fewer, without
    hits = Hits(scores, replicates, test)
    if test is not None:
        _withdraw_contradicted(hits, test)
    return hits


def weigh_replicates(scores: Scores, replicates: list[int], threads: int | None) -> SignTest | None:
    """Run the assay's test on some of the replicates; None if they are too few for it."""
    read, shape = _reader(scores, replicates)
    n_real, test = len(scores.families), scores.assay.test
    if test == "replicates":
        test = choose_test(shape[0], n_real, shape[1] - n_real)
    if test is None:
        return None
    if test == "replicates":
        read = _judged_by_replicates(read(slice(None)), scores, replicates)
    elif scores.assay.sampling_only and scores.error is not None:
        read, wells_differ = _allowing_for_wells(read, shape, scores.error)
        if wells_differ and test == "model":
            test = "replicates"
    least_noise = float(scores.assay.sampling_only)
    return weigh_signs(
        read, shape, scores.families, test=test, least_noise=least_noise, threads=threads
    )


def _reader(scores: Scores, replicates: list[int]) -> tuple[Reader, tuple[int, int, int]]:
    layers, decoys = scores.evidence, scores.decoys.evidence
    decoys = decoys[replicates]
    n_real = len(scores.families)

    def read(genes: slice) -> np.ndarray:
        some = decoys[:, :, genes]
        evidence = np.empty((len(replicates), n_real + some.shape[1], some.shape[2]), np.float32)
        for own, number in zip(evidence, replicates, strict=True):
            own[:n_real] = layers[number][:, genes]
        evidence[:, n_real:] = some
        return evidence.clip(-_LARGEST, _LARGEST, out=evidence)

    return read, (len(replicates), n_real + decoys.shape[1], scores.z.shape[2])


def _judged_by_replicates(evidence: np.ndarray, scores: Scores, replicates: list[int]) -> Reader:
    n_rows = evidence.shape[1]
    if scores.noise_rows is not None:
        evidence = np.concatenate([evidence, scores.noise_rows[replicates]], axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        judged = judged_by_replicates(evidence, np.log(scores.level))
    return lambda genes: judged[:, :n_rows, genes].copy()


def _allowing_for_wells(
    read: Reader, shape: tuple[int, int, int], error: Layer
) -> tuple[Reader, bool]:
    """Shrink evidence from cells by how much whole wells or cultures differ between replicates.

    Also say whether they clearly do, in which case the cells' model cannot be trusted alone.
    """

    def information(genes: slice) -> np.ndarray:
        with np.errstate(divide="ignore"):
            own = np.nan_to_num(np.asarray(error[:, genes]) ** -2, posinf=0)
        # A decoy is taken to be as well measured as the average perturbation.
        decoys = np.broadcast_to(own.mean(axis=0), (shape[1] - len(own), own.shape[1]))
        return np.concatenate([own, decoys])[None]

    variance, clear = well_variance(sample(read, shape), sample(information, shape)[0])
    if variance == 0:
        return read, False
    return lambda genes: read(genes) / np.sqrt(1 + np.float32(variance) * information(genes)), clear


def _clearly_better(
    scores: Scores, fewer: SignTest, all_used: SignTest, least_families: int
) -> bool:
    """Say whether leaving a replicate out gains more than picking the luckiest ones would."""
    gained, before = (
        test.passing(test.steps, _SIFTING_Q).sum(axis=1) for test in (fewer, all_used)
    )
    families = len(np.unique(scores.families[gained > 0]))
    return families >= least_families and gained.sum() > max(before.sum(), _HITS_TO_SIFT)


def _withdraw_contradicted(hits: Hits, test: SignTest) -> None:
    """A few extreme cells can pull the mean against the rest. Such a pair has no clear sign."""
    rows, genes = hits.positions(0.5)
    against = hits.effects(rows, genes)[0] * test.steps[rows, genes] < 0
    test.steps[rows[against], genes[against]] = np.sign(test.steps[rows[against], genes[against]])
