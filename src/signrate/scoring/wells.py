"""What the scorers of whole wells share: bulk counts, and profiles of measurements."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from signrate.design.design import Design
from signrate.design.layout import Layout
from signrate.design.wells import WellDesign
from signrate.hits.caller import call_hits
from signrate.scoring import guards
from signrate.scoring.confirmations import claims_of_others, tally_rows
from signrate.scoring.doses import trend_axis, with_doses
from signrate.scoring.linear_model import Contrast, Wells, fit_covariates
from signrate.scoring.scorer import ScoredTile, Scorer, Tile
from signrate.settings import STRONG
from signrate.store.evidence import Evidence
from signrate.store.scores import Assay, Scores

_VALUES_PER_TILE = 1 << 23
_FEATURES_IN_KEY = 32
_MOST_UNITS = 64
_FEW_PERTURBATIONS = 4  # So few cannot show where their controls' centre should lie.


class WellScorer(Scorer):
    """Compares wells with their controls, by one linear model.

    A subclass's `prepare` calls `settle`, and then `model`.

    Attributes
    ----------
    values, variances, spread
        For each row of the layout, values on a scale where effects add. Their noise is expected to
        have the variance ``variances * spread**2``.
    """

    design_type: ClassVar[type[Design]] = WellDesign
    values: np.ndarray
    variances: np.ndarray
    spread: np.ndarray | float

    def settle(self, layout: Layout, values: np.ndarray) -> np.ndarray:
        """Keep the wells of `layout`, which lacks any that failed, and return their values."""
        self.design = self.design.measured(layout, _shuffling_keys(values))
        values = values[layout.rows.index.get_indexer(self.layout.rows.index)]
        self.warnings += guards.check_wells(self.design, values)
        return values

    def model(self, values: np.ndarray, variances: np.ndarray, spread: np.ndarray | float) -> None:
        """Take the values to test, and subtract what the covariates explain."""
        self.values, self.variances, self.spread = values, variances, spread
        self._covariates = None
        if self.settings.covariates:
            stratum = self.design.declared.rows["stratum"].to_numpy()
            columns, effects, covariance = fit_covariates(
                values, self.design.covariates, stratum, self.treatments
            )
            self.values, self._covariates = values - columns @ effects, (columns, covariance)

    def well_assay(self, effect: str, **fields: Any) -> Assay:
        if self.design.doses is not None:
            effect += " " + trend_axis(self.design.doses, str(self.settings.trend))[1]
        return Assay(
            **self.test_without_model(),
            row="well",
            replicate="well set" if self.design.split_by else "replicate",
            effect=f"difference in {effect}" if self.settings.interaction else effect,
            **fields,
        )

    def reported(self, found: Contrast, level: np.ndarray) -> Contrast:
        """Turn a contrast at this `level` of the controls into the units of `Assay.effect`."""
        return Contrast(found.effect / self.spread, found.variance)

    def centred(self, layout: Layout) -> Wells:
        stratum = layout.rows["stratum"].to_numpy()
        return Wells.centred(self.values, self.variances, stratum, layout.is_control, self.spread)

    @cached_property
    def x(self) -> np.ndarray | None:
        """What the question is a slope on, for each row; None if it is about the mean."""
        design = self.design
        if design.doses is not None:
            return trend_axis(design.doses, str(self.settings.trend))[0]
        return None if design.sides is None else design.sides / 2

    @cached_property
    def treatments(self) -> np.ndarray:
        """Number the rows that should differ by noise alone, apart from their strata."""
        x = 0 if self.x is None else np.where(self.layout.is_control, 0, self.x)
        return self.layout.rows.assign(x=x).groupby(["perturbation", "x"]).ngroup().to_numpy()

    @cached_property
    def _in_sets(self) -> Wells:
        """The wells as the curve takes them: each replicate or set has its own controls."""
        return self.centred(self.layout)

    @cached_property
    def _as_declared(self) -> Wells:
        """The wells as the hits take them: against all the controls of their strata."""
        return self.centred(self.design.declared) if self.design.split_by else self._in_sets

    def tiles(self, at_least: int = 1) -> list[Tile]:
        work = np.full(self.shape[1], self.shape[0] * self.shape[2])
        return self.tiles_of_perturbations(work, _VALUES_PER_TILE, at_least)

    def fingerprint(self) -> np.ndarray:
        matrix = self.screen.matrix
        return matrix.dense(np.arange(min(matrix.shape[0], 8)), np.arange(matrix.shape[1]))

    def _x_of(self, wells: np.ndarray) -> np.ndarray | None:
        return None if self.x is None else self.x[wells]

    def _by_replicate(self, wells: np.ndarray, members: np.ndarray, count: int) -> list[np.ndarray]:
        """Return z, effect and its variance for `count` members: ``[replicate, member, gene]``."""
        groups = self.layout.rows["replicate"].to_numpy()[wells] * count + members
        arguments = wells, groups, self.shape[0] * count
        found = self._in_sets.contrast(*arguments, self._x_of(wells))
        parts = found.z / self.spread, *self.reported(found, self._in_sets.level(*arguments))
        shape = (self.shape[0], count, self.shape[2])
        return [np.broadcast_to(part, found.effect.shape).reshape(shape) for part in parts]

    def score(self, tile: Tile) -> ScoredTile:
        wells = np.flatnonzero(self.layout.rows["perturbation"].isin(tile.perturbations))
        rows = self.layout.rows.iloc[wells]
        z, effect, variance = self._by_replicate(wells, tile.rows_of(rows), len(tile.perturbations))
        places = rows.drop_duplicates()
        own = z[places["replicate"], tile.rows_of(places)]
        if self.x is None and places.duplicated(["replicate", "perturbation"]).any():
            place = rows.groupby(list(rows), sort=False).ngroup().to_numpy()
            own = self._in_sets.contrast(wells, place, len(places)).effect
        tallies = tally_rows(places, own, tile.rows_of(places), claims_of_others(z, STRONG))
        return ScoredTile(z, tallies, effect=effect, error=self.error_of_mean(variance))

    def decoy_evidence(self) -> np.ndarray:
        wells = np.flatnonzero(self.decoy_of >= 0)
        if not len(wells) or self.settings.trend:
            return np.full((self.shape[0], len(self.decoy_names), self.shape[2]), np.nan, "f4")
        return self._by_replicate(wells, self.decoy_of[wells], len(self.decoy_names))[0]

    def tested(self, scores: Scores) -> Scores:
        if scores.assay.test is None:
            return scores
        rows = self.layout.rows
        used = ~self.layout.is_control & rows["replicate"].isin(scores.used).to_numpy()
        wells = np.flatnonzero(used)
        groups = rows["perturbation"].to_numpy()[wells]
        evidence = self._evidence(wells, groups, self.shape[1], self._x_of(wells))
        decoys = np.full((len(evidence.units), *scores.decoys.evidence.shape[1:]), np.nan, "f4")
        own = scores.decoys.evidence[scores.used][: len(decoys)]
        decoys[: len(own)] = own * self.spread
        evidence = replace(evidence, decoys=decoys, exposure=float(scores.decoys.rows > 0))
        scores = replace(scores, own_evidence=evidence, hits=call_hits(evidence, self.threads))
        if self.design.sides is not None:
            sides = {"effect_first": 1, "effect_second": -1}
            in_side = {name: self.design.sides[wells] == side for name, side in sides.items()}
            matrices = {
                name: self._means(wells[own], groups[own], self.shape[1]).effect
                for name, own in in_side.items()
            }
            return replace(scores, matrices=matrices)
        return scores if self.design.doses is None else self._with_doses(scores, wells)

    def _means(self, wells: np.ndarray, groups: np.ndarray, count: int) -> Contrast:
        found = self._as_declared.contrast(wells, groups, count)
        return self.reported(found, self._as_declared.level(wells, groups, count))

    def _with_doses(self, scores: Scores, wells: np.ndarray) -> Scores:
        """Test each dose by itself, too."""
        rows = self.layout.rows.assign(dose=self.design.doses).iloc[wells]
        by_dose = rows.groupby(["perturbation", "dose"])
        series, groups = by_dose.size().reset_index(), by_dose.ngroup().to_numpy()
        effect, variance = self._means(wells, groups, len(series))
        hits = call_hits(self._evidence(wells, groups, len(series), None), self.threads)
        error = np.broadcast_to(np.sqrt(variance), effect.shape)
        return with_doses(scores, series, effect, error, hits.q_value)

    def _evidence(
        self, wells: np.ndarray, groups: np.ndarray, count: int, x: np.ndarray | None
    ) -> Evidence:
        """Score the units of `count` groups of wells, without decoys."""
        centred, further, lost = self._as_declared, 0.0, 0
        if self._covariates is not None:
            # The covariates' effects are uncertain, which counts where a group is unbalanced.
            columns, covariance = self._covariates
            ones = np.ones((len(columns), 1), np.float32)
            plain = Wells.centred(columns, ones, centred.stratum, centred.is_control, np.inf)
            gaps = plain.contrast(wells, groups, count, x).effect
            further = ((gaps @ covariance) * gaps).sum(axis=1)[:, None] * self.variances.mean(
                axis=0
            )
            lost = np.linalg.matrix_rank(covariance)
        slots = self._slots(wells, groups, x)
        units, shared = centred.by_unit(wells, groups, slots, count, x, further)
        if count > _FEW_PERTURBATIONS and shared > 0:
            units -= self._offset(units, shared)
        # Within a declared replicate, wells may be mere repeats, which understate the noise.
        residuals, degrees = centred.control_residuals() if self.design.split_by else (None, 0)
        return Evidence(
            list(units),
            units[:, :0],
            level=self.control_level(),
            residuals=residuals,
            residual_degrees=degrees - lost,
        )

    def _slots(self, wells: np.ndarray, groups: np.ndarray, x: np.ndarray | None) -> np.ndarray:
        """Number each group's units: its replicates, at each `x`, or else its single wells."""
        rows = self.design.declared.rows.iloc[wells].assign(group=groups, x=0 if x is None else x)
        if self.design.split_by and self.design.keys is not None:
            rows["replicate"] = self.design.keys.loc[rows.index]
        unit = rows.groupby(["group", "x", "replicate"]).ngroup()
        slots = unit - unit.groupby(groups).transform("min")
        typical = slots.groupby(groups).max().median() + 1
        # The wells of an outsized treatment are averaged, so that it does not widen all the rest.
        return slots.to_numpy() % int(min(2 * typical, _MOST_UNITS))

    def _offset(self, units: np.ndarray, shared: float) -> np.ndarray:
        """Return what all perturbations share, as far as their controls' noise can explain it."""
        count = (~np.isnan(units)).sum(axis=0, dtype=np.float32)
        with np.errstate(invalid="ignore", divide="ignore"):
            z = np.where(np.isnan(units), 0, units).sum(axis=0) / np.sqrt(count)
            ordered, known = np.sort(z, axis=0), (count > 0).sum(axis=0)
            genes, limit = np.arange(z.shape[1]), np.sqrt(shared) * self.spread
            median = (ordered[(known - 1) // 2, genes] + ordered[known // 2, genes]) / 2
            weight = np.maximum(1 - _FEW_PERTURBATIONS / known, 0)
            return (weight * np.clip(median, -limit, limit)).astype(np.float32) / np.sqrt(count)


def _shuffling_keys(values: np.ndarray) -> np.ndarray:
    """Give wells an order that is as good as random, but depends on no name, position or unit.

    An order by depth, say, would make the sets' differences look more alike than they are.
    """
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        skew = np.nan_to_num(
            np.abs((np.nanmean(values, axis=0, dtype=float) - low) / (high - low) - 0.5), nan=1
        )
    chosen = skew <= np.sort(skew)[:_FEATURES_IN_KEY].max()
    ranks = pd.DataFrame(values[:, chosen]).rank().to_numpy()
    return pd.util.hash_array(ranks.ravel()).reshape(ranks.shape).sum(axis=1)
