"""Give every pair a statistic and a q-value. docs/methods.md explains each step.

Each unit's score is ranked among negative controls. A pair's ranks are added so that no single
unit can make a hit, and Benjamini and Hochberg's rule controls the error over the list.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr

from signrate.hits import decoys
from signrate.hits.evidence import by_block
from signrate.hits.kernels import STEP, STEPS, combine_units
from signrate.hits.scales import GeneNoise, RowNoise, gene_noise, rank_scores, row_noise
from signrate.store.evidence import Evidence
from signrate.store.hits import Hits

_CLEAR_Q, _CLEAR_SCORE = 0.05, 1.9  # The strict round only looks for hits at this level.
_HITS_TO_TRUST, _PERTURBATIONS_TO_TRUST = 10, 10
_WAYS_TO_VARY = 3  # Noise is taken to move the genes together, in this few independent ways.
_FEW_PERTURBATIONS = 4


class _Tested(NamedTuple):
    """Each pair's statistic; and by step, the pairs whose halves agree, and the others."""

    statistic: np.ndarray
    reached: np.ndarray


@dataclass(frozen=True)
class _Round:
    """One round of the test. It is strict while `trust` is 0, and made for long lists at 1."""

    genes: GeneNoise
    ranks: np.ndarray
    ceilings: np.ndarray
    trust: float
    threads: int | None

    def test(self, evidence: Evidence, noise: RowNoise, least: float = 0.0) -> _Tested:
        statistic = np.zeros(evidence.shape, np.float32)
        credit = self._credit(evidence, noise.excess)
        facts = np.broadcast_arrays(noise.disagreement, evidence.exposure, noise.excess, credit)
        by_row, tables = np.column_stack(facts), (self.ranks, self.ceilings)

        def fill(rows: slice, values: np.ndarray) -> np.ndarray:
            scale = np.ascontiguousarray(noise.unit_scale[:, rows])
            return combine_units(
                values, tuple(self.genes), scale, by_row[rows], *tables, least, statistic[rows]
            )

        return _Tested(statistic, by_block(fill, evidence.units, self.threads))

    def _credit(self, evidence: Evidence, excess: np.ndarray) -> np.ndarray:
        """Return minus the log of the chance that a row's `excess` is one accident of its units.

        A hidden factor that lines up with the labels inflates all of a row's genes at once. With
        many perturbations the others show that factor, so the chance fades.
        """
        if evidence.modelled:
            return np.full(len(excess), np.inf)
        n_rows = max(len(excess), 1)
        degrees = len(evidence.units) - 1 + max(np.median(evidence.residual_degrees), 0) / n_rows
        # Until strong hits show that the treatment works, noise is given fewer ways and more odds.
        ways = np.clip(degrees / 4, 1, _WAYS_TO_VARY)
        before = np.minimum(8 * fdtrc(ways, ways * degrees, excess**2), 1)
        after = np.minimum(2 * fdtrc(_WAYS_TO_VARY, _WAYS_TO_VARY * degrees, excess**2), 1)
        chance = np.maximum((1 - self.trust) * before + self.trust * after, 1e-300)
        return -np.log(chance / max(n_rows / _FEW_PERTURBATIONS, 1) ** 2)


def call_hits(evidence: Evidence, threads: int | None = None) -> Hits:
    """Test every perturbation and decoy on every gene."""
    genes, matched = gene_noise(evidence, threads), evidence.matched_decoys
    of_decoys, standard = row_noise(matched, genes, threads).controls, matched / genes.spread
    ceilings = decoys.ceilings(standard)

    noise = row_noise(evidence.units, genes, threads)
    strict = _Round(genes, rank_scores(noise.controls + of_decoys), ceilings, 0.0, threads)
    trust = _trust(strict.test(evidence, noise, _CLEAR_SCORE))
    if trust > 0 and not evidence.modelled:
        # Two noisy units that agree by chance look quiet, which only a long list can afford.
        noise = row_noise(evidence.units, genes, threads, noise.unit_spread ** (trust**4))
    final = replace(strict, ranks=rank_scores(noise.controls + of_decoys), trust=trust)
    real = final.test(evidence, noise)

    # The decoys' own statistics should show their artefacts, so those are not taken from them.
    as_treated = replace(evidence, units=list(evidence.decoys), exposure=0.0)
    posing = final.test(as_treated, row_noise(evidence.decoys, genes, threads))
    by_step = q_by_step(real.reached)
    # A decoy must pass among the perturbations, and among the decoys, who may be many more.
    decoy_q = _look_up(np.maximum(by_step, q_by_step(posing.reached)), posing.statistic)
    return Hits(real.statistic, _look_up(by_step, real.statistic), posing.statistic, decoy_q)


def q_by_step(reached: np.ndarray) -> np.ndarray:
    """Apply Benjamini and Hochberg's rule, but never expect fewer wrong signs than noise shows.

    `reached` counts by step the pairs whose halves agree, and those whose halves disagree. Noise
    is as likely to do either.
    """
    agreeing, opposed = np.cumsum(reached[:, ::-1], axis=1)[:, ::-1]
    expected = reached.sum() * 2 * ndtr(-STEP * np.arange(STEPS))
    shares = np.maximum(expected, opposed) / np.maximum(agreeing, 1)
    shares[: round(1 / STEP)] = 1  # The pairs whose halves disagree lie here.
    return np.minimum.accumulate(shares).astype(np.float32)


def weaker_of(first: Hits, second: Hits) -> Hits:
    """Return the hits of two tests that must both be passed. The decoys are those of the first."""
    sign = np.sign(first.statistic)
    support = np.minimum(first.statistic * sign, second.statistic * sign)
    statistic = sign * np.maximum(support, np.float32(STEP) * ndtr(support))
    steps = np.minimum(np.abs(statistic[~np.isnan(statistic)]) / STEP, STEPS - 1).astype(int)
    reached = np.array([np.bincount(steps, minlength=STEPS), np.zeros(STEPS, int)])
    q_value = np.maximum(first.q_value, second.q_value)
    q_value = np.maximum(q_value, _look_up(q_by_step(reached), statistic))
    return replace(first, statistic=statistic, q_value=q_value)


def _trust(strict: _Tested) -> float:
    """Say, from 0 to 1, how clearly the strict test found many hits in many perturbations."""
    least = STEP * np.count_nonzero(q_by_step(strict.reached) > _CLEAR_Q)
    hits = np.array([np.count_nonzero(np.abs(row) >= least) for row in strict.statistic])
    spread = np.count_nonzero(hits) / min(len(hits), _PERTURBATIONS_TO_TRUST)
    return min(spread, 1.0) * float(hits.sum() ** 2 / (hits.sum() ** 2 + _HITS_TO_TRUST**2))


def _look_up(by_step: np.ndarray, statistic: np.ndarray) -> np.ndarray:
    table, q_value = np.append(by_step, np.float32(np.nan)), np.empty_like(statistic)
    for own, row in zip(q_value, statistic, strict=True):
        steps = np.fmin(np.minimum(np.abs(row, dtype=float) / STEP, STEPS - 1), STEPS)
        own[:] = table[steps.astype(np.intp)]
    return q_value
