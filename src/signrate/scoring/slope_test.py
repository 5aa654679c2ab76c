"""Test whether a perturbation's effect on cells depends on their group, dose or time.

A perturbation's cells with one value of `x` are a condition. The null hypothesis is that all its
conditions have one effect, of any size. The test is the score test for a slope on `x`. With two
groups, that is the difference of their effects over its standard error.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.design.layout import CONTROL
from signrate.scoring.cell_evidence import LOG2_SQUARED, Tested, effects, scatter
from signrate.scoring.depth_test import normal_scores
from signrate.scoring.runs import Runs
from signrate.sparse import adder

_ROUNDS = 4
_TINY = 1e-12


class SlopeTest:
    """One replicate's `cells`, each with its `x` and one of `count` rows, beside their `controls`.

    Attributes
    ----------
    conditions
        A row per condition, in order of `row` and `x`. `ratio` is its size over its controls', as
        far as their noise does not cancel out. `spread` turns a dispersion into a variance, and
        `weight` turns the conditions' effects into a slope.
    """

    def __init__(
        self, values: Runs, cells: pd.DataFrame, controls: pd.DataFrame, count: int, *, counts: bool
    ) -> None:
        self._values, self._counts = values, counts
        self._are_decoys = bool((cells["perturbation"] == CONTROL).any())
        strata, of_control = np.unique(controls["stratum"], return_inverse=True)
        self._controls = scatter(values, controls, of_control, counts=counts)
        control_sizes = np.bincount(of_control, controls["size"])

        cells = cells[cells.groupby("row")["x"].transform("nunique") > 1].sort_values(["row", "x"])
        self._cells = cells = cells.assign(
            condition=cells.groupby(["row", "x"]).ngroup(),
            stratum=np.searchsorted(strata, cells["stratum"]),
            square=cells["size"] ** 2,
        )
        self.conditions = _conditions(cells, control_sizes, self._are_decoys)
        self._shares = adder(
            cells["condition"].to_numpy(),
            cells["stratum"].to_numpy(),
            (len(self.conditions), len(strata)),
            cells["size"] / control_sizes[cells["stratum"]],
        )
        self._bounds = np.searchsorted(self.conditions["row"], np.arange(count + 1))

    def __call__(self, rows: slice) -> Tested:
        own, observed, expected, noise = self.sums(rows)
        row, count = own["row"].to_numpy() - rows.start, rows.stop - rows.start
        by_row = adder(row, np.arange(len(own)), (count, len(own)))
        x, n_cells, ratio, spread, weight = (
            own[[name]].to_numpy() for name in ("x", "n_cells", "ratio", "spread", "weight")
        )
        effect, variance = effects(observed, expected, n_cells, counts=self._counts), noise * spread
        if self._counts:
            score, information, third = _count_scores(observed, expected, ratio, variance, by_row)
            counting = 1 / (observed + 0.5) + ratio / (expected + 0.5)
            variance = (variance + counting) / LOG2_SQUARED
        else:
            information = 1 / np.maximum(variance, _TINY)
            score, third = information * effect, np.zeros_like(effect)

        total = np.maximum(by_row @ information, _TINY)
        x = x - (by_row @ (information * x) / total)[row]
        terms = (x * score, x**2 * information, x**3 * third)
        cumulants = np.array([by_row @ term for term in terms])
        cumulants[:, np.bincount(row, minlength=count) == 0] = np.nan
        z = normal_scores(*cumulants)
        slope = np.where(np.isnan(z), np.nan, by_row @ (weight * effect))
        worth = 1 / np.maximum(by_row @ (weight**2 * spread), _TINY)
        return Tested(z, cumulants, slope, by_row @ (weight**2 * variance), worth[:, 0])

    def sums(self, rows: slice) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
        """Return these rows' conditions, their totals, what the controls predict, and the noise."""
        first, last = self._bounds[rows.start], self._bounds[rows.stop]
        own, shares = self.conditions.iloc[first:last], self._shares[first:last]
        cells = self._cells.iloc[slice(*np.searchsorted(self._cells["condition"], [first, last]))]
        groups = cells["condition"].to_numpy() - first
        observed, excess, scale = scatter(self._values, cells, groups, counts=self._counts)
        totals, control_excess, control_scale = self._controls
        expected = shares @ totals
        if self._are_decoys:  # They are compared with the other controls.
            ratio = own[["ratio"]].to_numpy()
            expected = expected * (1 + ratio) - ratio * observed
        if self._counts:  # Half a count among the controls lets a gene that they lack be tested.
            expected = np.maximum(expected, 0) + own[["share"]].to_numpy() / 2

        # Cells that respond unevenly vary more than their controls do.
        beside = shares.sign()
        noise = np.maximum(beside @ control_excess, 0) / np.maximum(beside @ control_scale, _TINY)
        row = pd.factorize(own["row"])[0]
        by_row = adder(row, np.arange(len(own)), (len(own), len(own)))
        extra = by_row @ (excess - noise * scale) / np.maximum(by_row @ scale, _TINY)
        return own, observed, expected, noise + np.maximum(extra, 0)[row]


def _conditions(cells: pd.DataFrame, control_sizes: np.ndarray, are_decoys: bool) -> pd.DataFrame:
    sums = {name: (name, "sum") for name in ("size", "square")}
    table = cells.groupby(["row", "x"], as_index=False).agg(n_cells=("size", "size"), **sums)
    row = table["row"].to_numpy()

    def of_row(terms: pd.Series) -> np.ndarray:
        return np.bincount(row, terms)[row]

    centred = table["x"] - of_row(table["size"] * table["x"]) / of_row(table["size"])
    table["weight"] = table["size"] * centred / of_row(table["size"] * centred**2)

    places = cells.groupby(["row", "condition", "stratum"], as_index=False)["size"].sum()
    places["controls"] = control_sizes[places["stratum"]]
    places["lever"] = places["size"] * centred.to_numpy()[places["condition"]]
    strata = places.groupby(["row", "stratum"], as_index=False).agg(
        {"lever": "sum", "controls": "first"}
    )
    # Doses that share their controls share those controls' noise, which then makes no slope.
    together, apart = (
        np.bincount(part["row"], part["lever"] ** 2 / part["controls"])[row]
        for part in (strata, places)
    )
    ratio = np.bincount(places["condition"], places["size"] ** 2 / places["controls"])
    ratio = ratio / table["size"] * together / apart
    table["ratio"] = ratio / np.maximum(1 - ratio, 1e-6) if are_decoys else ratio
    table["share"] = table["size"] / np.bincount(strata["row"], strata["controls"])[row]
    return table.assign(spread=table["square"] / table["size"] ** 2 * (1 + table["ratio"]))


def _count_scores(
    observed: np.ndarray,
    expected: np.ndarray,
    ratio: np.ndarray,
    variance: np.ndarray,
    by_row: sparse.csr_array,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each condition's score for its log fold change, with its variance and third cumulant.

    They are taken at the one fold change that fits its row best, by Mantel and Haenszel's
    estimate. `variance` is what the cells' differences add to that of a log fold change.
    """
    weights = np.ones_like(observed)
    for _ in range(_ROUNDS):
        fold = by_row @ (weights * observed) / np.maximum(by_row @ (weights * expected), _TINY)
        fold = by_row.T @ fold
        odds = fold * ratio
        binomial = fold * (ratio * observed + expected) / (1 + odds) ** 2
        inflation = 1 + variance * binomial
        weights = 1 / (inflation * (1 + odds))
    information = binomial / inflation
    third = information * (1 - odds) / (1 + odds) * (2 * inflation - 1) / inflation**2
    return weights * (observed - fold * expected), information, third
