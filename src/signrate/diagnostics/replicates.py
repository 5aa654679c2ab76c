"""Checks on whole replicates: one that failed, one that is reversed, and the choice of roles."""

import numpy as np
import pandas as pd

from signrate.diagnostics import advice
from signrate.diagnostics.evidence import CHANCE, Evidence, Outcome, Tally
from signrate.errors import listing
from signrate.stats.curve import ratio

_CAP = 20  # A perturbation weighs at most this many calls, so that one cannot decide.
_LEAST_CALLS, _STANDARD_ERRORS = 30, 4.0
_GOOD, _POOR, _REVERSED, _LOPSIDED = 0.7, 0.65, 0.25, 2.0
_LEAST_RANGE, _RANGE_ERRORS = 0.1, 3.5
_TOO_FEW = Outcome("There are too few strong calls.", ran=False)


def _capped_agreement(pairs: Tally) -> tuple[np.ndarray, np.ndarray]:
    """Give each ordered pair's agreement, and the variance that coin flips would give it."""
    weights = np.minimum(pairs.measured, _CAP)
    shares, total = ratio(weights, pairs.measured, empty=0.0), weights.sum(axis=2)
    agreement = ratio(np.sum(shares * pairs.confirmed, axis=2), total)
    return agreement, ratio(np.sum(shares * weights, axis=2), 4 * total**2)


def _strata_of(evidence: Evidence, replicates: list[int]) -> np.ndarray:
    places = evidence.scores.places
    return places.loc[places["replicate"].isin(replicates), "stratum"].unique()


def reversed_contrast(evidence: Evidence) -> Outcome:
    """Find replicates whose strong calls have the opposite sign in most of the others."""
    agreement, variance = _capped_agreement(evidence.pairs)
    least_gap = _STANDARD_ERRORS * np.sqrt(variance)
    usable = least_gap <= 0.5
    if not usable.any():
        return _TOO_FEW
    opposed = usable & (0.5 - agreement >= np.maximum(least_gap, 0.5 - _REVERSED))
    # A pair counts for both of its replicates, whichever made the calls.
    against, compared = (
        marks.sum(axis=1) + np.bincount(evidence.partners[marks], minlength=len(marks))
        for marks in (opposed, usable)
    )
    culprits = np.flatnonzero(against > compared / 2).tolist()
    scores, noun = evidence.scores, evidence.scores.assay.replicate
    if not culprits:
        return Outcome(f"No {noun} gives the opposite signs to the others.")
    names = [scores.replicates[number] for number in culprits]
    detail = f"Only {agreement[opposed].mean():.0%} of strong calls keep their sign"
    if len(culprits) < len(scores.replicates):
        text = (
            f"{detail} between {listing(names, 4)} and the other {noun}s, where chance gives 50%, "
            f"so its contrast looks reversed. {advice.about_replicates(scores, culprits)}"
        )
    else:
        text = (
            f"{detail} between the {noun}s {listing(names, 4)}, where chance gives 50%. Check "
            "whether the treated and control labels of one are swapped."
        )
    return Outcome(f"{detail}.", [(names, text)], strata=_strata_of(evidence, culprits))


def bad_replicate(evidence: Evidence) -> Outcome:
    """Find the odd one out among three or more replicates, or the dead or noisy one of two."""
    if evidence.pairs.measured.sum(axis=2).max() < _LEAST_CALLS:
        return _TOO_FEW
    names, (count, partners) = evidence.scores.replicates, evidence.partners.shape
    faults = _odd_ones(evidence) if count > 2 else _worse_of_two(evidence)
    others = "the rest" if partners == count - 1 else f"its {partners} neighbours in their order"
    return Outcome(
        f"Compared each of the {count:,} {evidence.scores.assay.replicate}s with {others}.",
        [([names[number]], text) for number, text in faults.items()],
        strata=_strata_of(evidence, list(faults)),
    )


def _odd_ones(evidence: Evidence) -> dict[int, str]:
    usable = evidence.pairs.measured.sum(axis=2) >= _LEAST_CALLS
    agreement, variance = (part[usable] for part in _capped_agreement(evidence.pairs))
    calling, checking = np.nonzero(usable)[0], evidence.partners[usable]
    scores, faults = evidence.scores, {}
    for number, name in enumerate(scores.replicates):
        roles = checking == number, calling == number
        rest = ~roles[0] & ~roles[1]
        if not rest.any() or (usual := np.median(agreement[rest])) < _GOOD:
            continue
        for role in filter(np.any, roles):
            own = agreement[role].max()  # It must be poor even with its best partner.
            error = np.sqrt(variance[role].mean() + variance[rest].mean())
            if usual - own >= max((usual - 0.5) / 2, _STANDARD_ERRORS * error):
                faults[number] = (
                    f"The {scores.assay.replicate} {name!r} is the odd one out: it agrees with the "
                    f"others at best {own:.0%} of the time, and they with one another {usual:.0%}."
                )
                break
    return {
        number: f"{text} {advice.about_replicates(scores, [number])}"
        for number, text in faults.items()
    }


def _worse_of_two(evidence: Evidence) -> dict[int, str]:
    """Judge two replicates when one makes many more calls, which do not recur."""
    agreement, variance = (part[:, 0] for part in _capped_agreement(evidence.pairs))
    counts, scores = evidence.pairs.measured[:, 0], evidence.scores
    totals, names, noun = counts.sum(axis=1, dtype=float), scores.replicates, scores.assay.replicate
    quiet, loud = map(int, np.argsort(totals))
    chance = CHANCE * scores.z[0].size
    floor = max(totals[quiet], chance)
    if totals[loud] < _LOPSIDED * floor + _STANDARD_ERRORS * np.sqrt(_LOPSIDED * floor + 10):
        return {}
    if agreement[loud] + np.sqrt(variance[loud]) > _POOR:
        return {}

    recurring = evidence.pairs.confirmed[loud].sum() / totals[loud]
    seen = (
        f"{names[loud]!r} makes {totals[loud]:,.0f} strong calls to {totals[quiet]:,.0f} in "
        f"{names[quiet]!r}, and {recurring:.0%} of them recur, where chance gives 50%"
    )
    # The quiet one is sound if its own calls recur, or if noise fills every loud row.
    recurs = agreement[quiet] - _STANDARD_ERRORS * np.sqrt(variance[quiet]) > 0.55
    everywhere = np.quantile(counts[loud], 0.1) > np.quantile(counts[quiet], 0.75)
    if totals[quiet] > _LOPSIDED * chance and (recurs or everywhere):
        return {
            loud: f"The {noun} {names[loud]!r} looks noisy: {seen}. Check its samples and "
            f"controls; a third {noun} would confirm which is at fault."
        }
    return {
        quiet: f"The {noun} {names[quiet]!r} seems to have failed: {seen}. Check that its "
        f"treatment worked; if it did, the calls of {names[loud]!r} are artefacts."
    }


def training_dependence(choices: pd.DataFrame, noun: str) -> Outcome:
    """Flag a `training_range` that is wide, and wider than chance makes it."""
    if len(choices) < 3:
        return Outcome(f"This takes three {noun}s.", ran=False)
    choices = choices[choices["discoveries"] - choices["missing"] >= _LEAST_CALLS]
    if len(choices) < 2:
        return _TOO_FEW
    ends = choices.sort_values("agreement").iloc[[0, -1]]
    (worst, best), (low, high) = ends["train"], ends["agreement"]
    detail = f"Of the strong calls of {worst!r}, {low:.0%} recur, against {high:.0%} for {best!r}."
    # The gap between the extremes grows with the number of replicates.
    limit = _RANGE_ERRORS + np.log(len(choices) / 3) / 2
    if high - low < max(_LEAST_RANGE, limit * np.hypot(*ends["standard_error"])):
        return Outcome(detail)
    text = (
        f"{detail} Hits do not depend on which {noun} makes the calls, but the agreement does: "
        "report its range, from training_range.tsv."
    )
    return Outcome(detail, [([worst], text)])
