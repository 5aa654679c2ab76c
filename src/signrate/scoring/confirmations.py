"""How often each stratum confirms what the other replicates found, which shows a failed plate."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.design.layout import CONTROL, Layout
from signrate.scoring.counts import LoadedTile, Tile
from signrate.settings import STRONG

# Subexperiments that span strata are ranked again in each; this many tell a failed one.
_WITNESSES = 256


def confirm_counts(
    layout: Layout, tile: Tile, loaded: LoadedTile, z: np.ndarray, threads: int | None
) -> pd.DataFrame:
    """Tally a tile of counts, whose scores are `z`, by stratum and subexperiment."""
    places = layout.cells[layout.cells["subexperiment"] != CONTROL].drop_duplicates()
    spanning = places.duplicated(["subexperiment", "replicate"]).any()
    if spanning:
        places = places.iloc[np.argsort(pd.util.hash_array(places["subexperiment"].to_numpy()))]
        places = places.groupby("stratum").head(_WITNESSES)
    places = places[places["subexperiment"].isin(tile.subexperiments)]
    claims, in_stratum = _claims(z), loaded.cells.groupby("stratum").indices
    tallies = [_tally(places[:0], z[0, :0], claims[0][:0])]  # A tile may have no witness.
    for (replicate, stratum), group in places.groupby(["replicate", "stratum"]):
        rows = tile.rows_of(group)
        own = z[replicate, rows]
        if spanning:
            cells = loaded.cells.iloc[in_stratum[stratum]]
            cells = cells[cells["subexperiment"].isin([CONTROL, *group["subexperiment"]])]
            groups = pd.Index(group["subexperiment"]).get_indexer(cells["subexperiment"])
            own[~np.isnan(own)] = 0
            replace(loaded, cells=cells).rank(groups, own, tie_correct=False, threads=threads)
        tallies.append(_tally(group, own, claims[replicate][rows]))
    return pd.concat(tallies)


def confirm_scores(
    batches: Iterable[tuple[pd.DataFrame, np.ndarray]], z: np.ndarray
) -> pd.DataFrame:
    """Tally rows of ready-made scores, whose averages are `z`."""
    claims, tallies = _claims(z), []
    for rows, values in batches:
        for replicate, places in rows.groupby("replicate").indices.items():
            group = rows.iloc[places]
            claimed = claims[replicate][group["subexperiment"].to_numpy()]
            tallies.append(_tally(group, values[places], claimed))
    return pd.concat(tallies)


def _claims(z: np.ndarray) -> list[sparse.csr_array]:
    """For each replicate, the signs of the strong scores that the others give together."""
    if len(z) == 2:
        return [_strong_signs(z[1]), _strong_signs(z[0])]
    total, present = np.nansum(z, axis=0), np.count_nonzero(~np.isnan(z), axis=0).astype(z.dtype)
    with np.errstate(divide="ignore", invalid="ignore"):
        return [
            _strong_signs((total - np.nan_to_num(own)) / np.sqrt(present - ~np.isnan(own)))
            for own in z
        ]


def _strong_signs(scores: np.ndarray) -> sparse.csr_array:
    rows, genes = np.divmod(np.flatnonzero(np.abs(scores) >= STRONG), scores.shape[1])
    return sparse.csr_array((np.sign(scores[rows, genes]), (rows, genes)), scores.shape)


def _tally(places: pd.DataFrame, scores: np.ndarray, claims: sparse.csr_array) -> pd.DataFrame:
    """Count each row's claims, and those that its scores confirm; a zero confirms half."""
    rows = np.repeat(np.arange(len(places)), np.diff(claims.indptr))
    agreement = (1 + claims.data * np.sign(scores[rows, claims.indices])) / 2
    known = ~np.isnan(agreement)
    return places[["stratum", "subexperiment"]].assign(
        claims=np.bincount(rows[known], minlength=len(places)),
        confirmed=np.bincount(rows[known], agreement[known], minlength=len(places)),
    )
