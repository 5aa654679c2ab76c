"""A q-value for every perturbation and gene. docs/methods.md derives it.

The replicate with the strongest score proposes a sign, and the others together confirm it. A
pair's *level* grows with both. The wrong signs at each level are counted in three ways, and the
largest count is believed: from the confirming p-values, from pairs confirmed in the opposite
direction, and from controls that were treated as perturbations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr, pdtrc

from signrate.kernels import in_threads, kernel
from signrate.progress import progress
from signrate.stats.confirmation import (
    confirm_by_model,
    confirm_by_rank,
    model_ceilings,
    possible_scores,
    quiet_count,
)

# A proposal counts for at most this many times the score of a replicate that confirms it.
_MOST_LEAD = 2.0
_LEAST_CONFIRMATION = 1.0
_FINE_STEPS, _FINE_STEP, _COARSE_STEP = 512, 0.025, 0.5
LEVELS = np.append(
    np.arange(_FINE_STEPS) * _FINE_STEP, _FINE_STEPS * _FINE_STEP + np.arange(200) * _COARSE_STEP
)
_N_LEVELS = len(LEVELS)
_STRENGTH_STEPS, _STRENGTH_STEP = 256, 0.05
UNTESTED = np.iinfo(np.int16).min
# A count contradicts the p-values if chance gives as much this rarely, at any level.
_SURPRISE, _CLEAR_EXCESS = 0.002, 1.3
_CONTROLS_TO_RANK = 40
_SCORES_PER_CHUNK = 1 << 21
_SCORES_IN_SAMPLE = 1 << 22

# Gives `evidence[replicate, row, gene]` for a range of genes: perturbations first, then decoys.
Reader = Callable[[slice], np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class SignTest:
    """The outcome of `weigh_signs`.

    Attributes
    ----------
    steps, decoy_steps
        Each pair's place in `LEVELS` times its sign, or `UNTESTED` where fewer than two
        replicates have a score.
    q_by_step
        The q-value at each level: a row for down, and one for up.
    repeats
        For down and up, whether the decoys agree between replicates more than chance allows.
    allowance
        The wrong signs assumed in any list, for the luckiest noise.
    proposed, chance
        The pairs of each row, decoys last, by the strength of their proposal; and by level and
        strength, the chance that noise confirms a proposal that far.
    """

    steps: np.ndarray
    decoy_steps: np.ndarray
    q_by_step: np.ndarray
    repeats: np.ndarray
    allowance: float
    proposed: np.ndarray
    chance: np.ndarray

    def q_values(self, steps: np.ndarray) -> np.ndarray:
        """Return the q-values of some of `steps` or `decoy_steps`; NaN where untested."""
        tested = steps != UNTESTED
        q = self.q_by_step[(steps > 0).astype(np.intp), np.abs(np.where(tested, steps, 0))]
        return np.where(tested, q, np.nan)

    def best_q_values(self) -> np.ndarray:
        """Return each perturbation's smallest q-value; NaN if none of its pairs was tested."""
        highest = _highest_steps(self.steps)
        best = np.take_along_axis(self.q_by_step, highest, axis=1).min(axis=0)
        return np.where(highest.any(axis=0), best, np.nan)

    def passing(self, steps: np.ndarray, q: float) -> np.ndarray:
        """Say which of `steps` have a q-value of at most `q`."""
        down, up = (self.q_by_step > q).sum(axis=1).tolist()  # NumPy's own would widen `steps`.
        return (steps >= up) | ((steps <= -down) & (steps != UNTESTED))


class _Counts(NamedTuple):
    """Pairs by strength and row (later family, with the decoys last), and by sign and level."""

    proposed: np.ndarray
    unconfirmed: np.ndarray
    reached: np.ndarray
    opposed: np.ndarray
    decoys_proposed: np.ndarray
    decoys_reached: np.ndarray


def choose_test(
    replicates: int, perturbations: int, decoys: int
) -> Literal["ranks", "replicates"] | None:
    """Choose how to confirm evidence that no model vouches for; None if nothing can."""
    if quiet_count(perturbations) + decoys >= _CONTROLS_TO_RANK:
        return "ranks"
    # One difference between two replicates is small by luck too often.
    return "replicates" if (replicates - 1) * (perturbations + decoys) >= 2 else None


def weigh_signs(
    read: Reader,
    shape: tuple[int, int, int],
    families: np.ndarray,
    *,
    test: Literal["model", "ranks", "replicates"],
    least_noise: float = 0.0,
    threads: int | None = None,
) -> SignTest:
    """Give every pair the expected share of wrong signs among the pairs at its level or above.

    Parameters
    ----------
    read, shape
        The evidence, and its numbers of replicates, rows and genes.
    families
        Numbers each perturbation's group of related perturbations. Further rows are decoys.
    test
        ``"ranks"`` ranks the evidence among negative controls. Otherwise it must be standard normal
        where nothing changes: by a ``"model"``, or only as far as ``"replicates"`` can show.
    least_noise
        For ranked evidence, the smallest spread that a gene is taken to have.
    """
    (_, n_rows, n_genes), n_real, ranked = shape, len(families), test == "ranks"
    groups = np.append(families, np.full(n_rows - n_real, families.max() + 1))
    some = sample(read, shape)
    # A screen may have many replicates, of which each perturbation is in only a few.
    present = (~np.isnan(some)).any(axis=2).sum(axis=0)
    replicates = int(np.median(present[:n_real].clip(2)))
    weight = 1 / math.sqrt(replicates - 1)
    table = possible_scores(some, n_real) if ranked else model_ceilings(some[:, :n_real])
    best = float(table[0]) / weight * (1 - 1e-6) if ranked else np.inf
    steps = np.empty((n_rows, n_genes), np.int16)

    def count(chunks: list[slice]) -> _Counts:
        counts = _Counts(
            np.zeros((n_rows, _STRENGTH_STEPS), np.int32, "F"),  # Rows are counted in turn.
            np.zeros(_STRENGTH_STEPS, np.int64),
            np.zeros((2, _N_LEVELS), np.int64),
            np.zeros((2, _N_LEVELS), np.int64),
            np.zeros((2, _STRENGTH_STEPS), np.int64),
            np.zeros((2, _N_LEVELS), np.int64),
        )
        for genes in chunks:
            by_gene = np.ascontiguousarray(read(genes).transpose(2, 0, 1), np.float32)
            if ranked:
                confirmations = confirm_by_rank(by_gene, n_real, table, least_noise)
            else:
                confirmations = confirm_by_model(by_gene, n_real, table)
            found = np.empty((len(by_gene), n_rows), np.int16)
            _count_levels(by_gene, confirmations, n_real, weight, best, found, *counts)
            steps[:, genes] = found.T
            bar.update()
        return counts

    chunks = gene_chunks(shape)
    shares = [chunks[start::4] for start in range(min(len(chunks), 4))]
    with progress("Calling hits", total=len(chunks)) as bar:
        counts = _Counts._make(map(sum, zip(*in_threads(count, shares, threads), strict=True)))
    chance = _chance_of_confirming(weight, best)
    if ranked and present[:n_real].max() == 2:  # One replicate's ranks allow only some chances.
        chance = np.floor(chance * len(table) + 1e-3) / len(table)
    # Noise keeps one sign in all of many replicates too seldom to need a whole hit's allowance.
    luck = min(2.0 ** (3 - replicates), 1)
    by_row = counts.proposed
    members = (np.ones(n_rows), (groups, np.arange(n_rows)))
    counts = counts._replace(proposed=csr_array(members, (families.max() + 2, n_rows)) @ by_row)
    q_by_step, repeats, allowance = _q_values(
        counts, chance, steps[:n_real], luck, modelled=test == "model"
    )
    return SignTest(steps[:n_real], steps[n_real:], q_by_step, repeats, allowance, by_row, chance)


def gene_chunks(shape: tuple[int, int, int]) -> list[slice]:
    """Cut the genes into ranges whose evidence is quick to hold."""
    replicates, n_rows, n_genes = shape
    width = max(_SCORES_PER_CHUNK // (replicates * n_rows), 64)
    return [slice(start, min(start + width, n_genes)) for start in range(0, n_genes, width)]


def sample(read: Reader, shape: tuple[int, int, int]) -> np.ndarray:
    """Read all the genes of a small screen, or evenly spread ranges of a large one's."""
    stride = math.ceil(math.prod(shape) / _SCORES_IN_SAMPLE)
    return np.concatenate([read(genes) for genes in gene_chunks(shape)[::stride]], axis=2)


def _chance_of_confirming(weight: float, best: float) -> np.ndarray:
    """Tabulate, by level and strength, the chance that noise confirms a proposal that far."""
    strengths = np.append(np.arange(_STRENGTH_STEPS - 1) * _STRENGTH_STEP, np.inf)
    least = np.maximum(np.minimum(LEVELS / (1 + _MOST_LEAD * weight**2), best), _LEAST_CONFIRMATION)
    return ndtr(-np.maximum(least[:, None], LEVELS[:, None] - weight * strengths))


def _q_values(
    counts: _Counts, chance: np.ndarray, steps: np.ndarray, luck: float, *, modelled: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    by_family = counts.proposed[:-1] @ chance.T
    at_most = by_family.sum(axis=0)
    # Half of the wrong proposals go unconfirmed, but a family's own cannot vouch for it.
    expected = np.minimum(at_most, 2 * (chance @ counts.unconfirmed + by_family.max(axis=0)))
    reached, opposed = _at_least(counts.reached), _at_least(counts.opposed).sum(axis=0)
    # Without a model to trust, a lone hit could be the luckiest of the noise.
    allowance = 0.0 if modelled and not _exceeds(opposed, at_most) else luck
    wrong = np.maximum(expected, opposed + allowance)

    by_decoys, repeats = _shares_by_decoys(counts, chance, reached, steps)
    together = np.maximum(wrong / np.maximum(reached.sum(axis=0), 1), by_decoys[::-1])
    alone = wrong / np.maximum(reached, 1)
    shares = np.maximum(np.minimum(together, alone), by_decoys)
    shares[:, :2] = 1  # These steps hold the pairs that nothing confirms.
    return np.minimum.accumulate(shares, axis=1), repeats, allowance


def _shares_by_decoys(
    counts: _Counts, chance: np.ndarray, reached: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate, for down and up, the share of hits that repeat without being real."""
    decoy_pairs = counts.proposed[-1]
    if not decoy_pairs.any():
        return np.zeros(reached.shape), np.zeros(2, bool)
    scale = counts.proposed[:-1].sum() / decoy_pairs.sum()
    found, by_chance = _at_least(counts.decoys_reached), counts.decoys_proposed @ chance.T
    repeats = np.array([_exceeds(*side) for side in zip(found, by_chance, strict=True)])
    hits = np.maximum(reached, 1)

    # Where artefacts repeat, the decoys may just have missed the worst, which come by the well.
    explained = np.where(found >= 5, scale * (found - by_chance) / hits, 0).max(axis=1).clip(0, 1)
    highest = [np.bincount(side, minlength=_N_LEVELS) for side in _highest_steps(steps)]
    hits_per_row = reached / np.maximum(_at_least(np.array(highest)), 1)
    missed = np.maximum(explained[:, None] * hits_per_row, 1)
    # Otherwise a stray hit among a few decoys must not condemn the screen.
    wrong = np.where(repeats[:, None], found + np.sqrt(found) + missed, found - np.sqrt(found))
    return scale * wrong / hits, repeats


def _highest_steps(steps: np.ndarray) -> np.ndarray:
    """Return each row's highest step down, and up."""
    down = -steps.min(axis=1, where=steps != UNTESTED, initial=0)
    return np.array([down, steps.max(axis=1, initial=0)], np.intp)


def _at_least(by_level: np.ndarray) -> np.ndarray:
    return np.cumsum(by_level[..., ::-1], axis=-1)[..., ::-1]


def _exceeds(found: np.ndarray, expected: np.ndarray) -> bool:
    """Say whether, at some level, clearly more are found than a Poisson count would give."""
    # Genes move together, so large counts stray further than Poisson's law allows.
    tested = (found >= np.maximum(2, _CLEAR_EXCESS * expected)) & (
        LEVELS >= 2 * _LEAST_CONFIRMATION
    )
    return bool((pdtrc(found[tested] - 1, expected[tested]) < _SURPRISE).any())


# Noise makes each branch below a coin flip. Short loops over arrays of their own are vectorised.
@kernel
def _propose(strengths: np.ndarray, confirmations: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each row's strongest value, how far the others confirm it, and its replicates."""
    n_rows = strengths.shape[1]
    strongest, own = np.zeros(n_rows), np.zeros(n_rows)
    total, present = np.zeros(n_rows), np.zeros(n_rows)
    for replicate in range(len(strengths)):
        values, scores = strengths[replicate], confirmations[replicate]
        for row in range(len(values)):
            value, score = np.float64(values[row]), np.float64(scores[row])
            leader, its_score = strongest[row], own[row]
            # Ties are settled by value, so that the order of replicates cannot matter.
            wins_tie = (value > leader) | ((value == leader) & (abs(score) > abs(its_score)))
            leads = (abs(value) > abs(leader)) | ((abs(value) == abs(leader)) & wins_tie)
            strongest[row], own[row] = (value, score) if leads else (leader, its_score)
        for row in range(len(values)):
            score, known = np.float64(scores[row]), values[row] == values[row]
            total[row] += score if known else 0.0
            present[row] += known
    for row in range(len(strongest)):
        sign = 1.0 if strongest[row] > 0 else -1.0
        total[row] = sign * (total[row] - own[row]) / math.sqrt(max(present[row] - 1, 1.0))
    return strongest, total, present


@kernel
def _place(
    strongest: np.ndarray, confirmations: np.ndarray, weight: float, best: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each proposal's step of strength, and the place of its level in `LEVELS`.

    That place is at least 1, so that it can carry a sign.
    """
    grades, places = np.empty(len(strongest), np.int32), np.empty(len(strongest), np.int32)
    fine_levels = _FINE_STEPS * _FINE_STEP
    for row in range(len(strongest)):
        strength, confirmation = abs(strongest[row]), abs(confirmations[row])
        grade = np.int32(min(strength / _STRENGTH_STEP, _STRENGTH_STEPS - 1))
        strength = grade * _STRENGTH_STEP if grade < _STRENGTH_STEPS - 1 else strength
        lead = _MOST_LEAD * weight * confirmation if confirmation < best else np.inf
        level = confirmation + weight * min(strength, lead)
        coarse = min(_FINE_STEPS + (level - fine_levels) / _COARSE_STEP, _N_LEVELS - 1)
        place = np.int32(level / _FINE_STEP if level < fine_levels else coarse)
        grades[row], places[row] = grade, place if confirmation >= _LEAST_CONFIRMATION else 1
    return grades, places


@kernel
def _count_levels(
    strengths: np.ndarray,
    confirmations: np.ndarray,
    n_real: int,
    weight: float,
    best: float,
    steps: np.ndarray,
    proposed: np.ndarray,
    unconfirmed: np.ndarray,
    reached: np.ndarray,
    opposed: np.ndarray,
    decoys_proposed: np.ndarray,
    decoys_reached: np.ndarray,
) -> None:
    for gene in range(len(strengths)):
        strongest, confirmation, present = _propose(strengths[gene], confirmations[gene])
        grades, places = _place(strongest, confirmation, weight, best)
        for row in range(len(grades)):
            step = places[row] if confirmation[row] > 0 else 1
            step = step if strongest[row] > 0 else -step
            steps[gene, row] = step if present[row] >= 2 else UNTESTED
        for row in range(len(grades)):
            if present[row] < 2:
                continue
            up, confirmed = np.uint8(strongest[row] > 0), np.int64(confirmation[row] > 0)
            grade, place = np.uint32(grades[row]), np.uint32(places[row])
            proposed[row, grade] += 1
            if row >= n_real:
                decoys_proposed[up, grade] += 1
                decoys_reached[up, place] += confirmed
            else:
                reached[up, place] += confirmed
                opposed[up, place] += 1 - confirmed
                unconfirmed[grade] += 1 - confirmed
