"""Put an analysis into words that do not outrun its evidence."""

from typing import TYPE_CHECKING

import pandas as pd

from signrate import __version__
from signrate.analysis.conclusions import Conclusions
from signrate.errors import counted, listing
from signrate.labels import joined
from signrate.settings import Settings
from signrate.store.scores import Scores
from signrate.studies.curve import default_interval

if TYPE_CHECKING:
    from signrate.studies.calibration import Calibration

_LEAST_CALLS, _MOST_NAMED = 10, 3
_LOOSER_Q = (0.05, 0.1, 0.2)
_TESTS = {
    "model": "by that test's p-values",
    "ranks": "by ranks among negative controls (Gao and Zhao 2023), namely the control units and "
    "the perturbations that the other replicates found quiet",
    "replicates": "by moderated t-statistics (Smyth 2004) from the differences between replicates",
}


def about_hits(scores: Scores, q: float, ranking: pd.DataFrame) -> str:
    """Say how many hits there are."""
    found = ranking["hits"].sum()
    if not found:
        return f"No hits at q ≤ {q:g}. That does not show that nothing changed."
    where = f" in {(ranking['hits'] > 0).sum():,} of {counted(len(ranking), 'perturbation')}"
    return (
        f"{counted(found, 'hit')} at q ≤ {q:g}{where if min(scores.z.shape[1:]) > 1 else ''} "
        f"({ranking['up'].sum():,} up, {ranking['down'].sum():,} down). At most {100 * q:g}% are "
        "expected to be wrong."
    )


def after_no_hits(scores: Scores, best: float) -> str:
    """Say how near the `best` q-value came."""
    return f"The smallest q-value is {best:.2g}. Weak effects take more {scores.assay.replicate}s."


def about_agreement(scores: Scores, row: pd.Series, confidence_level: float) -> str:
    """Give the one figure for agreement. It is graded only as far as its band bears that out."""
    source, checker = (name_replicates(scores, own) for own in (scores.training, scores.validating))
    if not row["discoveries"]:
        cut = f"|{scores.assay.score}| ≥ {scores.assay.strong:g}"
        return f"Agreement cannot be measured: no score in {source} reaches {cut}."
    low, high = row["rsp_low"], row["rsp_high"]
    if row["discoveries"] < _LEAST_CALLS:
        grade = "Too few calls to judge agreement"
    elif high < 0.65:
        grade = "Poor agreement"
    elif low > 0.5:
        grade = "High agreement" if row["rsp"] >= 0.9 else "Moderate agreement"
    else:
        grade = "Agreement"
    if len(scores.names) == 1:
        interval = "one perturbation gives no confidence interval"
    elif scores.n_blocks == 1:
        interval = "no confidence interval, as the perturbations may not be independent"
    else:
        interval = f"{confidence_level:.0%} confidence interval {low:.0%} to {high:.0%}"
    return (
        f"{grade}: {row['rsp']:.1%} of the {counted(row['discoveries'], 'strong call')} in "
        f"{source} go the same way in {checker} (chance gives 50%; {interval})."
    )


def name_replicates(scores: Scores, numbers: list[int]) -> str:
    """Name some replicates, with the noun before a name such as "1", which says little alone."""
    names, noun = [scores.replicates[number] for number in numbers], scores.assay.replicate
    if len(names) > _MOST_NAMED:
        return f"{len(names)} {noun}s combined"
    if noun.endswith(" set"):
        names = [name.removeprefix("set") for name in names]
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    if all(name.isdigit() or len(name) == 1 for name in names):
        return f"{noun}{'s' if len(names) > 1 else ''} {listed}"
    return listed


def about_controls(ranking: pd.DataFrame, decoys: pd.DataFrame) -> str:
    """Say what the controls showed when tested as perturbations; nothing if there is no news."""
    sentences, found = [], ranking["hits"].sum()
    if len(decoys) and found:
        false, got = decoys["hits"].sum(), "no hits"
        if false:
            got = (
                f"{counted(false, 'hit')}: {average(false / len(decoys))} each, against "
                f"{average(found / len(ranking))} per perturbation"
            )
        opening = "With that bar" if sentences else "As a check"
        sentences.append(
            f"{opening}, {counted(len(decoys), 'control')} tested like perturbations got {got}."
        )
    return " ".join(sentences)


def average(hits: float) -> str:
    """Round a mean number of hits.

    >>> average(0.222), average(9.97), average(1189.7)
    ('0.22', '10', '1,190')
    """
    return f"{hits:.2g}" if hits < 10 else f"{hits:,.0f}"


def about_omissions(scores: Scores, ranking: pd.DataFrame) -> list[str]:
    """Name the replicates and perturbations that the hits say nothing of."""
    sentences, noun = [], scores.assay.replicate
    if len(untested := ranking.loc[ranking["best_q"].isna(), "perturbation"]):
        sentences.append(
            f"Cannot tell for {counted(len(untested), 'perturbation')}, measured in only one "
            f"{noun}: {listing(untested, _MOST_NAMED)}."
        )
    return sentences


def about_activity(calibration: "Calibration", ranking: pd.DataFrame) -> str:
    """Count the active perturbations, and explain why they are not just those with hits."""
    activity, sentences = calibration.activity, calibration.summary()[:1]
    names = pd.Series(joined(activity.iloc[:, : activity.columns.get_loc("statistic")]))
    has_hits = names.isin(ranking.loc[ranking["hits"] > 0, "perturbation"])
    if len(weak := names[has_hits & (activity["status"] == "not shown to be active")]):
        sentences.append(f"Not shown to be active, despite a hit: {listing(weak, _MOST_NAMED)}.")
    if len(diffuse := names[~has_hits & (activity["status"] == "active")]):
        sentences.append(f"Active, though without a hit: {listing(diffuse, _MOST_NAMED)}.")
    return " ".join(sentences)


def assumptions(scores: Scores) -> list[str]:
    """List what the q-values and the band take for granted."""
    assay = scores.assay
    repeats = (
        "Artefacts that repeat, such as plate positions or guide effects, show among the controls "
        "too. One that the controls do not share passes for real."
        if len(scores.decoys.labels)
        else "Nothing but the treatment repeats. No control wells or guides could check that, "
        "so a plate position or a guide's off-target effect would pass for real."
    )
    return [
        f"The {assay.replicate}s have independent noise.",
        *assay.assumptions,
        repeats,
        "A q-value is an expectation over the whole list. The hits of one perturbation, or of one "
        "experiment, can be better or worse.",
        f"The agreement's confidence interval takes {counted(scores.n_blocks, 'group')} of "
        "perturbations to vary independently. It holds at one threshold, not at the best one "
        "picked from the curve.",
    ]


def methods(scores: Scores, settings: Settings) -> str:
    """Write a methods paragraph."""
    assay = scores.assay
    names = [name_replicates(scores, side) for side in (scores.training, scores.validating)]
    hoeffding = (settings.interval or default_interval(scores)) == "hoeffding"
    sentences = ["The data are simulated."] if scores.simulated else []
    sentences += [
        f"{counted(len(scores.names), 'perturbation')} and "
        f"{counted(len(scores.genes), assay.readout)} were analysed with signrate {__version__}.",
        *assay.methods,
    ]
    if scores.hits is not None and assay.test:
        sentences.append(
            f"For each perturbation and {assay.readout}, the strongest of "
            f"{counted(len(scores.used), assay.replicate)} proposed a sign and the others "
            f"confirmed it, {_TESTS[assay.test]}. Hits are the pairs with a q-value (the expected "
            f"share of wrong signs) of at most {settings.q:g}."
        )
        if len(scores.decoys.labels):
            sentences.append(f"{counted(len(scores.decoys.labels), 'control')} served as decoys.")
    sentences.append(
        "The reproducible sign rate (Loper et al. 2022) was estimated as the share of calls in "
        f"{names[0]} whose sign recurred in {names[1]}, counting ties as half and missing values "
        f"as failures, with a {settings.confidence_level:.0%} confidence interval from "
        f"{'the Hoeffding' if hoeffding else 'a product'} bound over "
        f"{counted(scores.n_blocks, 'independent group')} of perturbations."
    )
    return " ".join(sentences)


def verdict(result: Conclusions) -> list[str]:
    """Give the hits, the agreement, what needs a look, and the optional steps."""
    scores, ranking = result.scores, result.ranking
    if result.obstacle:
        lead, limits = [f"Cannot tell which hits are real. {result.obstacle}"], []
    else:
        lead = [about_hits(scores, result.settings.q, ranking)]
        if not result.n_hits:
            lead.append(after_no_hits(scores, ranking["best_q"].min()))
        limits = [about_controls(ranking, result.decoys), *about_omissions(scores, ranking)]
    sentences = [
        *lead,
        about_agreement(scores, result.headline, result.settings.confidence_level),
        scores.assay.caveat,
        *limits,
        *problems(result),
        scores.assay.advice,
    ]
    if result.calibration:
        sentences.append(about_activity(result.calibration, ranking))
    if result.planning:
        sentences.append(result.planning.summary()[0])
    return [sentence for sentence in sentences if sentence]


def problems(result: Conclusions) -> list[str]:
    """Say what looks amiss in the input or the results."""
    return [*result.scores.warnings, *(finding.text for finding in result.diagnostics.findings)]
