"""Give the scores of releases 0.1 and 0.2 the hits that their runs reported.

Those releases kept their hits only in ``hits.tsv``, and no p-values. Today's test supplies the
rest, and is not allowed to add a hit at the run's own `q`.
"""

import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.hits.caller import call_hits
from signrate.hits.evidence import evidence_of
from signrate.store.scores import Scores

_FIRST_Q = 0.2  # The default of release 0.1.


def with_first_settings(scores: Scores, folder: Path) -> Scores:
    """Read `q` and `validate` from the sentences of release 0.1, which stored no settings."""
    pages = [path for name in ("summary.txt", "report.html") if (path := folder / name).is_file()]
    text = " ".join(html.unescape(page.read_text("utf-8", "replace")) for page in pages)
    text, q = " ".join(text.split()), _FIRST_Q
    if found := re.search(r"at most (\d+)% of this set|certified at q = (0\.\d+)", text):
        q = int(found[1]) / 100 if found[1] else float(found[2])
    named = text.partition(" and validated on ")[2]
    validating = []
    for number, name in enumerate(scores.replicates):
        if named.startswith((f"{name} and ", f"{name}.")):
            validating.append(number)
            named = named.removeprefix(name).removeprefix(" and ")
    settings = scores.settings.model_copy(update={"q": q})
    updated = replace(scores, settings=settings, validating=validating or scores.validating)
    vars(updated)["train"] = scores.train
    return updated


def with_reported_hits(scores: Scores, table: Path | None, q: float, threads: int | None) -> Scores:
    """Add hits to the scores of an earlier release. `table` is its ``hits.tsv``, if any."""
    if scores.assay.test is None:
        return scores
    hits, warnings = call_hits(evidence_of(scores), threads), list(scores.warnings)
    if table is None or (listed := _read_listed(table, scores)) is None:
        warnings.append(
            "These scores are from an earlier release, and no readable hits.tsv lies beside them. "
            "Their hits were called anew, so they can differ from those of the run."
        )
    else:
        rows, genes = listed["row"].to_numpy(), listed["column"].to_numpy()
        is_hit, beyond = listed["certified"].to_numpy(), np.nextafter(np.float32(q), np.float32(1))
        reported = listed["q_value"].fillna(pd.Series(hits.q_value[rows, genes], listed.index))
        within = np.nextafter(np.float32(q), np.float32(0))
        np.maximum(hits.q_value, beyond, out=hits.q_value)
        hits.q_value[rows, genes] = np.where(
            is_hit, np.fmin(reported, within), np.maximum(reported, beyond)
        )
        own = rows[is_hit], genes[is_hit]
        size = np.fmax(np.abs(hits.statistic[own]), np.finfo(np.float32).tiny)
        hits.statistic[own] = size * listed["sign"][is_hit]
    updated = replace(scores, hits=hits, warnings=warnings)
    vars(updated)["train"] = scores.train
    return updated


def _read_listed(table: Path, scores: Scores) -> pd.DataFrame | None:
    """Find the rows of ``hits.tsv`` among the pairs. Lines that the user added are passed over."""
    if not table.is_file():
        return None
    listed = pd.read_csv(
        table, sep="\t", dtype=str, na_filter=False, on_bad_lines="skip", encoding_errors="replace"
    )
    if not {"perturbation", "gene", "sign", "certified"} <= set(listed):
        return None

    def find(labels: pd.Series, names: list[str]) -> pd.Series:
        # A label that a spreadsheet would run was written with a leading apostrophe.
        numbers = {mark + name: number for mark in ("'", "") for number, name in enumerate(names)}
        return labels.map(numbers)

    found = pd.DataFrame(
        {
            "row": find(listed["perturbation"], scores.names),
            "column": find(listed["gene"], list(scores.genes.index)),
            "sign": pd.to_numeric(listed["sign"], errors="coerce"),
            "q_value": pd.to_numeric(listed.get("q_value", np.nan), errors="coerce"),
            "certified": listed["certified"].str.lower() == "true",
        }
    )
    return found.dropna(subset=["row", "column", "sign"]).astype({"row": int, "column": int})
