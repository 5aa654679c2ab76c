"""Gather what the page's scripts need to rank, search and plot a screen of any size."""

from typing import Any

import numpy as np
import pandas as pd

from signrate.conclusions.screen import Conclusions
from signrate.plots import views
from signrate.plots.style import capital
from signrate.present.columns import Packed, pack
from signrate.present.page import glossary
from signrate.present.wording import about_contrast

# With plotly.js, the figures and the other tables, this keeps a page under 25 MB.
_MOST_BYTES = 16_000_000
# Limits on pairs times their columns. A screen that cannot be carried whole gets a lighter page.
_MOST_VALUES, _VALUES_IF_NOT_WHOLE = 12_000_000, 4_500_000
_FEWEST_IN_FULL = 3  # Perturbations that keep all their genes, however many hits there are.
_HEATMAP_ROWS, _HEATMAP_COLUMNS = 40, 60
_GENES_NAMED, _LONGEST_HEADING, _LONGEST_TITLE = 3, 20, 36
_MOST_FURTHER_VALUES = 1_500_000  # In each table of guides, doses, pathways or neighbours.
_HEADINGS = {
    "effect_se": "Standard error",
    "certified": "Hit",
    "gene_set": "Pathway",
    "reads_reference": "Reads in reference",
    "reads_sample": "Reads in sample",
}
# `static/explorer.js` knows these by their places.
_RESULTS = ["hit, up", "hit, down", "not a hit", "cannot tell"]


def explorer_data(conclusions: Conclusions) -> dict[str, Any]:
    """Return the ranking, the heatmap and as many pairs as fit, as plain values."""
    scores, assay = conclusions.scores, conclusions.scores.assay
    ranking = views.ranked(conclusions)
    names = pd.Index(ranking["perturbation"].astype(object))
    lead, found = views.leading_subject(conclusions), views.findings(conclusions)
    of_guides = conclusions.settings.kind == "guides"
    has_levels = np.isfinite(scores.level).any() and not of_guides
    first = lead if of_guides else views.Subject("perturbation", names[0])
    return {
        "q": conclusions.settings.q,
        "obstacle": conclusions.obstacle and conclusions.obstacle.replace("`", ""),
        "anyHits": bool(conclusions.n_hits),
        "words": {
            "perturbation": conclusions.noun,
            "gene": assay.readout,
            "on": "in" if of_guides else "on",
            "variant": " / ".join(scores.perturbations.columns[1:]),
            "row": assay.row,
            "replicate": assay.replicate,
            "effect": assay.effect,
            "effectTitle": capital(assay.effect)
            if len(assay.effect) <= _LONGEST_TITLE
            else "Effect",
            "level": assay.level,
        },
        "listedPairs": bool(conclusions.settings.pairs),
        "decoyHits": conclusions.decoys["hits"].tolist(),
        "contrast": about_contrast(scores),
        "first": vars(first),
        "lead": vars(lead),
        "setsOf": "gene" if of_guides else "perturbation",
        "further": _pack_further(conclusions, names),
        "problems": [
            {"names": list(finding.culprits), "text": finding.text.replace("`", "")}
            for finding in conclusions.diagnostics.findings
        ],
        "ranking": _pack_ranking(conclusions, ranking, found),
        "genes": _tally_genes(conclusions),
        "level": _pack_level(conclusions) if has_levels else None,
        "heatmap": _plain_heatmap(conclusions),
        **_fit_pairs(conclusions, names),
    }


def _fit_pairs(conclusions: Conclusions, names: pd.Index) -> dict[str, Any]:
    """Pack the best hits and calls, and all genes of as many leading perturbations as fit."""
    genes, listed = conclusions.scores.genes.index, conclusions.hits
    if conclusions.settings.pairs and (hits := conclusions.scores.hits):
        # Only these were tested, so they are the whole screen.
        listed = views.strongest_first(conclusions.pairs(*hits.positions(1)))
    width = 6 + len(conclusions.scores.used) + len(conclusions.scores.matrices)
    most = min(len(listed), _MOST_VALUES // width)
    if conclusions.settings.pairs:
        in_full = 0
    elif len(names) * len(genes) * width <= _MOST_VALUES:
        in_full = len(names)
    else:
        room = (_VALUES_IF_NOT_WHOLE // width - most) // len(genes)
        in_full = min(len(names), max(room, _FEWEST_IN_FULL))
    while True:
        pairs = _choose_pairs(conclusions, names, in_full, listed.head(most))
        packed = _pack_pairs(conclusions, pairs)
        columns = [*packed["columns"].values(), *packed["replicates"]]
        excess = sum(len(column["codes"]) for column in columns) / _MOST_BYTES
        if excess <= 1:
            break
        most, in_full = (int(0.97 * count / excess) for count in (most, in_full))
    if conclusions.settings.pairs and most == len(listed):
        in_full = len(names)
    return {"pairs": packed, "inFull": in_full, "hitsShown": int(pairs["certified"].sum())}


def _choose_pairs(
    conclusions: Conclusions, names: pd.Index, in_full: int, listed: pd.DataFrame
) -> pd.DataFrame:
    genes = conclusions.scores.genes.index
    rows = np.flatnonzero(pd.Index(conclusions.scores.names).isin(names[:in_full]))
    whole = conclusions.pairs(np.repeat(rows, len(genes)), np.tile(range(len(genes)), len(rows)))
    parts = [whole, listed[~listed["perturbation"].isin(names[:in_full])]]
    pairs = pd.concat([part for part in parts if len(part)], ignore_index=True)
    for column, labels in (("perturbation", names), ("gene", genes)):
        pairs[column] = pairs[column].astype("category").cat.set_categories(labels)
    return pairs.sort_values(["perturbation", "gene"])


def _pack_pairs(conclusions: Conclusions, pairs: pd.DataFrame) -> dict[str, Any]:
    assay, terms = conclusions.scores.assay, glossary()
    effect = capital(assay.effect) if len(assay.effect) <= _LONGEST_HEADING else "Effect"
    hit = pairs["certified"]
    result = np.select([hit & (pairs["sign"] > 0), hit, pairs["q_value"].notna()], [0, 1, 2], 3)
    results = pd.Series(pd.Categorical.from_codes(result, _RESULTS))
    columns = {
        "perturbation": pack(pairs["perturbation"], capital(conclusions.noun)),
        "gene": pack(pairs["gene"], capital(assay.readout)),
        "result": pack(results, "Result", about=terms["Hit"]),
        "effect": pack(pairs["effect"], effect, about=f"Effect: {assay.effect}", style="signed"),
        "error": pack(pairs["effect_se"], "Standard error"),
        "p": pack(pairs["p_value"], "p-value", about=terms["p-value"], style="chance"),
        "q": pack(pairs["q_value"], "q-value", about=terms["q-value"], style="chance"),
    }
    for groups in conclusions.settings.interaction.values():
        for side, group in zip(("first", "second"), groups, strict=True):
            if f"effect_{side}" in conclusions.scores.matrices:
                columns[side] = pack(pairs[f"effect_{side}"], f"Effect in {group}", style="signed")
    if "lowest_active_dose" in conclusions.scores.matrices:
        title = f"Lowest active {conclusions.settings.trend}"
        columns["lowest"] = pack(pairs["lowest_active_dose"], title)
    if "guides" in pairs:
        columns["agreeing"] = pack(pairs["guides_agreeing"], "Guides agreeing")
        columns["guides"] = pack(pairs["guides"], "Guides")
    about = f"The effect in this {assay.replicate} alone."
    replicates = [
        pack(pairs[column], views.name_replicate(conclusions, name), about=about, style="signed")
        for name, column in views.replicate_columns(conclusions).items()
    ]
    return {"columns": columns, "replicates": replicates}


def _pack_ranking(
    conclusions: Conclusions, ranking: pd.DataFrame, found: pd.DataFrame
) -> dict[str, Packed]:
    scores, assay = conclusions.scores, conclusions.scores.assay
    names = ranking["perturbation"].astype(object)
    judged = ranking["best_q"].notna()
    strongest = f"The effect on the {assay.readout} with the strongest evidence: {assay.effect}"
    counts = ranking[["up", "down"]].where(judged, axis=0) if conclusions.n_hits else ranking
    columns = {
        "perturbation": pack(names.astype(pd.CategoricalDtype(names)), "Perturbation"),
        "hits": pack(ranking["hits"].where(judged), "Hits", missing="cannot tell"),
        "down": pack(counts["down"], "Down" if conclusions.n_hits else "Recurred, down"),
        "up": pack(counts["up"], "Up" if conclusions.n_hits else "Recurred, up"),
        "strongest": pack(
            names.map(_strongest_genes(found)),
            "Strongest hits" if conclusions.n_hits else "Strongest calls",
        ),
        "effect": pack(ranking["effect"], "Best effect", about=strongest, style="signed"),
        "q": pack(ranking["best_q"], "Best q", about=glossary()["q-value"], style="chance"),
    }
    if scores.perturbations.shape[1] > 1:
        families = pd.Series(scores.perturbations.iloc[:, 0].to_numpy(), scores.names)
        columns["family"] = pack(names.map(families), "")
    if "own_effect" in ranking and ranking["own_effect"].notna().any():
        about = f"The {assay.effect} of the targeted gene itself: its knock-down, if negative."
        columns["own"] = pack(
            ranking["own_effect"], "Own gene", about=about, missing="not measured", style="signed"
        )
        columns["ownQ"] = pack(ranking["own_q_value"], "Own q-value", style="chance")
    if "guide_agreement" in ranking:
        about = "How often this target's separate guides move its hits the same way."
        columns["guides"] = pack(
            ranking["guide_agreement"], "Guides agreeing", about=about, style="percent"
        )
    if assay.row != "row":  # A count of a table's rows means nothing at the bench.
        controls = scores.sizes("controls")[scores.used].sum(axis=0)
        columns["treated"] = pack(ranking["n_treated"], f"{capital(assay.row)}s")
        columns["controls"] = pack(names.map(pd.Series(controls, scores.names)), "Controls")
    return columns


def _pack_further(conclusions: Conclusions, names: pd.Index) -> dict[str, dict[str, Packed]]:
    """Pack the tables behind the other views. A long one keeps its leading rows."""
    tables, settings = conclusions.tables(), conclusions.settings
    headings = _HEADINGS | {"gene": conclusions.scores.assay.readout, "dose": settings.trend}
    further: dict[str, dict[str, Packed]] = {}
    for key in ("guides", "doses", "gene_sets", "neighbours"):
        if key not in tables or tables[key].empty:
            continue
        table = tables[key].drop(columns=["sign", "rank", "control"], errors="ignore")
        if key == "gene_sets":
            table = table.sort_values(["q_value", "p_value"])
        else:
            table = table[table["perturbation"].isin(names)]
            table = table.iloc[np.argsort(names.get_indexer(table["perturbation"]), kind="stable")]
        further[key] = {
            name: pack(
                values,
                capital(headings.get(name) or name.replace("_value", "-value").replace("_", " ")),
                style="signed" if name == "effect" else "",
            )
            for name, values in table.head(_MOST_FURTHER_VALUES // table.shape[1]).items()
        }
    return further


def _strongest_genes(found: pd.DataFrame) -> dict[str, str]:
    """Name each perturbation's few strongest genes, with an arrow for the direction."""
    needed = ["perturbation", "gene", "sign", "effect", "effect_se", "p_value", "q_value"]
    ordered = views.strongest_first(found[needed])
    best = ordered.groupby("perturbation", observed=True).head(_GENES_NAMED)
    named: dict[str, list[str]] = {}
    for name, gene, sign in zip(best["perturbation"], best["gene"], best["sign"], strict=True):
        named.setdefault(name, []).append(f"{gene}{'↑' if sign > 0 else '↓'}")
    return {name: " ".join(genes) for name, genes in named.items()}


def _tally_genes(conclusions: Conclusions) -> dict[str, list[int]]:
    """Count each gene's hits here, since the page may not have them all."""
    hits, genes = conclusions.hits, conclusions.scores.genes.index
    tallies = {"judged": _have_q_values(conclusions).astype(int).tolist()}
    for direction, sign in (("up", 1), ("down", -1)):
        found = hits.loc[hits["certified"] & (hits["sign"] == sign), "gene"]
        tallies[direction] = found.value_counts().reindex(genes, fill_value=0).tolist()
    return tallies


def _have_q_values(conclusions: Conclusions) -> np.ndarray:
    """Say which genes have any q-value. The first few perturbations usually settle it."""
    judged = np.zeros(len(conclusions.scores.genes), bool)
    for block in () if conclusions.obstacle else conclusions.all_pairs.blocks():
        judged |= np.isfinite(conclusions.all_pairs.tests(*block)[1]).any(axis=0)
        if judged.all():
            break
    return judged


def _pack_level(conclusions: Conclusions) -> Packed:
    scores = conclusions.scores
    return pack(pd.Series(scores.level), "Level in controls", about=capital(scores.assay.level))


def _plain_heatmap(conclusions: Conclusions) -> dict[str, Any] | None:
    grid = views.heatmap(conclusions, _HEATMAP_ROWS, _HEATMAP_COLUMNS)
    if grid is None:
        return None
    effects = grid.effects
    return {
        "rows": {"axis": effects.index.name, "names": effects.index.tolist()},
        "columns": {"axis": effects.columns.name, "names": effects.columns.tolist()},
        "effects": [
            [float(f"{value:.3g}") if np.isfinite(value) else None for value in row]
            for row in effects.to_numpy(float)
        ],
        "hits": np.argwhere(grid.hits).tolist(),
        "limit": grid.limit,
    }
