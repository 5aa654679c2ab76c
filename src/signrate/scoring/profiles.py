"""The scorer for wide tables of measurements, a row per well: `kind: profiles`."""

import warnings
from functools import cached_property

import numpy as np
import pandas as pd

from signrate.design.genes import choose_genes
from signrate.errors import InputError
from signrate.scoring.wells import Contrast, WellScorer
from signrate.sparse import adder

_CONTROLS_FOR_A_SPREAD = 8
_MEDIAN_VARIANCE = 1.4  # Of the median of several controls, over that of their mean.


class ProfileScorer(WellScorer):
    """Wells are centred on the median of their plate's controls, and scaled by the noise."""

    def prepare(self) -> None:
        layout, screen = self.design.usable, self.screen
        genes, notes = choose_genes(screen.var, screen.name, self.settings.genes)
        values = screen.matrix.dense(layout.rows.index.to_numpy(), genes.to_numpy())
        values = np.where(np.isfinite(values), values, np.nan)
        varies = np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0)
        if not varies.any():
            raise InputError(f"No feature of {screen.name} varies between wells.")
        if not varies.all():
            notes.append(f"{(~varies).sum():,} features are constant or empty, and are left out.")
        self.genes, values = genes[varies], values[:, varies]
        self.notes += notes
        empty = np.isnan(values).all(axis=1)
        layout, values = layout.without(empty, "no measurements"), values[~empty]
        self.settle(layout, values)
        self.assay = self.well_assay(
            method="profiles",
            readout="feature",
            effect="standard deviations of the controls",
            level="median",
            methods=[
                "Each well was centred on the median of the controls of its plate and replicate, "
                "and each feature was scaled by its noise."
            ],
        )

    def control_level(self) -> np.ndarray:
        return _middle(np.sort(self.values[self.layout.is_control], axis=0))

    def annotated_genes(self) -> pd.DataFrame:
        return super().annotated_genes().assign(control_sd=self._spread)

    @cached_property
    def _centred(self) -> np.ndarray:
        """Subtract from each well the median of its stratum's controls, but for itself."""
        centred = np.empty(self.values.shape, np.float32)
        for wells in pd.Series(self.stratum).groupby(self.stratum).indices.values():
            controls = wells[self.layout.is_control[wells]]
            ordered = np.sort(self.values[controls], axis=0)
            centred[wells] = self.values[wells] - _middle(ordered)
            centred[controls] = self.values[controls] - _middle(ordered, self.values[controls])
        return centred

    @cached_property
    def _spread(self) -> np.ndarray:
        """Measure the noise among the controls or, with few of them, between replicate wells."""
        rows, is_control = self.layout.rows, self.layout.is_control
        residuals = self._centred[is_control]
        if (~np.isnan(residuals).all(axis=1)).sum() < _CONTROLS_FOR_A_SPREAD:
            treated = pd.DataFrame(self._centred[~is_control])
            groups = treated.groupby(rows["perturbation"].to_numpy()[~is_control])
            size = groups.transform("count").where(lambda count: count > 1)
            deviations = (treated - groups.transform("mean")) * np.sqrt(size / (size - 1))
            residuals = np.vstack([residuals, deviations])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # A feature may have no value there.
            sizes = np.abs(residuals)
            spread = np.nanmean(np.minimum(sizes, 3 * np.nanmean(sizes, axis=0)), axis=0) / 0.79
            return np.where(spread > 0, spread, np.nanstd(self.values, axis=0)).astype(np.float32)

    def contrast(self, wells: np.ndarray, groups: np.ndarray, count: int) -> Contrast:
        values = self._centred[wells] / self._spread
        known = ~np.isnan(values)
        members = adder(groups, np.arange(len(wells)), (count, len(wells)))
        controls = np.bincount(
            self.stratum[self.layout.is_control], minlength=len(self.layout.strata)
        )
        # The spread includes the error of one centre, which more wells do not average away.
        centre = np.where(controls > 2, _MEDIAN_VARIANCE, 1) / np.maximum(controls, 1)
        visits = adder(groups, self.stratum[wells], (count, len(controls)))
        with np.errstate(invalid="ignore", divide="ignore"):
            present, size = members @ known.astype(np.float32), visits.sum(axis=1)
            effect = members @ np.where(known, values, 0) / present
            shared = visits.power(2) @ centre / size**2
            variance = (1 / present + shared[:, None]) / (1 + visits @ centre / size)[:, None]
        return Contrast(effect, np.where(present > 0, variance, np.nan).astype(np.float32))


def _middle(ordered: np.ndarray, left_out: np.ndarray | None = None) -> np.ndarray:
    """Return the median of sorted columns that end in NaN; or that without each of `left_out`."""
    count = (~np.isnan(ordered)).sum(axis=0) - (left_out is not None)
    padded = np.vstack([ordered, np.full((1, ordered.shape[1]), np.nan)])
    columns, halves = np.arange(ordered.shape[1]), []
    for place in ((count - 1) // 2, count // 2):
        value = padded[place, columns]
        if left_out is not None:
            value = np.where(left_out <= value, padded[place + 1, columns], value)
        halves.append(value)
    return np.where(count > 0, (halves[0] + halves[1]) / 2, np.nan)
