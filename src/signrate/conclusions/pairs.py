"""Read the effect and the test of any pairs of a perturbation and a gene from the scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from signrate.labels import unused_name
from signrate.stats.curve import agreement_score, ratio
from signrate.stats.replicates import combine
from signrate.store.hits import Layer, p_values, values_at
from signrate.store.scores import Scores

# Which perturbations and which genes: two slices for a block, or two arrays that list pairs.
Index = Any

_LARGEST = 1e6  # Effects are cut here, so that infinite scores can be averaged.
_ROWS_FOR_NOISE = 200
_PAIRS_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Pairs:
    """Every pair's effect, p-value and q-value. Matrices on disk are read only where asked."""

    scores: Scores

    def blocks(self, *, by_gene: bool = False) -> Iterator[tuple[slice, slice]]:
        """Cut the screen into blocks of whole perturbations, or of whole genes."""
        count, width = self.scores.z.shape[1:][:: -1 if by_gene else 1]
        step = max(_PAIRS_PER_BLOCK // width, 1)
        for start in range(0, count, step):
            some = slice(start, start + step)
            yield (slice(None), some) if by_gene else (some, slice(None))

    def tests(self, rows: Index, genes: Index) -> tuple[np.ndarray, np.ndarray]:
        """Return the statistics and q-values; NaN where the screen cannot tell."""
        hits = self.scores.hits
        if hits is None:
            unknown = np.full(self.scores.z[0][rows, genes].shape, np.nan, np.float32)
            return unknown, unknown
        return _read(hits.statistic, rows, genes), _read(hits.q_value, rows, genes)

    def strength(self, rows: Index, genes: Index, statistic: np.ndarray) -> np.ndarray:
        """Return what to rank by: the size of the statistic or, without one, of the pooled z."""
        scores = self.scores
        if scores.hits is None:
            statistic = combine([layer[rows, genes] for layer in scores.z], scores.used)
        return np.nan_to_num(np.abs(statistic), nan=-1)

    def effects(self, rows: Index, genes: Index) -> tuple[np.ndarray, np.ndarray]:
        """Return the replicates' weighted mean effect, and its standard error."""
        scores, used = self.scores, self.scores.used
        precision = np.float32 if isinstance(rows, slice) else float  # Blocks must be quick.
        each = np.array([_read(scores.effects[number], rows, genes) for number in used], precision)
        present = ~np.isnan(each)
        each[~present] = 0
        worth = self._worth[used][:, rows].astype(precision)
        weights = (worth[..., None] if isinstance(rows, slice) else worth) * present
        total, count = weights.sum(axis=0), present.sum(axis=0, dtype=np.float32)
        with np.errstate(all="ignore"):  # A pair may be unmeasured, or its score infinite.
            mean = np.einsum("r...,r...->...", weights, each) / total
            each -= mean
            between = np.einsum("r...,r...,r...->...", weights, each, each) / (total * (count - 1))
            between[count < 2] = np.nan
            if scores.error is None:
                sampling = np.where(count > 0, self._gene_variance[genes] / count, np.nan)
            else:
                sampling = _read(scores.error, rows, genes) ** 2
        return mean.astype(np.float32), np.sqrt(np.fmax(between, sampling)).astype(np.float32)

    def measures(self, rows: Index, genes: Index) -> dict[str, np.ndarray]:
        """Return all that is known of each pair with the replicates combined, by column name."""
        effect, error = self.effects(rows, genes)
        statistic, q_value = self.tests(rows, genes)
        columns = {
            "effect": effect,
            "effect_se": error,
            "statistic": statistic,
            "p_value": p_values(statistic),
            "q_value": q_value,
        }
        scores = self.scores
        columns |= {name: _read(layer, rows, genes) for name, layer in scores.matrices.items()}
        if scores.guides_up is not None:
            up, down = (_read(own, rows, genes) for own in (scores.guides_up, scores.guides_down))
            columns |= {"guides_agreeing": np.where(effect > 0, up, down), "guides": up + down}
        return columns

    def table(self, rows: np.ndarray, genes: np.ndarray, q: float) -> pd.DataFrame:
        """Tabulate these pairs, in the order given, as ``hits.tsv`` does."""
        scores, measures = self.scores, self.measures(rows, genes)
        statistic, q_values = measures["statistic"], measures.pop("q_value")
        train = scores.train[rows, genes]
        untested = np.where(np.isnan(train), measures["effect"], train)
        signs = np.sign(np.nan_to_num(np.where(abs(statistic) > 0, statistic, untested)))
        statuses = np.where(np.isnan(q_values), 2, q_values > q)
        treated, controls = scores.sizes(), scores.sizes("controls")
        readouts = pd.Categorical.from_codes(genes, scores.genes.index)
        columns = {
            "gene": readouts,
            **({"condition": readouts} if scores.settings.kind == "guides" else {}),
            "sign": signs.astype(np.int8),
            "q_value": q_values,
            "certified": q_values <= q,
            "status": pd.Categorical.from_codes(statuses, ["hit", "not a hit", "cannot tell"]),
            **measures,
            "control_level": scores.level[genes].astype(np.float32),
            "n_treated": treated[scores.used].sum(axis=0)[rows],
            "n_control": controls[scores.used].sum(axis=0)[rows],
            "z": train,
            "agreement": agreement_score(untested, scores.votes[rows, genes]),
        }
        by_replicate: dict[str, Any] = {
            "effect": [_read(layer, rows, genes).astype(np.float32) for layer in scores.effects],
            "z": scores.z[:, rows, genes],
            "n": treated[:, rows],
        }
        for stem, stack in by_replicate.items():
            for name, values in zip(scores.replicates, stack, strict=True):
                columns[unused_name(f"{stem}_{name}", columns)] = values
        named = {"perturbation": pd.Categorical(scores.names)[rows]}
        labels = scores.perturbations
        for name in labels if labels.shape[1] > 1 else ():
            named[unused_name(name, [*named, *columns])] = pd.Categorical(labels[name])[rows]
        return pd.DataFrame(named | columns)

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
        layers = [self.scores.effects[number][rows] for number in self.scores.used]
        some = np.ma.masked_invalid(np.clip(layers, -_LARGEST, _LARGEST, dtype=float))
        squares = (some.anom(axis=0) ** 2).sum(axis=(0, 1)).filled(0)
        return ratio(squares, np.maximum(some.count(axis=0) - 1, 0).sum(axis=0))


def _read(layer: Layer, rows: Index, genes: Index) -> np.ndarray:
    return layer[rows, genes] if isinstance(rows, slice) else values_at(layer, rows, genes)
