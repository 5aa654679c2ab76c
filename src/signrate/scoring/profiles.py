"""The scorer for wide tables of measurements, a row per well: `kind: profiles`."""

import warnings

import numpy as np
import pandas as pd

from signrate.design.genes import choose_genes
from signrate.errors import InputError
from signrate.scoring.wells import WellScorer

_CONTROLS_FOR_A_SPREAD = 8


class ProfileScorer(WellScorer):
    """Values are taken as they are, and effects are given in units of the noise."""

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
        values = self.settle(layout, values)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # A feature may have no value there.
            self._level = np.nanmedian(values[self.layout.is_control], axis=0)
            # Single precision must not be spent on a large mean.
            values = (values - np.nanmean(values, axis=0, dtype=float)).astype(np.float32)
            if screen.log_intensities:
                values -= np.nanmedian(values, axis=1, keepdims=True)
            self.model(values, np.ones((len(values), 1), np.float32), 1.0)
            self.spread = self._noise()
        self.assay = self.well_assay(
            method="profiles",
            readout="feature",
            effect="standard deviations of the controls",
            level="median",
            facts={"loading_corrected": screen.log_intensities},
        )

    def control_level(self) -> np.ndarray:
        return self._level

    def annotated_genes(self) -> pd.DataFrame:
        return super().annotated_genes().assign(control_sd=self.spread)

    def _noise(self) -> np.ndarray:
        """Measure the noise among the controls or, with few, between replicate wells too."""
        layout = self.design.declared
        stratum, is_control = layout.rows["stratum"].to_numpy(), layout.is_control
        residuals, centres = _deviations(self.values[is_control], stratum[is_control])
        if (~np.isnan(residuals).all(axis=1)).sum() < _CONTROLS_FOR_A_SPREAD:
            treated = self.values - centres.reindex(stratum).to_numpy()
            further, _ = _deviations(treated[~is_control], self.treatments[~is_control])
            residuals = np.vstack([residuals, further])
        sizes = np.abs(residuals)
        spread = np.nanmean(np.minimum(sizes, 3 * np.nanmean(sizes, axis=0)), axis=0) / 0.79
        return np.where(spread > 0, spread, np.nanstd(self.values, axis=0)).astype(np.float32)


def _deviations(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each row less its group's mean, scaled up to a row's own noise; and the means."""
    grouped = pd.DataFrame(values).groupby(groups)
    means, size = grouped.mean(), grouped.count().loc[groups].to_numpy()
    correction = np.sqrt(size / np.where(size > 1, size - 1, np.nan))
    return (values - means.loc[groups].to_numpy()) * correction, means
