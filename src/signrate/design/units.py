"""What was handled independently, and which perturbations depend on one another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from signrate.design.layout import CONTROL, Layout
from signrate.errors import InputError
from signrate.labels import combinations, joined, labels_of

_MOST_DECOYS = 1000


def unit_labels(
    obs: pd.DataFrame, layout: Layout, columns: Sequence[str], setting: str
) -> tuple[np.ndarray, list[str]]:
    """Number and name the guides or wells of the layout's rows."""
    labels = {name: labels_of(obs, name, setting, layout.source) for name in columns}
    for name, column in labels.items():
        if unlabelled := (column.codes[layout.rows.index] < 0).sum():
            raise InputError(
                f"The `{setting}` column {name!r} of {layout.source} is empty in {unlabelled:,} "
                "rows."
            )
    numbers, table = combinations(labels, layout.rows.index.to_numpy())
    return numbers, joined(table)


def physical_units(layout: Layout, labels: np.ndarray) -> np.ndarray:
    """Tell apart the units that share a label only because it is a position, like well A01."""
    treatments = np.append(pd.factorize(layout.perturbations.iloc[:, 0])[0], CONTROL)
    table = layout.rows.assign(label=labels, treatment=treatments[layout.rows["perturbation"]])
    # A label whose treatment never changes is the same thing everywhere, like a guide or a sample.
    distinct = table.drop_duplicates(["label", "stratum", "treatment"])
    within = distinct.groupby(["label", "stratum"]).size().max()
    # A position that changes only between replicates is one well, whatever strata it holds.
    for scope in (["label"], ["replicate", "label"]):
        if distinct.groupby(scope)["treatment"].nunique().max() <= within:
            return table.groupby(scope).ngroup().to_numpy()
    return table.groupby(["stratum", "label"]).ngroup().to_numpy()


def match_decoys(
    layout: Layout,
    labels: np.ndarray,
    names: Sequence[str],
    order: np.ndarray,
    by_plate: bool,
    least_rows: int = 1,
) -> tuple[np.ndarray, list[str]]:
    """Give each control row the number of its decoy, or -1, and name the decoys.

    A decoy is one guide or position in every replicate. With `by_plate`, plates correspond if they
    hold the same perturbations. Controls whose labels do not recur are matched in `order` instead.
    """
    rows = layout.rows.assign(label=labels, plate=0, order=order)
    if by_plate:
        firsts = rows[~layout.is_control].groupby("stratum")["perturbation"].min()
        rows["plate"] = rows["stratum"].map(firsts).fillna(-1).astype(int)
    keys = ["replicate", "plate", "label"]
    units = rows[layout.is_control].groupby(keys)
    units = units.agg(rows=("order", "size"), first=("order", "min"), stratum=("stratum", "min"))
    units = units[units["rows"] >= least_rows].sort_values("first").reset_index()
    # A decoy is compared with the other controls, so there must be some.
    units = units[units.groupby(["replicate", "plate"])["label"].transform("size") > 1]
    match = units["label"]
    if not units.duplicated(["plate", "label"]).any():
        match = units.groupby(["replicate", "plate"]).cumcount()
    units = units.assign(match=match)
    units = units[units.duplicated(["plate", "match"], keep=False)]
    units["decoy"] = units.groupby(["plate", "match"]).ngroup()
    stride = len(units) and -(-(units["decoy"].max() + 1) // _MOST_DECOYS)
    units = units[units["decoy"] % max(stride, 1) == 0]
    units = units.assign(decoy=units["decoy"] // max(stride, 1))

    decoys = rows[keys].merge(units, how="left")["decoy"].fillna(-1).to_numpy(int)
    return np.where(layout.is_control, decoys, -1), _decoy_names(units, names, layout.strata)


def _decoy_names(units: pd.DataFrame, names: Sequence[str], strata: pd.DataFrame) -> list[str]:
    """Name decoys by their guides or wells, and by their plates where that is not enough."""
    groups = units.sort_values("replicate").groupby("decoy")
    called = [" + ".join(names[label] for label in own[:3]) for own in groups["label"].unique()]
    if len(set(called)) == len(called):
        return called
    plates = np.array(joined(strata.iloc[:, 1:]))
    return [
        f"{name} of {', '.join(plates[own[:3]])}"
        for name, own in zip(called, groups["stratum"].unique(), strict=True)
    ]


def join(n_perturbations: int, *links: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Number the groups. Each link pairs perturbations with things that they may share."""
    sources, targets, size = [np.zeros(0, int)], [np.zeros(0, int)], n_perturbations
    for perturbations, things in links:
        sources.append(perturbations)
        targets.append(size + things)
        size += things.max(initial=-1) + 1
    edges = (np.concatenate(sources), np.concatenate(targets))
    graph = sparse.coo_array((np.ones(len(edges[0]), bool), edges), (size, size))
    return pd.factorize(connected_components(graph, directed=False)[1][:n_perturbations])[0]


def declared_blocks(
    obs: pd.DataFrame, layout: Layout, validating: list[int], blocks: Sequence[str]
) -> np.ndarray:
    """Join the perturbations whose validation rows share a combination of `blocks` labels."""
    count = len(layout.perturbations)
    if not blocks:
        return np.arange(count)
    perturbation = layout.rows["perturbation"].to_numpy()
    validates = layout.rows["replicate"].isin(validating).to_numpy()
    used = ~layout.is_control & (validates | ~np.isin(perturbation, perturbation[validates]))
    columns = {name: labels_of(obs, name, "blocks", layout.source) for name in blocks}
    labels = combinations(columns, layout.rows.index.to_numpy()[used])[0]
    return join(count, (perturbation[used], labels))


def limited_by_controls(
    layout: Layout, validating: list[int], declared: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Merge blocks until no group of strata has more of them than it has control units.

    Perturbations share the noise of their controls, which averages out only over that many.
    """
    rows = layout.rows.assign(unit=units)[layout.rows["replicate"].isin(validating)]
    is_control, everyone = rows["perturbation"] == CONTROL, np.arange(len(declared))
    treated = rows[~is_control].drop_duplicates(["perturbation", "stratum", "unit"])
    perturbation, stratum, unit = treated[["perturbation", "stratum", "unit"]].to_numpy().T
    linked = join(len(declared), (everyone, declared), (perturbation, unit))
    homes = treated.groupby("perturbation")["stratum"].min().reindex(everyone, fill_value=-1)
    home = homes.groupby(linked).transform("max").to_numpy()
    reach = pd.DataFrame({"home": home[perturbation], "stratum": stratum}).drop_duplicates()
    controls = reach.merge(rows[is_control].drop_duplicates(["stratum", "unit"]))
    room = controls.groupby(["home", "replicate"])["unit"].nunique().groupby("home").max()
    turn = pd.Series(linked).groupby(home).rank("dense").to_numpy(int)
    turn %= room.reindex(home, fill_value=1).to_numpy()
    return pd.factorize(home * len(declared) + turn)[0]
