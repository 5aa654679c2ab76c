"""A `Comparison` of cultures, and what the counts of their guides say about it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from signrate.errors import listing
from signrate.stats.noise import MAD_TO_SD

LEAST_CONTROLS = 4  # So many control guides can say which targets did not change.
_STEADYING = 0.05  # The pseudocount, as a share of the median guide.
_CLIMBING_STEPS = 30
# A target changes clearly at this z, to which no guide adds more than the second number.
_CLEAR, _MOST_OF_A_GUIDE = 5.0, 4.0
_LEAST_SHOWN = 0.3  # A culture lacks an effect if it shows under this share of it.
_FEW_TARGETS, _MANY_TARGETS = 3, 10


@dataclass(frozen=True)
class Comparison:
    """The cultures of one condition, and those that they are compared with.

    Attributes
    ----------
    blocks
        Cultures are compared only within these, such as donors. Empty if there is only one.
    values
        For an interaction or a trend, what each sample's effect is regressed on.
    parts
        Then also the plain comparison of each group or dose.
    """

    samples: list[str]
    reference: list[str]
    blocks: dict[str, str] = field(default_factory=dict)
    paired_by: str | None = None
    values: list[float] = field(default_factory=list)
    parts: dict[float, "Comparison"] = field(default_factory=dict)

    @property
    def cultures(self) -> list[str]:
        return [*self.samples, *self.reference]

    def model(self, present: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the cultures in the effect, and the matrix that gives residuals.

        Both are by least squares on the cultures that are `present`. The weights are NaN if those
        cannot show the effect.
        """
        blocks = pd.factorize(np.array([self.blocks.get(name, "") for name in self.cultures]))[0]
        treated = np.arange(len(blocks)) < len(self.samples)
        terms = [*np.eye(blocks.max() + 1)[blocks].T, treated]
        terms += [np.append(self.values, np.zeros(len(self.reference)))] if self.values else []
        present = np.ones(len(blocks), bool) if present is None else present
        design = np.column_stack(terms) * present[:, None]
        inverse = np.linalg.pinv(design, 1e-9)
        is_estimable = np.isclose(inverse[-1] @ design[:, -1], 1)
        weights = inverse[-1].round(12) if is_estimable else np.full(len(blocks), np.nan)
        return weights, np.diag(present) - design @ inverse

    @cached_property
    def degrees(self) -> int:
        """The degrees of freedom between cultures; 0 unless both sides have several."""
        weights, residuals = self.model()
        repeated = weights[np.diag(residuals) > 1e-6]
        return round(np.trace(residuals)) if (repeated > 0).any() and (repeated < 0).any() else 0


class Dissent(NamedTuple):
    """Cultures that lack, or even reverse, some of the clear changes in the rest."""

    cultures: list[str]
    clear: int
    lacking: int
    opposes: bool

    def __str__(self) -> str:
        verb = "oppose" if self.opposes else "lack"
        return (
            f"{listing(self.cultures)} {verb}{'' if self.cultures[1:] else 's'} {self.lacking:,} "
            f"of the {self.clear:,} clear changes in the other cultures"
        )


def median(values: np.ndarray) -> float:
    """Return the median of the known values; NaN if there are none. Sorting is the quickest way."""
    ordered = np.sort(values, axis=None)[: np.count_nonzero(~np.isnan(values))]
    return ordered[[(len(ordered) - 1) // 2, len(ordered) // 2]].mean() if len(ordered) else np.nan


def row_means(values: np.ndarray) -> np.ndarray:
    """Average each row's known values; NaN if it has none."""
    known, ones = ~np.isnan(values), np.ones(values.shape[1])
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0) @ ones / (known @ ones)


@dataclass(frozen=True, eq=False, repr=False)
class GuideCounts:
    """Each guide's reads in each culture, with its target (-1 for a control) and its sub-pool."""

    reads: pd.DataFrame
    target: np.ndarray
    pool: np.ndarray

    def logs(self, cultures: Sequence[str], pseudocount: float = _STEADYING) -> np.ndarray:
        """Return log2 counts, with each sub-pool scaled to one depth in all cultures."""
        reads = self.reads[list(cultures)].to_numpy(float)
        logs = np.empty(reads.shape, order="F")
        with warnings.catch_warnings(action="ignore"):  # A culture may lack a whole sub-pool.
            for own in self.pools:
                depths = row_means(reads[own].T)
                scaled = reads[own] * (np.nanmean(depths) / depths)
                logs[own] = np.log2(scaled + max(pseudocount * median(scaled), 0.5))
        return logs

    def levelled(self, logs: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """Shift each culture's logs, so that the median of the `chosen` guides does not change."""
        logs = logs.copy(order="F")
        departures = logs - row_means(logs)[:, None]
        if chosen is not None:
            departures[~chosen] = np.nan
        for own in self.pools:
            logs[own] -= [median(culture) for culture in departures[own].T]
        return logs

    @cached_property
    def pools(self) -> list[np.ndarray | slice]:
        numbers = pd.unique(self.pool)
        return [self.pool == number for number in numbers] if len(numbers) > 1 else [slice(None)]

    def measured_pools(self, values: np.ndarray) -> list[np.ndarray]:
        """List the guides of each sub-pool that have a value."""
        pools = (np.arange(len(values))[own][~np.isnan(values[own])] for own in self.pools)
        return [own for own in pools if len(own)]

    def means(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each target's mean of its guides' `values`, and how many those are."""
        known, count = (self.target >= 0) & ~np.isnan(values), self.target.max() + 1
        sizes = np.bincount(self.target[known], minlength=count)
        return np.bincount(self.target[known], values[known], count) / sizes.clip(1), sizes

    def noise(self, changes: np.ndarray) -> float:
        """Measure how much the guides of a target differ, which holds however many targets act."""
        means, sizes = (own[self.target] for own in self.means(changes))
        usable = (self.target >= 0) & (sizes > 1) & ~np.isnan(changes)
        gaps = (changes - means)[usable] / np.sqrt(1 - 1 / sizes[usable])
        return max(1e-3, MAD_TO_SD * median(np.abs(gaps)))

    def unchanged(self, changes: np.ndarray) -> np.ndarray:
        """Mark the guides around the peak of the changes that is nearest to the controls'.

        Without controls it is the highest peak. The median would not do where many targets act.
        """
        reach, centres = 2 * self.noise(changes), np.full(len(changes), np.nan)
        for own in self.measured_pools(changes):
            ordered, controls = np.sort(changes[own]), changes[own[self.target[own] < 0]]
            if len(controls) >= LEAST_CONTROLS:
                centre = np.sort(controls)[len(controls) // 2]
            else:
                low, high = (np.searchsorted(ordered, ordered + step) for step in (-reach, reach))
                centre = ordered[np.argmax(high - low)]
            for _ in range(_CLIMBING_STEPS):
                centre = ordered[
                    np.searchsorted(ordered, [centre - reach, centre + reach]).sum() // 2
                ]
            centres[own] = centre
        return np.abs(changes - centres) <= reach

    def are_paired(self, samples: Sequence[str], reference: Sequence[str]) -> bool:
        """Say whether each sample departs from the others as its own reference does."""
        sides = np.split(self.levelled(self.logs([*samples, *reference])), 2, axis=1)
        first, second = (side - side.mean(axis=1, keepdims=True) for side in sides)
        return bool(median(np.abs(first - second)) < median(np.abs(first + second)))

    def dissents(self, comparison: Comparison) -> list[Dissent]:
        """Find the donors or cultures of a plain comparison that disagree most with the rest."""
        found = []
        for changes in self._repeats(comparison) if comparison.cultures[2:] else ():
            total = sum(changes.values())
            for cultures, own in changes.items():
                found.append(self._dissent(list(cultures), own, (total - own) / (len(changes) - 1)))
        # One bad culture makes the others seem a little at odds too.
        least = max([_FEW_TARGETS, *(one.lacking / 2 for one in found)])
        return [
            one
            for one in found
            if one.lacking >= least and one.lacking >= min(_MANY_TARGETS, one.clear / 5)
        ]

    def _repeats(self, comparison: Comparison) -> list[dict[tuple[str, ...], np.ndarray]]:
        """Give the guides' changes in each donor, or else by each sample and by each reference."""
        names = np.array(comparison.cultures, object)
        logs = self.levelled(self.logs(comparison.cultures))
        treated = np.isin(names, comparison.samples)
        blocks = np.array([comparison.blocks.get(name, "") for name in names])

        def change(chosen: np.ndarray) -> np.ndarray:
            return logs[:, chosen & treated].mean(axis=1) - logs[:, chosen & ~treated].mean(axis=1)

        if comparison.paired_by:
            return [
                {tuple(names[blocks == one]): change(blocks == one) for one in np.unique(blocks)}
            ]
        return [
            {
                (name,): change((names == name) | (~side & (blocks == block)))
                for name, block in zip(names[side], blocks[side], strict=True)
            }
            for side in (treated, ~treated)
            if side.sum() > 1
        ]

    def _dissent(self, cultures: list[str], own: np.ndarray, others: np.ndarray) -> Dissent:
        clear = self._clear(others)
        shown = self.means(own)[0][clear] / self.means(others)[0][clear]
        is_lacking = shown < _LEAST_SHOWN
        if is_lacking.sum() >= _FEW_TARGETS:
            is_lacking &= self._clear(own - others)[clear]
        lacking = shown[is_lacking]
        opposes = np.sum(lacking < -_LEAST_SHOWN) > len(lacking) / 2
        return Dissent(cultures, int(clear.sum()), len(lacking), bool(opposes))

    def _clear(self, changes: np.ndarray) -> np.ndarray:
        scores = (changes / self.noise(changes)).clip(-_MOST_OF_A_GUIDE, _MOST_OF_A_GUIDE)
        means, sizes = self.means(scores)
        return np.abs(means) * np.sqrt(sizes.clip(max=np.median(sizes))) > _CLEAR
