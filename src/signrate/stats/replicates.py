"""Combine the scores of replicates, and take them apart from what `rank_test` returns."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing, nearest
from signrate.stats.inputs import as_floats

_MOST_PARTNERS = 20


def combine(z: Sequence[np.ndarray] | np.ndarray, replicates: Sequence[int]) -> np.ndarray:
    """Add the replicates' scores that are present, and divide by the root of their number."""
    if len(replicates) == 1:
        return z[replicates[0]]
    total, present = np.zeros_like(z[0]), np.zeros_like(z[0])
    with np.errstate(invalid="ignore"):
        for replicate in replicates:
            known = ~np.isnan(z[replicate])
            np.add(total, z[replicate], out=total, where=known)
            present += known
        total /= np.sqrt(present, out=present)
    return total


def partners(count: int) -> np.ndarray:
    """List, for each replicate, the others to compare it with: at most the 20 nearest in order.

    >>> partners(3).tolist()
    [[1, 2], [0, 2], [0, 1]]
    """
    reach = _MOST_PARTNERS // 2
    steps = np.unique(np.r_[-reach:0, 1 : reach + 1] % count)
    return np.sort((np.arange(count)[:, None] + steps[steps > 0]) % count, axis=1)


def as_tables(train: Any, validation: Any, blocks: Any) -> tuple[Any, Any, Any]:
    """Turn AnnData among `rsr_curve`'s arguments into tables labelled by perturbation and gene."""
    calling, checking = _by_replicate(train, "train"), _by_replicate(validation, "validation")
    if validation is None:
        if len(calling) < 2:
            raise InputError(
                "There is nothing to check the training scores against. Give validation scores "
                "too, or the output of rank_test for two or more replicates."
            )
        first = next(iter(calling))
        calling, checking = {first: calling.pop(first)}, calling
    for name, table in calling.items():
        if name is not None and table.equals(checking.get(name)):
            raise InputError(
                f"The replicate {name!r} is in both train and validation, so it would confirm "
                "itself. Leave it out of one."
            )
    if calling:
        blocks, train = _blocks_by_perturbation(blocks, train), _combined(calling)
    return train, _combined(checking) if checking else validation, blocks


def _by_replicate(scores: Any, name: str) -> dict[Any, pd.DataFrame]:
    """Return a table for each replicate of an AnnData, and none for anything else."""
    if isinstance(scores, pd.DataFrame) or not hasattr(scores, "obs_names"):
        return {}
    table = pd.DataFrame(as_floats(scores.X, name), _perturbations(scores), scores.var_names)
    column = scores.uns.get("replicate")
    tables = {None: table}
    if column in scores.obs:
        tables = dict(iter(table.groupby(scores.obs[column].to_numpy(), sort=False)))
    for rows in (table.index for table in tables.values()):
        if not rows.is_unique:
            raise InputError(
                f"{name} has several rows for {listing(rows[rows.duplicated()])} in one "
                "replicate. Name the replicates' column in uns['replicate'], as rank_test does."
            )
    return tables


def _perturbations(scores: Any) -> pd.Index:
    columns = [str(name) for name in np.atleast_1d(scores.uns.get("perturbation", []))]
    if not columns or not set(columns) <= set(scores.obs):
        return scores.obs_names
    return scores.obs[columns].astype(object).set_index(columns).index


def _combined(replicates: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    tables = list(replicates.values())
    if len(tables) == 1:
        return tables[0]
    rows = reduce(lambda a, b: a.union(b, sort=False), (table.index for table in tables))
    layers = [table.reindex(rows).to_numpy() for table in tables]
    return pd.DataFrame(combine(layers, range(len(layers))), rows, tables[0].columns)


def _blocks_by_perturbation(blocks: Any, scores: Any) -> Any:
    """Index by perturbation the labels that are given by a column's name, or for each row."""
    if isinstance(blocks, str):
        if blocks not in scores.obs:
            raise InputError(f"obs has no column {blocks!r}. {nearest(blocks, scores.obs)}")
        blocks = scores.obs[blocks]
    if isinstance(blocks, pd.Series):
        if not scores.obs_names.isin(blocks.index).all():
            return blocks
        blocks = blocks.loc[scores.obs_names]
    if not pd.api.types.is_list_like(blocks) or len(blocks) != scores.n_obs:
        return blocks
    labels = pd.Series(list(blocks), _perturbations(scores))
    first = labels[~labels.index.duplicated()]
    if not first.reindex(labels.index).equals(labels):
        raise InputError("blocks must give a perturbation the same label in every replicate")
    return first
