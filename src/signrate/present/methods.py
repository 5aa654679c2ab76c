"""The methods paragraph and the assumptions, built from the settings and what the scorer did."""

from pathlib import Path

import numpy as np

from signrate import __version__
from signrate.conclusions.screen import Conclusions
from signrate.errors import counted
from signrate.present.wording import FILTERED, MERGED, PROCEDURES, name_replicates, series
from signrate.store.scores import Scores
from signrate.studies.curve import default_interval

_MOST_LABELS = 8
_OF_UNITS = (
    "each {unit}'s score was scaled by the noise and ranked among negative controls (Gao and Zhao "
    "2023), namely the scores that the other {unit}s contradicted. The ranks were added with the "
    "best one capped, so that no single {unit} could make a hit, and the sum was capped by a "
    "moderated t-statistic (Smyth 2004)"
)
_OF_GUIDES = (
    "each guide was ranked among {controls}the guides of targets that showed no effect (Gao and "
    "Zhao 2023), and the log ranks were added with the best capped at the second best, so that no "
    "single guide could make a hit"
)
_ASSUMED = {
    "cells": "Cells of the same depth differ from their controls only by the treatment.",
    "paper": "Unequal numbers of cells and depths do not bias the signs.",
    "high_moi": "Given its depth and number of guides, a cell's guides are a random draw.",
    "bulk": "Treated samples differ from their controls only by the treatment.",
    "profiles": "Treated wells differ from their controls only by the treatment.",
    "guides": "The guides of one target share no off-target or copy-number effect.",
    "scores": "Each replicate was scored on its own, with its own controls, and where there is no "
    "effect a score is as likely up as down.",
}


def methods(result: Conclusions) -> str:
    """Write a paragraph for a paper."""
    scores = result.scores
    sentences = [
        "The data are simulated." if scores.simulated else "",
        *_design(result),
        *_exclusions(result),
        *_SCORING.get(scores.assay.method, _as_stored)(scores),
        *_contrast(scores),
        *_hits(result),
        _agreement(result),
    ]
    return " ".join(filter(None, sentences))


def _design(result: Conclusions) -> list[str]:
    scores, settings, assay = result.scores, result.settings, result.scores.assay
    columns = [name for name in scores.perturbations if name != result.noun]
    named = f" (by {series(columns)})" if columns else ""
    replicates = series([scores.replicates[number] for number in scores.used], _MOST_LABELS)
    within = f" in {counted(len(scores.used), 'replicate')} ({replicates})"
    sentences = [
        f"We analysed {counted(len(scores.names), result.noun)}{named} and "
        f"{counted(len(scores.genes), assay.readout)}{'' if assay.split_by else within} with "
        f"signrate {__version__}."
    ]
    controls = assay.facts.get("controls", {"labels": settings.control})
    if controls["labels"]:
        count = counted(controls["rows"], assay.row) if "rows" in controls else f"{assay.row}s"
        if settings.moi == "high":
            count = "guides"
        sentences.append(
            f"The controls were the {count} labelled {series(controls['labels'], _MOST_LABELS)}."
        )
    if settings.strata:
        sentences.append(f"Comparisons were made within the same {series(settings.strata, 99)}.")
    if assay.facts.get("merged"):
        sentences.append(f"Rows of the same {series(settings.unit)} were merged into one sample.")
    elif assay.row == "cell" and settings.unit:
        unit = "cell" if settings.unit == ["cell"] else series(settings.unit)
        sentences.append(f"Each {unit} was taken to be handled independently.")
    return sentences


def _exclusions(result: Conclusions) -> list[str]:
    scores, settings = result.scores, result.settings
    assay, genes = scores.assay, settings.genes
    kept = [f"{name} {series(labels, _MOST_LABELS)}" for name, labels in settings.keep.items()]
    sentences = [f"Only {assay.row}s with {'; '.join(kept)} were kept."] if kept else []
    dropped = scores.skipped.groupby("reason", sort=False)["dropped"].sum()
    steps = [
        f"{counted(count, assay.row)} ({reason})"
        for reason, count in dropped.items()
        if count and not str(reason).startswith((MERGED, FILTERED))
    ]
    unused = [name for number, name in enumerate(scores.replicates) if number not in scores.used]
    steps += [f"the {assay.replicate} {name}" for name in unused]
    if steps:
        sentences.append(f"We excluded {series(steps, 99)}.")
    if len(result.lost):
        lost = counted(len(result.lost), f"further {result.noun}")
        sentences.append(f"The filters left no data for {lost}.")
    rules = ["in a panel fixed beforehand"] if genes.panel else []
    if genes.min_cells:
        rules.append(f"detected in at least {counted(genes.min_cells, assay.row)}")
    if genes.min_fraction:
        rules.append(f"detected in at least {100 * genes.min_fraction:g}% of {assay.row}s")
    if least := assay.facts.get("least_mean"):
        rules.append(f"with a mean count of at least {least:g}, or 10 counts in two samples")
    read = assay.facts.get("input", {}).get("genes", 0)
    if rules:
        sentences.append(f"We kept the {assay.readout}s {series(rules)}.")
    elif assay.method == "profiles" and read > len(scores.genes):
        sentences.append(f"We left out {read - len(scores.genes):,} constant or empty features.")
    return sentences


def _values_of_cells(scores: Scores) -> str:
    named = {None: "unnormalised values", "total": "counts divided by each cell's total"}
    return named.get(scores.settings.normalize, f"counts divided by {scores.settings.normalize}")


def _cells(scores: Scores) -> list[str]:
    sentences = [
        f"In each {scores.assay.replicate}, {_values_of_cells(scores)} were compared with those of "
        "control cells of matched depth by a permutation score test, corrected for skew."
    ]
    if names := scores.assay.facts.get("totals_corrected"):
        sentences.append(
            f"For {counted(len(names), 'perturbation')} that shifted the totals, effects were "
            "measured against the typical gene."
        )
    return sentences


def _paper(scores: Scores) -> list[str]:
    ties = "with" if scores.settings.tie_correct else "without"
    return [
        f"In each {scores.assay.replicate}, {_values_of_cells(scores)} were compared with the "
        f"controls by Mann-Whitney z-scores, {ties} tie correction."
    ]


def _high_moi(scores: Scores) -> list[str]:
    facts, sentences = scores.assay.facts, []
    if least := facts.get("least_umis"):
        sentences.append(
            f"A cell was taken to hold a guide if it had at least {least:g} UMIs of it."
        )
    sentences.append(
        "The mean log(1 + scaled count) of the cells with a target's guides was compared with that "
        "of all cells with a guide, within bins of like depth and number of guides, with a "
        "correction for skew."
    )
    if not scores.assay.split_by:
        sentences.append(
            "A target with several guides had to keep a one-sided p of 0.05 without any one."
        )
    if scores.settings.pairs:
        sentences.append(f"Only {counted(facts['pairs_tested'], 'listed pair')} were tested.")
    return sentences


def _bulk(scores: Scores) -> list[str]:
    named = {None: "not scaled", "total": "scaled by their median ratio to the average sample"}
    scaled = named.get(scores.settings.normalize, f"scaled by {scores.settings.normalize}")
    return [
        f"Samples were {scaled}. Their log2 counts were compared with a winsorised mean of the "
        "controls', with variances that follow the negative binomial law."
    ]


def _profiles(scores: Scores) -> list[str]:
    corrected = scores.assay.facts.get("loading_corrected")
    loading = "Log intensities were corrected for each sample's loading. " if corrected else ""
    return [
        f"{loading}Each well was centred on a winsorised mean of the controls beside it, and each "
        "feature was scaled by its noise."
    ]


def _guides(scores: Scores) -> list[str]:
    facts = scores.assay.facts
    comparisons = [
        f"{name}: {series(own['samples'], _MOST_LABELS)} against "
        f"{series(own['reference'], _MOST_LABELS)}"
        for name, own in facts.get("conditions", {}).items()
    ]
    centre = (
        "peak nearest the control guides" if facts["centred_on"] == "controls" else "highest peak"
    )
    paired = f", within each {facts['paired_by']}," if facts.get("paired_by") else ""
    sentences = [
        f"The comparisons were {'; '.join(comparisons[:_MOST_LABELS])}"
        f"{'; and so on' if len(comparisons) > _MOST_LABELS else ''}."
        if comparisons
        else "",
        f"Each guide's log2 fold change from the reference{paired} was averaged over cultures, "
        f"centred on the distribution's {centre}, and scaled by the spread of guides of like "
        "abundance.",
    ]
    if least := facts.get("least_reads"):
        sentences.append(
            f"A guide needed {least:g} reads in an average reference and sample together."
        )
    if missing := facts.get("missing_counts"):
        sentences.append(f"We left out {counted(missing, 'missing count')}.")
    return sentences


def _ready_made(scores: Scores) -> list[str]:
    centres = {
        "controls": "the median of its controls",
        "plates": "its median, where clearly off zero",
    }
    centre = centres.get(scores.assay.facts.get("centred", ""))
    centred = f", with each plate centred on {centre}" if centre else ""
    return [f"The input's signed scores ({scores.assay.score}) were used{centred}."]


def _as_stored(scores: Scores) -> list[str]:
    return [
        "The scores are an earlier release's.",
        *scores.assay.facts.get("methods", []),
    ]


_SCORING = {
    "cells": _cells,
    "paper": _paper,
    "high_moi": _high_moi,
    "bulk": _bulk,
    "profiles": _profiles,
    "guides": _guides,
    "scores": _ready_made,
}


def _contrast(scores: Scores) -> list[str]:
    settings, sentences = scores.settings, []
    if settings.covariates:
        sentences.append(f"Effects were adjusted for {series(settings.covariates, 99)}.")
    for column, (first, second) in settings.interaction.items():
        sentences.append(
            f"We tested the interaction with {column}: each effect in {first} less that in "
            f"{second}."
        )
    if settings.trend:
        sentences.append(f"We tested the trend of each response with {settings.trend}.")
    return sentences


def _hits(result: Conclusions) -> list[str]:
    settings, assay = result.settings, result.scores.assay
    if result.obstacle:
        return ["No hits were called."]
    rule = f"a q-value (the expected share of wrong signs) of at most {settings.q:g}"
    if assay.method == "stored":
        return [f"Hits are the pairs with {rule}."]
    count, of_guides = len(result.decoys), settings.kind == "guides"
    test = _OF_UNITS.format(
        unit="well" if assay.row == assay.split_by == "well" else assay.replicate
    )
    if of_guides:
        test = _OF_GUIDES.format(controls="the control guides and " if settings.control else "")
    sentences = [f"For each {result.noun} and {assay.readout}, {test}."]
    if assay.facts.get("guides_tested"):
        sentences.append("A hit also needed the support of several guides.")
    if assay.facts.get("cultures_tested"):
        sentences.append("A hit also had to pass a moderated t-test between cultures.")
    if not of_guides and assay.test != "model":
        sentences.append("Shifts of all genes that a hidden factor could explain were discounted.")
    if count:
        are_matched = not of_guides and result.scores.decoys.rows > 0
        use = "; what repeated among them raised the bar" if are_matched else ""
        sentences.append(f"Controls were tested too, as {counted(count, 'decoy')}{use}.")
    scope = "over all pairs"
    if of_guides and len(result.scores.genes) > 1:
        scope = "within each condition, at a level cut by the share of conditions with hits"
    sentences.append(
        f"P-values were adjusted by the Benjamini-Hochberg procedure {scope}. Hits are the pairs "
        f"with {rule}."
    )
    if result.gene_sets is not None:
        sentences.append(
            f"We tested {counted(result.gene_sets['gene_set'].nunique(), 'gene set')} from "
            f"{Path(str(settings.gene_sets)).name} in the same way, as a list of their own."
        )
    if result.calibration and not result.calibration.obstacle:
        sentences.append(
            "Each perturbation was also tested as a whole for activity, at level "
            f"{result.calibration.level:g} by {PROCEDURES[result.calibration.method]}."
        )
    return sentences


def _agreement(result: Conclusions) -> str:
    scores, settings, assay = result.scores, result.settings, result.scores.assay
    names = [name_replicates(scores, side) for side in (scores.training, scores.validating)]
    split = ""
    if assay.split_by:
        split = f"each {result.noun}'s {assay.split_by}s were split into sets, and "
    interval = ""
    if not np.isnan(result.interval[0]):
        source = "Korn and Graubard's method, allowing for dependence between calls"
        if settings.validation == "paper":
            bound = (settings.interval or default_interval(scores)).replace("hoef", "Hoef")
            source = f"the {bound} bound over {counted(scores.n_blocks, 'independent group')}"
        interval = f", with a {settings.confidence_level:.0%} confidence interval from {source}"
    return (
        f"To measure reproducibility, {split}we took the share of calls with |{assay.score}| ≥ "
        f"{assay.strong:g} in {names[0]} whose sign recurred in {names[1]} (Loper et al. 2022), "
        f"counting ties as half and missing values as failures{interval}."
    )


def assumptions(result: Conclusions) -> list[str]:
    """List what the q-values and the agreement's interval take for granted."""
    assay = result.scores.assay
    own = (
        [_ASSUMED[assay.method]] if assay.method in _ASSUMED else assay.facts.get("assumptions", [])
    )
    unit = "guide" if assay.row == "guide" else assay.replicate
    sentences = [f"The {unit}s have independent noise.", *own]
    if len(result.decoys):
        sentences.append(
            "Artefacts that repeat, such as plate positions or guide effects, show among the "
            "controls too. One that the controls do not share passes for real."
        )
    elif unit != "guide":
        sentences.append(
            "Nothing but the treatment repeats. No control wells or guides could check that, so a "
            "plate position or an off-target effect could pass for real."
        )
    if not result.obstacle:
        sentences.append(
            "A q-value is an expectation over the whole list. The hits of one "
            f"{result.noun}, or of one experiment, can be better or worse."
        )
    if not np.isnan(result.interval[0]):
        sentences.append(
            "The agreement's confidence interval holds at one threshold, not at the best one "
            "picked from the curve. It does not allow for a whole replicate failing."
        )
    return sentences
