"""Gather what each of Figures 2 to 6 shows into one table."""

import math

import pandas as pd

from signrate.plots.studies import MEDIAN, along

_CURVE = ["threshold", "discoveries", MEDIAN, "rsp"]
_BAND = ["rsp_low", "rsp_high"]
_DIFFERENCE = ["at", "difference", "difference_low", "difference_high", "p_value", "log10_p"]


def figure2(curve: pd.DataFrame) -> pd.DataFrame:
    """Sci-Plex's curve, with each threshold as a two-sided p-value `alpha`."""
    alpha = curve["threshold"].map(lambda z: math.erfc(z / math.sqrt(2)))
    return curve[_CURVE + _BAND].assign(alpha=alpha, naive=1 - alpha)


def figure3(bands: pd.DataFrame) -> pd.DataFrame:
    """Every simulated replicate's bands."""
    return bands


def figure4(
    top_doses: pd.DataFrame, test: pd.DataFrame, shared_genes: pd.DataFrame
) -> pd.DataFrame:
    """Both pairs of curves, and the test of the first pair at its first count."""
    return _stack(
        _curves(top_doses, "analysis")[["analysis", *_CURVE, *_BAND]].assign(panel="a"),
        test[_DIFFERENCE].head(1).assign(panel="a"),
        _curves(shared_genes, "analysis")[["analysis", *_CURVE]].assign(panel="b"),
    )


def figure5(
    curves: pd.DataFrame, test: pd.DataFrame, bayesian: pd.DataFrame, original: pd.DataFrame
) -> pd.DataFrame:
    """Both analyses' curves, their difference, and their orderings in one cell line."""
    orderings = pd.concat(
        [
            bayesian.assign(analysis="l1000_bayesian_one_line"),
            original.assign(analysis="l1000_original_one_line"),
        ]
    )
    keys = ["analysis", "train", "validate"]
    return _stack(
        _curves(curves, "analysis")[["analysis", *_CURVE, *_BAND]].assign(panel="a"),
        test[_DIFFERENCE].assign(panel="b"),
        _curves(orderings, *keys)[keys + _CURVE].assign(panel="c"),
    )


def figure6(*curves: pd.DataFrame) -> pd.DataFrame:
    """The curves and entropies of Shifrut, then Schmidt, each normalized and then not."""
    names = [
        f"{experiment}_{question}"
        for experiment in ("shifrut", "schmidt")
        for question in ("normalized", "unnormalized")
    ]
    table = pd.concat(
        curve.assign(analysis=name) for name, curve in zip(names, curves, strict=True)
    )
    return _curves(table, "analysis")[["analysis", *_CURVE, "entropy"]]


def _curves(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    return pd.concat(along(curve) for _, curve in table.groupby(list(keys), sort=False))


def _stack(*parts: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat(parts, ignore_index=True)
    return table[["panel", *table.columns.drop("panel")]]
