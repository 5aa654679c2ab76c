"""Gene sets on DRIAD: false pathways among control wells, and time, beside decoupler's tests.

Needs decoupler, and SIGNRATE_MIRROR with rodriguez2021 and gene-sets/h.all.v7.0.symbols.gmt.
"""

import argparse
from pathlib import Path

import anndata as ad
import decoupler as dc
import numpy as np
import pandas as pd
from evidence_screens import mirror
from timing import report, seconds

import signrate as sr
from signrate.hits.gene_sets import with_gene_sets
from signrate.io.gmt import match_sets

Q, MOCKS = 0.05, ["mock 1", "mock 2"]
PRIOR_DEGREES = 4
PEERS = {"decoupler's linear model": dc.mt.ulm, "Preranked GSEA (decoupler)": dc.mt.gsea}


def driad() -> ad.AnnData:
    wells = pd.read_csv(mirror("rodriguez2021/DGE2-meta.csv"), dtype=str, index_col="Well")
    counts = pd.read_csv(mirror("rodriguez2021/DGE2-counts.csv.gz"), index_col=0).T
    treatment = (wells["Drug"] + " / " + wells["Concentration"]).where(wells["Drug"] != "DMSO")
    return ad.AnnData(counts.loc[wells.index], treatment.fillna("DMSO").to_frame("treatment"))


def analyze(wells: ad.AnnData, sets: Path | None) -> sr.Analysis:
    return sr.analyze(wells, kind="bulk", perturbation="treatment", control="DMSO", gene_sets=sets)


def with_mocks(wells: ad.AnnData, rng: np.random.Generator, *, alone: bool) -> ad.AnnData:
    """Relabel four of the twelve control wells as two drugs."""
    is_control = wells.obs["treatment"] == "DMSO"
    wells = (wells[is_control] if alone else wells).copy()
    chosen = rng.choice(is_control.index[is_control], 4, replace=False)
    wells.obs.loc[chosen, "treatment"] = np.repeat(MOCKS, 2)
    return wells


def moderated_t(wells: ad.AnnData) -> pd.DataFrame:
    """Rank genes for the peers without signrate: log counts per million, and a shrunken t."""
    counts, groups = wells.to_df(), wells.obs["treatment"].astype(str)
    counts = counts.loc[:, counts.mean() >= 1]
    logs = np.log2(1e6 * counts.div(counts.sum(axis=1), axis=0) + 5)
    means, sizes = logs.groupby(groups).mean(), groups.value_counts()
    degrees = len(logs) - len(means)
    squares = ((logs - logs.groupby(groups).transform("mean")) ** 2).sum()
    variance = (squares + PRIOR_DEGREES * squares.median() / degrees) / (degrees + PRIOR_DEGREES)
    t = (means - means.loc["DMSO"]) / np.sqrt(variance)
    return t.div(np.sqrt(1 / sizes + 1 / sizes["DMSO"]), axis=0).drop("DMSO")


def mock_hits(wells: ad.AnnData, sets: Path) -> int:
    table = analyze(wells, sets).tables()["gene_sets"]
    return int(table.loc[table["perturbation"].isin(MOCKS), "certified"].sum())


def nulls(wells: ad.AnnData, sets: Path, runs: int) -> None:
    rng, net = np.random.default_rng(0), dc.pp.read_gmt(str(sets))
    found: dict[str, list[int]] = {name: [] for name in ("signrate", *PEERS)}
    for _ in range(runs):
        null = with_mocks(wells, rng, alone=True)
        found["signrate"].append(mock_hits(null, sets))
        for name, method in PEERS.items():
            # Their p-values are adjusted within a drug, so each drug gets its share of the level.
            adjusted = method(moderated_t(null), net)[1]
            found[name].append(int((adjusted <= Q / len(MOCKS)).to_numpy().sum()))
    for name, counts in found.items():
        share = np.mean(np.array(counts) > 0)
        measured = f"a set in {share:.0%} of {runs} runs; {np.mean(counts):.1f} sets a run"
        target = ("at most 5%", share <= Q) if name == "signrate" else ()
        report(f"Control wells as two drugs: {name}", measured, *target)
    beside = [mock_hits(with_mocks(wells, rng, alone=False), sets) for _ in range(runs)]
    report(
        "The same beside the real drugs: signrate",
        f"a set in {np.mean(np.array(beside) > 0):.0%} of runs; {np.mean(beside):.2f} sets a run",
    )


def real_drugs(wells: ad.AnnData, sets: Path, timed: int | None) -> None:
    table = analyze(wells, sets).tables()["gene_sets"].query("certified")
    report("Real drugs", f"{len(table):,} hits in {table['perturbation'].nunique()} treatments")
    scores = analyze(wells, None).scores
    ours = seconds(lambda: with_gene_sets(scores, match_sets(str(sets), scores.genes)))
    ranked, net = moderated_t(wells).loc[scores.names], dc.pp.read_gmt(str(sets))
    dc.mt.gsea(ranked[:1], net)  # Compiles it.
    theirs = seconds(lambda: dc.mt.gsea(ranked[:timed], net), repeats=1, warm=False)
    theirs *= len(ranked) / len(ranked[:timed])
    measured = f"{ours:.2f} s against {theirs:.0f} s: {theirs / ours:.0f}x"
    report("Gene sets on DRIAD, against preranked GSEA", measured, "50x", theirs >= 50 * ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="random nulls")
    parser.add_argument("--timed", type=int, help="time GSEA on so many treatments, and scale up")
    options = parser.parse_args()
    hallmarks, plate = mirror("gene-sets/h.all.v7.0.symbols.gmt"), driad()
    real_drugs(plate, hallmarks, options.timed)
    nulls(plate, hallmarks, options.runs)
