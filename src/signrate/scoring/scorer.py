"""What every kind of measurement must provide, and how its scores are put together."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from signrate.design.design import Design
from signrate.design.facts import design_facts
from signrate.design.layout import Layout
from signrate.errors import InputError, counted
from signrate.hits.caller import call_hits
from signrate.hits.evidence import evidence_of
from signrate.io.gmt import GeneSets, match_sets
from signrate.labels import as_labels, joined
from signrate.sparse import split
from signrate.store.scores import Assay, Decoys, Scores

MOST_SCORES = 4_000_000_000  # Ten times a genome-wide screen in three replicates.


class Tile(NamedTuple):
    """Some perturbations, in ascending order, and a range of the chosen genes."""

    perturbations: np.ndarray
    genes: slice

    def rows_of(self, rows: pd.DataFrame) -> np.ndarray:
        """Return where each row's perturbation is among the tile's."""
        return np.searchsorted(self.perturbations, rows["perturbation"].to_numpy())


@dataclass(frozen=True)
class ScoredTile:
    """A tile's share of the fields of `Scores`. `confirmations` adds to its `places`."""

    z: np.ndarray
    confirmations: pd.DataFrame
    evidence: np.ndarray | None = None
    effect: np.ndarray | None = None
    votes: np.ndarray | None = None
    error: np.ndarray | None = None
    guides_up: np.ndarray | None = None
    guides_down: np.ndarray | None = None


class Scorer(ABC):
    """Turns one kind of measurement into a score for each replicate, perturbation and gene.

    A subclass's `prepare` checks the values and sets `genes` and `assay`. All that can be wrong
    with the values is raised there, before anything is scored. If it rules rows out, it replaces
    `design` by `design.measured(...)`.

    Attributes
    ----------
    genes
        The chosen columns of the matrix, indexed by name.
    survey
        What a pass over the whole matrix found, so that further jobs need not repeat it.
    """

    design_type: ClassVar[type[Design]]
    genes: pd.Series
    assay: Assay

    def __init__(
        self,
        design: Design,
        threads: int | None = None,
        survey: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.design, self.threads = design, threads
        self.screen, self.settings = design.screen, design.settings
        self.survey = dict(survey or {})
        self.notes: list[str] = []
        self.warnings = [*design.screen.notes, *design.warnings]
        self.prepare()
        if np.prod(self.shape, dtype=float) > MOST_SCORES:
            raise InputError(
                "{:,} replicates, {:,} perturbations and {:,} genes make over {:,} scores. Check "
                "`replicate` and `perturbation`, or filter the genes.".format(
                    *self.shape, MOST_SCORES
                )
            )
        self.gene_sets = self._match_sets(self.settings.gene_sets)

    @abstractmethod
    def prepare(self) -> None:
        """Check the values, and choose the genes."""

    @abstractmethod
    def score(self, tile: Tile) -> ScoredTile:
        """Score some perturbations and genes in every replicate."""

    @abstractmethod
    def fingerprint(self) -> np.ndarray:
        """Return numbers that depend on the measurements, and not on the settings."""

    def tested(self, scores: Scores) -> Scores:
        """Add the hits to the scores, unless the design supports no test."""
        if scores.assay.test is None:
            return scores
        return replace(scores, hits=call_hits(evidence_of(scores), self.threads))

    def _match_sets(self, path: str | None) -> GeneSets | None:
        """Find the members of each gene set among the genes or, in guide counts, the targets."""
        if path is None:
            return None
        if self.settings.kind == "guides":
            return match_sets(path, pd.DataFrame(index=joined(self.layout.perturbations)))
        ids = self.screen.var.index[self.genes.to_numpy()]
        return match_sets(path, self.annotated_genes().assign(**{"input id": ids}))

    def tiles(self, at_least: int = 1) -> list[Tile]:
        """Cut the work into pieces that fit in memory."""
        return [Tile(np.arange(self.shape[1]), slice(0, self.shape[2]))]

    def tiles_of_perturbations(self, work: np.ndarray, most: int, at_least: int) -> list[Tile]:
        """Cut the perturbations, with all genes, into tiles of up to `most` of their `work`."""
        batches = split(work, min(most, work.sum() / at_least))
        return [Tile(np.arange(self.shape[1])[rows], slice(0, self.shape[2])) for rows in batches]

    def error_of_mean(self, variances: np.ndarray) -> np.ndarray:
        """Return the standard error of the used replicates' mean effect, from their `variances`."""
        used = variances[self.training + self.validating]
        known = np.isfinite(used)
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.where(known, used, 0).sum(axis=0)) / known.sum(axis=0, dtype="f4")

    def decoy_evidence(self) -> np.ndarray:
        """Score each decoy as a perturbation: ``[replicate, decoy, gene]``."""
        return np.zeros((self.shape[0], 0, self.shape[2]), np.float32)

    def control_level(self) -> np.ndarray:
        """Return each gene's level in the controls."""
        return np.full(self.shape[2], np.nan)

    def depths(self) -> np.ndarray | None:
        """Return the sequencing depth of each of the layout's rows, if there is such a thing."""
        return None

    def annotated_genes(self) -> pd.DataFrame:
        """Return the chosen genes' annotations, indexed by name."""
        return self.screen.var.iloc[self.genes.to_numpy()].set_axis(self.genes.index)

    @property
    def layout(self) -> Layout:
        return self.design.layout

    @property
    def training(self) -> list[int]:
        return self.design.training

    @property
    def validating(self) -> list[int]:
        return self.design.validating

    @property
    def decoy_of(self) -> np.ndarray:
        return self.design.decoy_of

    @property
    def decoy_names(self) -> list[str]:
        return self.design.decoy_names

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.layout.replicates), len(self.layout.perturbations), len(self.genes)

    @property
    def follows_paper(self) -> bool:
        return self.design.follows_paper

    def test_without_model(self) -> dict[str, Any]:
        """Return the `Assay` fields for evidence that only the screen's own noise can judge."""
        if self.follows_paper:
            obstacle = "`validation: paper` only measures agreement. Remove it to get hits."
            return {"test": None, "obstacle": obstacle}
        return {"test": "ranks"}

    def outlook(self) -> list[str]:
        """Say, before scoring, what the design can support."""
        assay, used = self.assay, len(self.training) + len(self.validating)
        size = (
            f"{counted(self.shape[1], 'perturbation')} and {counted(self.shape[2], assay.readout)} "
            f"in {counted(used, assay.replicate)}."
        )
        return [size, assay.obstacle or "This design can give a q-value for each pair."]

    def describe(self, z: np.ndarray, confirmations: pd.DataFrame, **layers: Any) -> Scores:
        """Put scored matrices together with all else that later steps need."""
        layout, truth = self.layout, self.screen.truth
        names, evidence = joined(layout.perturbations), self.decoy_evidence()
        known = truth is not None and set(names) <= set(truth)
        places, depth_variance = self._places
        keys = ["stratum", "perturbation"]
        places = places.merge(confirmations.groupby(keys, as_index=False).sum(), how="left")
        return Scores(
            z=z,
            perturbations=layout.perturbations,
            genes=self.annotated_genes(),
            replicates=layout.replicates,
            training=self.training,
            validating=self.validating,
            blocks=self.design.blocks,
            families=self.design.families,
            places=places.fillna({"claims": 0, "confirmed": 0}).astype({"claims": int}),
            strata=layout.strata,
            assay=self._with_facts(self.assay),
            settings=self.settings,
            level=self.control_level(),
            decoys=Decoys(evidence, self._decoy_labels()),
            skipped=layout.skipped,
            depth_variance=depth_variance,
            notes=self.notes,
            warnings=self.warnings,
            fingerprint=hashlib.sha256(self.fingerprint().tobytes()).hexdigest()[:16],
            simulated=self.screen.simulated,
            truth=truth[names].to_numpy().T[:, self.genes] if truth is not None and known else None,
            **layers,
        )

    def _with_facts(self, assay: Assay) -> Assay:
        """Account for the input, and record what the run filled in."""
        facts = design_facts(self.design)
        return replace(assay, split_by=self.design.split_by, facts=facts | assay.facts)

    def _decoy_labels(self) -> pd.DataFrame:
        decoys, first_rows = np.unique(self.decoy_of, return_index=True)
        rows = self.layout.rows.index[first_rows[decoys >= 0]]
        control = as_labels(self.screen.obs[self.settings.perturbation[0]].iloc[rows])
        cells = self.layout.rows.assign(decoy=self.decoy_of)[self.decoy_of >= 0]
        sizes = cells.groupby(["decoy", "replicate"]).size().groupby("decoy").mean().to_numpy()
        # Controls that share no guide or position across replicates share no artefact either.
        labels = self.screen.obs.iloc[cells.index][self.design.decoys.columns]
        recurs = (labels.groupby(cells["decoy"].to_numpy()).nunique() == 1).all(axis=None)
        sizes = sizes * bool(recurs and len(labels.columns) and self.design.split_by != "well")
        return pd.DataFrame({"name": self.decoy_names, "control": list(control), "rows": sizes})

    @cached_property
    def _places(self) -> tuple[pd.DataFrame, float]:
        """Count each perturbation's rows by stratum, and compare their depth with the controls'."""
        depths, is_control = self.depths(), self.layout.is_control
        logs = np.nan if depths is None else np.log(np.where(depths > 0, depths, np.nan))
        rows = self.layout.rows.assign(depth=logs)
        controls = rows[is_control].groupby("stratum")["depth"].agg(["size", "mean"])
        groups = rows[~is_control].groupby(["stratum", "replicate", "perturbation"])["depth"]
        places = groups.agg(rows="size", depth_gap="mean", variance="var").reset_index()
        places["controls"] = places["stratum"].map(controls["size"]).fillna(0).astype(int)
        places["depth_gap"] -= places["stratum"].map(controls["mean"])
        freedom = places["rows"] - 1
        variance = (places.pop("variance") * freedom).sum() / max(freedom.sum(), 1)
        return places, float(variance or rows["depth"].var())
