"""Run every check on an analysis's scores."""

from signrate.diagnostics import depth, patterns, plates, replicates, swaps, tables
from signrate.diagnostics.evidence import Evidence, Outcome
from signrate.diagnostics.result import Check, Diagnostics, Finding
from signrate.store.scores import Scores

_TITLES = {
    "reversed_contrast": "A reversed contrast",
    "bad_replicate": "A bad replicate",
    "failed_stratum": "A failed plate or batch",
    "swapped_labels": "Swapped labels",
    "missing_validation": "Calls that could not be checked",
    "falling_agreement": "Agreement that falls at the strictest thresholds",
    "training_dependence": "Dependence on which replicate makes the calls",
    "depth_imbalance": "Unequal depth of treated and control samples",
    "one_sided_shift": "One-sided global shifts",
    "shared_controls": "Dependence through shared controls",
}
_AFTER_REVERSAL = Outcome("This makes sense only once the reversed contrast is mended.", ran=False)
_NO_REPLICATES = Outcome("This takes replicates or wells, not sets of guides or cells.", ran=False)


def diagnose(scores: Scores) -> Diagnostics:
    """Tabulate where the strong calls reproduce, and name what failed.

    The checks are advice. They look at the results, so the q-values of a run that leaves out their
    culprits no longer hold exactly.
    """
    evidence = Evidence(scores)
    depths, choices = depth.compare(scores), tables.training_range(evidence)
    used_choices = choices[choices.index.isin(scores.used)]
    outcomes = {
        "reversed_contrast": replicates.reversed_contrast(evidence),
        "bad_replicate": replicates.bad_replicate(evidence),
        "failed_stratum": plates.failed_stratum(evidence),
        "swapped_labels": swaps.swapped_labels(evidence),
        "missing_validation": patterns.missing_validation(evidence),
        "falling_agreement": patterns.falling_agreement(evidence),
        "training_dependence": replicates.training_dependence(used_choices, scores.assay.replicate),
        "depth_imbalance": depth.depth_imbalance(evidence, depths),
        "one_sided_shift": patterns.one_sided_shift(evidence),
    }
    if scores.settings.validation == "paper":  # Otherwise, the interval allows for them.
        outcomes["shared_controls"] = patterns.shared_controls(evidence)
    if scores.settings.kind == "guides" or scores.assay.split_by in ("guide", "cell"):
        # Such a set cannot fail as a whole. Lone guides stand out in one set, and that is all.
        whole = ("reversed_contrast", "bad_replicate", "swapped_labels", "falling_agreement")
        outcomes |= dict.fromkeys(whole, _NO_REPLICATES)
    if outcomes["reversed_contrast"].faults:
        misled = ("bad_replicate", "failed_stratum", "falling_agreement", "training_dependence")
        outcomes |= dict.fromkeys(misled, _AFTER_REVERSAL)
    return Diagnostics(
        perturbations=tables.by_perturbation(
            evidence,
            depths.perturbations.ratio,
            {kind: outcome.perturbations for kind, outcome in outcomes.items()},
        ),
        strata=tables.by_stratum(
            evidence,
            depths.strata.ratio,
            {kind: outcome.strata for kind, outcome in outcomes.items()},
        ),
        genes=tables.by_gene(evidence),
        replicates=tables.by_pair(evidence),
        training_range=choices,
        findings=[
            Finding(kind, tuple(culprits), text)
            for kind, outcome in outcomes.items()
            for culprits, text in outcome.faults
        ],
        checks=[_summarize(kind, outcome) for kind, outcome in outcomes.items()],
    )


def _summarize(kind: str, outcome: Outcome) -> Check:
    if not outcome.ran:
        return Check(kind, _TITLES[kind], "not run", outcome.detail)
    return Check(kind, _TITLES[kind], "flagged" if outcome.faults else "passed", outcome.detail)
