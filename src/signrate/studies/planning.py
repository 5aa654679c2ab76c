"""Predict the hits of a screen with more or fewer cells, controls, replicates or reads.

The true effects are estimated as a whole, new screens are simulated from them, and their hits are
called as the real ones were. docs/studies.md has the model and its checks.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from signrate.errors import counted
from signrate.hits.caller import call_hits
from signrate.hits.evidence import evidence_of
from signrate.hits.scales import gene_noise
from signrate.kernels import in_threads
from signrate.settings import ConclusionSettings
from signrate.stats.curve import ratio
from signrate.store.evidence import Evidence
from signrate.store.scores import Assay, Scores
from signrate.studies.deconvolution import draw_means

COLUMNS = ("change", "factor", "hits", "hits_low", "hits_high")
_FACTORS = (0.25, 0.5, 1.0, 2.0, 3.0)
_DRAWS = 6
_MOST_SCORES, _MOST_ROWS, _LEAST_ROWS, _LEAST_GENES = 400_000, 4_000, 100, 100
_PAIRS_PER_CLASS, _MOST_CLASSES = 2_000, 4
# Simulated and real hits are compared as if each had this many more, so that zero can be scaled.
_SPARE_HITS = 10
# The range allows this share of the predicted gain or loss for all that the simulation leaves out.
# Noise that no model vouches for is seldom normal, as the simulation's is.
_MODELLED_ERROR, _UNMODELLED_ERROR = 0.4, 0.8
_MOST_MISFIT = 3.0
_CLEAR_GAIN = 0.05
_WELL_COUNTED = 0.4  # The variance of a log2 fold change that rests on about five molecules.
_LARGEST = 1e3
# The scorers that compare with control cells or wells, and those of them that count molecules.
_WITH_CONTROLS, _COUNTING = ("cells", "bulk", "profiles"), ("cells", "bulk")


@dataclass(frozen=True, eq=False, repr=False)
class Planning:
    """What the next screen should spend on.

    Attributes
    ----------
    table
        A row per `change` and `factor`: the `hits` expected at `q`, and their likely range. It is
        empty if the design gives no q-values.
    nouns, costs
        For each change, what a bench would call it, and the share by which doubling it adds to the
        screen's cells, wells or reads.
    fits
        Whether simulations of the present design gave about as many hits as the screen did.
    """

    table: pd.DataFrame
    q: float
    nouns: dict[str, str]
    costs: dict[str, float]
    fits: bool
    simulated: bool

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def summary(self) -> list[str]:
        """Say what doubling each thing would bring, the most worthwhile first."""
        if self.table.empty:
            return ["Cannot predict the next screen's hits, as this design gives no q-values."]
        now = self.table.loc[self.table["factor"] == 1, "hits"].iloc[0]
        if not self.fits:
            return [
                f"Cannot predict the next screen's hits: simulations of this one do not give its "
                f"{counted(now, 'hit')}, so its noise is of a kind that they leave out. The ranges "
                "in the table are wide for that reason."
            ]
        doubled = self.table[self.table["factor"] == 2].set_index("change")
        gain = doubled["hits"] - now
        clear = gain >= max(_CLEAR_GAIN * now, 3)
        worth = (gain / pd.Series(self.costs))[gain.index]
        order = pd.DataFrame({"clear": clear, "worth": worth}).sort_values(
            ["clear", "worth"], ascending=False
        )
        forecasts = [self._forecast(change, doubled.loc[change]) for change in order.index]
        if clear.any():
            first = f"For the next screen, twice {forecasts.pop(0)}, against {now:,} now."
        else:
            first = (
                f"A screen of twice the size is not expected to give many more hits than the "
                f"present {now:,}. Stronger perturbations or less noise would matter more."
            )
        return [
            first,
            *(f"Twice {forecast}." for forecast in forecasts),
            f"These forecasts, at q ≤ {self.q:g}, come from simulations of this screen's effects "
            "and noise. They are ranked by hits gained for the share of material or reads added, "
            "not by your prices.",
        ]

    def _forecast(self, change: str, row: pd.Series) -> str:
        cost = self.costs[change]
        size = f" (a screen {cost:.0%} larger)" if cost < 1 else ""
        return (
            f"the {self.nouns[change]}{size} should give about {counted(row['hits'], 'hit')} "
            f"({row['hits_low']:,.0f} to {row['hits_high']:,.0f})"
        )


@dataclass(frozen=True)
class _Model:
    """A sample of a screen's pairs, with its decoys as further rows, in units of its evidence.

    Attributes
    ----------
    sample
        The evidence of those pairs, whose values a simulation replaces.
    combined
        Each pair's evidence over all replicates, in standard deviations of its noise.
    weights
        How much of that signal each replicate carries; NaN where it lacks the pair.
    sampling, wells
        The variance that more cells or reads would lower, and that which only replicates can.
    shares
        For each change but `replicates`, the share of `sampling` that it acts on.
    homes
        For each row, the number of the controls that it is compared with.
    """

    sample: Evidence
    combined: np.ndarray
    weights: np.ndarray
    sampling: np.ndarray
    wells: np.ndarray
    shares: dict[str, np.ndarray]
    homes: np.ndarray


def plan_next(scores: Scores, settings: ConclusionSettings, threads: int | None = None) -> Planning:
    """Predict the hits at `settings.q` if one thing about the screen were scaled."""
    if scores.hits is None:
        return Planning(pd.DataFrame(columns=COLUMNS), settings.q, {}, {}, False, scores.simulated)
    model = _fit(scores)
    count, n_pairs = len(model.weights), scores.z[0].size
    plans = [(change, factor) for change in model.shares for factor in _FACTORS]
    if scores.assay.split_by != "cell":
        numbers = {count + 1, *(math.ceil(count * factor) for factor in _FACTORS[1:])}
        plans += [("replicates", number / count) for number in sorted(numbers)]
    changed = [plan for plan in plans if plan[1] != 1]

    def simulate(draw: int) -> list[int]:
        rng = np.random.default_rng([settings.seed, draw])
        truth = _draw_truth(model, rng)
        # Every plan meets the same noise, so that their differences are not luck.
        noise = _draw_noise(model, rng, math.ceil(count * max(_FACTORS)))
        return [
            _count_hits(model, truth, noise, change, factor, draw, settings.q)
            for change, factor in [("replicates", 1.0), *changed]
        ]

    found = np.array(in_threads(simulate, range(_DRAWS), threads, "Planning"), float)
    found *= n_pairs / math.prod(model.sample.shape)
    now = len(scores.hits.positions(settings.q)[0])
    anchor = (now + _SPARE_HITS) / (found[:, 0].mean() + _SPARE_HITS)
    fits = bool(1 / _MOST_MISFIT <= anchor <= _MOST_MISFIT)
    table = pd.DataFrame(changed, columns=COLUMNS[:2])
    error = _MODELLED_ERROR if model.sample.modelled else _UNMODELLED_ERROR
    hits, low, high = _mean_and_range(anchor * found[:, 1:], now, table["factor"] > 1, error)
    if not fits:
        low, high = 0 * low, np.maximum(high, found[:, 1:].max(axis=0))
    table[list(COLUMNS[2:])] = np.transpose([hits, low, high]).clip(0, n_pairs).round()
    table = pd.DataFrame(plans, columns=COLUMNS[:2]).merge(table, how="left").fillna(now)
    table = table.astype(dict.fromkeys(COLUMNS[2:], int))
    costs = dict.fromkeys(table["change"], 1.0) | {"controls": _share_of_controls(scores)}
    return Planning(table, settings.q, _nouns(scores.assay), costs, fits, scores.simulated)


def _mean_and_range(
    found: np.ndarray, now: int, larger: pd.Series, error: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum up each plan's simulated hits. Luck must not make a `larger` screen find fewer."""
    hits = found.mean(axis=0)
    hits = np.where(larger, np.maximum(hits, now), np.minimum(hits, now))
    margin = np.hypot(2 * found.std(axis=0, ddof=1), error * (hits - now))
    return hits, hits - margin, hits + margin


def _nouns(assay: Assay) -> dict[str, str]:
    return {
        "cells": f"{assay.row}s",
        "controls": f"control {assay.row}s",
        "replicates": f"{assay.split_by or assay.replicate}s",
        "depth": f"reads per {assay.row}",
    }


def _share_of_controls(scores: Scores) -> float:
    controls = scores.places.drop_duplicates("stratum")["controls"].sum()
    return float(controls / (controls + scores.places["rows"].sum()))


def _sample(count: int, n_rows: int, n_genes: int) -> tuple[slice, slice]:
    """Choose evenly spread rows and genes, so that the time is bounded."""
    room = _MOST_SCORES // count
    most_rows = np.clip(room // min(n_genes, _LEAST_GENES), _LEAST_ROWS, _MOST_ROWS)
    rows = slice(None, None, math.ceil(n_rows / most_rows))
    return rows, slice(None, None, math.ceil(n_genes * len(range(n_rows)[rows]) / room))


def _fit(scores: Scores) -> _Model:
    whole, assay, used = evidence_of(scores), scores.assay, scores.used
    rows, genes = _sample(len(used), *whole.shape)
    real = np.array([scores.evidence[number][rows, genes] for number in used])
    decoys, level = scores.decoys.evidence[used][:, rows, genes], scores.level[genes]
    evidence = np.concatenate([real, decoys], axis=1, dtype=float).clip(-_LARGEST, _LARGEST)
    n_decoys, exposure = decoys.shape[1], np.broadcast_to(whole.exposure, whole.shape[0])[rows]
    sample = Evidence(list(real), decoys, whole.modelled, whole.sampled, level, exposure=exposure)
    error = None if scores.error is None else np.asarray(scores.error[rows, genes], float)
    treated, controls = (scores.sizes(name)[used][:, rows] for name in ("rows", "controls"))

    def with_decoys(by_row: np.ndarray) -> np.ndarray:
        """Take a decoy to be like the average perturbation."""
        return np.concatenate([by_row, np.repeat(by_row.mean(axis=0)[None], n_decoys, axis=0)])

    worth = np.ones(treated.shape)
    if assay.sampling_only:
        worth = ratio(treated * controls, treated + controls, 0.0)
    weights = np.sqrt(with_decoys(worth.T).T)[..., None] * ~np.isnan(evidence)
    weights = ratio(weights, np.linalg.norm(weights, axis=0), 0.0)
    combined = np.nansum(weights * evidence, axis=0)
    paired = (~np.isnan(evidence)).sum(axis=0) > 1
    variance = np.nan_to_num(gene_noise(sample, threads=1).spread ** 2, nan=1)
    sampling = np.minimum(variance, 1) if assay.sampling_only else variance

    shares = {"cells": np.ones(1)} if assay.sampling_only else {}
    n_treated, n_controls = treated.sum(axis=0)[:, None], controls.sum(axis=0)[:, None]
    if assay.method in _WITH_CONTROLS:
        shares["controls"] = with_decoys(ratio(n_treated, n_treated + n_controls, 0.0))
    if assay.method in _COUNTING and error is not None:
        worth = ratio(n_treated * n_controls, n_treated + n_controls)
        shares["depth"] = _counting_share(error, worth, level)
    homes = scores.places.groupby("perturbation")["stratum"].min().reindex(range(len(scores.names)))
    return _Model(
        sample=replace(sample, residual_degrees=max(np.median(whole.residual_degrees), 0)),
        combined=np.where(paired, combined / np.sqrt(variance), np.nan),
        weights=np.where(np.isnan(evidence), np.nan, weights),
        sampling=sampling,
        wells=variance - sampling,
        shares=shares,
        homes=np.append(pd.factorize(homes.fillna(0).to_numpy()[rows])[0], np.zeros(n_decoys, int)),
    )


def _counting_share(error: np.ndarray, worth: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Estimate the share of each gene's variance that comes from counting its molecules.

    That part falls as one over the gene's level, and is nearly all there is in the steadiest genes.
    """
    variance = pd.DataFrame(error**2)
    scaled = (variance * worth).median().to_numpy() * level
    counted_well = (variance.median().to_numpy() < _WELL_COUNTED) & (level > 0)
    if not counted_well.any():
        return np.ones(1)
    return 1 / np.fmax(scaled / np.quantile(scaled[counted_well], 0.01), 1)


def _draw_truth(model: _Model, rng: np.random.Generator) -> np.ndarray:
    """Draw each pair's true signal. A decoy's is the artefact that it repeats, if any."""
    n_real, truth = model.sample.shape[0], np.zeros(model.combined.shape)
    classes = np.clip(truth[:n_real].size // _PAIRS_PER_CLASS, 1, _MOST_CLASSES)
    # Abundant genes show more of their effects, and gain less from more reads.
    for genes in np.array_split(np.argsort(np.asarray(model.sample.level), kind="stable"), classes):
        truth[:n_real, genes] = draw_means(model.combined[:n_real, genes], rng)
    truth[n_real:] = draw_means(model.combined[n_real:], rng)
    return truth * np.sqrt(model.sampling + model.wells)


def _draw_noise(model: _Model, rng: np.random.Generator, replicates: int) -> np.ndarray:
    """Draw each row's own noise, and that of the controls which it shares with others."""
    n_rows, n_genes = model.combined.shape
    own = rng.standard_normal((replicates, n_rows, n_genes), np.float32)
    shared = rng.standard_normal((replicates, model.homes.max() + 1, n_genes), np.float32)
    return np.array([own, shared[:, model.homes]])


def _count_hits(
    model: _Model,
    truth: np.ndarray,
    noise: np.ndarray,
    change: str,
    factor: float,
    draw: int,
    q: float,
) -> int:
    """Simulate the screen with one thing scaled, and call its hits."""
    count, n_real = len(model.weights), model.sample.shape[0]
    wanted = round(count * factor) if change == "replicates" else count
    if wanted < 2:
        return 0
    share = model.shares.get(change, 0.0)
    scale = np.broadcast_to(1 - share + share / factor, truth.shape)
    of_controls = model.shares.get("controls", 0.0) * (
        1 / factor if change == "controls" else scale
    )
    own = np.sqrt(model.sampling * (scale - of_controls) + model.wells, dtype=np.float32)
    shared = np.sqrt(model.sampling * of_controls, dtype=np.float32)
    copied = (np.arange(wanted) + draw) % count
    signal = (model.weights * truth).astype(np.float32)[copied]
    evidence = signal + own * noise[0, :wanted] + shared * noise[1, :wanted]
    evidence /= np.sqrt(scale, dtype=np.float32)
    # Single control wells show the noise too. One row stands for the sum of their squares.
    degrees = model.sample.residual_degrees * (1 if change == "depth" else factor)
    simulated = replace(
        model.sample,
        units=list(evidence[:, :n_real]),
        decoys=evidence[:, n_real:],
        residuals=np.sqrt(degrees * (model.sampling + model.wells))[None],
        residual_degrees=degrees,
    )
    return int(np.count_nonzero(call_hits(simulated, threads=1).q_value <= q))
