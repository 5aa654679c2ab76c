"""Read differential expression results, a row per comparison and gene, as signed scores."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing
from signrate.guesses import GENE_COLUMNS, SYMBOL_COLUMNS, is_design_column
from signrate.io.files import SCORE_KEYS, InputFile, replicate_column
from signrate.io.matrix import MemoryMatrix
from signrate.io.screen import Format, Screen
from signrate.io.tables import (
    cell_error,
    column,
    find_column,
    gene_notes,
    is_row_numbers,
    number_columns,
    numbers,
    table_of,
)
from signrate.labels import as_labels, combinations, likeness, refuse_slips, slips, without_unused
from signrate.settings import Settings

_MAX_SCORES = 500_000_000
_SCORE_COLUMNS = (["statistic"], ["statistic", "effect"], ["effect", "pvalue"])
# The smallest positive p-value in floating point gives 38.5.
_Z_OF_ZERO = 40.0
# MAGeCK's p-values for a fall and for a rise, in its tables of genes and of guides.
_ONE_SIDED = re.compile(r"(?:neg|pos)([|.].+)|(p[._])(?:low|high)", re.IGNORECASE)
_SEURAT_EFFECTS = ("avg_log2fc", "avg_logfc")
_MOST_DECIMALS = 8


def read_long_table(file: InputFile, settings: Settings, threads: int | None) -> Screen:
    """Read a table of results from DESeq2, edgeR, limma, scanpy, Seurat or the like.

    Each combination of the label columns that the settings name is a comparison. The matrix is
    comparisons x genes, NaN where the table has no row, with repeated rows averaged. Both are in
    natural order, so the order of the rows changes nothing.
    """
    if [key for key in SCORE_KEYS if key in file.columns] not in _SCORE_COLUMNS:
        raise InputError(
            f"{file.name}: 'columns' must name either 'statistic', or both 'effect' and 'pvalue', "
            "as in {gene: symbol, effect: log2FoldChange, pvalue: pvalue}."
        )
    stored = file.stored_columns(settings)
    table = table_of(file, [*file.columns.values(), *stored.values()])
    if settings.replicate is None and find_column(table, stored.get("replicate", "")) is None:
        stored.pop("replicate", None)
    keys = {own: _key_column(table, own) for own in stored.values()}
    gene_column = _gene_column(table, file, [cells.name for cells in keys.values()])
    values = _read_values(table, file.columns, file.name)
    genes = _genes(table, gene_column, np.flatnonzero(np.isnan(values.scores)))
    valued = ~np.isnan(values.scores) & (genes.codes >= 0)
    if not valued.any():
        raise InputError(f"{file.name}: no row has both a gene and a value.")

    obs, rows = _comparisons(keys, valued, genes.codes >= 0, file.name)
    shape = (len(obs), len(genes.categories))
    if shape[0] * shape[1] > _MAX_SCORES:
        raise InputError(
            f"{file.name}: {shape[0]:,} combinations of {listing(keys)} by {shape[1]:,} genes is "
            f"over the limit of {_MAX_SCORES:,} scores. Are those the right columns?"
        )
    if gene_column.name == "" and len(obs) > 1 and shape[1] >= np.count_nonzero(rows >= 0):
        raise InputError(
            f"{file.name}: no gene occurs in two comparisons. R makes row names unique when tables "
            "are bound together, so that 'TP53' becomes 'TP531' or 'TP53.1'. Put the genes in a "
            "column before binding, and name it in `columns: {gene: ...}`."
        )
    used = [gene_column, *keys.values(), *(column(table, n) for n in file.columns.values())]
    others = table.loc[:, ~table.columns.isin(["", *(cells.name for cells in used)])]
    var = pd.DataFrame(index=genes.categories)
    _annotate(obs, rows, var, genes.codes, others)
    del table, others, used, keys, gene_column  # The text is by far the largest thing in memory.

    notes = gene_notes(file.name, genes.categories, (~np.isnan(values.scores) & ~valued).sum())
    notes += values.notes
    if pairs := slips(genes):
        rare, usual = genes.categories[list(pairs[0])]
        notes.append(f"{file.name} has both {rare!r} and {usual!r}, which count as two genes.")
    places = rows[valued] * shape[1] + genes.codes[valued]
    scores, repeated = _spread(places, values.scores[valued], shape)
    if len(repeated):
        notes.append(
            f"{len(repeated):,} scores in {file.name} are averages of repeated rows, for genes "
            f"{listing(var.index[np.unique(repeated % shape[1])], 3)}. If a column tells those "
            "rows apart, add it to 'perturbation'."
        )
    replicate = stored.get(replicate_column(settings))
    for where, members in _by_replicate(obs, replicate, rows, valued, file.name).items():
        notes += _check_replicate(values, members, where)
    effects = None
    if values.effects is not None:
        spread = _spread(places, values.effects[valued], shape)[0]
        spread[np.isinf(spread)] = np.nan
        effects = MemoryMatrix(spread, file.name, threads)
    matrix = MemoryMatrix(scores, file.name, threads)
    return Screen(file.name, obs, var, matrix, notes=notes, effects=effects, score_name=values.name)


def _key_column(table: pd.DataFrame, name: str) -> pd.Series:
    try:
        return column(table, name)
    except InputError as error:
        raise InputError(f"{error} A label for the whole file can go in 'constants'.") from None


def _gene_column(table: pd.DataFrame, file: InputFile, keys: list[object]) -> pd.Series:
    """Take the named column, or else R's row names, or the column that those were made from."""
    if file.columns.get("gene"):
        return column(table, file.columns["gene"])
    if "" not in table or is_row_numbers(table[""]):
        raise InputError(f"{file.name}: set 'gene' in 'columns' to one of {listing(table, 12)}.")
    for name, cells in table.items():
        if likeness(name) in GENE_COLUMNS and name not in keys:
            sample = slice(None, None, max(1, len(table) // 1000))
            pairs = pd.concat([cells[sample], table[""][sample]], axis=1).dropna().astype(str)
            if len(pairs) and all(gene in row_name for gene, row_name in pairs.to_numpy()):
                return cells
    return table[""]


def _genes(table: pd.DataFrame, cells: pd.Series, without_value: np.ndarray) -> pd.Categorical:
    """A line with a single cell is a heading or a footnote, not a gene."""
    genes = as_labels(cells)
    lone = without_value[table.iloc[without_value].count(axis=1).to_numpy() == 1]
    genes[lone] = np.nan
    return without_unused(genes) if len(lone) else genes


def _comparisons(
    keys: Mapping[str, pd.Series], valued: np.ndarray, named: np.ndarray, source: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the combinations of the key columns, and each row's number among them, or -1."""
    labels = {name: as_labels(cells) for name, cells in keys.items()}
    # Rows that lack a gene or a label, such as footnotes, make no comparison.
    complete = named.copy()
    for name, values in labels.items():
        if (empty := values.isna() & valued).any():
            raise cell_error(keys[name], empty, "needs a label in every row")
        refuse_slips(values, name, source)
        complete &= ~values.isna()
    rows = np.full(len(valued), -1)
    rows[complete], obs = combinations(labels, np.flatnonzero(complete))
    for name, values in labels.items():
        obs[name] = pd.Categorical(obs[name], values.categories).remove_unused_categories()
    return obs.rename(index=str), rows


def _annotate(
    obs: pd.DataFrame, rows: np.ndarray, var: pd.DataFrame, genes: np.ndarray, others: pd.DataFrame
) -> None:
    """Keep the other labels that hold for a whole comparison, and any symbols of the genes."""
    for (name, cells), is_number in zip(others.items(), number_columns(others), strict=True):
        if likeness(name) in SYMBOL_COLUMNS and "symbol" not in var:
            _add_if_constant(var, "symbol", cells, genes)
        elif not is_number or is_design_column(name):
            _add_if_constant(obs, name, cells, rows)


def _add_if_constant(table: pd.DataFrame, name: str, cells: pd.Series, groups: np.ndarray) -> None:
    """Add a column to a table with a row for each group, if each group's cells are all the same."""
    codes = pd.factorize(cells)[0]
    members = np.flatnonzero(groups >= 0)
    example = np.zeros(len(table), np.intp)
    example[groups[members]] = members
    if np.array_equal(codes[example][groups[members]], codes[members]):
        table[name] = as_labels(cells.iloc[example])


def _spread(
    places: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Put values at their flat places, averaging those that share one. Also return such places."""
    matrix = np.full(shape[0] * shape[1], np.nan)
    matrix[places] = values
    repeated = places[:0]
    if np.count_nonzero(~np.isnan(matrix)) < len(places):
        repeated = np.flatnonzero(np.bincount(places) > 1)
        shared = np.isin(places, repeated)
        matrix[repeated] = pd.Series(values[shared]).groupby(places[shared]).mean()
    return matrix.reshape(shape), repeated


def _by_replicate(
    obs: pd.DataFrame, replicate: str | None, rows: np.ndarray, valued: np.ndarray, source: str
) -> dict[str, np.ndarray]:
    """Return the rows of each replicate, under the words that name it in a message."""
    members = np.flatnonzero(valued)
    if replicate is None:
        return {source: members}
    codes = obs[replicate].cat.codes.to_numpy()[rows[members]]
    groups = np.split(members[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    names = obs[replicate].cat.categories
    return {f"replicate {names[n]!r} of {source}": group for n, group in enumerate(groups)}


@dataclass(frozen=True)
class _Values:
    """A score for each row of a table, with the effects and two-sided p-values that it has.

    `name` is what the scores are called, and `signed_column` is where their signs come from.
    """

    scores: np.ndarray
    name: str
    signed_column: str
    effects: np.ndarray | None = None
    pvalues: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


def _read_values(table: pd.DataFrame, columns: Mapping[str, str], source: str) -> _Values:
    """Take a statistic as it is, or else make ``z = sign(effect) * Phi^-1(1 - p / 2)``."""
    from scipy.special import ndtri

    if "statistic" in columns:
        cells = column(table, columns["statistic"])
        effects = numbers(column(table, columns["effect"])) if "effect" in columns else None
        return _Values(_finite(numbers(cells)), str(cells.name), str(cells.name), effects)
    cells = column(table, columns["effect"])
    effects = numbers(cells)
    pvalues, notes = _two_sided(table, column(table, columns["pvalue"]), effects, source)
    # Half of the smallest p-value would round to zero.
    size = np.abs(ndtri(np.maximum(pvalues / 2, np.finfo(float).smallest_subnormal)))
    size[pvalues == 0] = _Z_OF_ZERO
    return _Values(np.sign(effects) * size, "z", str(cells.name), effects, pvalues, notes)


def _finite(statistics: np.ndarray) -> np.ndarray:
    """Put infinite statistics just beyond all others, so that they can be averaged."""
    limit = np.abs(statistics[np.isfinite(statistics)]).max(initial=_Z_OF_ZERO - 1) + 1
    return statistics.clip(-limit, limit)


def _two_sided(
    table: pd.DataFrame, cells: pd.Series, effects: np.ndarray, source: str
) -> tuple[np.ndarray, list[str]]:
    """Of MAGeCK's two one-sided p-values, double the one in the direction of the effect."""
    match = _ONE_SIDED.fullmatch(str(cells.name))
    if match is None:
        return _pvalues(cells, source)
    names = (
        [f"neg{match[1]}", f"pos{match[1]}"] if match[1] else [f"{match[2]}low", f"{match[2]}high"]
    )
    if any(find_column(table, name) is None for name in names):
        raise InputError(
            f"{source}: {cells.name!r} tests one direction only. Keep both {names[0]!r} and "
            f"{names[1]!r} in the table, and they will be combined."
        )
    (falls, notes), (rises, more) = (_pvalues(column(table, name), source) for name in names)
    return np.minimum(2 * np.where(effects < 0, falls, rises), 1), notes + more


def _pvalues(cells: pd.Series, source: str) -> tuple[np.ndarray, list[str]]:
    """Among rounded p-values, 0 means only that one is under half of the last decimal."""
    pvalues = numbers(cells)
    if (outside := (pvalues < 0) | (pvalues > 1)).any():
        raise cell_error(cells, outside, "must hold p-values from 0 to 1")
    zero = pvalues == 0
    decimals = _decimals(pvalues[pvalues > 0]) if zero.any() else None
    if decimals is None:
        return pvalues, []
    finding = f"The p-values in {cells.name!r} of {source} are rounded to {decimals} decimals"
    if decimals < 3:
        raise InputError(
            f"{finding}, so {zero.sum():,} of them are 0 and strong results cannot be told from "
            "modest ones. Save the table with all its digits, or use a `statistic`."
        )
    pvalues[zero] = bound = 0.5 * 10.0**-decimals
    return pvalues, [f"{finding}, so the {zero.sum():,} that are 0 were read as {bound:g}."]


def _decimals(pvalues: np.ndarray) -> int | None:
    """Return the number of decimals that positive p-values were rounded to, if they were."""
    if pvalues.min(initial=1) < 10.0**-_MOST_DECIMALS or len(distinct := np.unique(pvalues)) < 5:
        return None
    for decimals in range(1, _MOST_DECIMALS + 1):
        if np.allclose(distinct, distinct.round(decimals), rtol=1e-7, atol=0):
            # A few significant digits leave only the smallest values with so many decimals.
            needed = ~np.isclose(distinct, distinct.round(decimals - 1), rtol=1e-7, atol=0)
            return decimals if needed.mean() > 0.5 else None
    return None


def _check_replicate(values: _Values, rows: np.ndarray, where: str) -> list[str]:
    """Refuse a replicate whose signs would agree by construction, and note one that was cut."""
    scores = values.scores[rows]
    signed = scores if values.pvalues is None or values.effects is None else values.effects[rows]
    if values.pvalues is not None:
        _refuse_biased_effects(signed, values.pvalues[rows], values.signed_column, where)
        _refuse_one_sided(signed, values.pvalues[rows], where)
    notes = _one_sign_notes(signed, values.signed_column, where)
    only_significant = len(scores) >= 5 and np.abs(scores).min() > 1.28
    if only_significant or _gap_at_zero(scores) or _gap_at_zero(signed):
        notes.append(
            f"There are no weak results in {where}, so it seems to have been cut down to its "
            "significant rows. In validation, absent rows count as not reproduced: rsp stays "
            "conservative, but rsp_measured is too high. In training, the cut is harmless only "
            "if it did not use the validation results. Give the whole table if you can."
        )
    return notes


def _refuse_biased_effects(effects: np.ndarray, pvalues: np.ndarray, name: str, where: str) -> None:
    """Rows without evidence should not have large effects that all point one way.

    Seurat 5 divides its pseudocount by each group's size, so a gene that is hardly detected is up
    in the smaller group. Other programs' estimates can lean a little, and are given more room.
    """
    weak = effects[(pvalues > 0.5) & (pvalues < 1)]
    # Beyond 15, scanpy is saying that one group has no counts, which is a true sign.
    large = weak[(np.abs(weak) > 1) & (np.abs(weak) < 15)]
    excess = np.sign(large).sum()
    share = 0.25 if name.casefold() in _SEURAT_EFFECTS else 0.8
    if abs(excess) > max(share * len(weak), 5 * np.sqrt(len(large))):
        count = np.count_nonzero(large * excess > 0)
        raise InputError(
            f"In {where}, {count:,} of the {len(weak):,} rows with p > 0.5 have a {name!r} "
            f"{'above 1' if excess > 0 else 'below -1'}. This fold change favours the smaller "
            "group wherever a gene is barely detected, as Seurat 5's does, so its signs would "
            "agree between replicates even if nothing changed. Give signrate the counts, or test "
            "only genes that are detected in enough cells (in Seurat, raise `min.pct` to 0.1)."
        )


def _refuse_one_sided(effects: np.ndarray, pvalues: np.ndarray, where: str) -> None:
    """A one-sided p-value is above a half for effects the other way, and near 1 for large ones."""
    for sign, word in ((1, "positive"), (-1, "negative")):
        against, along = sign * effects > 0, sign * effects < 0
        if min(against.sum(), along.sum()) < 5:
            return
        if np.mean(pvalues[against] >= 0.5) > 0.8 and np.mean(pvalues[along] <= 0.5) > 0.8:
            sizes = np.abs(effects[against])
            largest = sizes >= np.quantile(sizes, 0.9, method="lower")
            if np.median(pvalues[against][largest]) > 0.9:
                raise InputError(
                    f"In {where}, the largest {word} effects have p-values near 1, so these seem "
                    "to be one-sided. Give two-sided ones, 2 * min(p, 1 - p), or a `statistic`."
                )


def _one_sign_notes(signed: np.ndarray, name: str, where: str) -> list[str]:
    """Values of one sign would agree with any other such table, so many of them are refused."""
    up, down = np.count_nonzero(signed > 0), np.count_nonzero(signed < 0)
    if min(up, down) > 0 or up + down < 10:
        return []
    finding = (
        f"All {up + down:,} non-zero values of {name!r} in {where} are "
        f"{'positive' if up else 'negative'}. Unsigned statistics, unlogged fold changes and "
        "tables cut to one direction overstate agreement; give signed values for all genes."
    )
    if up + down >= 100:
        raise InputError(finding)
    return [finding]


def _gap_at_zero(values: np.ndarray) -> bool:
    """Of normal noise, 13% lies within a quarter of the median size; 50 draws miss that rarely."""
    sizes = np.abs(values)
    return len(sizes) >= 50 and bool(np.mean(sizes < 4 * sizes.min()) > 0.5)


FORMAT = Format(
    name="a table of results",
    read=read_long_table,
    kinds=("scores",),
    options=("sheet",),
    roles=("gene", *SCORE_KEYS),
)
