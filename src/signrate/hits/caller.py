"""Give every pair a statistic and a q-value. docs/methods.md explains each step.

Each unit's score is ranked among negative controls. A pair's ranks are added so that no single
unit can make a hit, and Benjamini and Hochberg's rule controls the error over the list.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc, ndtr

from signrate.hits.evidence import by_block
from signrate.hits.kernels import STEP, STEPS, combine_units
from signrate.hits.scales import (
    GeneNoise,
    RowNoise,
    as_perturbations,
    gene_noise,
    rank_scores,
    row_noise,
)
from signrate.store.evidence import Evidence
from signrate.store.hits import Hits, Layer

_CLEAR_Q, _CLEAR_SCORE = 0.05, 1.9  # The first round only looks for hits at this level.
_HITS_TO_TRUST, _PERTURBATIONS_TO_TRUST = 10, 10
_ARTEFACT_TAIL = 0.35  # Beyond the decoys' artefacts, larger ones get rarer by e over this step.
_FEW_PERTURBATIONS = 4
_WAYS_TO_VARY = 3  # Noise is taken to move the genes together, in this few independent ways.


@dataclass(frozen=True)
class _Test:
    """The test of some rows. It is strict when `trust` is 0, and made for long lists at 1."""

    evidence: Evidence
    genes: GeneNoise
    threads: int | None

    def scaled(
        self, units: Sequence[Layer] | np.ndarray, trust: float, strict: RowNoise | None = None
    ) -> tuple[np.ndarray, RowNoise]:
        """Scale down the noisy units, as far as `trust` goes, and survey the rows."""
        scale = np.ones((len(units), len(units[0])))
        noise = strict or row_noise(units, self.genes, scale, self.threads)
        if trust == 0 or self.evidence.modelled:
            return scale, noise
        scale = noise.unit_spread**trust
        return scale, row_noise(units, self.genes, scale, self.threads)

    def combine(
        self,
        units: Sequence[Layer] | np.ndarray,
        scaled: tuple[np.ndarray, RowNoise],
        ranks: np.ndarray,
        trust: float,
        exposure: np.ndarray | float,
        least: float = 0.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the statistics, and count by step the pairs that agree and those that do not."""
        (scale, noise), statistic = scaled, np.zeros(units[0].shape, np.float32)
        facts = (noise.disagreement, exposure, noise.excess, self._credit(noise.excess, trust))
        by_row = np.column_stack(np.broadcast_arrays(*facts))

        def fill(rows: slice, values: np.ndarray) -> np.ndarray:
            own = np.ascontiguousarray(scale[:, rows])
            return combine_units(
                values, tuple(self.genes), own, by_row[rows], ranks, least, statistic[rows]
            )

        return statistic, by_block(fill, units, self.threads)

    def _credit(self, excess: np.ndarray, trust: float) -> np.ndarray:
        """Return minus the log of the chance that a row's `excess` is one accident of its units.

        A hidden factor that lines up with the labels inflates all of a row's genes at once. With
        many perturbations the others show that factor, so the chance fades.
        """
        evidence, n_rows = self.evidence, self.evidence.shape[0]
        if evidence.modelled:
            return np.full(len(excess), np.inf)
        degrees = len(evidence.units) - 1 + max(np.median(evidence.residual_degrees), 0) / n_rows
        # Until strong hits show that the treatment works, noise is given fewer ways and more odds.
        ways = np.clip(degrees / 4, 1, _WAYS_TO_VARY)
        before = np.minimum(8 * fdtrc(ways, ways * degrees, excess**2), 1)
        after = np.minimum(2 * fdtrc(_WAYS_TO_VARY, _WAYS_TO_VARY * degrees, excess**2), 1)
        chance = np.maximum((1 - trust) * before + trust * after, 1e-300)
        return -np.log(chance / max(n_rows / _FEW_PERTURBATIONS, 1) ** 2)


def call_hits(evidence: Evidence, threads: int | None = None) -> Hits:
    """Test every perturbation and decoy on every gene."""
    test, units = _Test(evidence, gene_noise(evidence, threads), threads), evidence.units
    strict = test.scaled(units, 0)
    of_decoys = test.scaled(evidence.matched_decoys, 0)[1].controls
    ranks = rank_scores(strict[1].controls + of_decoys)
    trust = _trust(*test.combine(units, strict, ranks, 0, evidence.exposure, _CLEAR_SCORE))

    scaled = test.scaled(units, trust, strict[1])
    ranks = rank_scores(scaled[1].controls + of_decoys)
    statistic, reached = test.combine(units, scaled, ranks, trust, evidence.exposure)
    posing = as_perturbations(evidence.decoys, test.genes)
    decoys, own = test.combine(posing, test.scaled(posing, trust), ranks, trust, 0)
    shown = _artefacts(own) * reached.sum() * np.any(evidence.exposure)
    by_step = q_by_step(reached, shown)
    decoy_q = _look_up(np.maximum(q_by_step(reached), q_by_step(own)), decoys)
    return Hits(statistic, _look_up(by_step, statistic), decoys, decoy_q)


def _artefacts(decoys: np.ndarray) -> np.ndarray:
    """Return the share of pairs that reach each step by an artefact, judging by the decoys.

    One stray decoy is forgiven, and so is a count that chance could give.
    """
    found, levels = np.cumsum(decoys[0, ::-1])[::-1], STEP * np.arange(STEPS)
    clear = np.where(found >= 2 + 3 * decoys.sum() * 2 * ndtr(-levels), found - np.sqrt(found), 0)
    growth = np.exp(levels / _ARTEFACT_TAIL)
    clear = np.maximum.accumulate(clear[::-1])[::-1]
    return np.maximum.accumulate(clear * growth) / growth / max(decoys.sum(), 1)


def q_by_step(reached: np.ndarray, artefacts: np.ndarray | float = 0.0) -> np.ndarray:
    """Apply Benjamini and Hochberg's rule, but never expect fewer wrong signs than noise shows.

    `reached` counts by step the pairs whose halves agree, and those whose halves disagree. Noise
    is as likely to do either.
    """
    agreeing, opposed = np.cumsum(reached[:, ::-1], axis=1)[:, ::-1]
    expected = reached.sum() * 2 * ndtr(-STEP * np.arange(STEPS))
    shares = (np.maximum(expected, opposed) + artefacts) / np.maximum(agreeing, 1)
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


def _trust(statistic: np.ndarray, reached: np.ndarray) -> float:
    """Say, from 0 to 1, how clearly the strict test found many hits in many perturbations."""
    least = STEP * np.count_nonzero(q_by_step(reached) > _CLEAR_Q)
    hits = np.array([np.count_nonzero(np.abs(row) >= least) for row in statistic])
    spread = np.count_nonzero(hits) / min(len(hits), _PERTURBATIONS_TO_TRUST)
    return min(spread, 1.0) * float(hits.sum() ** 2 / (hits.sum() ** 2 + _HITS_TO_TRUST**2))


def _look_up(by_step: np.ndarray, statistic: np.ndarray) -> np.ndarray:
    table, q_value = np.append(by_step, np.float32(np.nan)), np.empty_like(statistic)
    for own, row in zip(q_value, statistic, strict=True):
        steps = np.fmin(np.minimum(np.abs(row, dtype=float) / STEP, STEPS - 1), STEPS)
        own[:] = table[steps.astype(np.intp)]
    return q_value
