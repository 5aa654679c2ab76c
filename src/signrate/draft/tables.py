"""Draft the config of a table: results, counts, profiles, or rows with negative controls."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.draft.design import draft_design
from signrate.draft.draft import Draft
from signrate.draft.guides import are_guides, draft_guides
from signrate.draft.roles import Roles
from signrate.errors import InputError
from signrate.guesses import (
    GENE_COLUMNS,
    RESULT_COLUMNS,
    are_gene_ids,
    control_candidates,
    is_metadata,
    is_named,
)
from signrate.io.screen import Screen
from signrate.io.tables import (
    find_column,
    is_row_numbers,
    number_columns,
    read_table,
)
from signrate.io.wide_tables import is_label_name
from signrate.labels import distinct_names, likeness

_SAMPLED_ROWS = 2000
_MOST_PATTERNS = 30


def draft_table(draft: Draft, path: Path) -> None:
    """Tell what a table holds by its columns, and draft the settings of that kind."""
    table = read_table(path)
    table.columns = distinct_names(table.columns)
    if table.shape[1] > 1 and is_row_numbers(table.iloc[:, 0]):
        table = table.iloc[:, 1:]
    is_number = number_columns(table)
    is_label = ~is_number | [is_label_name(name) for name in table.columns]
    if is_label.all():
        raise InputError(
            f"{path} has no column of measurements. If it labels samples, give it as --labels."
        )
    roles, values = Roles(table.loc[:, is_label]), _sampled_numbers(table.loc[:, ~is_label])
    has_metadata = any(map(is_metadata, table.columns))
    has_wells = has_metadata or any(is_named(name, "unit") for name in roles.labels)
    role = _role_column(roles)

    if role and not has_wells and not roles.named("replicate") and values.shape[1] < 50:
        _draft_negative_controls(draft, roles, role, values.columns)
    elif not has_metadata and (columns := _result_columns(table)):
        _draft_results(draft, roles.obs, columns)
    elif not has_wells and are_guides(table, is_number) and not (values < 0).any(axis=None):
        draft_guides(draft)
    elif has_wells or (roles.agents and roles.is_control.any() and roles.rows_each > 1):
        is_bulk = values.shape[1] >= 100 and _share_whole(values) == 1
        if is_bulk:
            draft_samples(draft, ["bulk"], *roles.agents[:1])
            return
        features = draft_samples(draft, ["profiles"]).var.index
        patterns = _as_patterns(features, table.columns.difference(features))
        if len(patterns) <= _MOST_PATTERNS and features.isin(table.columns).all():
            draft.guess("measurements", patterns, "every other column is a label")
    else:
        draft_samples(draft, _kinds_of_values(values, table.iloc[:, 0]))


def draft_samples(draft: Draft, kinds: list[str], own_labels: str | None = None) -> Screen:
    """Draft bulk counts or profiles. `own_labels` is a column that shows the rows to be samples."""
    draft.guess_kind(kinds[0])
    screen = draft.open(perturbation=own_labels)
    draft.describe_screen(screen)
    draft_design(draft, Roles(screen.obs))
    if len(kinds) > 1:
        meaning = "bulk is for read counts, even estimated ones, and profiles for other values"
        draft.choose("kind", kinds, meaning)
    return screen


def _sampled_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Read some of the rows as numbers. Whatever is amiss with them is for the reader to say."""
    cells = table.iloc[:: len(table) // _SAMPLED_ROWS + 1].to_numpy(object)
    texts = pd.Series(cells.ravel()).astype(str).str.replace(",", ".")
    values = pd.to_numeric(texts, errors="coerce").to_numpy(float).reshape(cells.shape)
    return pd.DataFrame(values, columns=table.columns)


def _share_whole(values: pd.DataFrame) -> float:
    """Return the share of the values, other than zeros, that could be counts."""
    known = values.to_numpy()[values.notna().to_numpy() & (values != 0).to_numpy()]
    return float(np.mean(known == np.floor(known))) if known.min(initial=1) > 0 else 0


def _kinds_of_values(values: pd.DataFrame, ids: pd.Series) -> list[str]:
    """List the kinds that a table of bare numbers could be, such as one with a row per gene."""
    typical, largest = values.median().median(), values.max(axis=None)
    is_whole = _share_whole(values) > 0.5
    # No gene has a typical count this high, but a mass spectrometer's intensities do.
    if (values < 0).any(axis=None) or typical > 100_000 or (largest < 100 and not is_whole):
        return ["profiles"]
    if is_named(str(ids.name), "analyte"):
        return ["profiles", "bulk"] if is_whole else ["profiles"]
    has_genes = likeness(ids.name) in GENE_COLUMNS or are_gene_ids(ids.iloc[:20])
    # Values per million, such as TPM, have the same total in every sample.
    totals = values.sum()
    is_scaled = totals.max() < 1.01 * totals.min()
    return ["bulk"] if is_whole or (has_genes and not is_scaled) else ["profiles", "bulk"]


def _as_patterns(chosen: pd.Index, others: pd.Index) -> list[str]:
    """Shorten names to their first words, as far as that takes in none of the `others`.

    >>> _as_patterns(pd.Index(["Cells_Area_1", "Cells_Area_2", "f1", "f2", "pH"]), ["Cells_Number"])
    ['Cells_Area_*', 'f*', 'pH']
    """
    groups: dict[str, list[str]] = {}
    for name in chosen:
        stems = (f"{name[: end.end()]}*" for end in re.finditer(r"[_. ]|\D(?=\d)", name))
        safe = (
            stem
            for stem in stems
            if "[" not in stem and not any(fnmatchcase(other, stem) for other in others)
        )
        groups.setdefault(next(safe, name), []).append(name)
    return [pattern if len(names) > 1 else names[0] for pattern, names in groups.items()]


def _role_column(roles: Roles) -> str | None:
    """Find the column that says whether a row is a candidate or a negative control."""
    for name, labels in roles.labels.items():
        if is_named(name, "role") and len(labels.categories) <= 6 and control_candidates(labels):
            return name
    return None


def _draft_negative_controls(draft: Draft, roles: Roles, role: str, measured: pd.Index) -> None:
    labels = roles.labels[role]
    draft.describe(f"{draft.values['path']}: {len(labels):,} rows.", roles.obs)
    draft.guess("kind", "negative_controls", "each row is ranked among the control rows")
    draft.guess("label", role, "the column that gives each row's role")
    draft.choose_control(labels, "the rows that cannot be hits")
    others = labels.categories.drop(control_candidates(labels)[0])
    draft.choose("tested", list(others), "the label of the rows to test")
    draft.choose("statistic", list(measured), "the column to rank, or a list of replicates")
    draft.ask("direction", "less if low values are hits, greater if high, or two-sided")


def _result_columns(table: pd.DataFrame) -> dict[str, str]:
    """Find the columns of a table of results; none if it is another kind of table."""
    found = {}
    for role, hints in {"gene": (*GENE_COLUMNS, "response_id", "id"), **RESULT_COLUMNS}.items():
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
    draft.guess("kind", "scores", "a table of results, with a row for each comparison and gene")
    draft.guess("columns", columns, "p-values must be unadjusted, and no rows filtered out")
    draft.describe(f"{draft.values['path']}: {len(labels):,} results.", labels)
    labels = labels.drop(columns=columns.get("gene", ""), errors="ignore")
    roles = Roles(labels)
    if roles.agents or len(roles.named("replicate", "batch")) < len(roles.labels):
        draft_design(draft, roles)
    else:
        draft.values["path"] = {"path": draft.values["path"], "constants": {"contrast": "treated"}}
        draft.guess("perturbation", "contrast", "`constants` above names the one comparison")
    if "replicate" not in draft.values:
        meaning = "the column of replicates; or let `path` map each replicate's name to its file"
        draft.choose("replicate", roles.named("replicate", "batch"), meaning)
