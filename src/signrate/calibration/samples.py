"""Subsample tested and held-out units until they match in strata and number of cells.

A sample is some cells of one unit. The samples of a comparison come from the same strata and have
the same size, so under the null they are exchangeable. Sizes halve from one comparison to the
next, which lets small units be tested without scoring the controls again for each.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.calibration.roles import HELD_OUT, SECOND, TESTED, Roles
from signrate.design.layout import CONTROL
from signrate.design.units import join
from signrate.errors import InputError
from signrate.scoring.plan import Plan

# With more combinations of strata than this, units are taken to be scattered at random.
_PLACES_PER_STRATUM = 4
_SAMPLE = ["role", "subexperiment", "unit", "place", "cells"]


@dataclass(frozen=True)
class Samples:
    """`table` has each sample's `role`, `subexperiment`, `unit`, `comparison` and `cells`.

    `members` gives the `row` of the matrix of each cell of each `sample`. `scattered` says that
    units match on the pool of strata that they are spread over, not on each stratum.
    """

    table: pd.DataFrame
    members: pd.DataFrame
    scattered: bool


def draw_samples(plan: Plan, roles: Roles) -> Samples:
    """Put each perturbation in the one comparison that uses most of it, or raise `InputError`."""
    cells = roles.cells[roles.cells["replicate"].isin(plan.train)].reset_index(names="row")
    tested = cells[cells["role"].isin([TESTED, SECOND])]
    # Each unit of the second kind stands alone, like a perturbation with one unit.
    is_second, number = tested["role"] == SECOND, tested["subexperiment"]
    tested = tested.assign(
        owner=number.mask(is_second, -1 - tested["unit"]),
        subexperiment=number.mask(is_second, CONTROL),
    )
    tested, places, scattered = _place(tested)
    controls = cells[cells["role"] == HELD_OUT].merge(places)
    if not scattered:
        reached = controls.groupby(["place", "unit"])["stratum"].transform("nunique")
        controls = controls[reached == controls["place"].map(places["place"].value_counts())]
    tested = tested[tested["place"].isin(controls["place"].unique())]
    if not (tested["role"] == TESTED).any():
        raise InputError(
            f"No perturbation of {plan.layout.source} shares its strata with a held-out control "
            "unit, so none can be calibrated. Check `calibrate: unit` and `strata`."
        )

    chosen = _choose_sizes(tested, controls)
    sizes = chosen[["place", "cells"]].drop_duplicates()
    members = pd.concat(
        [
            _subsample(tested, ["owner", "unit"], chosen),
            _subsample(controls.assign(subexperiment=CONTROL), ["place", "unit"], sizes),
        ]
    )
    members = members.assign(sample=members.groupby(_SAMPLE).ngroup())
    table = members.drop_duplicates("sample").set_index("sample").sort_index()[_SAMPLE]
    table = table.assign(comparison=table.groupby(["place", "cells"]).ngroup())
    return Samples(table.drop(columns="place"), members[["sample", "row"]], scattered)


def _place(tested: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """Number the sets of strata that units lie in, and list the strata of each `place`."""
    tested = tested.assign(piece=tested.groupby(["owner", "unit"]).ngroup())
    visits = tested[["piece", "stratum"]].drop_duplicates()
    piece, stratum = visits.to_numpy().T
    signatures = np.zeros(piece.max(initial=-1) + 1, np.uint64)
    np.add.at(signatures, piece, pd.util.hash_array(stratum + 1))
    distinct, place = np.unique(signatures, return_inverse=True)
    scattered = len(distinct) > _PLACES_PER_STRATUM * len(np.unique(stratum))
    if scattered:
        place = join(len(signatures), (piece, stratum))
    places = visits.assign(place=place[piece])[["place", "stratum"]].drop_duplicates()
    return tested.assign(place=place[tested["piece"]]), places, scattered


def _choose_sizes(tested: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
    """Give each owner a `place` and a number of `cells` per unit.

    Larger samples leave out more units. Both sides take the size that maximises
    `units * sqrt(cells)`, as z grows with the root of the cells.
    """
    held = controls.groupby(["place", "unit"]).size().reset_index(name="cells")
    held["units"] = held.groupby("place")["cells"].rank(method="max", ascending=False)
    largest = _best(held, "place").set_index("place")["cells"]
    own = tested.groupby(["owner", "place", "unit"]).size().reset_index(name="available")
    usual = own.groupby("place")["available"].quantile(0.5, interpolation="higher")
    top = own["place"].map(np.minimum(largest, usual)).to_numpy(np.int64)
    ladder = pd.concat([own.assign(cells=top >> n) for n in range(int(top.max()).bit_length())])
    ladder = ladder[ladder["cells"].between(1, ladder["available"])]
    offers = ladder.groupby(["owner", "place", "cells"]).size().reset_index(name="units")
    return _best(offers, "owner")[["owner", "place", "cells"]]


def _best(offers: pd.DataFrame, chooser: str) -> pd.DataFrame:
    worth = offers["units"] ** 2 * offers["cells"]
    return offers.loc[worth.groupby(offers[chooser]).idxmax()]


def _subsample(cells: pd.DataFrame, unit: list[str], sizes: pd.DataFrame) -> pd.DataFrame:
    """Draw each of `sizes` from the units that have enough, evenly over their strata."""
    cells = cells.sort_values("key")
    cells = cells.iloc[np.argsort(cells.groupby([*unit, "stratum"]).cumcount(), kind="stable")]
    by_unit = cells.groupby(unit)
    cells = cells.assign(turn=by_unit.cumcount(), available=by_unit["row"].transform("size"))
    cells = cells.merge(sizes)
    return cells.loc[
        cells["cells"].between(cells["turn"] + 1, cells["available"]), [*_SAMPLE, "row"]
    ]
