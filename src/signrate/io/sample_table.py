"""Read bulk counts and well profiles: a table with a row or a column for each sample."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from signrate.errors import InputError, counted, listing
from signrate.io import table_files
from signrate.io.files import InputFile, LabelFile
from signrate.io.matrix import MemoryMatrix
from signrate.io.screen import Format, Screen
from signrate.io.tables import (
    GENE_COLUMNS,
    column,
    find_column,
    gene_notes,
    is_design_column,
    is_metadata,
    is_row_numbers,
    label_table,
    matching,
    number_columns,
    table_of,
)
from signrate.io.wide_tables import (
    count_columns,
    has_values,
    label_columns,
    measurements,
    without_row_numbers,
)
from signrate.labels import TOTAL, as_labels, distinct_names, likeness, text_of
from signrate.settings import Settings

# Totals, and the reads that HTSeq and STAR could not give to any gene.
_NOT_A_GENE = (
    f"(?i:{TOTAL.pattern})|__.*|N_(unmapped|multimapping|noFeature|ambiguous)"
    r"|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
)
_FILE_SUFFIX = re.compile(r"(\.(bam|sam|cram|txt|tsv|csv|tab|counts?|htseq|gz|zip))+$", re.I)
_WORD = re.compile(r"[^\W_]+")


def read_samples(file: InputFile, settings: Settings, threads: int | None) -> Screen:
    """Read bulk counts or profiles, whichever way round they are."""
    own_labels = list(file.stored_columns(settings).values())
    wanted = [*file.columns.values(), *own_labels]
    table = without_row_numbers(table_of(file, wanted if settings.kind == "profiles" else []))
    is_number = number_columns(table)
    if file.path and is_number.sum() == 1 and table.columns[is_number][0].isdecimal():
        # HTSeq writes no header, so the first gene has just been taken for one.
        table = table_of(file, [], has_header=False)
        is_number = number_columns(table)
        table.columns = [*table.columns[:-1], str(file.path)]
        if table.shape[1] == 3:
            table.columns = ["", "symbol", str(file.path)]
    has_metadata = any(map(is_metadata, table.columns))
    sheet = None
    if file.labels and not has_metadata:
        known, sought = file.labels.sample_ids, tuple(own_labels)
        if sought not in known:
            known[sought] = _read_sheet(file.labels, sought)
        sheet = known[sought]
    are_counts = settings.kind == "bulk"
    if has_metadata or _rows_are_samples(table, is_number, sheet, own_labels, are_counts):
        obs, var, values, notes = _samples_in_rows(table, is_number, own_labels, file, are_counts)
    else:
        obs, var, values, notes = _samples_in_columns(table, is_number, sheet, file, are_counts)
    return Screen(file.name, obs, var, MemoryMatrix(values, file.name, threads), notes=notes)


def _rows_are_samples(
    table: pd.DataFrame,
    is_number: np.ndarray,
    sheet: pd.DataFrame | None,
    own_labels: Sequence[str],
    are_counts: bool,
) -> bool:
    """Go by where the labels are. Failing that, counts have a row per gene, profiles per well."""
    if sheet is None:
        return not are_counts or any(find_column(table, name) is not None for name in own_labels)
    headers = table.columns[1:][is_number[1:]][:: table.shape[1] // 1000 + 1]
    first_cells = as_labels(table.iloc[:: len(table) // 1000 + 1, 0], sort=False).categories
    # Shares, since a few genes may be among the sheet's labels as targets.
    across = sum(map(bool, _in_sheet(headers, sheet))) / max(len(headers), 1)
    down = max(first_cells.isin(cells).sum() for _, cells in sheet.items()) / max(
        len(first_cells), 1
    )
    return bool(down > across if are_counts else down >= across or across < 0.1)


def _samples_in_columns(
    table: pd.DataFrame,
    is_number: np.ndarray,
    sheet: pd.DataFrame | None,
    file: InputFile,
    are_counts: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray, list[str]]:
    ids = _gene_column(table, file)
    is_sample = count_columns(table, is_number, [ids.name])
    genes = as_labels(ids, sort=False)
    not_genes = matching(genes.categories, _NOT_A_GENE)
    filled = has_values(table, is_sample)
    nameless = int((filled & genes.isna()).sum())
    kept = filled & ~np.append(not_genes, True)[genes.codes]
    if not kept.any():
        raise InputError(f"{file.name}: no row has both a gene in {ids.name!r} and values.")
    table = table_files.without_rows(table, np.flatnonzero(~kept))
    names = pd.Index(np.asarray(genes[kept]), dtype=object)

    annotations = table.loc[:, ~is_sample & (table.columns != ids.name)]
    var = label_columns(annotations, distinct_names(names), sort=False)
    notes = gene_notes(file.name, names, nameless)
    if names.has_duplicates:
        notes.append(
            f"In {file.name}, {counted(names.duplicated().sum(), 'gene name')} came up again and "
            f"got a number, such as {listing(var.index[names.duplicated()], 3)}."
        )
    headers = table.columns[is_sample]
    matched = [None] * len(headers) if sheet is None else _in_sheet(headers, sheet)
    samples = [known or plain for known, plain in zip(matched, _plain_names(headers), strict=True)]
    obs = pd.DataFrame(index=pd.Index(samples, dtype=object))
    return obs, var, measurements(table, is_sample, file, are_counts), notes


def _gene_column(table: pd.DataFrame, file: InputFile) -> pd.Series:
    """Genes are named in the first column, unless that holds chromosomes or counts."""
    if "gene" in file.columns:
        return column(table, file.columns["gene"])
    first, name = table.iloc[:, 0], likeness(table.columns[0])
    says_ids = not name or name in GENE_COLUMNS or name.endswith("id") or "entrez" in name
    if says_ids or not (name.startswith("chr") or number_columns(table.iloc[:, :1])[0]):
        return first
    named = [name for name in table.columns if likeness(name) in GENE_COLUMNS]
    if not named:
        raise InputError(
            f"{file.name} names no genes in its first column, {first.name!r}. Say where they are, "
            "as in `columns: {gene: symbol}`."
        )
    return column(table, named[0])


def _samples_in_rows(
    table: pd.DataFrame,
    is_number: np.ndarray,
    own_labels: Sequence[str],
    file: InputFile,
    are_counts: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray, list[str]]:
    keys = file.labels.id if file.labels else None
    named = {likeness(name) for name in [*own_labels, *(keys if isinstance(keys, dict) else ())]}
    is_feature = is_number & [
        not (name == "" or likeness(name) in named or is_metadata(name) or is_design_column(name))
        for name in table.columns
    ]
    if are_counts:
        is_feature &= ~matching(table.columns, _NOT_A_GENE)
    if not is_feature.any():
        raise InputError(f"{file.name} has no column of measurements: {listing(table.columns)}.")
    table = table_files.without_rows(table, np.flatnonzero(~has_values(table, is_feature)))
    obs = label_columns(table.loc[:, ~is_feature], pd.Index([f"row {row}" for row in table.index]))
    if obs.shape[1] and obs.iloc[:, 0].nunique() == len(obs):
        obs.index = pd.Index(np.asarray(obs.iloc[:, 0]), dtype=object)
    var = pd.DataFrame(index=distinct_names(table.columns[is_feature]))
    values = measurements(table, is_feature, file, are_counts)
    return obs.drop(columns="", errors="ignore"), var, np.ascontiguousarray(values.T), []


def _read_sheet(labels: LabelFile, wanted: Sequence[str]) -> pd.DataFrame:
    """Return, as text, the columns of a sample sheet that could hold the samples' ids."""
    ids, table = labels.id_columns, label_table(labels, wanted)
    columns = [column(table, name) for name in ids] or [cells for _, cells in table.items()]
    if not ids and columns[1:] and is_row_numbers(columns[0]):
        del columns[0]
    return pd.DataFrame({n: as_labels(cells, sort=False) for n, cells in enumerate(columns)})


def _plain_names(headers: Iterable[str]) -> list[str]:
    """Shorten the paths of files to their stems, if those tell them apart.

    >>> _plain_names(["/data/a.bam", "b"]), _plain_names(["a/out.bam", "b/out.bam"])
    (['a', 'b'], ['a/out.bam', 'b/out.bam'])
    """
    whole = [text_of(header) for header in headers]
    short = [
        _FILE_SUFFIX.sub("", _file_name(name)) if _FILE_SUFFIX.search(name) else name
        for name in whole
    ]
    return short if len(set(short)) == len(short) else whole


def _in_sheet(headers: Iterable[str], sheet: pd.DataFrame) -> list[str | None]:
    """Give each header's id in the column of the sheet that fits best, or None if it has none."""
    names = [text_of(header) for header in headers]
    columns = [cells.cat.categories for _, cells in sheet.items()]
    if any(ids.get_indexer(names).min(initial=0) >= 0 for ids in columns):
        return list(names)

    def merit(found: list[str | None]) -> tuple[int, int]:
        ids = [one for one in found if one is not None]
        return (len(ids), sum(map(len, ids))) if len(set(ids)) == len(ids) else (0, 0)

    readings = [_readings(name) for name in names]
    nothing: list[str | None] = [None] * len(names)
    return max([nothing, *(_matches(names, readings, ids) for ids in columns)], key=merit)


def _matches(names: list[str], readings: list[list[str]], ids: pd.Index) -> list[str | None]:
    spelt = pd.Series(ids, [" ".join(_WORD.findall(one)) for one in ids])
    # Ids that differ only in their marks, such as CD4+ and CD4-, must match exactly.
    by_words = spelt[~spelt.index.duplicated(keep=False)].to_dict()
    return [
        name if name in ids else next((by_words[key] for key in keys if key in by_words), None)
        for name, keys in zip(names, readings, strict=True)
    ]


def _readings(header: str) -> list[str]:
    """List the words that a header's id may have, likeliest first.

    R turns marks into points and puts an X before a digit. A path holds the id as a run of words.
    """
    words = _WORD.findall(header)
    readings = [" ".join(words), re.sub(r"^X(?=\d)", "", " ".join(words))]
    if _FILE_SUFFIX.search(header):
        for part in (_WORD.findall(_file_name(header)), words):
            readings += [
                " ".join(part[start : start + length])
                for length in range(len(part), 0, -1)
                for start in range(len(part) - length + 1)
            ]
    return readings


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


FORMAT = Format(
    name="a table of samples",
    read=read_samples,
    kinds=("bulk", "profiles"),
    options=("labels", "sheet"),
    roles=("gene",),
)
