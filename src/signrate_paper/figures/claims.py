"""Set each number that the paper states beside the regenerated one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from signrate.export import paragraphs
from signrate.io.hdf5 import open_hdf5
from signrate.plots.studies import MEDIAN, along
from signrate.stats.curve import type_s
from signrate.store.scores import Scores

_COLUMNS = ["section", "claim", "paper", "regenerated", "how"]
Claim = tuple[str, str, float, Any, str]


def claims(
    scores: Mapping[str, Scores],
    facts: Mapping[str, int],
    tables: Mapping[str, pd.DataFrame],
) -> pd.DataFrame:
    """Return a row per claim, with `how` the regenerated number was read off.

    Parameters
    ----------
    scores
        The scores of the paper's analyses, by name.
    facts
        What the L1000 reader counted.
    tables
        ``figure4`` to ``figure6``, the ``coverage`` summary, and the ``reanalysis`` curves.
    """
    rows = _sizes(scores, facts) + _techniques(tables["figure4"]) + _studies(tables)
    table = pd.DataFrame(rows, columns=_COLUMNS).sort_values("section", kind="stable")
    numbers = ["paper", "regenerated"]
    return table.assign(**{name: table[name].map("{:.6g}".format) for name in numbers})


def read_facts(prepared: str) -> dict[str, int]:
    """Return what a source's reader counted, before any analysis's filters."""
    with open_hdf5(prepared) as file:
        return {name: int(value[()]) for name, value in file["uns/facts"].items()}


def summary(
    table: pd.DataFrame, bayesian: Mapping[str, int], folder: str, *, simulated: bool
) -> str:
    """Lay out the claims for a terminal, with the facts of the `bayesian` reanalysis's wells."""
    title = "The paper, rehearsed on simulated stand-ins" if simulated else "The paper"
    sentences = [
        f"In Figure 5, the Bayesian scores lack {bayesian['discarded_wells']:,} wells that their "
        f"authors discarded, and up to {bayesian['unmatched_wells']:,} whose ids did not match. "
        f"Ids in their file that name no well of L1000: {bayesian['unknown_wells']:,}.",
        f"Figures, their tables and claims.tsv: {folder}",
    ]
    if simulated:
        sentences.insert(0, "The effects were planted, so this says nothing about the real data.")
    lines = [
        f"  {row.claim:<66}{float(row.paper):>12,.5g}{_short(float(row.regenerated)):>14}"
        for row in table.itertuples()
    ]
    header = f"  {'':<66}{'paper':>12}{'simulated' if simulated else 'regenerated':>14}"
    return "\n".join([paragraphs(title, sentences), header, *lines, ""])


def _short(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _sizes(scores: Mapping[str, Scores], facts: Mapping[str, int]) -> list[Claim]:
    def labels(name: str, column: str) -> int:
        return scores[name].perturbations[column].nunique()

    def genes(name: str) -> int:
        return len(scores[name].genes)

    kept, tested = "kept by the reader", "tested"
    return [
        ("4.1", "L1000 replicates", 3, facts["replicates"], kept),
        ("4.1", "Sci-Plex replicates", 2, len(scores["sciplex"].replicates), tested),
        ("4.1", "Shifrut knockouts", 20, labels("shifrut_normalized", "target"), tested),
        ("4.2", "L1000 drugs, by id", 1726, facts["drugs_by_id"], kept),
        ("4.2", "L1000 drugs, by name", 1726, facts["drugs_by_name"], kept),
        ("4.2", "L1000 cell lines", 7, labels("l1000_top_doses", "cell_line"), tested),
        ("4.2", "L1000 genes", 978, genes("l1000_top_doses"), tested),
        ("4.2", "Sci-Plex drugs", 188, labels("sciplex", "drug"), tested),
        ("4.2", "Sci-Plex cell lines", 3, labels("sciplex", "cell_line"), tested),
        ("4.2", "Sci-Plex genes", 12_207, genes("sciplex"), tested),
        ("4.2", "Genes in both", 901, genes("l1000_shared"), "matched by symbol"),
    ]


def _techniques(figure4: pd.DataFrame) -> list[Claim]:
    test, best = figure4.dropna(subset="at").iloc[0], figure4.groupby("analysis")["rsp"].max()
    sciplex, l1000 = best["sciplex_shared"], best["l1000_shared"]
    with np.errstate(divide="ignore", invalid="ignore"):
        fold = type_s(l1000) / type_s(sciplex)
    theorem, peak = f"Theorem 4 at a median of {test['at']:g}", "the highest point of Figure 4b"
    return [
        ("4.2", "p-value of Sci-Plex against L1000", 0.018, test["p_value"], theorem),
        ("4.2", "RSP of Sci-Plex on shared genes", 0.99, sciplex, peak),
        ("4.2", "RSP of L1000 on shared genes", 0.81, l1000, peak),
        ("4.2", "Ratio of their Type S bounds", 20, fold, "(1 - RSP) over (1 - RSP)"),
    ]


def _studies(tables: Mapping[str, pd.DataFrame]) -> list[Claim]:
    bands = tables["coverage"].set_index("method").loc["hoeffding"]
    figure5, figure6 = tables["figure5"], tables["figure6"]
    orderings = figure5.groupby(["analysis", "train", "validate"])["rsp"].max()
    ahead = orderings["l1000_bayesian_one_line"] > orderings["l1000_original_one_line"]
    shifrut = along(figure6[figure6["analysis"] == "shifrut_normalized"])
    return [
        (
            "3",
            "Hoeffding bands that cover the true RSR, per 100",
            100,
            100 * bands["band_coverage"],
            f"at every threshold, in {bands['replicates']:,} simulated replicates",
        ),
        (
            "4.3",
            "log10 of the error level at which the L1000 bands still part",
            -50,
            parting_level(tables["reanalysis"]),
            "the lowest along Figure 5a; the paper claims at most -50",
        ),
        (
            "4.3",
            "Orderings in which the Bayesian scores reproduce better",
            6,
            ahead.sum(),
            f"by each curve's highest point, of {len(ahead)} in Figure 5c",
        ),
        (
            "4.4",
            "RSP of normalized Shifrut at the strictest threshold",
            0.72,
            shifrut["rsp"].iloc[0],
            "the leftmost point of Figure 6a",
        ),
    ]


def parting_level(curves: pd.DataFrame) -> float:
    """Find the least log10 error level at which two Hoeffding bands do not overlap somewhere.

    At two-sided level e, a band reaches ``sqrt(log(2 / e) / (2 xi))`` from its estimate. Each
    point of the first curve faces the strictest point of the second with as many discoveries.
    """
    first, second = (along(curve) for _, curve in curves.groupby("analysis", sort=False))
    pairs = pd.merge_asof(first, second, on=MEDIAN, direction="forward").dropna(subset="rsp_y")
    gap = (pairs["rsp_x"] - pairs["rsp_y"]).clip(lower=0)
    reach = pairs["effective_blocks_x"] ** -0.5 + pairs["effective_blocks_y"] ** -0.5
    return min((np.log(2) - 2 * (gap / reach).max() ** 2) / np.log(10), 0)
