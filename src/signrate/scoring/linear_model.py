"""Contrasts between whole wells: a mean against the controls, or a slope.

An interaction is a slope on the two groups, and a trend is a slope on the dose.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.sparse import adder

_WILD = 2.5  # Standard deviations. A control counts as no further than this from its fellows.
_ONE = np.float32(1)


class Contrast(NamedTuple):
    """Each group's effect on each gene, and its variance in the units of the wells' variances."""

    effect: np.ndarray
    variance: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return self.effect / np.sqrt(self.variance)


class _Fit(NamedTuple):
    """A contrast, what it leaves of each well, and the share of its variance due to controls."""

    contrast: Contrast
    residuals: np.ndarray
    shared: float


@dataclass(frozen=True)
class Wells:
    """Wells, each less the centre of its stratum's controls.

    Matrices have a row for each well or stratum. One that is alike for all genes has one column.
    """

    deviations: np.ndarray
    variances: np.ndarray
    stratum: np.ndarray
    is_control: np.ndarray
    centres: np.ndarray
    centre_variances: np.ndarray

    @classmethod
    def centred(
        cls,
        values: np.ndarray,
        variances: np.ndarray,
        stratum: np.ndarray,
        is_control: np.ndarray,
        spread: np.ndarray | float,
    ) -> Self:
        """Centre wells whose noise has the variance ``variances * spread**2``."""
        centres = np.full((stratum.max() + 1, values.shape[1]), np.nan, np.float32)
        controls = np.flatnonzero(is_control)
        known = _known(values[controls])
        for number, own in pd.Series(controls).groupby(stratum[controls]):
            centres[number] = _robust_mean(values[own], spread * np.sqrt(variances[own]))
        add = adder(stratum[controls], np.arange(len(controls)), (len(centres), len(controls)))
        with np.errstate(invalid="ignore", divide="ignore"):
            errors = add @ (known * variances[controls]) / (add @ known) ** 2
        return cls(values - centres[stratum], variances, stratum, is_control, centres, errors)

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> Self:
        """Take scores that are differences from controls already."""
        nothing, stratum = np.zeros((1, 1), np.float32), np.zeros(len(scores), int)
        variances = np.ones((len(scores), 1), np.float32)
        return cls(scores, variances, stratum, stratum > 0, nothing, nothing)

    def contrast(
        self, wells: np.ndarray, groups: np.ndarray, count: int, x: np.ndarray | None = None
    ) -> Contrast:
        """Give each group of these `wells` its mean, or its slope on their `x`."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self._fit(wells, groups, count, x, np.ones(len(wells), np.float32)).contrast

    def level(self, wells: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """Return the mean centre of the controls beside each group."""
        visits = adder(groups, self.stratum[wells], (count, len(self.centres)))
        with np.errstate(invalid="ignore"):
            return visits @ self.centres / visits.sum(axis=1, dtype=np.float32)[:, None]

    def by_unit(
        self,
        wells: np.ndarray,
        groups: np.ndarray,
        slots: np.ndarray,
        count: int,
        x: np.ndarray | None = None,
        further_variance: np.ndarray | float = 0.0,
    ) -> tuple[np.ndarray, float]:
        """Spread each group's z over its units, as ``scores[slot, group, gene]``.

        A unit is the wells of one group and slot. Its score is its residual, plus its share of the
        group's z. So the scores add up to that z, and are uncorrelated where nothing changes, even
        though the units share their controls. Also return the share of variance due to controls.
        """
        n_slots = slots.max() + 1
        places, unit, sizes = np.unique(
            slots * count + groups, return_inverse=True, return_counts=True
        )
        weights, owner = (1 / sizes[unit]).astype(np.float32), places % count
        by_group = adder(owner, np.arange(len(places)), (count, len(places)))
        with np.errstate(invalid="ignore", divide="ignore"):
            fit = self._fit(wells, groups, count, x, weights)
            mean = fit if x is None else self._fit(wells, groups, count, None, weights)
            alone = self._fit(wells, unit, len(places), None, weights).contrast.variance
            known, add = _known(fit.residuals), adder(unit, np.arange(len(wells)))
            residuals = add @ _filled(fit.residuals) / (add @ known)
            units = by_group @ _known(residuals)
            # What the residuals' squares add up to, on average.
            scatter = by_group @ _filled(alone) - units * mean.contrast.variance
            if x is not None:
                scatter = scatter * (units - 2) / (units - 1)
            variance = fit.contrast.variance + np.asarray(further_variance, np.float32)
            share = fit.contrast.effect / np.sqrt(variance * units)
            scale = np.sqrt((units - 1) / np.where(scatter > 0, scatter, np.nan))
        scores = np.full((n_slots * count, self.deviations.shape[1]), np.nan, np.float32)
        scores[places] = share[owner] + residuals * scale[owner]
        return scores.reshape(n_slots, count, -1), fit.shared

    def control_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the controls' standardised residuals, and their degrees of freedom by gene."""
        controls = np.flatnonzero(self.is_control)
        residuals = self.deviations[controls] / np.sqrt(self.variances[controls])
        add = adder(self.stratum[controls], np.arange(len(controls)))
        return residuals, np.maximum(add @ (~np.isnan(residuals) * _ONE) - 1, 0).sum(axis=0)

    def _fit(
        self,
        wells: np.ndarray,
        groups: np.ndarray,
        count: int,
        x: np.ndarray | None,
        weights: np.ndarray,
    ) -> _Fit:
        """Fit by weighted least squares. A well's `share` is its coefficient in the contrast."""
        add = adder(groups, np.arange(len(wells)), (count, len(wells)))
        deviations, variances, beside = self._against_others(wells, groups)
        weight, values = weights[:, None] * _known(deviations), _filled(deviations)
        total = add @ weight
        share = weight / total[groups]
        effect = add @ (share * values)
        residuals = deviations - effect[groups]
        if x is not None:
            offset = x[:, None] - (add @ (share * x[:, None]))[groups]
            total = add @ (weight * offset**2)
            total[total < 1e-9 * np.nanvar(x)] = 0
            share = (weight * offset / total[groups]).astype(np.float32)
            effect = add @ (share * values)
            residuals -= effect[groups] * offset
        # Wells of one group and stratum share the error of its centre.
        _, first, place = np.unique(
            groups * len(self.centres) + self.stratum[wells], return_index=True, return_inverse=True
        )
        reliance = adder(place, np.arange(len(wells))) @ share
        shared = add[:, first] @ _filled(reliance**2 * beside[first])
        variance = np.where(total > 0, add @ (share**2 * variances) + shared, np.nan)
        effect[np.isnan(np.broadcast_to(variance, effect.shape))] = np.nan
        some = (shared / variance)[:, :: 1 + variance.shape[1] // 256]
        return _Fit(Contrast(effect, variance), residuals, _mean(some))

    def _against_others(self, wells: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the wells' deviations, their variances and those of their centres.

        Controls that pose as a treatment are first taken out of their own centre.
        """
        stratum = self.stratum[wells]
        deviations, beside = self.deviations[wells], self.centre_variances[stratum]
        if self.is_control[wells].any():
            controls = np.bincount(self.stratum[self.is_control])[stratum]
            own = pd.Series(groups).groupby([groups, stratum]).transform("size").to_numpy()
            factor = np.where(controls > own, controls / (controls - own), np.nan)[:, None]
            deviations, beside = (part * factor.astype(np.float32) for part in (deviations, beside))
        return deviations, self.variances[wells], beside


def fit_covariates(
    values: np.ndarray, covariates: pd.DataFrame, stratum: np.ndarray, treatment: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimate the covariates' effects, beside those of the strata and the treatments.

    Returns
    -------
    columns, coefficients, covariance
        The covariates as centred numbers; their effects on each gene; and the covariance of those
        effects, for wells of variance 1.
    """
    columns = pd.get_dummies(covariates, drop_first=True).to_numpy(float)
    columns = (columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-12)
    members = adder(treatment, np.arange(len(treatment)))

    def within(matrix: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return _filled(
                matrix - (members @ _filled(matrix) / (members @ _known(matrix)))[treatment]
            )

    strata = within(sparse.eye_array(stratum.max() + 1).toarray()[stratum])
    free = within(columns)
    free -= strata @ np.linalg.lstsq(strata, free, rcond=1e-8)[0]
    covariance = np.linalg.pinv(free.T @ free, rcond=1e-8, hermitian=True)
    coefficients = (covariance @ free.T).astype(np.float32) @ within(values)
    return columns.astype(np.float32), coefficients, covariance


def _robust_mean(values: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Average the controls, so that a wild one moves their centre only a little."""
    if len(values) == 1:
        return values[0]
    ordered = np.sort(values, axis=0)
    count, genes = (~np.isnan(values)).sum(axis=0), np.arange(values.shape[1])
    median = (ordered[(count - 1) // 2, genes] + ordered[count // 2, genes]) / 2
    pulled = np.clip(values - median, -_WILD * spread, _WILD * spread)
    return median + _filled(pulled).sum(axis=0) / np.maximum(count, 1)


def _known(values: np.ndarray) -> np.ndarray:
    """Mark the values that are present by 1; in a single column, if rows are whole or empty."""
    missing = np.isnan(values)
    alike = not missing.any() or (missing == missing[:, :1]).all()
    return ~(missing[:, :1] if alike else missing) * _ONE


def _filled(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return np.where(missing, 0, values) if missing.any() else values


def _mean(values: np.ndarray) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # No group may have a value.
        return float(np.nan_to_num(np.nanmean(values)))
