"""The figures' legends, which explain every mark that this screen's figures have."""

import numpy as np

from signrate.conclusions.screen import Conclusions
from signrate.plots import overview, views
from signrate.present.wording import name_replicates


def hits_legend(result: Conclusions) -> list[str]:
    """Describe each panel of `overview.draw_hits`."""
    assay, lead, q = result.scores.assay, views.leading_subject(result), result.settings.q
    noun = result.noun
    subject = f"{lead.name} on each {assay.readout}"
    if lead.axis == "gene":
        subject = f"each {noun} {'in' if noun == 'target' else 'on'} {lead.name}"
    effects = f"The effect ({assay.effect}) of {subject}"
    shown, dots = "calls whose sign recurred, none of which is a hit", "Grey dots: none is a hit."
    if result.n_hits:
        shown = f"hits (q ≤ {q:g})"
        dots = f"Red and blue dots: {shown}, up and down. Grey dots: not hits."

    ranking = f"Numbers of {shown}, for the {noun}s with the most. Red: up; blue: down."
    if views.is_narrow(result):
        ranking = f"{effects}, from the lowest to the highest. {dots}"
    heatmap = (
        f"The leading {noun}s' effects on the {assay.readout}s that they change most, ordered by "
        f"average-linkage clustering.{' Black dots: hits.' if result.n_hits else ''}"
    )
    if views.is_one_list(result):
        heatmap = f"The effects of the strongest {shown}, in each {assay.replicate}."
    volcano = f"{effects}, against its q-value. {dots} Dotted line: q = {q:g}."
    if result.obstacle:
        volcano = f"{effects}, from the lowest to the highest. {dots}"
    first, second = (name_replicates(result.scores, [own]) for own in result.scores.used[:2])
    return [
        ranking,
        f"{heatmap} Red: up; blue: down; grey: not measured.",
        *([volcano] if overview.has_volcano(result) else []),
        f"{effects}, in {first} and in {second}. {dots} Dotted line: equal effects.",
    ]


def curve_legend(result: Conclusions) -> str:
    """Describe `overview.draw_curve`."""
    scores, assay = result.scores, result.scores.assay
    source, checker = (name_replicates(scores, own) for own in (scores.training, scores.validating))
    sentences = [
        f"Blue line: the share of calls in {source} whose sign recurs in {checker}, against the "
        "number of calls, from the strongest down. Dotted line: chance."
    ]
    if result.headline["discoveries"]:
        sentences.append(f"Black dot: the calls with |{assay.score}| ≥ {assay.strong:g}.")
    if not np.isnan(result.interval[0]):
        level = result.settings.confidence_level
        sentences.append(f"Shading: pointwise {level:.0%} confidence interval, where known.")
    if "true_sign_error" in result.curve:
        sentences.append("Red line: the true share of wrong signs, on the right axis.")
    sentences.append("Right axis: twice the disagreement, which estimates a bound on wrong calls.")
    return " ".join(sentences)
