"""How many true hits the defaults find on simulated screens."""

import numpy as np
import timing
from stress_test import count_hits, score_simulated

from signrate import simulate_screen

SEEDS = (9001, 9002, 9003)  # No default was tuned on these.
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
}


def recover(options: dict, seed: int) -> tuple[int, int]:
    """Return the true hits at q = 0.05, and the wrong ones."""
    screen = simulate_screen(**MAIN | options, seed=seed)
    scores = score_simulated(screen, unit="well" if "well_effect" in options else "cell")
    hits, wrong = count_hits(scores)
    return hits - wrong, wrong


def main() -> None:
    for title, options in DESIGNS.items():
        true, wrong = np.array([recover(options, seed) for seed in SEEDS]).T
        measured = f"{true.mean():,.0f} true hits, {np.mean(wrong / (true + wrong)):.1%} wrong"
        timing.report(f"Simulated: {title}", measured)


if __name__ == "__main__":
    main()
