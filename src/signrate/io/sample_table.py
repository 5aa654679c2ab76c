"""Read bulk counts and well profiles: a table with a row or a column for each sample."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from signrate.errors import InputError, counted, listing
from signrate.guesses import (
    GENE_COLUMNS,
    columns_named,
    is_annotation,
    is_metadata,
    without_metadata,
)
from signrate.io import table_files
from signrate.io.files import InputFile
from signrate.io.ids import FILE_SUFFIX, Ids, match
from signrate.io.joining import LabelTable
from signrate.io.matrix import MemoryMatrix
from signrate.io.programs import Program, present, program_of, with_header
from signrate.io.screen import Format, Screen
from signrate.io.tables import (
    column,
    find_column,
    gene_notes,
    matching,
    number_columns,
    table_of,
)
from signrate.io.wide_tables import (
    choose_columns,
    count_columns,
    has_values,
    is_label_name,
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
# CellProfiler names a measurement for its object, its category and itself.
_CELLPROFILER = "[A-Z][A-Za-z]+_[A-Z][A-Za-z]+_[A-Z].*"
_SAMPLED_IDS = 1000
_DESIGN_ROLES = ("dose", "measure of dose", "time", "plate", "replicate")
_MOST_LEVELS = 24
# With fewer features, a sample's loading cannot be told from its response.
_FEWEST_INTENSITIES = 50
_LARGEST_LOGARITHM, _SMALLEST_RAW_TOP = 64, 200


@dataclass(frozen=True)
class _Parts:
    """A table, taken apart. It `is_bare` if it has nothing but ids to say what its samples are."""

    obs: pd.DataFrame
    var: pd.DataFrame
    values: np.ndarray
    notes: list[str]
    is_bare: bool


def read_samples(file: InputFile, settings: Settings, threads: int | None) -> Screen:
    """Read bulk counts or profiles, whichever way round they are."""
    own_labels = list(file.stored_columns(settings).values())
    wanted = [*file.columns.values(), *own_labels] if settings.kind == "profiles" else []
    table = with_header(without_row_numbers(table_of(file, wanted)), file)
    program = program_of(table)
    if program and program.kind != settings.kind:
        raise InputError(f"{file.name} is from {program.name}. Set `kind: {program.kind}`.")
    if program and program.missing:
        table = table.replace(program.missing, None)
    is_number = number_columns(table)
    has_metadata = any(map(is_metadata, table.columns))
    sheet = []
    if file.labels and not has_metadata:
        sheet = LabelTable.of(file.labels, own_labels).possible_ids
    if program or not (has_metadata or _rows_are_samples(table, is_number, sheet, file, settings)):
        parts = _samples_in_columns(table, is_number, sheet, program, file, settings)
    else:
        parts = _samples_in_rows(table, is_number, file, settings)
    is_omics = program or (parts.is_bare and len(parts.var) >= _FEWEST_INTENSITIES)
    are_logs = False
    if settings.kind == "profiles" and settings.normalize and is_omics:
        parts, are_logs = _on_log_scale(parts)
    matrix = MemoryMatrix(parts.values, file.name, threads)
    return Screen(
        file.name, parts.obs, parts.var, matrix, notes=parts.notes, log_intensities=are_logs
    )


def _on_log_scale(parts: _Parts) -> tuple[_Parts, bool]:
    """Take the logarithms of raw intensities, and say whether the values now are logarithms."""
    sample = parts.values[:: len(parts.values) // 20 + 1]
    top = np.quantile(np.append(np.abs(sample[np.isfinite(sample)]), 0), 0.99)
    if top < _SMALLEST_RAW_TOP or (parts.values < 0).any():
        return parts, bool(top <= _LARGEST_LOGARITHM)
    values = np.log2(np.where(parts.values > 0, parts.values, np.nan))
    note = (
        "The values were taken for raw intensities: they are compared as log2, and zeros are "
        "missing. `normalize: null` keeps them as they are."
    )
    return replace(parts, values=values, notes=[*parts.notes, note]), True


def _rows_are_samples(
    table: pd.DataFrame,
    is_number: np.ndarray,
    sheet: list[Ids],
    file: InputFile,
    settings: Settings,
) -> bool:
    """Go by where the labels are. Failing that, counts have a row per gene, profiles per well."""
    are_counts, own_labels = settings.kind == "bulk", file.stored_columns(settings).values()
    if not sheet:
        return not are_counts or any(find_column(table, name) is not None for name in own_labels)
    headers = table.columns[1:][is_number[1:]]
    # Shares, since a few genes may be among the sheet's labels as targets.
    across = _share_in(sheet, pd.Series(headers, dtype=object), bool(settings.measurements))
    down = _share_in(sheet, table.iloc[:, 0], within=False)
    if are_counts or max(across, down) >= 0.1:
        return down > across or (down == across and not are_counts)
    # The sheet is joined by other columns, or else its error should quote the likelier ids.
    has_keys = any(map(is_label_name, table.columns[1:])) or is_label_name(table.columns[0] or "?")
    return has_keys or bool(file.labels and file.labels.id) or len(table) < len(headers)


def _share_in(sheet: list[Ids], names: pd.Series, within: bool) -> float:
    own = Ids(as_labels(names.iloc[:: len(names) // _SAMPLED_IDS + 1], sort=False).categories)
    found = max(np.count_nonzero(match(own, ids, within=within) >= 0) for ids in sheet)
    return found / max(len(own.exact), 1)


def _samples_in_columns(
    table: pd.DataFrame,
    is_number: np.ndarray,
    sheet: list[Ids],
    program: Program | None,
    file: InputFile,
    settings: Settings,
) -> _Parts:
    known_ids = present(table, program.ids) if program and "gene" not in file.columns else []
    ids = column(table, known_ids[0]) if known_ids else _gene_column(table, file)
    patterns = settings.measurements
    if program and not patterns:
        patterns = program.value_columns(table)
    is_sample = count_columns(table, is_number, [ids.name, *settings.ignore], patterns)
    headers = table.columns[is_sample]
    is_other = ~is_sample & (table.columns != ids.name)
    notes = _sample_notes(headers, table.columns[is_other & is_number], program)
    if program:
        table, more = _without_flagged(table, program)
        notes += more

    genes = as_labels(table[ids.name], sort=False)
    filled = has_values(table, is_sample)
    kept = filled & ~np.append(matching(genes.categories, _NOT_A_GENE), True)[genes.codes]
    if not kept.any():
        raise InputError(f"{file.name}: no row has both a gene in {ids.name!r} and values.")
    table = table_files.without_rows(table, np.flatnonzero(~kept))
    names = pd.Index(np.asarray(genes[kept]), dtype=object)
    describes = ~is_number | [not patterns and is_annotation(name) for name in table.columns]
    var = label_columns(table.loc[:, is_other & describes], distinct_names(names), sort=False)
    if symbols := present(var, program.symbols if program else ()):
        var["symbol"] = var[symbols[0]]
    notes += gene_notes(file.name, names, int((filled & genes.isna()).sum()))
    if names.has_duplicates:
        notes.append(
            f"In {file.name}, {counted(names.duplicated().sum(), 'gene name')} came up again and "
            f"got a number, such as {listing(var.index[names.duplicated()], 3)}."
        )
    samples = _sample_names(headers, sheet, program, file, bool(settings.measurements))
    values = measurements(table, is_sample, file, are_counts=settings.kind == "bulk")
    return _Parts(pd.DataFrame(index=samples), var, values, notes, is_bare=True)


def _sample_notes(samples: pd.Index, others: pd.Index, program: Program | None) -> list[str]:
    """These name no file, so that a hundred files of one kind give one note."""
    if program:
        return [f"The values are from {program.name}'s {listing(samples, 2)}."]
    return [f"These columns of numbers are not samples: {listing(others)}."] if len(others) else []


def _without_flagged(table: pd.DataFrame, program: Program) -> tuple[pd.DataFrame, list[str]]:
    flags = present(table, program.flags)
    rows = np.flatnonzero(table[flags].isin(["+"]).any(axis=1))
    note = f"Left out: {counted(len(rows), 'row')} that {program.name} marks in {listing(flags)}."
    return table_files.without_rows(table, rows), [note] if len(rows) else []


def _sample_names(
    headers: pd.Index, sheet: list[Ids], program: Program | None, file: InputFile, within: bool
) -> pd.Index:
    """Name the samples as the sheet does. The only sample of a file may go by the file's name."""
    readings = [[text_of(program.sample_of(one) if program else one) for one in headers]]
    if program:
        readings.append([text_of(one) for one in headers])
    if len(headers) == 1 and file.path:
        readings.insert(0 if program else 1, [str(file.path)])
    readings = [names for names in readings if len(set(names)) == len(names)] or [list(headers)]
    # A column with few labels, such as the treatment, may also be part of a file's name.
    most = max((len(ids.exact) for ids in sheet), default=0)
    options = [
        [
            ids.exact[place] if place >= 0 else ""
            for place in match(Ids(pd.Index(names, dtype=object)), ids, within=within)
        ]
        for names in readings
        for ids in sheet
        if len(ids.exact) > most / 2
    ]
    found = max(
        options or [[""] * len(headers)],
        key=lambda names: (sum(map(bool, names)), sum(map(len, names))),
    )
    stems = _stems([str(file.path)] if len(headers) == 1 and file.path else readings[0])
    return pd.Index([one or stem for one, stem in zip(found, stems, strict=True)], dtype=object)


def _stems(names: list[str]) -> list[str]:
    """Shorten the paths of files to their stems, if those tell them apart.

    >>> _stems(["/data/a.bam", "b"]), _stems(["a/out.bam", "b/out.bam"]), _stems(["a/quant.sf"])
    (['a', 'b'], ['a/out.bam', 'b/out.bam'], ['a/quant.sf'])
    """
    short = [
        FILE_SUFFIX.sub("", re.split(r"[/\\]", name)[-1]) if FILE_SUFFIX.search(name) else name
        for name in names
    ]
    is_telling = len(set(short)) == len(short) and not {"", "quant", "abundance"} & set(short)
    return short if is_telling else names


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
    table: pd.DataFrame, is_number: np.ndarray, file: InputFile, settings: Settings
) -> _Parts:
    are_counts, names = settings.kind == "bulk", table.columns
    keys = file.labels.id if file.labels and isinstance(file.labels.id, dict) else {}
    declared = set(
        map(likeness, [*file.stored_columns(settings).values(), *keys, *settings.ignore])
    )
    is_label = np.array(
        [
            likeness(name) in declared or likeness(without_metadata(name)) in declared
            for name in names
        ]
    )
    seems_label = np.array([is_label_name(name) for name in names])
    if are_counts:
        seems_label |= matching(names, _NOT_A_GENE)
    is_feature = choose_columns(table, is_number, is_label, seems_label, settings.measurements)
    in_family = _in_families(names, is_number)
    if not settings.measurements:
        # Rare genes have few values too, so among counts a name must also suggest the design.
        doubtful = (
            names.isin(columns_named(names[:20], *_DESIGN_ROLES)) if are_counts else ~in_family
        )
        is_feature &= ~_design_like(table, is_feature & doubtful, is_feature.sum(), settings)
    if not is_feature.any():
        raise InputError(f"{file.name} has no column of measurements: {listing(names)}.")
    table = table_files.without_rows(table, np.flatnonzero(~has_values(table, is_feature)))

    # The features that were not chosen, which may be thousands, make no labels.
    is_spare = is_number & in_family & ~is_label & [not is_metadata(name) for name in names]
    rows = pd.Index([f"row {row}" for row in table.index])
    obs = label_columns(table.loc[:, ~is_feature & ~is_spare], rows)
    if obs.shape[1] and obs.iloc[:, 0].nunique() == len(obs):
        obs.index = pd.Index(np.asarray(obs.iloc[:, 0]), dtype=object)
    var = pd.DataFrame(index=distinct_names(names[is_feature]))
    values = np.ascontiguousarray(measurements(table, is_feature, file, are_counts).T)
    note = f"The measurements are {counted(len(var), 'column')}: {listing(var.index, 6)}."
    others = [name for name in names[is_number & ~is_feature & ~is_label] if name]
    if others := [name for name in others if not is_metadata(name)]:
        note += f" These columns of numbers are not among them: {listing(others)}."
    is_bare = obs.shape[1] <= 1
    notes = [] if settings.measurements else [note]
    return _Parts(obs.drop(columns="", errors="ignore"), var, values, notes, is_bare)


def _in_families(names: pd.Index, is_number: np.ndarray) -> np.ndarray:
    """Say which columns are one of a series, such as 'feature_7' or 'Cells_AreaShape_Area'."""
    words = [re.split(r"[\W_]", name, maxsplit=1)[0] for name in names]
    sizes = Counter(word for word, counts in zip(words, is_number, strict=True) if counts)
    in_series = np.array([sizes[word] >= 3 for word in words]) | matching(names, _CELLPROFILER)
    return in_series & ~names.isin(columns_named(names, "dose", "time"))


def _design_like(
    table: pd.DataFrame, candidates: np.ndarray, n_features: int, settings: Settings
) -> np.ndarray:
    """Mark the columns in which a few values recur, as doses and batches do under any name.

    They are labels in a first look at the table. An analysis must say what they are.
    """
    found = np.zeros(len(candidates), bool)
    for place in np.flatnonzero(candidates):
        counts = np.array(list(Counter(table.iloc[:, place].dropna().to_numpy()).values()))
        found[place] = 1 < len(counts) <= _MOST_LEVELS and np.mean(counts > 1) > 0.5
    if found.sum() > max(3, n_features / 10) or found.sum() == n_features:
        return np.zeros_like(found)  # Such values are the rule in this table.
    if found.any() and settings.perturbation:
        names = table.columns[found]
        raise InputError(
            f"{table.attrs['file']}: only a few values recur in {listing(names)}, as with doses "
            "or batches. If it is a label, name it in `perturbation`, `strata` or `covariates`, "
            f"or add `ignore: {list(names)}`. If it was measured, add `measurements: ['*']`."
        )
    return found


FORMAT = Format(
    name="a table of samples",
    read=read_samples,
    kinds=("bulk", "profiles"),
    options=("labels", "sheet"),
    roles=("gene",),
)
