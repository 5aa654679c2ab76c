"""What a design made of its input, as plain values for the verdict and the methods."""

from typing import Any

from signrate.design.design import Design
from signrate.design.merging import MERGED
from signrate.labels import as_labels

_MOST_NAMED_ROWS = 200


def design_facts(design: Design) -> dict[str, Any]:
    """Account for every row, perturbation and replicate, and say what the run filled in."""
    layout, settings, screen = design.layout, design.settings, design.screen
    skipped, lost = layout.skipped, layout.lost()
    controls = screen.obs[settings.perturbation[0]].iloc[layout.rows.index[layout.is_control]]
    declared = settings.label_columns()
    matched_by = [name for name in design.decoys.columns if name not in declared]
    lost_replicates = layout.lost("lost_replicates")
    used = design.training + design.validating
    if unused := [name for number, name in enumerate(layout.replicates) if number not in used]:
        lost_replicates["in neither `train` nor `validate`"] = unused
    return {
        "input": {
            "rows": len(layout.rows) + int(skipped["dropped"].sum()),
            "perturbations": len(layout.perturbations) + sum(map(len, lost.values())),
            "genes": len(screen.var),
        },
        "lost": lost,
        "lost_replicates": lost_replicates,
        "controls": {
            "labels": list(as_labels(controls).remove_unused_categories().categories),
            "rows": len(controls),
        },
        "merged": int(skipped.loc[skipped["reason"] == MERGED, "dropped"].sum()),
        "sets": _sets(design),
        "completed": design.completed
        | ({"decoys": matched_by} if matched_by and design.decoy_names else {}),
    }


def _sets(design: Design) -> dict[str, list[str]]:
    """Name the rows that went to each set, if they are few enough for a finding to list."""
    layout = design.layout
    if not design.split_by or len(layout.rows) > _MOST_NAMED_ROWS:
        return {}
    ids = design.screen.obs.index[layout.rows.index].astype(str)
    sets = layout.rows["replicate"].to_numpy()
    return {name: list(ids[sets == number]) for number, name in enumerate(layout.replicates)}
