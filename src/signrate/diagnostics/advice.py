"""What to do about a finding. A config line is given only where it would work."""

import json
from collections.abc import Sequence

from signrate.errors import listing
from signrate.store.scores import Scores


def about_replicates(scores: Scores, culprits: Sequence[int]) -> str:
    """Say how to leave out these replicates, unless the rest are too few to confirm hits."""
    if not set(culprits) & set(scores.used):
        return "It is not used for the hits."
    names = [scores.replicates[number] for number in culprits]
    if scores.assay.split_by:
        known = scores.assay.facts.get("sets", {})
        samples = [sample for name in names for sample in known.get(name, ())]
        return f"Check its samples{f', {listing(samples)}' if samples else ''}."
    if len(set(scores.used) - set(culprits)) < 2:
        return "Check its samples and labels, and repeat it: one replicate alone confirms nothing."
    sides = {"train": scores.training, "validate": scores.validating}
    declared = {"train": scores.settings.train, "validate": scores.settings.validate_}
    line = _drop_line(scores, scores.strata.columns[0], names)
    for setting, numbers in sides.items():
        if declared[setting] and set(culprits) & set(numbers):
            line += f", and take it out of `{setting}`"
    return f"Check its samples and labels. To leave it out, set {line}."


def about_strata(scores: Scores, culprits: Sequence[int]) -> str:
    """Say how to leave out a plate, if it is known which, and one label picks out just that."""
    check = "Check its treatment, controls and plate map"
    for column in scores.strata.columns[1:] if len(culprits) == 1 else ():
        label = scores.strata[column].iloc[culprits[0]]
        if (scores.strata[column] == label).sum() == 1:
            return f"{check}. To leave it out, set {_drop_line(scores, column, [label])}."
    return f"{check}; then repeat it, or remove its rows."


def about_depth(scores: Scores) -> str:
    """Say whether unequal depth has been allowed for."""
    if scores.settings.normalize is None:
        return "Set `normalize`, unless total RNA is what you are asking about."
    if scores.settings.validation == "paper":
        return "Remove `validation: paper`, so that depth is evened out."
    return "The scores allow for depth, but check whether the treatment killed cells."


def about_shift(scores: Scores) -> str:
    """Point to the likeliest cause of a shift in all genes."""
    if scores.settings.kind in ("counts", "bulk"):
        if scores.settings.normalize is None:
            return "set `normalize` to ask about relative expression"
        return "check the depth and health of these cells"
    return "check how the values were normalised"


def _drop_line(scores: Scores, column: str, labels: Sequence[str]) -> str:
    """Write `drop` with these labels added. JSON is YAML too, and keeps any label as text."""
    dropped = scores.settings.drop
    dropped = dropped | {column: [*dropped.get(column, ()), *labels]}
    return f"`drop: {json.dumps(dropped, ensure_ascii=False)}`"
