"""Draft the config of a table: results, counts, profiles, or rows with negative controls."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.draft.draft import Draft, draft_design
from signrate.draft.guesses import (
    Guesses,
    controls_among,
)
from signrate.draft.guides import are_guides, closest_names, draft_guides
from signrate.errors import InputError, listing
from signrate.io.matrix import are_counts
from signrate.io.screen import Screen
from signrate.io.tables import (
    GENE_COLUMNS,
    find_column,
    is_design_column,
    is_metadata,
    is_row_numbers,
    number_columns,
    numbers,
    read_table,
)
from signrate.labels import as_labels, distinct_names, likeness

# What the columns of a table of results tend to be called.
_RESULT_COLUMNS = {
    "gene": (*GENE_COLUMNS, "response_id", "id"),
    "effect": (
        *("log2FoldChange", "logFC", "avg_log2FC", "avg_logFC", "neg|lfc", "log2FC"),
        *("log_2_fold_change", "log2_fold_change", "lfc", "effect", "estimate", "beta"),
    ),
    "pvalue": ("pvalue", "P.Value", "p_val", "neg|p-value", "p_value", "p-value", "pval", "p"),
    "statistic": ("scores", "z", "zscore", "z_score", "statistic", "stat", "t", "score"),
}
_TABLE_FILE = re.compile(r"\.(csv|tsv|txt|tab|counts?|htseq|xlsx)(\.gz)?$", re.IGNORECASE)
_LARGEST_SHEET = 2_000_000
_MOST_SHEETS = 20


def draft_table(draft: Draft, path: Path) -> None:
    """Tell what a table holds by its columns, and draft the settings of that kind."""
    table = read_table(path)
    table.columns = distinct_names(table.columns)
    if table.shape[1] > 1 and is_row_numbers(table.iloc[:, 0]):
        table = table.iloc[:, 1:]
    is_number = number_columns(table)
    is_label = ~is_number | [is_metadata(n) or is_design_column(n) for n in table.columns]
    if is_label.all():
        raise InputError(
            f"{path} has no column of measurements. If it labels samples, give it as --labels."
        )
    measured = table.loc[:, ~is_label]
    values = np.concatenate([numbers(cells[:1000]) for _, cells in measured.items()])
    values = values[~np.isnan(values)]
    guesses = Guesses(table.loc[:, is_label])
    has_wells = any(map(is_metadata, table.columns)) or bool(guesses.named_like("unit"))

    if guesses.role and not has_wells and not guesses.replicate and measured.shape[1] < 50:
        _draft_negative_controls(draft, table.loc[:, is_label], guesses.role, measured.columns)
    elif (columns := _result_columns(table)) and not any(map(is_metadata, table.columns)):
        _draft_results(draft, table.loc[:, is_label], columns)
    elif not has_wells and are_guides(table, is_number) and np.all(values >= 0):
        draft_guides(draft)
    else:
        has_genes = likeness(table.columns[0]) in ("", *GENE_COLUMNS) and len(table) > 1000
        is_estimated = has_genes and np.all(values >= 0) and values.max(initial=0) > 1000
        is_bulk = (are_counts(values) or is_estimated) and not (
            has_wells and measured.shape[1] < 100
        )
        if is_bulk:
            draft.guess("kind", "bulk", "these are read counts of genes in wells or samples")
        else:
            draft.guess("kind", "profiles", "these are measurements of wells, and not read counts")
        own_labels = guesses.perturbation if guesses.controls and guesses.rows_each > 1 else None
        draft_samples(draft, _sheets_beside(path), own_labels)


def _draft_negative_controls(
    draft: Draft, labels: pd.DataFrame, role: str, measured: pd.Index
) -> None:
    draft.describe(f"{draft.values['path']}: {len(labels):,} rows.", labels)
    draft.guess("kind", "negative_controls", "each row is ranked among the control rows")
    controls = controls_among(as_labels(labels[role]))
    others = as_labels(labels[role]).categories.drop(controls)
    draft.guess("label", role, "the column that gives each row's role")
    draft.guess("control", controls, "the rows that cannot be hits")
    for key, choices, meaning in (
        ("tested", others, "the label of the rows to test"),
        ("statistic", measured, "the column to rank, or a list of replicates"),
    ):
        only = choices[0] if len(choices) == 1 else None
        draft.guess(key, only, meaning if only else f"{meaning}, from {listing(choices)}")
    draft.guess("direction", None, "less if low values are hits, greater if high, or two-sided")


def _result_columns(table: pd.DataFrame) -> dict[str, str]:
    """Find the columns of a table of results; none if it is another kind of table."""
    found = {}
    for role, hints in _RESULT_COLUMNS.items():
        places = [find_column(table, hint) for hint in hints]
        if names := [table.columns[place] for place in places if place is not None]:
            found[role] = names[0]
    if "effect" in found and "pvalue" in found:
        found.pop("statistic", None)
    elif "statistic" in found and ("gene" in found or "" in table):
        found.pop("pvalue", None)
    else:
        return {}
    return found


def _draft_results(draft: Draft, labels: pd.DataFrame, columns: dict[str, str]) -> None:
    guesses = Guesses(labels.drop(columns=columns.get("gene", ""), errors="ignore"))
    draft.guess("kind", "scores", "a table of results, with a row for each comparison and gene")
    draft.guess("columns", columns, "p-values must be unadjusted, and no rows filtered out")
    draft.describe(f"{draft.values['path']}: {len(labels):,} results.", labels)
    draft_design(draft, guesses)
    if guesses.perturbation is None and guesses.labels.columns.drop(guesses.replicate or []).empty:
        draft.values["path"] = {"path": draft.values["path"], "constants": {"contrast": "treated"}}
        draft.guess("perturbation", "contrast", "`constants` above names the one comparison")
    if "replicate" not in draft.values:
        meaning = "the column of replicates; or let `path` map each replicate's name to its file"
        draft.guess("replicate", None, meaning)


def _sheets_beside(path: Path) -> list[Path]:
    """List the neighbours of a table, but not those named after its twin, such as another plate."""
    files = sorted(one for one in path.parent.iterdir() if one != path)
    shape = re.sub(r"\d+", "", path.name)
    twins = [path.name, *(one.name for one in files if re.sub(r"\d+", "", one.name) == shape)]
    return [one for one in files if path.name in closest_names(one.name, twins)]


def draft_samples(draft: Draft, nearby: Sequence[Path], own_labels: str | None = None) -> None:
    """Draft bulk counts or profiles. If they lack labels, look for a sheet among those `nearby`."""
    screen = draft.open(perturbation=own_labels)
    if "labels" not in draft.values and not Guesses(screen.obs).controls:
        sheets = _fitting_sheets(draft, nearby, screen)
        meaning = "a table with a row for each well or sample, giving its id and its treatment"
        if len(sheets) == 1:
            ((sheet, screen),) = sheets.items()
            draft.guess("labels", sheet, "the sample sheet that was found nearby")
        elif sheets or Guesses(screen.obs).perturbation is None:
            example = (
                f"{listing(sheets)} all fit"
                if sheets
                else f"ids are like {listing(screen.obs.index[:2])}"
            )
            draft.guess("labels", None, f"{meaning} ({example}); `init --labels` drafts the rest")
    draft.describe_screen(screen)
    draft_design(draft, Guesses(screen.obs))


def _fitting_sheets(draft: Draft, files: Sequence[Path], bare: Screen) -> dict[str, Screen]:
    """Try small tables as the sample sheet. One fits if it gives most rows a treatment."""
    tables = [one for one in files if _TABLE_FILE.search(one.name) and one.is_file()]
    fitting = {}
    for sheet in [one for one in tables if one.stat().st_size < _LARGEST_SHEET][:_MOST_SHEETS]:
        try:
            screen = draft.open(labels=str(sheet))
        except InputError:
            continue
        column = Guesses(screen.obs).perturbation
        if column and column not in bare.obs and screen.obs[column].notna().mean() > 0.5:
            fitting[str(sheet)] = screen
    return fitting


def is_one_sample(path: Path) -> bool:
    """Say whether a file is one sample's counts without a header, as HTSeq writes them."""
    if not _TABLE_FILE.search(path.name):
        return False
    try:
        table = read_table(path)
    except InputError:
        return False
    return table.columns[-1].isdecimal() and number_columns(table).sum() == 1
