"""Measure wrong signs and power where the truth is known, and write docs/evidence/trials.tsv.

Effects are planted in real noise from $SIGNRATE_MIRROR. limma fits the same model, and single
cells get a pooled Wilcoxon test. A trial holds if signrate's mean share of wrong signs is at most
5%, within two standard errors. With no effect, that share is the share of runs with any hit.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import evidence_peers as peers
import numpy as np
import pandas as pd
from evidence_files import cached, parse_options, use_one_thread, write_table
from evidence_trials import DESIGNS, Maker, Planted

import signrate as sr

NULL_RUNS, PLANTED_RUNS = 100, 40


def signrate(trial: Planted) -> pd.Series:
    return peers.certified(sr.analyze(trial.data, threads=1, **trial.settings))["sign"]


def peer(trial: Planted) -> pd.Series:
    data, truth = trial.data, trial.truth
    if trial.model is None:
        tests = peers.wilcoxon(data.to_df().div(data.X.sum(axis=1), axis=0), data.obs)
    else:
        tests = peers.limma_model(data.X, trial.model, len(truth), trial.settings["kind"])
        tests = pd.DataFrame(tests, truth.index, truth.columns)
    return peers.benjamini_hochberg(tests).query("hit")["sign"]


def measure(
    method: Callable[[Planted], pd.Series], make: Maker, share: float, runs: int, seed: int
) -> dict[str, float]:
    """Give the mean share of wrong signs, its standard error, and the share of effects found."""
    wrong, found = np.zeros((2, runs))
    refused = 0
    for run in range(runs):
        trial = make(np.random.default_rng([seed, run]), share)
        try:
            signs = method(trial)
        except sr.InputError as reason:
            print(f"Run {run} was refused, and finds nothing: {reason}", file=sys.stderr)
            refused += 1
            continue
        truth = peers.pairs(trial.truth)
        right = np.count_nonzero(signs * truth[signs.index] > 0)
        wrong[run] = (len(signs) - right) / max(len(signs), 1)
        found[run] = right / max(np.count_nonzero(truth), 1)
    error = wrong.std(ddof=1) / np.sqrt(runs)
    power = found.mean() if share else np.nan
    return {"wrong": wrong.mean(), "wrong_se": error, "found": power, "refused": refused}


def run_trial(design: str, share: float, options: argparse.Namespace) -> dict[str, Any]:
    name = f"{design}, {share:.1%} changed" if share else f"{design}, null"
    runs = round(options.scale * (PLANTED_RUNS if share else NULL_RUNS))
    arguments = DESIGNS[design][0], share, runs, options.seed
    ours = measure(signrate, *arguments)
    row = {"trial": name, "runs": runs, **ours}
    row["holds"] = ours["wrong"] <= peers.LEVEL + 2 * ours["wrong_se"]
    try:
        key = f"{name} {runs} {options.seed}"
        theirs = cached(options.cache, key, partial(measure, peer, *arguments))
    except peers.NoResultError as reason:
        print(f"The peer was {reason}", file=sys.stderr)
        theirs = dict.fromkeys(ours, np.nan)
    row |= {"peer_wrong": theirs["wrong"], "peer_found": theirs["found"]}
    summary = f"wrong {ours['wrong']:.1%} (peer {theirs['wrong']:.1%})"
    if share:
        summary += f", found {ours['found']:.1%} (peer {theirs['found']:.1%})"
    print(f"{'holds' if row['holds'] else 'FAILS'} {name}: {summary}", file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only designs with one of these in their name")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of runs")
    options = parse_options(parser)
    designs = [name for name in DESIGNS if any(word in name for word in options.words or [""])]
    if not designs:
        parser.error(f"no design has such a name. They are: {'; '.join(DESIGNS)}")
    use_one_thread()
    warnings.simplefilter("ignore", UserWarning)
    rows = [run_trial(name, share, options) for name in designs for share in DESIGNS[name][1]]
    write_table(options.output / "trials.tsv", rows)
    print(f"{sum(row['holds'] for row in rows)} of {len(rows)} trials hold")


if __name__ == "__main__":
    main()
