"""Write the tables of docs/evidence/: signrate beside other methods, on real screens.

The screens are read from $SIGNRATE_MIRROR. The peers need R with limma, edgeR and statmod,
`mageck2` on PATH, and pydeseq2; one that is missing is reported, and left out.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import evidence_peers as peers
import numpy as np
import pandas as pd
from evidence_files import cached, parse_options, use_one_thread, write_table
from evidence_peers import IN_BOTH, LEVEL, NoResultError, Ranking
from evidence_screens import Case, Null, Screen, catalogue, driad_case, hap1_case
from scipy import stats
from timing import seconds

Row = dict[str, Any]

THINNINGS = 5
PYDESEQ2_RUNS = 10  # Of a null. Each takes seconds.


def rankings(
    title: str, case: Case, options: argparse.Namespace, skip: list[str]
) -> dict[str, Ranking]:
    """Run signrate, and each peer that is installed and not skipped."""
    found = {"signrate": peers.signrate(case)}
    for name, method in peers.methods(case).items():
        if name not in [*skip, *options.skip]:
            try:
                found[name] = cached(options.cache, f"{title} {name}", method)
            except NoResultError as reason:
                print(f"{title}: {name} was {reason}", file=sys.stderr)
    return found


def confirmed(calls: Ranking, held_out: pd.DataFrame) -> float:
    """Give the share of calls with the held-out sign, among those that have one."""
    signs = np.sign(peers.pairs(held_out)).reindex(calls.index)
    return (signs == calls["sign"])[signs.notna()].mean()


def by_chance(calls: Ranking, held_out: pd.DataFrame) -> float:
    """Give the share that the held-out data of a random perturbation would confirm."""
    if min(held_out.shape) == 1:
        return np.nan
    genes = calls.index.get_level_values("gene")
    up, down = (
        (side.sum() / held_out.count()).reindex(genes) for side in (held_out > 0, held_out < 0)
    )
    return up.where(calls["sign"].to_numpy() > 0, down).mean()


def known_targets(hits: Ranking, known: pd.Series) -> Row:
    """Count the published hits that are found, and the inert targets that are called."""
    signs = hits["sign"].droplevel("gene").reindex(known.index)
    row = {"known": (known != 0).sum(), "known_found": (signs == known).sum()}
    if (inert := known == 0).any():
        row |= {"inert": inert.sum(), "inert_called": signs[inert].count()}
    return row


def kept_after_thinning(hits: Ranking, thinned: Callable, folder: Path) -> float:
    rng = np.random.default_rng(0)
    lists = (peers.signrate(thinned(folder, rng)) for _ in range(THINNINGS))
    return np.mean([hits.index.isin(again.index).mean() for again in lists])


def hit_rows(screen: Screen, folder: Path, options: argparse.Namespace) -> list[Row]:
    found = rankings(screen.title, screen.analysed(folder), options, skip=[])
    held_out, rows = screen.held_out and screen.held_out(), []
    for name, ranking in found.items():
        hits = ranking[ranking["hit"]]
        row = {"screen": screen.title, "method": name, "hits": len(hits)}
        if held_out is not None:
            row["confirmed"] = confirmed(hits, held_out)
            row["by_chance"] = by_chance(hits, held_out)
            row["confirmed_at_our_count"] = confirmed(ranking[: len(found["signrate"])], held_out)
        if screen.known:
            row |= known_targets(hits, screen.known())
        if screen.thinned and name == "signrate":
            row["kept_after_thinning"] = kept_after_thinning(hits, screen.thinned, folder)
        rows.append(row)
    return rows


def null_rows(title: str, null: Null, folder: Path, options: argparse.Namespace) -> list[Row]:
    counts = defaultdict(list)
    for run in range(null.runs):
        case = null.draw(folder, np.random.default_rng(run))
        skip = [IN_BOTH] if run < PYDESEQ2_RUNS else [IN_BOTH, "PyDESeq2"]
        for name, ranking in rankings(f"{title} {null.title} {run}", case, options, skip).items():
            hits = ranking.query("hit").index.get_level_values("perturbation")
            counts[name].append((sum(own.startswith("mock") for own in hits), len(hits)))
    rows = []
    for name, own in counts.items():
        false, every = np.transpose(own)
        failed = np.count_nonzero(false)
        plausible = stats.binomtest(failed, len(own), LEVEL, alternative="greater").pvalue > 0.05
        rows.append(
            {
                "screen": title,
                "null": null.title,
                "method": name,
                "runs": len(own),
                "runs_with_false_hit": failed,
                "false_hits_a_run": false.mean(),
                "all_hits_a_run": every.mean(),
                "holds": false.sum() <= LEVEL * every.sum() if null.among_real else plausible,
            }
        )
    return rows


def print_times(title: str, case: Case, names: list[str]) -> None:
    """Time signrate, with its default threads, and some peers by the clock on the wall."""
    ours = seconds(partial(peers.signrate, case, threads=None), repeats=5)
    for name in names:
        try:
            theirs = seconds(peers.methods(case)[name], repeats=1, warm=False)
            outcome = f"{theirs:.1f} s | {theirs / ours:.0f}x"
        except NoResultError as reason:
            outcome = f"{reason} |"
        print(f"| {title} | {ours:.2f} s | {name} | {outcome} |", flush=True)


def main() -> None:
    screens = {name: (screen, nulls) for name, screen, nulls in catalogue()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screen", nargs="+", choices=screens, default=screens, help="only these")
    parser.add_argument("--only", choices=["hits", "nulls"], help="only this table")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER", help="leave these out")
    parser.add_argument("--timed", action="store_true", help="only print the wall-clock times")
    options = parse_options(parser)
    if not options.timed:
        use_one_thread()
    print("Peers:", ", ".join(peers.versions()))

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.timed:
            print("\n| Screen | signrate | Peer | Its time | Ratio |\n|---|---|---|---|---|")
            print_times("DRIAD plate 2", driad_case(2, folder), ["limma-voom"])
            print_times("HAP1", hap1_case(folder), ["MAGeCK2", "MAGeCK2, control guides"])
            return
        for screen, nulls in (screens[name] for name in options.screen):
            if options.only != "nulls":
                write_table(options.output / "hits.tsv", hit_rows(screen, folder, options))
            if options.only != "hits" and nulls:
                rows = [null_rows(screen.title, null, folder, options) for null in nulls]
                write_table(options.output / "nulls.tsv", [row for own in rows for row in own])


if __name__ == "__main__":
    main()
