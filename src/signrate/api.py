"""A whole analysis in one call, and its result."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from signrate.analysis.screen import Analysis, conclude
from signrate.errors import InputError
from signrate.settings import (
    ConclusionSettings,
    Settings,
    WorkflowSettings,
)
from signrate.store.files import read_scores

File = str | PathLike[str]

_OF_A_CONFIG = {"path", "source", *WorkflowSettings.model_fields}


def analyze(
    data: Any,
    *,
    threads: int | None = None,
    **settings: Any,
) -> Analysis:
    """Run a whole analysis, as the workflow does. ``docs/config.md`` describes every option.

    Parameters
    ----------
    data
        An AnnData, a MuData, a DataFrame, or anything that an analysis's ``path`` may be.
    kind
        What was measured: counts of single cells, ready-made scores, bulk counts, guide counts, or
        profiles of wells.
    perturbation, control
        The columns that say what each cell or well received, and the controls' labels in the first.
    replicate, guide
        The columns of replicates and guides. Without replicates, guides, wells or cells are split.
    unit
        What was handled independently: a column of wells or samples, or ``"cell"``.
    strata, blocks
        Compare only within these columns; and treat perturbations that share these as related.
    reference, samples
        For guide counts, the plasmid or day-0 columns, and the screened ones.
    interaction, trend, covariates, gene_sets, moi
        Further questions: does an effect differ between two groups, or grow with a dose; what is it
        with other columns allowed for; which gene sets move; and do cells hold many guides?
    q
        The expected share of wrong signs among the hits.
    threads
        By default, all available cores.

    Examples
    --------
    >>> from signrate import simulate_screen
    >>> screen = simulate_screen(perturbations=12, genes=50, control_cells=600, plates=1)
    >>> result = analyze(screen, perturbation="perturbation", control="control", unit="cell")
    >>> bool(result.n_hits > 30 and result.headline["rsp"] > 0.9)
    True
    """
    from signrate.io import open_screen
    from signrate.scoring import pipeline

    for name in sorted(settings.keys() & _OF_A_CONFIG):
        _refuse_workflow_setting(name)
    optional = Settings.model_fields.keys() - {"normalize"}  # There, None has a meaning.
    given = {key: own for key, own in settings.items() if own is not None or key not in optional}
    in_memory = isinstance(given.get("labels"), pd.DataFrame)
    sheet = given.pop("labels") if in_memory else None
    checked = Settings.read(given)
    with _labelled_by(sheet, checked) as reading:
        screen = open_screen(data, reading, threads)
    scorer = pipeline.plan(screen, checked, threads)
    return conclude(pipeline.score(scorer), checked, threads)


def _with_settings_as_keywords() -> inspect.Signature:
    """List every setting with its default, for `help` and for notebooks' completion."""
    own, keyword = inspect.signature(analyze), inspect.Parameter.KEYWORD_ONLY
    defaults = Settings().model_dump(exclude=_OF_A_CONFIG)
    listed = [inspect.Parameter(name, keyword, default=value) for name, value in defaults.items()]
    return own.replace(parameters=[own.parameters["data"], *listed, own.parameters["threads"]])


analyze.__signature__ = _with_settings_as_keywords()  # type: ignore[attr-defined]


@contextmanager
def _labelled_by(table: pd.DataFrame | None, settings: Settings) -> Iterator[Settings]:
    """Save labels that are in memory, so that they are read exactly as a file of them would be."""
    if table is None:
        yield settings
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, "labels.csv")
        table.to_csv(path, index=not pd.api.types.is_integer_dtype(table.index))
        yield settings.model_copy(update={"labels": str(path)})


def _refuse_workflow_setting(name: str) -> None:
    functions = {"orderings": "order_replicates", "coverage_study": "study_coverage"}
    instead = f" Pass the result to {functions[name]}." if name in functions else ""
    raise InputError(f"`{name}` belongs in a config; analyze does not take it.{instead}")


def load(path: File, *, threads: int | None = None, **changes: Any) -> Analysis:
    """Open a finished analysis, without its input.

    Parameters
    ----------
    path
        Its folder of results, or its ``scores.h5ad``.
    **changes
        Settings that need no new scores, such as ``q=0.01`` or ``planning=True``.
    """
    from signrate.hits.earlier import with_first_settings, with_reported_hits

    file = Path(path) / "scores.h5ad" if Path(path).is_dir() else Path(path)
    later = {*ConclusionSettings.model_fields, "calibrate"}
    if others := changes.keys() - later:
        raise InputError(f"Changing `{min(others)}` takes a new analysis; load cannot do it.")
    scores, is_run = read_scores(file), file.name == "scores.h5ad"
    if is_run and scores.assay.method == "stored" and not scores.fingerprint:
        scores = with_first_settings(scores, file.parent)
    # A run can change these settings without scoring again, so it records them beside the scores.
    record = file.with_name("settings.json")
    recorded = json.loads(record.read_bytes()) if is_run and record.is_file() else {}
    stored = scores.settings.model_dump() | {key: recorded[key] for key in later & recorded.keys()}
    settings = Settings.stored(stored)
    if scores.assay.method == "stored" and scores.hits is None:
        table = file.with_name("hits.tsv") if is_run else None
        scores = with_reported_hits(scores, table, settings.q, threads)
    return conclude(scores, Settings.read(settings.model_dump() | changes), threads)
