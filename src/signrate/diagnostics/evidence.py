"""What the checks share: the one comparison of replicates, and the form of an answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from signrate.labels import joined
from signrate.stats.curve import ratio
from signrate.stats.replicates import partners
from signrate.stats.strong import Strong, find_strong
from signrate.store.scores import Scores

CHANCE = 0.001  # The share of null scores that are strong.
FALSE_ALARM = 0.001  # What one check may spend on chance, over all that it looks at.
MOST_NAMED = 3  # Culprits that a sentence names. The tables flag the rest.
_LARGEST = 1e6  # Scores are cut here, so that infinite ones can be added.


@dataclass(frozen=True)
class Outcome:
    """A check's answer: each fault as culprits and text, and the table rows to flag."""

    detail: str
    faults: Sequence[tuple[Iterable[str], str]] = ()
    perturbations: Sequence[int] | np.ndarray = ()
    strata: Sequence[int] | np.ndarray = ()
    ran: bool = True


class Tally(NamedTuple):
    """Per group, the calls that have a validation value and their total score."""

    measured: np.ndarray
    confirmed: np.ndarray

    @property
    def agreement(self) -> np.ndarray:
        return ratio(self.confirmed, self.measured)


class Comparison(NamedTuple):
    """Each replicate's strong calls, checked in its partners.

    `pairs` tallies by calling replicate, place among its partners, and perturbation. `with_rest`
    scores each of a replicate's calls against its partners combined.
    """

    pairs: Tally
    with_rest: list[np.ndarray]


@dataclass(frozen=True)
class Evidence:
    """Summaries of `scores` that more than one check or table needs."""

    scores: Scores

    @cached_property
    def strong(self) -> list[Strong]:
        """Each replicate's own calls."""
        return [find_strong(z, self.scores.assay.strong) for z in self.scores.z]

    @cached_property
    def calls(self) -> Strong:
        """The analysis's calls."""
        train = self.scores.training
        if len(train) == 1:
            return self.strong[train[0]]
        return find_strong(self.scores.train, self.scores.assay.strong)

    @cached_property
    def agreement(self) -> np.ndarray:
        """The score of each of `calls`, as the curve has it; NaN without validation."""
        return self.calls.agreement(self.calls.read(self.scores.votes))

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of calls, by replicate and perturbation."""
        size = self.scores.z.shape[1]
        return np.array([np.bincount(found.rows, minlength=size) for found in self.strong])

    @cached_property
    def partners(self) -> np.ndarray:
        """For each replicate, those that check its calls."""
        return partners(len(self.scores.z))

    @cached_property
    def comparison(self) -> Comparison:
        z, with_rest = self.scores.z, []
        pairs = Tally(*np.zeros((2, *self.partners.shape, z.shape[1]), np.float32))
        for train, found in enumerate(self.strong):
            others = np.array([found.read(z[other]) for other in self.partners[train]])
            for place, signs in enumerate(np.sign(others)):
                pairs.measured[train, place], pairs.confirmed[train, place] = tally(
                    found.rows, found.agreement(signs), z.shape[1]
                )
            rest = np.sign(np.nansum(others.clip(-_LARGEST, _LARGEST), axis=0))
            with_rest.append(found.agreement(np.where(np.isnan(others).all(axis=0), np.nan, rest)))
        return Comparison(pairs, with_rest)

    @property
    def pairs(self) -> Tally:
        return self.comparison.pairs

    def perturbation_names(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        return joined(self.scores.perturbations.iloc[rows])

    def stratum_names(self, strata: Sequence[int] | np.ndarray) -> list[str]:
        return joined(self.scores.strata.iloc[strata])


def tally(groups: np.ndarray, agreement: np.ndarray, size: int) -> Tally:
    """Add up the calls' `agreement` within each of `size` groups."""
    known = ~np.isnan(agreement)
    if not known.all():
        groups, agreement = groups[known], agreement[known]
    return Tally(np.bincount(groups, minlength=size), np.bincount(groups, agreement, size))
