"""An analysis's scores, gathered from its tiles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from signrate.scoring.counts import Tile
from signrate.scoring.plan import Plan

if TYPE_CHECKING:
    import anndata as ad


@dataclass(frozen=True)
class ScoredTile:
    """A tile's share of the fields of `Scores`."""

    tile: Tile
    z: np.ndarray
    votes: np.ndarray | None
    confirmations: pd.DataFrame


@dataclass(frozen=True, repr=False)
class Scores:
    """`z[replicate, subexperiment, gene]`, NaN where missing, for the layout and genes of `plan`.

    `confirmations` has a row per `stratum` and `subexperiment`: the strong `claims` that the other
    replicates make, and how many of them the stratum's own signs have `confirmed`.
    """

    plan: Plan
    z: np.ndarray
    matched_votes: np.ndarray | None
    confirmations: pd.DataFrame

    def __repr__(self) -> str:
        return "Scores({:,} replicates, {:,} subexperiments, {:,} genes)".format(*self.z.shape)

    @cached_property
    def train(self) -> np.ndarray:
        """The training replicates' combined score."""
        return combine(self.z, self.plan.train)

    @cached_property
    def validation(self) -> np.ndarray:
        """The validation replicates' combined score, from all cells and controls."""
        return combine(self.z, self.plan.validate)

    @cached_property
    def votes(self) -> np.ndarray:
        """The validation sign that the analysis uses; if matched, its mean over the draws."""
        return np.sign(self.validation) if self.matched_votes is None else self.matched_votes

    def to_anndata(self) -> "ad.AnnData":
        """Return the training score in `X`, with a layer per replicate and one of `votes`."""
        import anndata as ad

        layout = self.plan.layout
        obs = layout.subexperiments.astype("category")
        obs[unused_name("block", obs)] = self.plan.blocks
        layers = {f"z{number + 1}": z for number, z in enumerate(self.z)}
        return ad.AnnData(
            self.train,
            obs=obs.set_axis(np.arange(len(obs)).astype(str)),
            var=pd.DataFrame(index=self.plan.genes.index),
            layers={**layers, "votes": self.votes},
            uns={"replicates": layout.replicates, "simulated": self.plan.simulated},
        )


def combine(z: np.ndarray, replicates: Sequence[int]) -> np.ndarray:
    """Add the replicates' scores that are present, and divide by the root of their number."""
    if len(replicates) == 1:
        return z[replicates[0]]
    total, present = np.zeros_like(z[0]), np.zeros_like(z[0])
    with np.errstate(invalid="ignore"):
        for replicate in replicates:
            known = ~np.isnan(z[replicate])
            np.add(total, z[replicate], out=total, where=known)
            present += known
        total /= np.sqrt(present, out=present)
    return total


def gather(plan: Plan, tiles: Iterable[ScoredTile]) -> Scores:
    """Put scored tiles together, holding one at a time."""
    shape = (len(plan.layout.replicates), len(plan.layout.subexperiments), len(plan.genes))
    z, confirmations = None, []
    votes = np.empty(shape[1:], np.float32) if plan.matching else None
    for scored in tiles:
        rows, genes = scored.tile
        z = np.empty(shape, scored.z.dtype) if z is None else z
        z[:, rows, genes] = scored.z
        if votes is not None:
            votes[rows, genes] = scored.votes
        confirmations.append(scored.confirmations)
    if z is None:
        raise ValueError("there are no tiles to gather")
    totals = pd.concat(confirmations).groupby(["stratum", "subexperiment"], as_index=False).sum()
    return Scores(plan, z, votes, totals[totals["claims"] > 0].reset_index(drop=True))


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Return `name`, with underscores after it if a user's column is already called that."""
    return unused_name(f"{name}_", taken) if name in list(taken) else name
