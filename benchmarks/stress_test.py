"""Analyse many screens whose truth is known, and count how often the defaults are wrong."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import timing
from scenarios import SCENARIOS, Scenario

from signrate.io import open_screen
from signrate.progress import progress
from signrate.scoring import pipeline
from signrate.settings import Settings
from signrate.simulate.screen import CONTROL_LABEL, simulate_screen
from signrate.stats.curve import rsr_curve_from_votes
from signrate.store.scores import Scores
from signrate_paper.sources.catalog import SOURCES
from signrate_paper.sources.prepare import prepare

# The band is checked on these shares of the null scores, strongest first.
_SHARES = np.array([1, 0.1, 0.01])
_DEFAULTS = Settings()
_RELABELLED_TARGETS = 5


def score_simulated(screen: ad.AnnData, *, threads: int | None = 1, **settings: Any) -> Scores:
    """Score a screen that is labelled as `simulate_screen` does it."""
    labels = {"perturbation": "perturbation", "control": CONTROL_LABEL, "strata": "plate"}
    chosen = Settings.read(labels | settings)
    return pipeline.score(pipeline.plan(open_screen(screen, chosen, threads), chosen, threads))


def count_hits(scores: Scores, q: float = _DEFAULTS.q) -> tuple[int, int]:
    """Return the number of hits in a screen with known truth, and how many have a wrong sign."""
    if scores.hits is None:
        return 0, 0
    rows, genes = scores.hits.positions(q)
    truth = 0 if scores.truth is None else scores.truth[rows, genes]
    return len(rows), int(np.sum(np.sign(scores.hits.statistic[rows, genes]) != truth))


def run_scenario(
    name: str, *, runs: int = 100, seed: int = 0, data: Path | None = None
) -> pd.DataFrame:
    """Analyse one of `SCENARIOS` `runs` times. One with a `source` needs its prepared `data`.

    Returns
    -------
    pandas.DataFrame
        One row. ``mean_error`` is the mean share of wrong signs among the hits, taken as 0 where
        there are none, and ``mean_error_se`` its standard error. ``band_coverage`` is how often
        the 95% band held 1/2 on calls with no true effect, at the worst of three thresholds, and
        ``null_rsp`` their mean agreement furthest from 1/2. In a global null, ``paper_coverage``
        and ``paper_rsp`` are the same with ``validation: paper``.
    """
    scenario = SCENARIOS[name]
    real = ad.read_h5ad(data) if data else None
    seeds = np.random.SeedSequence([seed, *name.encode()]).generate_state(runs)
    trials = pd.DataFrame([_trial(scenario, real, int(each)) for each in progress(name, seeds)])
    errors = trials["wrong"] / trials["hits"].clip(lower=1)
    row = {
        "scenario": name,
        "title": scenario.title,
        "global_null": scenario.null,
        "runs": runs,
        "mean_hits": trials["hits"].mean(),
        "runs_with_hits": (trials["hits"] > 0).mean(),
        "mean_error": errors.mean(),
        "mean_error_se": errors.sem(),
        "worst_error": errors.max(),
    }
    if not scenario.repeat:
        row["band_coverage"], row["null_rsp"] = _worst(trials["band"])
    if "paper" in trials and not scenario.repeat:
        row["paper_coverage"], row["paper_rsp"] = _worst(trials["paper"])
    return pd.DataFrame([row])


def relabelled_controls(papalexi: ad.AnnData, seed: int) -> ad.AnnData:
    """Make a real null: give half the control cells invented targets, and half their depth."""
    rng, obs = np.random.default_rng(seed), papalexi.obs
    cells = papalexi[
        (obs["perturbation"] == "non-targeting") & (obs["replicate"] != "rep_3")
    ].copy()
    target = rng.integers(-_RELABELLED_TARGETS, _RELABELLED_TARGETS, cells.n_obs)
    kept = np.where(target < 0, 1, 0.5)
    elsewhere = cells.obs["total_umis"].to_numpy() - np.ravel(cells.X.sum(axis=1))
    cells.X.data = rng.binomial(cells.X.data, np.repeat(kept, np.diff(cells.X.indptr)))
    cells.obs = cells.obs[["replicate"]].assign(
        perturbation=np.where(target < 0, CONTROL_LABEL, target.astype(str)),
        plate="1",
        total_umis=np.ravel(cells.X.sum(axis=1)) + rng.binomial(elsewhere, kept),
    )
    return cells


def _trial(scenario: Scenario, real: ad.AnnData | None, seed: int) -> dict[str, Any]:
    settings = dict(scenario.settings)
    if real is None:
        screen = simulate_screen(**scenario.screen, seed=seed)
    else:
        screen, settings["normalize"] = relabelled_controls(real, seed), "total_umis"
    scores = score_simulated(screen, **settings)
    hits, wrong = count_hits(scores)
    trial = {"hits": hits, "wrong": wrong, "band": _null_band(scores, "product")}
    if scenario.null:
        trial["paper"] = _null_band(
            score_simulated(screen, **settings, validation="paper"), "hoeffding"
        )
    return trial


def _null_band(scores: Scores, method: str) -> np.ndarray:
    """Return whether the band holds 1/2, and the agreement, for each share of the null scores."""
    train = scores.train if scores.truth is None else np.where(scores.truth == 0, scores.train, 0)
    thresholds = np.quantile(np.abs(train[train != 0]), 1 - _SHARES)
    curve = rsr_curve_from_votes(train, scores.votes, scores.blocks, thresholds)
    low, high = curve.confidence_interval(_DEFAULTS.confidence_level, method=method)
    return np.array([(low <= 0.5) & (high >= 0.5), curve.rsp])


def _worst(bands: pd.Series) -> tuple[float, float]:
    coverage, rsp = np.mean(list(bands), axis=0)
    return coverage.min(), rsp[np.abs(rsp - 0.5).argmax()]


def _papalexi(folder: Path) -> Path | None:
    """Prepare the real screen from the mirror, if that has it."""
    mirror = Path(os.environ.get("SIGNRATE_MIRROR", "resources/downloads"), "papalexi2021")
    files = [mirror / file.name for file in SOURCES["papalexi2021"].files]
    if not all(file.exists() for file in files):
        return None
    prepare("papalexi2021", files, folder / "papalexi2021.h5ad", options={})
    return folder / "papalexi2021.h5ad"


def main() -> None:
    for name, scenario in SCENARIOS.items():
        case = f"{'Null' if scenario.null else 'Effects'}: {scenario.title}"
        with TemporaryDirectory() as folder:
            data = _papalexi(Path(folder)) if scenario.source else None
            if scenario.source and not data:
                timing.report(case, f"Not run: SIGNRATE_MIRROR lacks {scenario.source}")
                continue
            row = run_scenario(name, data=data).iloc[0]
        error, error_se = row["mean_error"], row["mean_error_se"]
        measured = (
            f"{row['mean_hits']:,.1f} hits, {error:.1%} wrong (standard error {error_se:.1%})"
        )
        if "band_coverage" in row:
            measured += f"; the band held 1/2 in {row['band_coverage']:.0%} of runs"
        if "paper_coverage" in row:
            measured += f", and the paper's in {row['paper_coverage']:.0%}"
        timing.report(case, measured, f"at most {_DEFAULTS.q:.0%} wrong", error <= _DEFAULTS.q)


if __name__ == "__main__":
    main()
