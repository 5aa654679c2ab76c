"""Score a plan's tiles: rank tests and matched validation, or the user's own scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from signrate.analysis.counts import Counts, LoadedTile, Tile, blank_unmeasured
from signrate.analysis.plan import Plan
from signrate.analysis.scores import ScoredTile, combine
from signrate.design.layout import CONTROL
from signrate.settings import STRONG
from signrate.stats.layouts import split
from signrate.stats.matched import matched_votes

# Subexperiments that span strata are ranked again in each; this many tell a failed one.
_WITNESSES = 256


def score_tiles(
    plan: Plan, part: int = 0, parts: int = 1, threads: int | None = None
) -> Iterator[ScoredTile]:
    """Score every `parts`th tile, starting from tile `part`."""
    for tile in tqdm(plan.tiles[part::parts], "Scoring", unit="tile", delay=3, leave=False):
        yield (
            _score_counts(plan, plan.counts, tile, threads) if plan.counts else _average(plan, tile)
        )


def _score_counts(plan: Plan, counts: Counts, tile: Tile, threads: int | None) -> ScoredTile:
    loaded = counts.load(tile, threads)
    cells, genes = loaded.cells, plan.genes.to_numpy()[tile.genes]
    z = np.zeros((len(plan.layout.replicates), len(tile.subexperiments), len(genes)), np.float32)
    groups = cells["replicate"].to_numpy() * z.shape[1] + _rows_of(cells, tile)
    groups[cells["subexperiment"] == CONTROL] = CONTROL
    loaded.rank(
        groups, z.reshape(-1, len(genes)), tie_correct=plan.settings.tie_correct, threads=threads
    )
    for scores, name in zip(z, plan.layout.replicates, strict=True):
        blank_unmeasured(scores, plan.measured, name, genes)

    votes = None
    if plan.matching:
        positions = np.zeros(plan.matrix.shape[0], np.int64)
        positions[cells.index] = cells["position"]
        pairing = plan.matching.pairing
        votes = matched_votes(
            loaded.values,
            pairing._replace(rows=positions[pairing.rows]),
            tile.subexperiments,
            genes,
            draws=plan.matching.draws,
            counts=counts.whole,
            seed=plan.settings.seed,
            threads=threads,
        )
        votes[np.isnan(combine(z, plan.validate))] = np.nan
    return ScoredTile(tile, z, votes, _confirm_by_stratum(plan, tile, loaded, z, threads))


def _confirm_by_stratum(
    plan: Plan, tile: Tile, loaded: LoadedTile, z: np.ndarray, threads: int | None
) -> pd.DataFrame:
    places = plan.layout.cells[plan.layout.cells["subexperiment"] != CONTROL].drop_duplicates()
    spanning = places.duplicated(["subexperiment", "replicate"]).any()
    if spanning:
        places = places.iloc[np.argsort(pd.util.hash_array(places["subexperiment"].to_numpy()))]
        places = places.groupby("stratum").head(_WITNESSES)
    places = places[places["subexperiment"].isin(tile.subexperiments)]
    claims, tallies = _claims(z), [_no_confirmations()]
    in_stratum = loaded.cells.groupby("stratum").indices
    for (replicate, stratum), group in places.groupby(["replicate", "stratum"]):
        group = group.sort_values("subexperiment")
        rows = _rows_of(group, tile)
        own = z[replicate, rows]
        if spanning:
            cells = loaded.cells.iloc[in_stratum[stratum]]
            cells = cells[cells["subexperiment"].isin([CONTROL, *group["subexperiment"]])]
            groups = pd.Index(group["subexperiment"]).get_indexer(cells["subexperiment"])
            own[~np.isnan(own)] = 0
            replace(loaded, cells=cells).rank(groups, own, tie_correct=False, threads=threads)
        tallies.append(_tally(group, own, claims[replicate][rows]))
    return pd.concat(tallies)


def _average(plan: Plan, tile: Tile) -> ScoredTile:
    """Read ready-made scores, averaging the rows that repeat a replicate and subexperiment."""
    cells = plan.layout.cells[plan.layout.cells["subexperiment"] != CONTROL]
    shape = (len(plan.layout.replicates), len(tile.subexperiments), len(plan.genes))
    totals, present = None, np.zeros(shape, np.float32)
    for rows, values in score_rows(plan, cells):
        totals = np.zeros(shape, values.dtype) if totals is None else totals
        keys = rows["replicate"].to_numpy() * shape[1] + rows["subexperiment"].to_numpy()
        targets, places = np.unique(keys, return_inverse=True)
        adder = sparse.csr_array((np.ones(len(keys), np.float32), (places, np.arange(len(keys)))))
        known = ~np.isnan(values)
        totals.reshape(-1, shape[2])[targets] += adder @ np.where(known, values, 0)
        present.reshape(-1, shape[2])[targets] += adder @ known
    with np.errstate(invalid="ignore"):
        z = np.divide(totals, present, out=totals)

    claims, tallies = _claims(z), []
    for rows, values in score_rows(plan, cells):
        for replicate, places in rows.groupby("replicate").indices.items():
            group = rows.iloc[places]
            tallies.append(_tally(group, values[places], claims[replicate][_rows_of(group, tile)]))
    return ScoredTile(tile, z, None, pd.concat(tallies))


def score_rows(plan: Plan, cells: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """Yield some of `cells` at a time, with their ready-made scores."""
    for batch in split(np.full(len(cells), len(plan.genes)), 1 << 24):
        rows = cells.iloc[batch]
        values, positions = plan.matrix.read(rows.index.to_numpy(), plan.genes.to_numpy(), 1)
        yield rows, values[positions].toarray().astype(np.result_type(values.dtype, np.float32))


def _rows_of(cells: pd.DataFrame, tile: Tile) -> np.ndarray:
    return np.searchsorted(tile.subexperiments, cells["subexperiment"].to_numpy())


def _claims(z: np.ndarray) -> list[sparse.csr_array]:
    """For each replicate, the signs of the strong scores that the others give together."""
    claims = []
    for replicate in range(len(z)):
        others = combine(z, [other for other in range(len(z)) if other != replicate])
        rows, genes = np.divmod(np.flatnonzero(np.abs(others) >= STRONG), others.shape[1])
        claims.append(sparse.csr_array((np.sign(others[rows, genes]), (rows, genes)), others.shape))
    return claims


def _tally(places: pd.DataFrame, scores: np.ndarray, claims: sparse.csr_array) -> pd.DataFrame:
    """Count each row's claims, and those that its scores confirm; a zero confirms half."""
    rows = np.repeat(np.arange(len(places)), np.diff(claims.indptr))
    agreement = (1 + claims.data * np.sign(scores[rows, claims.indices])) / 2
    known = ~np.isnan(agreement)
    return places[["stratum", "subexperiment"]].assign(
        claims=np.bincount(rows[known], minlength=len(places)),
        confirmed=np.bincount(rows[known], agreement[known], minlength=len(places)),
    )


def _no_confirmations() -> pd.DataFrame:
    return pd.DataFrame(
        {name: np.zeros(0, int) for name in ("stratum", "subexperiment", "claims", "confirmed")}
    )
