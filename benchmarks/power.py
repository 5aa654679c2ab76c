"""How many true hits the certificate recovers on simulated screens, beside uncapped Hoeffding."""

import numpy as np
import timing

from signrate import certify, simulate_screen
from signrate.analysis.guarantee import score_simulated, true_signs

SEEDS = (9001, 9002, 9003)  # No default was tuned on these.
TARGET = 0.3
MAIN = {
    "perturbations": 300,
    "cells": 100,
    "control_cells": 10_000,
    "genes": 1000,
    "plates": 1,
    "active": 0.7,
    "affected_spread": 1.5,
}
DESIGNS = {
    "300 perturbations, 100 cells each, 10,000 controls": {},
    "Half the effect size": {"effect": 0.35},
    "1,500 controls": {"control_cells": 1500},
    "5% of perturbations fail in each replicate": {"failure_rate": 0.05},
    "20% of perturbations active": {"active": 0.2},
    "80 perturbations": {"perturbations": 80, "control_cells": 4000},
    "1,000 perturbations, 30 cells each": {"perturbations": 1000, "cells": 30},
    "4,000 genes, 50 cells each": {"genes": 4000, "affected_genes": 60, "cells": 50},
    "4 plates, each with 75 control wells": {"plates": 4, "well_effect": 0.1},
    # In that screen, well effects give the one very abundant gene the largest false scores.
    "The same, without the gene that holds half the counts": {
        "plates": 4,
        "well_effect": 0.1,
        "panel": [f"G{number}" for number in range(1, 1000)],
    },
}
METHODS = {"defaults": {}, "uncapped Hoeffding": {"cap": None, "method": "hoeffding"}}


def recover(options: dict, seed: int) -> list[tuple[float, float]]:
    """For each method, return the share of true hits with |z| > 3 certified, and its error."""
    options = MAIN | options
    genes = {"panel": options.pop("panel")} if "panel" in options else {}
    screen = simulate_screen(**options, seed=seed)
    unit = "well" if "well_effect" in options else "cell"
    scores = score_simulated(screen, unit=unit, genes=genes, threads=None)
    right = np.sign(scores.train) == true_signs(screen, scores)
    hits = right & (np.abs(scores.train) > 3)
    sets = [
        certify(scores.train, scores.votes, scores.plan.blocks, **settings).certified
        for settings in METHODS.values()
    ]
    return [(found[hits].mean(), (found & ~right).sum() / max(found.sum(), 1)) for found in sets]


def main() -> None:
    for title, options in DESIGNS.items():
        shares, errors = np.array([recover(options, seed) for seed in SEEDS]).T
        measured = "; ".join(
            f"{name} {share.mean():.0%} ({share.min():.0%} to {share.max():.0%}), "
            f"at most {error.max():.1%} wrong"
            for name, share, error in zip(METHODS, shares, errors, strict=True)
        )
        goal = () if options else (f"{TARGET:.0%} with the defaults", shares[0].min() >= TARGET)
        timing.report(f"True hits certified, simulated: {title}", measured, *goal)


if __name__ == "__main__":
    main()
