"""Refuse values that would agree between replicates without any effect behind them."""

import warnings

import numpy as np
import pandas as pd

from signrate.design.design import Design
from signrate.design.layout import Layout
from signrate.errors import InputError, listing
from signrate.io.screen import Screen
from signrate.scoring.survey import Survey

_GENES_TO_IDENTIFY = 20  # Two cells or wells that agree in so many values are one.
_MOST_COPIES = 0.01
_LEAST_VALUES = 30
_CELLS_OF_A_SAMPLE, _COUNTS_OF_A_SAMPLE = 8, 20_000


def check_wells(design: Design, values: np.ndarray) -> None:
    """Check the `values` of the layout's wells."""
    layout = design.layout
    refuse_copied_rows(values, layout, design.screen.obs.index[layout.rows.index])


def check_scores(design: Design, rows: pd.DataFrame, values: np.ndarray, z: np.ndarray) -> None:
    """Check the `values` of some of the layout's `rows`, and their means `z` in each replicate."""
    layout, used = design.layout, z[sorted(design.training + design.validating)]
    refuse_copied_replicates(z, layout)
    refuse_jointly_filtered(used, layout.source)
    refuse_levels(used, layout.source)
    labels = layout.perturbations.iloc[rows["perturbation"], 0].to_numpy()
    names = labels + " in " + np.array(layout.replicates, object)[rows["replicate"]]
    refuse_copied_rows(values, layout.with_rows(rows), pd.Index(names))


def refuse_samples_as_cells(screen: Screen, layout: Layout) -> None:
    """Refuse a matrix whose rows are evidently wells or bulk samples."""
    sizes = layout.rows[~layout.is_control].groupby(["replicate", "perturbation"]).size()
    if sizes.median() > _CELLS_OF_A_SAMPLE:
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


def refuse_copied_cells(layout: Layout, found: Survey) -> None:
    """Refuse cells, treated or control, that appear in more than one replicate."""
    rows = layout.rows[found.entries[layout.rows.index] >= _GENES_TO_IDENTIFY]
    facts = (found.totals, found.peaks, found.entries, found.signatures)
    keys = pd.DataFrame({number: fact[rows.index] for number, fact in enumerate(facts)})
    keys["perturbation"] = rows["perturbation"].to_numpy()
    rows = rows.assign(key=pd.util.hash_pandas_object(keys, index=False).to_numpy())
    distinct = rows.drop_duplicates(["key", "replicate"])
    copied = distinct.duplicated("key", keep=False)
    # A few cells can match by chance, above all among thousands of shallow controls.
    shares = copied.groupby(distinct["perturbation"]).agg(["mean", "sum"])
    if ((shares["mean"] > 10 * _MOST_COPIES) & (shares["sum"] >= 10)).any():
        names = np.take(layout.replicates, np.unique(distinct.loc[copied, "replicate"]))
        raise InputError(
            f"The replicates {listing(names)} of {layout.source} hold {copied.sum():,} cells that "
            "are copies of one another, and data always agrees with itself. Give each replicate "
            "its own cells and controls, or leave out `replicate` to have the screen split."
        )


def refuse_copied_rows(values: np.ndarray, layout: Layout, names: pd.Index) -> None:
    """Refuse rows of different replicates that hold the very same measurements."""
    keys = np.nan_to_num(values, posinf=0, neginf=0) @ np.random.default_rng(0).random(
        values.shape[1]
    )
    rows = layout.rows.assign(key=np.round(keys, 9))
    suspects = rows[rows.duplicated("key", keep=False)].groupby("key").indices.values()
    repeated = np.flatnonzero(rows.duplicated("key", keep=False))
    for places in (repeated[own] for own in suspects):
        spans = rows["replicate"].iloc[places].nunique() > 1
        if spans and len(np.unique(np.nan_to_num(values[places[0]]))) >= _GENES_TO_IDENTIFY / 2:
            raise InputError(
                f"In {layout.source}, {listing(names[places], 3)} hold the same values, and data "
                "always agrees with itself. Give each replicate its own measurements and controls."
            )


def refuse_copied_replicates(z: np.ndarray, layout: Layout) -> None:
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
        raise InputError(
            f"The replicates {listing(np.take(layout.replicates, pairs[0]))} of {layout.source} "
            "are copies of one another, and data always agrees with itself. Check that one result "
            "was not saved twice."
        )


def refuse_levels(z: np.ndarray, source: str) -> None:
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


def refuse_jointly_filtered(z: np.ndarray, source: str) -> None:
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
