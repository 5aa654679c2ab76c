"""Gather a screen's evidence, and read it piece by piece."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from signrate.kernels import in_threads
from signrate.stats.curve import ratio
from signrate.store.evidence import Evidence
from signrate.store.hits import Layer
from signrate.store.scores import Scores

Outcome = TypeVar("Outcome")

_VALUES_PER_BLOCK = 1 << 20
_MOST_TASKS = 16
_CERTAIN = 40.0  # An infinite score stands for a p-value that rounded to zero.


def evidence_of(scores: Scores) -> Evidence:
    """Return what a screen's hits are called from: its scorer's own, or else its replicates."""
    if scores.own_evidence is not None:
        return scores.own_evidence
    used, assay = scores.used, scores.assay
    exposure: np.ndarray | float = float(scores.decoys.rows > 0)
    if assay.sampling_only and exposure and "rows" in scores.decoys.labels:
        cells = scores.sizes()[used]
        exposure = ratio(cells.sum(axis=0), (cells > 0).sum(axis=0), 0.0) / scores.decoys.rows
    return Evidence(
        [scores.evidence[number] for number in used],
        scores.decoys.evidence[used],
        modelled=assay.test == "model",
        sampled=assay.sampling_only,
        level=scores.level if assay.sampling_only else None,
        exposure=exposure,
    )


def by_block(
    work: Callable[[slice, np.ndarray], Outcome],
    units: Sequence[Layer] | np.ndarray,
    threads: int | None,
) -> Outcome:
    """Give `work` each range of rows with its ``values[unit, row, gene]``, and add the results."""
    n_rows, n_genes = units[0].shape
    step = max(_VALUES_PER_BLOCK // (len(units) * n_genes), 1)

    def one(start: int) -> Outcome:
        rows = slice(start, min(start + step, n_rows))
        values = np.array([unit[rows] for unit in units], np.float32)
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.sign(values[infinite]) * _CERTAIN
        return work(rows, values)

    starts = range(0, max(n_rows, 1), step)
    tasks = [starts[first::_MOST_TASKS] for first in range(min(len(starts), _MOST_TASKS))]
    return sum(in_threads(lambda own: sum(map(one, own)), tasks, threads))  # type: ignore
