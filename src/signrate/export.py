"""Give results the forms that people use next: tables, Parquet, AnnData and terminal text."""

import re
import textwrap
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from signrate.kernels import thread_count
from signrate.labels import unused_name
from signrate.stats.replicates import combine

if TYPE_CHECKING:
    import anndata as ad

    from signrate.conclusions.screen import Conclusions

# What a spreadsheet would run as a formula. Signed numbers such as "-1" are safe.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+(?:[eE][+-]?\d+)?$).")
_SPREADSHEET_ROWS = 1_000_000
_MOST_BLOCKS_AT_ONCE = 4


def write_table(table: pd.DataFrame, path: str | Path, *, simulated: bool = False) -> None:
    """Write a tab-separated table, stamped with a `data` column if it is simulated.

    A label that a spreadsheet would take for a formula gets a leading apostrophe.
    """
    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].astype("category").map(_as_text, na_action="ignore")
    if simulated:
        table.insert(table.shape[1], "data", "simulated", allow_duplicates=True)
    table.rename(columns=_as_text).to_csv(path, sep="\t", index=False)


def _as_text(label: object) -> str:
    return f"'{label}" if _FORMULA.match(str(label)) else str(label)


def write_all_pairs(result: "Conclusions", folder: str | Path, threads: int | None = None) -> None:
    """Write every pair to ``all_pairs.parquet``, and to ``all_pairs.tsv`` if that fits a sheet.

    Each perturbation's genes are ranked or, in a guide screen, each condition's targets. Only a few
    blocks are in memory at a time.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    by_gene, path = result.scores.settings.kind == "guides", Path(folder, "all_pairs.parquet")
    first, *blocks = result.all_pairs.blocks(by_gene=by_gene)
    table = _ranked_block(result, first, by_gene)
    labels = table.column_names[:2]
    options = {
        "use_dictionary": [*labels, "data"],
        "column_encoding": {"rank": "DELTA_BINARY_PACKED"},
        "write_statistics": labels[:1],  # So that a reader can skip to one perturbation.
        "compression": "none",  # Measured values hardly compress.
    }
    step = min(thread_count(threads), _MOST_BLOCKS_AT_ONCE)
    with (
        ThreadPoolExecutor(step) as pool,
        parquet.ParquetWriter(path, table.schema, **options) as out,
    ):
        ready: Iterable[pa.Table] = [table]
        for start in range(0, len(blocks) + step, step):
            # The next blocks are ranked while the last are written.
            some = blocks[start : start + step]
            coming = pool.map(lambda block: _ranked_block(result, block, by_gene), some)
            for piece in ready:
                out.write_table(piece)
            ready = coming
    if parquet.read_metadata(path).num_rows <= _SPREADSHEET_ROWS:
        _write_quickly(
            parquet.read_table(path).unify_dictionaries().combine_chunks(), path.with_suffix(".tsv")
        )
    else:
        path.with_suffix(".tsv").unlink(missing_ok=True)


def _ranked_block(result: "Conclusions", block: tuple[slice, slice], by_gene: bool) -> pa.Table:
    scores, pairs = result.scores, result.all_pairs
    columns = pairs.measures(*block)
    columns["strength"] = pairs.strength(*block, columns["statistic"])
    lists, members = scores.names[block[0]], list(scores.genes.index[block[1]])
    headings = "perturbation", "gene"
    if by_gene:
        columns = {name: values.T for name, values in columns.items()}
        lists, members, headings = members, lists, ("condition", "target")
    order = np.argsort(-columns.pop("strength"), axis=1).astype(np.int32)
    count, width = order.shape
    places = (order + width * np.arange(count)[:, None]).ravel()
    owners = np.repeat(np.arange(count, dtype=np.int32), width)
    table = {
        headings[0]: pa.DictionaryArray.from_arrays(owners, lists),
        headings[1]: pa.DictionaryArray.from_arrays(order.ravel(), members),
        "rank": np.tile(np.arange(1, width + 1, dtype=np.int32), count),
        **{name: values.ravel().take(places) for name, values in columns.items()},
    }
    if scores.simulated:
        table["data"] = pa.DictionaryArray.from_arrays(np.zeros_like(owners), ["simulated"])
    ranked = pa.table(table)
    if scores.settings.pairs:  # The others were not tested.
        ranked = ranked.filter(~np.isnan(table["effect"]))
    # Missing values are NaN. Columns that cannot hold nulls are quicker to write.
    return ranked.cast(pa.schema(field.with_nullable(False) for field in ranked.schema))


def _write_quickly(table: pa.Table, path: Path) -> None:
    """Write as `write_table` does. Arrow is ten times as fast, but quotes all labels or none."""
    columns, awkward = {}, False
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            coded = column.chunk(0)
            labels = [_as_text(label) for label in coded.dictionary.to_pylist()]
            awkward |= bool(re.search('[\t\n\r"]', "".join(labels)))
            columns[name] = pa.array(labels).take(coded.indices)
        else:
            columns[name] = pa.array(column.to_numpy(), from_pandas=True)
    with path.open("wb") as file:
        file.write(("\t".join(columns) + "\n").encode())
        quoting = "needed" if awkward else "none"
        options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style=quoting)
        csv.write_csv(pa.table(columns), file, options)


def to_anndata(result: "Conclusions") -> "ad.AnnData":
    """Return every pair's results as perturbations by genes; see `Analysis.to_anndata`."""
    import anndata as ad

    scores, layers = result.scores, {}
    for block in result.all_pairs.blocks():
        for name, values in result.all_pairs.measures(*block).items():
            if name not in layers:
                layers[name] = np.empty(scores.train.shape, values.dtype)
            layers[name][block] = values
    tested = np.isfinite(layers["statistic"]).any()
    signed = layers["statistic"] if tested else combine(scores.z, scores.used)
    stored = scores.annotations()
    obs, var = stored["obs"].iloc[:, :-1].set_axis(scores.names), stored["var"]
    ranking = result.ranking.set_index("perturbation").loc[scores.names]
    counts = ranking[["hits", "up", "down", "best_q", "n_treated"]]
    return ad.AnnData(
        np.nan_to_num(signed, posinf=0, neginf=0).astype(np.float32, copy=False),
        obs.assign(**{unused_name(name, obs): own.to_numpy() for name, own in counts.items()}),
        var.assign(**{unused_name("control_level", var): scores.level}),
        {"q": result.settings.q, "effect": scores.assay.effect, "simulated": scores.simulated},
        layers=layers,
    )


def paragraphs(title: str, sentences: Iterable[str], *, simulated: bool = False) -> str:
    """Lay out sentences under a title, which says so if their data is simulated."""
    layout = textwrap.TextWrapper(98, "  ", "    ", break_long_words=False, break_on_hyphens=False)
    heading = f"{title} (simulated data)" if simulated else title
    return "\n".join(["", heading, *map(layout.fill, sentences), ""])
