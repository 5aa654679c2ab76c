"""The scorer for signed scores that were made elsewhere: `kind: scores`."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from signrate.design.genes import choose_genes
from signrate.design.layout import Layout
from signrate.design.scores import ScoreDesign
from signrate.design.strata import ROWS_OF_A_PLATE
from signrate.hits.caller import call_hits, weaker_of
from signrate.io.matrix import Matrix
from signrate.scoring import guards
from signrate.scoring.confirmations import claims_of_others, tally_rows
from signrate.scoring.linear_model import Wells
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.scoring.wells import WellScorer
from signrate.settings import STRONG
from signrate.sparse import adder
from signrate.stats.noise import MAD_TO_SD, robust_spread
from signrate.store.evidence import Evidence
from signrate.store.scores import Assay, Scores

_SCORES_PER_TILE, _SCORES_TO_CHECK = 1 << 25, 1 << 21
_CONTROLS_TO_CENTRE = 8


class ReadyMadeScorer(Scorer):
    """The scores are used as they are, but for averaging repeats and centring plates."""

    design_type = ScoreDesign
    design: ScoreDesign

    def prepare(self) -> None:
        screen = self.screen
        self.genes, notes = choose_genes(screen.var, screen.name, self.settings.genes)
        self.notes += notes
        stride = -(-int(np.prod(self.shape)) // _SCORES_TO_CHECK)
        rows = self._rows_of(np.arange(0, self.shape[1], stride))
        values = self._read(screen.matrix, rows)
        self.sample = self._mean(values, rows, np.unique(rows["perturbation"]))
        used = self.sample[sorted(self.training + self.validating)]
        guards.check_scores(self.design, rows, values, self.sample)
        on_controls = self.layout.is_control.sum() >= _CONTROLS_TO_CENTRE
        centred = None if self._centres is None else "controls" if on_controls else "plates"
        self.assay = Assay(
            **self.test_without_model(),
            score=screen.score_name,
            effect=screen.score_name if screen.effects is None else "effect",
            level="mean score",
            replicate="guide set" if self.design.split_by else "replicate",
            facts={"centred": centred, "guides_tested": bool(self.settings.guide)},
            strong=STRONG if screen.score_name == "z" else _strong_cut(used),
        )

    def _rows_of(self, perturbations: np.ndarray) -> pd.DataFrame:
        return self.layout.rows[self.layout.rows["perturbation"].isin(perturbations)]

    def _read(self, matrix: Matrix, rows: pd.DataFrame) -> np.ndarray:
        return matrix.dense(rows.index.to_numpy(), self.genes.to_numpy())

    def _mean(
        self, values: np.ndarray, rows: pd.DataFrame, groups: np.ndarray, count: int = 0
    ) -> np.ndarray:
        """Average the rows of each replicate and group. Precision is kept, so 3.29 stays 3.29."""
        shape = (count or self.shape[0], len(groups), values.shape[1])
        places = np.searchsorted(groups, rows["perturbation"])
        keys = rows["replicate"].to_numpy() * shape[1] + places
        if len(np.unique(keys)) == len(keys):
            means = np.full((shape[0] * shape[1], shape[2]), np.nan, values.dtype)
            means[keys] = values
            return means.reshape(shape)
        add = adder(keys, np.arange(len(keys)), (shape[0] * shape[1], len(keys)))
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return (add @ np.where(known, values, 0) / (add @ known)).reshape(shape)

    def tiles(self, at_least: int = 1) -> list[Tile]:
        treated = self.layout.rows["perturbation"][~self.layout.is_control]
        work = np.maximum(np.bincount(treated), self.shape[0]) * self.shape[2]
        return self.tiles_of_perturbations(work, _SCORES_PER_TILE, at_least)

    def fingerprint(self) -> np.ndarray:
        matrix = self.screen.matrix
        rows = np.arange(0, matrix.shape[0], 1 + matrix.shape[0] // 8)
        return matrix.dense(rows, np.arange(matrix.shape[1]))

    def score(self, tile: Tile) -> ScoredTile:
        rows = self._rows_of(tile.perturbations)
        values = self._read(self.screen.matrix, rows)
        z = self._mean(values, rows, tile.perturbations)
        claims = claims_of_others(z, self.assay.strong)
        confirmations = tally_rows(rows, values, tile.rows_of(rows), claims)
        evidence = effect = error = None
        if self._centres is not None:
            evidence = self._mean(self.centred(rows, values), rows, tile.perturbations)
        if self.screen.effects is not None:
            effect = self._mean(self._read(self.screen.effects, rows), rows, tile.perturbations)
            with np.errstate(invalid="ignore", divide="ignore"):
                error = self.error_of_mean((effect / z) ** 2)  # An effect over its z is its error.
        return ScoredTile(z, confirmations, evidence=evidence, effect=effect, error=error)

    @cached_property
    def _centres(self) -> np.ndarray | None:
        """Return each stratum's offset: from its controls, or else from its typical row."""
        layout, centres = self.layout, np.zeros((len(self.layout.strata), self.shape[2]))
        for _, rows in () if self.follows_paper else layout.rows.groupby("replicate"):
            errors = {}
            for stratum, own in rows.groupby("stratum"):
                controls = own[own["perturbation"] < 0]
                if len(controls) >= _CONTROLS_TO_CENTRE:
                    centres[stratum] = self._median(controls)
                elif len(own) >= ROWS_OF_A_PLATE:
                    centres[stratum] = self._median(own)
                    spread = MAD_TO_SD * self._median(own, about=centres[stratum])
                    errors[stratum] = 1.25 * spread / np.sqrt(len(own))
            if errors:
                # What a few treatments share may be real; what dozens share is an offset.
                treated = rows["perturbation"][rows["perturbation"] >= 0]
                treatments = len(np.unique(self.design.families[treated]))
                kept = np.clip(2 - treatments / ROWS_OF_A_PLATE, 0, 1)
                offsets = centres[list(errors)] - kept * np.median(centres[list(errors)], axis=0)
                # A slight offset can come from a plate's own hits, in every replicate.
                is_clear = np.abs(offsets) > 3 * np.array([*errors.values()])
                centres[list(errors)] = offsets * is_clear
        return centres if centres.any() else None

    def _median(self, rows: pd.DataFrame, about: np.ndarray | None = None) -> np.ndarray:
        """Return each gene's median in these rows, or its median distance from `about`."""
        values = self._read(self.screen.matrix, rows[:: 1 + len(rows) // 1000])
        values = values if about is None else np.abs(values - about)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # A gene may have no value.
            median = np.nanmedian if np.isnan(values).any() else np.median
            return np.nan_to_num(median(values, axis=0), posinf=0, neginf=0)

    def decoy_evidence(self) -> np.ndarray:
        if not self.decoy_names:
            return super().decoy_evidence()
        rows = self.layout.rows.assign(perturbation=self.decoy_of)[self.decoy_of >= 0]
        return self._mean(self.centred(rows), rows, np.arange(len(self.decoy_names)))

    def centred(self, rows: pd.DataFrame, values: np.ndarray | None = None) -> np.ndarray:
        """Return the rows' values, less their plates' offsets."""
        values = self._read(self.screen.matrix, rows) if values is None else values
        offsets = 0 if self._centres is None else self._centres[rows["stratum"]]
        return (values - offsets).astype(np.float32)

    def tested(self, scores: Scores) -> Scores:
        """With `guide`, a hit needs the support of several guides, as well as of replicates."""
        scores = super().tested(scores)
        if scores.hits is None or not self.settings.guide or self.design.split_by:
            return scores
        layout, turns = self.layout, self.design.guide_turns(self.layout)
        used = ~layout.is_control & layout.rows["replicate"].isin(scores.used).to_numpy()
        rows, count = layout.rows.assign(replicate=turns)[used], turns[used].max() + 1
        units = self._mean(self.centred(rows), rows, np.arange(self.shape[1]), count)
        by_guide = call_hits(Evidence(list(units), units[:, :0]), self.threads)
        counts = {"guides_up": (units > 0).sum(axis=0), "guides_down": (units <= 0).sum(axis=0)}
        hits = weaker_of(scores.hits, by_guide)
        return replace(scores, hits=hits, **{name: n.astype("u2") for name, n in counts.items()})

    def control_level(self) -> np.ndarray:
        controls = self.layout.rows[self.layout.is_control]
        return self._median(controls) if len(controls) else super().control_level()


class ScoreTrendScorer(WellScorer):
    """Ready-made scores with `trend`: each replicate gives a slope on the dose."""

    design_type = ScoreDesign

    def prepare(self) -> None:
        plain = ReadyMadeScorer(self.design, self.threads)
        self.genes, self.notes = plain.genes, plain.notes
        values = plain.centred(self.layout.rows)
        values[np.isinf(values)] = np.nan
        self.model(values, np.ones((len(values), 1), np.float32), 1.0)
        self.assay = self.well_assay(plain.assay.score, facts=plain.assay.facts)

    def centred(self, layout: Layout) -> Wells:
        return Wells.of_scores(self.values)


def _strong_cut(z: np.ndarray) -> float:
    """Return 3.29, unless the scores are clearly not on the scale of a z."""
    overall = robust_spread(z[np.isfinite(z) & (z != 0)])
    sizes = np.abs(z[:, np.isfinite(z).all(axis=0)])
    noise = robust_spread((sizes[0] - sizes[1]) / np.sqrt(2)) if sizes.size else overall
    if overall > 0 and (overall < 0.5 or noise > 2):
        return float(f"{STRONG * overall:.3g}")
    return STRONG
