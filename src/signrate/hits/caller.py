"""Give every pair a statistic and a q-value."""

import numpy as np

from signrate.hits.evidence import Evidence
from signrate.stats.hits import LEVELS, UNTESTED, choose_test, weigh_signs
from signrate.stats.noise import judged_by_replicates
from signrate.store.hits import Hits


def call_hits(evidence: Evidence, threads: int | None = None) -> Hits:
    """Test every perturbation and decoy on every gene."""
    real = np.array([unit[:] for unit in evidence.units], np.float32)
    values = np.concatenate([real, evidence.decoys], axis=1).clip(-1e6, 1e6)
    count, rows, genes = real.shape
    test = "model" if evidence.modelled else choose_test(count, rows, evidence.decoys.shape[1])
    if test in ("replicates", None):
        with np.errstate(all="ignore"):
            values = judged_by_replicates(values, np.full(genes, np.nan))
    found = weigh_signs(
        lambda some: values[:, :, some].copy(),
        values.shape,
        np.arange(rows),
        test=test or "replicates",
        threads=threads,
    )

    def layers(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tested = np.where(steps == UNTESTED, 0, steps)
        level = np.sign(tested) * LEVELS[np.abs(tested)] * np.sqrt(1 - 1 / count)
        statistic = np.where(steps == UNTESTED, np.nan, level)
        return statistic.astype(np.float32), found.q_values(steps).astype(np.float32)

    return Hits(*layers(found.steps), *layers(found.decoy_steps))
