"""Deal validation controls into disjoint pools, so that blocks share no control.

Everything here depends on labels, cell totals and the seed, and on nothing else.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.design.layout import CONTROL
from signrate.design.units import join
from signrate.stats.matched import Pairing

# More pools narrow the band; fuller pools give surer signs. Tuned on simulated screens.
_ENOUGH_POOLS, _FULL_POOL, _LEAST_POOL = 100, 70, 10
_PAIRS_TO_DRAW, _LEAST_DRAWS, _MOST_DRAWS = 100_000, 2, 200


@dataclass(frozen=True)
class Matching:
    """Who may be paired with whom, how often, and the independent blocks that result."""

    pairing: Pairing
    blocks: np.ndarray
    pools: int
    draws: int
    cells_per_side: float


def match(
    cells: pd.DataFrame,
    declared: np.ndarray,
    *,
    by_cell: bool,
    pools: int | None = None,
    draws: int | None = None,
) -> Matching:
    """Give each subexperiment a pool of whole control units.

    `cells` are the validation cells, indexed by row, with their `subexperiment`, `replicate`,
    `stratum`, `unit`, `depth` and a random `key`. `declared` numbers each subexperiment's block
    before any pool is shared.
    """
    is_control = cells["subexperiment"] == CONTROL
    controls, treated = cells[is_control], cells[~is_control]
    subexperiment, unit = treated["subexperiment"].to_numpy(), treated["unit"].to_numpy()
    linked = join(len(declared), (np.arange(len(declared)), declared), (subexperiment, unit))
    treated = treated.assign(block=linked[subexperiment])
    rivals = _rivals(treated)
    wanted = min(pools or _pools_wanted(treated, controls, rivals), rivals)
    count = max(min(wanted, _units_in_reach(treated, controls)), 1)
    controls = controls.assign(pool=_deal(controls, "unit", count))
    comparisons = _comparisons(treated.assign(pool=_deal(treated, "block", count)), controls)

    if by_cell:  # Cells are exchangeable, so each side is drawn from as a whole.
        controls, treated = controls.assign(unit=0), treated.assign(unit=0)
    pairing = _pairing(treated, controls, comparisons, len(declared))
    sizes = np.diff(pairing.unit_bounds[pairing.comparisons].reshape(-1, 2, 2)).min(axis=1)
    pairs = max(int(sizes.sum()), 1)

    shared = [(comparisons["subexperiment"], comparisons.groupby(["stratum", "pool"]).ngroup())]
    if not by_cell:  # A unit may also span strata, or hold treated cells as well.
        used = comparisons.merge(controls[["stratum", "pool", "unit"]].drop_duplicates())
        users = pd.concat([used, treated])
        shared.append((users["subexperiment"], users["unit"]))
    links = [(users.to_numpy(), things.to_numpy()) for users, things in shared]
    return Matching(
        pairing=pairing,
        blocks=join(len(linked), (np.arange(len(linked)), linked), *links),
        pools=count,
        draws=draws or int(np.clip(_PAIRS_TO_DRAW // pairs, _LEAST_DRAWS, _MOST_DRAWS)),
        cells_per_side=pairs / treated["subexperiment"].nunique(),
    )


def _in_reach(treated: pd.DataFrame, per_stratum: pd.Series) -> pd.Series:
    """Add up something over the strata of each subexperiment and replicate."""
    places = treated.drop_duplicates(["subexperiment", "stratum"])
    amounts = places["stratum"].map(per_stratum)
    return amounts.groupby([places["subexperiment"], places["replicate"]]).sum()


def _rivals(treated: pd.DataFrame) -> int:
    """Count the blocks among which a typical block must share out its strata's controls."""
    block = treated["block"].to_numpy()
    groups = join(block.max() + 1, (block, treated["stratum"].to_numpy()))[np.unique(block)]
    return int(np.median(np.bincount(groups)[groups]))


def _pools_wanted(treated: pd.DataFrame, controls: pd.DataFrame, rivals: int) -> int:
    def typical(per_stratum: pd.DataFrame) -> float:
        reach = _in_reach(treated, per_stratum.groupby("stratum").size())
        return reach.groupby("subexperiment").sum().median()

    # A draw takes no more control units than there are treated ones, so fuller pools add nothing.
    own = treated.drop_duplicates(["subexperiment", "stratum", "unit"])
    units = typical(controls.drop_duplicates(["stratum", "unit"]))
    lossless = units / own.groupby("subexperiment").size().median()
    cells = typical(controls)
    enough = np.ceil(_ENOUGH_POOLS * rivals / treated["block"].nunique())
    return int(max(lossless, cells / _FULL_POOL, min(enough, cells / _LEAST_POOL)))


def _units_in_reach(treated: pd.DataFrame, controls: pd.DataFrame) -> int:
    """Count the control units that a typical subexperiment meets in one replicate."""
    places = controls.drop_duplicates(["unit", "stratum"])
    most = places.groupby("replicate")["unit"].nunique().max()
    return int(min(_in_reach(treated, places.groupby("stratum").size()).median(), most))


def _deal(cells: pd.DataFrame, column: str, count: int) -> np.ndarray:
    """Deal the column's values round the pools, stratum by stratum and otherwise at random."""
    firsts = cells.groupby(column)[["stratum", "key"]].min().sort_values(["stratum", "key"])
    return firsts.index.get_indexer(cells[column]) % count


def _comparisons(treated: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
    """List the strata in which each subexperiment meets its pool.

    One that meets it nowhere borrows another pool, and so joins that pool's block.
    """
    wishes = treated[["subexperiment", "stratum", "pool"]].drop_duplicates()
    filled = controls[["stratum", "pool"]].drop_duplicates().sort_values(["stratum", "pool"])
    met = wishes.merge(filled)
    unmet = wishes[~wishes["subexperiment"].isin(met["subexperiment"])]
    unmet = unmet.sort_values("stratum", kind="stable").drop_duplicates("subexperiment")
    first, stop = (
        filled["stratum"].searchsorted(unmet["stratum"], side) for side in ("left", "right")
    )
    borrowed = filled["pool"].to_numpy()[first + unmet["pool"].to_numpy() % (stop - first)]
    return pd.concat([met, unmet.assign(pool=borrowed)]).sort_values(["subexperiment", "stratum"])


def _pairing(
    treated: pd.DataFrame, controls: pd.DataFrame, comparisons: pd.DataFrame, n_subexperiments: int
) -> Pairing:
    n_strata = max(treated["stratum"].max(), controls["stratum"].max()) + 1

    def side(table: pd.DataFrame, of_controls: bool) -> np.ndarray:
        owner = n_subexperiments + table["pool"] if of_controls else table["subexperiment"]
        return (owner * n_strata + table["stratum"]).to_numpy()

    cells = pd.concat([treated, controls])[["unit", "depth", "key"]]
    cells = cells.assign(side=np.concatenate([side(treated, False), side(controls, True)]))
    cells = cells.iloc[np.lexsort([cells[name] for name in ("key", "depth", "unit", "side")])]
    opens = np.flatnonzero(~cells.duplicated(["side", "unit"]))
    sides = cells["side"].to_numpy()[opens]
    ranges = [
        sides.searchsorted(side(comparisons, of_controls), end)
        for of_controls in (False, True)
        for end in ("left", "right")
    ]
    return Pairing(
        rows=cells.index.to_numpy(np.int64),
        depths=cells["depth"].to_numpy(float),
        unit_bounds=np.append(opens, len(cells)),
        comparisons=np.column_stack(ranges),
        comparison_bounds=comparisons["subexperiment"].searchsorted(
            np.arange(n_subexperiments + 1)
        ),
    )
