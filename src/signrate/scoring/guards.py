"""Refuse values that would agree between replicates without any effect behind them."""

import hashlib
import warnings
from typing import Any

import numpy as np
import pandas as pd

from signrate.design.design import Design
from signrate.design.layout import Layout
from signrate.design.strata import CONTROLS_TO_CENTRE
from signrate.errors import InputError, listing
from signrate.io.screen import Screen
from signrate.scoring.hidden_groups import check_groups_of_wells, refuse_plates_of_scores
from signrate.scoring.survey import Survey
from signrate.stats.noise import robust_spread

_GENES_TO_IDENTIFY = 20  # Two cells or wells that agree in so many values are one.
# A few cells can match by chance, above all among thousands of shallow controls.
_CHANCE_COPIES, _CHANCE_SHARE = 10, 0.1
_LEAST_VALUES = 30
_CELLS_OF_A_SAMPLE, _COUNTS_OF_A_SAMPLE = 8, 20_000
_SHARED_NOISE = 0.25  # One control well, shared by all, gives a correlation of 0.5.


def check_cells(design: Design, found: Survey) -> None:
    """Check the layout's cells, by what a scan of the matrix `found`."""
    _refuse_samples_as_cells(design.screen, design.usable)
    if not design.follows_paper:
        refuse_copied_cells(design.layout, found)


def check_wells(design: Design, values: np.ndarray) -> list[str]:
    """Check the `values` of the layout's wells, and return any warnings."""
    layout = design.declared
    names = design.screen.obs.index[layout.rows.index]
    replicate = np.arange(len(values)) if design.split_by else layout.rows["replicate"].to_numpy()
    _refuse_copied_rows(values, replicate, names, layout.source)
    return [] if design.follows_paper else check_groups_of_wells(design, values)


def check_scores(design: Design, rows: pd.DataFrame, values: np.ndarray, z: np.ndarray) -> None:
    """Check the `values` of some of the layout's `rows`, and their means `z` in each replicate."""
    layout, used = design.layout, z[sorted(design.training + design.validating)]
    _refuse_copied_replicates(z, layout)
    _refuse_jointly_filtered(used, layout.source)
    _refuse_levels(used, layout.source)
    labels = layout.perturbations.iloc[rows["perturbation"], 0].to_numpy()
    names = labels + " in " + np.array(layout.replicates, object)[rows["replicate"]]
    _refuse_copied_rows(values, rows["replicate"].to_numpy(), names, layout.source)
    if design.follows_paper:
        return
    refuse_plates_of_scores(design, layout.with_rows(rows), values)
    is_centred = layout.is_control.sum() >= CONTROLS_TO_CENTRE * len(layout.strata)
    if not (design.settings.own_controls or is_centred):
        _refuse_shared_controls(used, layout.source, design.screen.score_name == "z")


def _refuse_samples_as_cells(screen: Screen, layout: Layout) -> None:
    """Refuse a matrix whose rows are evidently wells or bulk samples."""
    sizes = layout.rows[~layout.is_control].groupby(["replicate", "perturbation"]).size()
    sides = 2 if len(layout.replicates) == 1 else 1
    if sizes.median() > sides * _CELLS_OF_A_SAMPLE:
        return
    rows = layout.rows.index.to_numpy()[:50]
    totals = np.nansum(screen.matrix.dense(rows, np.arange(len(screen.var))), axis=1)
    few_controls = layout.is_control.sum() <= 2 * len(sizes) + 100
    if few_controls and np.median(totals) >= _COUNTS_OF_A_SAMPLE:
        raise InputError(
            f"The rows of {screen.name} look like wells or bulk samples, not cells: a perturbation "
            f"has about {sizes.median():.0f} in a replicate, with {np.median(totals):,.0f} counts "
            "each. Set `kind: bulk`."
        )


def _copies_error(source: str, what: str) -> InputError:
    return InputError(
        f"In {source}, {what} are copies of one another, and data always agrees with itself. "
        "Check that nothing was saved twice, and that each replicate has controls of its own."
    )


def refuse_copied_cells(layout: Layout, found: Survey) -> None:
    """Refuse cells, treated or control, that appear more than once."""
    rows = layout.rows[found.entries[layout.rows.index] >= _GENES_TO_IDENTIFY]
    copied = rows[["perturbation"]].assign(cell=found.identities[rows.index]).duplicated(keep=False)
    shares = copied.groupby(rows["perturbation"]).agg(["mean", "sum"])
    if ((shares["mean"] > _CHANCE_SHARE) & (shares["sum"] >= _CHANCE_COPIES)).any():
        raise _copies_error(layout.source, f"{copied.sum():,} cells")


def _refuse_copied_rows(values: np.ndarray, replicate: np.ndarray, names: Any, source: str) -> None:
    """Refuse rows of different replicates that hold the very same measurements."""
    first_with: dict[bytes, int] = {}
    for row, own in enumerate(values):
        first = first_with.setdefault(hashlib.sha1(own.tobytes()).digest(), row)
        if replicate[first] != replicate[row] and len(np.unique(own)) >= _GENES_TO_IDENTIFY / 2:
            raise _copies_error(source, listing([names[first], names[row]]))


def _refuse_copied_replicates(z: np.ndarray, layout: Layout) -> None:
    """Refuse a replicate that repeats another's noise, even if it was rescaled or rounded."""
    flat = z.reshape(len(z), -1)
    flat = flat[:, np.isfinite(flat).all(axis=0)][:, : 2_000_000 // len(z)]
    # Strong effects agree anyway, so the weaker half must agree as closely.
    sizes = np.abs(flat).mean(axis=0)
    weak = flat[:, sizes <= np.median(sizes)] if flat.size else flat
    if weak.shape[1] < _LEAST_VALUES or len(np.unique(weak[0])) < _LEAST_VALUES / 2:
        return
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = np.minimum(np.abs(np.corrcoef(weak)), np.abs(np.corrcoef(np.abs(weak))))
    if (pairs := np.argwhere(np.triu(likeness > 0.995, 1))).size:
        names = listing(np.take(layout.replicates, pairs[0]))
        raise _copies_error(layout.source, f"the replicates {names}")


def _refuse_shared_controls(z: np.ndarray, source: str, is_z: bool) -> None:
    """Refuse replicates that seem to have been scored against the very same controls.

    Those controls' noise is then in every score of a gene, whatever the perturbation. It also
    makes z-scores differ less between replicates than their own noise would.
    """
    first, second = np.where(np.isfinite(z[:2]), z[:2], np.nan)
    if (np.isfinite(first + second).any(axis=0)).sum() < _LEAST_VALUES:
        return
    # A shuffle keeps neighbours, such as the doses of a drug, from standing for unrelated pairs.
    order = np.random.default_rng(0).permutation(len(first))
    unrelated = _correlation(first[order], second[np.roll(order, 1)]) if len(first) > 2 else 0
    own, spread = _correlation(first, second), robust_spread(first[np.isfinite(first)])
    is_only_noise = is_z and abs(spread - 1) < 0.2 and own > 1.5 * _SHARED_NOISE
    if unrelated > _SHARED_NOISE or is_only_noise:
        raise InputError(
            f"In {source}, even the weak scores of a gene share an offset that recurs between "
            "replicates. That happens if the replicates were all compared with the same control "
            "samples, whose noise would then pass for hits. Score each replicate against its own "
            "controls, or give the measurements as `kind: bulk` or `kind: profiles`. If each did "
            "have its own, add `own_controls: true`."
        )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Estimate a correlation from how often signs agree, less two standard errors."""
    products = np.sign(first * second)
    known = np.isfinite(products) & (products != 0)
    if not known.any():
        return 0
    # The perturbations share each gene's offset, so only the genes are independent.
    error = 1 / np.sqrt(min(known.sum(), 4 * known.any(axis=0).sum()))
    return float(np.sin(np.pi / 2 * (products[known].mean() - 2 * error)))


def _refuse_levels(z: np.ndarray, source: str) -> None:
    """Refuse scores that are not centred on zero, such as expression levels."""
    values = z.reshape(-1, z.shape[2])
    up, down = np.count_nonzero(values > 0), np.count_nonzero(values < 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Some genes have no value.
        offsets = np.abs(np.nanmean(values, axis=0)) / np.nanstd(values, axis=0, ddof=1)
    # With few values, a gene's mean is several times its spread by chance.
    excess = (offsets / (1.5 + 12 / np.maximum((~np.isnan(values)).sum(axis=0), 1)))[
        ~np.isnan(offsets)
    ]
    # One perturbation's true effects look like levels too, unless they are everywhere and huge.
    least_genes, least_excess = (10, 1) if z.shape[1] > 1 else (100, 3)
    if up + down >= 100 and min(up, down) <= 0.01 * (up + down):
        finding = f"nearly all are {'positive' if up > down else 'negative'}"
    elif len(excess) >= least_genes and np.median(excess) > least_excess:
        finding = "each gene keeps to its own level"
    else:
        return
    raise InputError(
        f"The values of {source} are not signed scores: {finding}. Such values agree between "
        "replicates by construction. For measurements set `kind: profiles`, and for counts `kind: "
        "bulk`; or give changes from the controls, such as z-scores."
    )


def _refuse_jointly_filtered(z: np.ndarray, source: str) -> None:
    """Refuse tables that were cut down to the rows that are strong in every replicate."""
    present = ~np.isnan(z)
    cut = present.any(axis=0).mean(axis=1) < 0.7
    everywhere, anywhere = present[:, cut].all(axis=0), present[:, cut].any(axis=0)
    if everywhere.sum() < _LEAST_VALUES or everywhere.sum() < 0.9 * anywhere.sum():
        return
    # In whole tables of noise, a tenth of the sizes are under a fifth of the median.
    sizes = np.abs(z[:, cut][:, everywhere])
    if (np.quantile(sizes, 0.02, axis=1) > 0.25 * np.median(sizes, axis=1)).all():
        raise InputError(
            f"{source} holds only pairs that are strong in every replicate, so it seems to have "
            "been filtered on all of them, and would agree by construction. Give the whole tables."
        )
