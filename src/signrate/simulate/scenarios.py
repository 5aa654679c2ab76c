"""Simulated screens that are built to break the band or the certificate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scenario:
    """Options of `simulate_screen`, and the `unit` that describes the screen truthfully.

    In a global null, `shortcut` holds the settings of a tempting analysis that should go wrong.
    """

    title: str
    screen: Mapping[str, Any]
    unit: str = "cell"
    shortcut: Mapping[str, Any] = field(default_factory=lambda: {"validation": "paper"})

    @property
    def null(self) -> bool:
        """Whether no perturbation does anything."""
        return self.screen["active"] == 0


_NULL = {
    "perturbations": 150,
    "genes": 60,
    "cells": 12,
    "control_cells": 1800,
    "plates": 1,
    "depth": 600,
    "active": 0,
}
# Real effects are strong, so that their signs nearly always recur. Theorem 1 is then almost an
# equality, and the certificate has no slack to hide behind.
_EFFECTS = {
    **_NULL,
    "cells": 20,
    "control_cells": 3000,
    "depth": 2000,
    "active": 1,
    "affected_genes": 8,
    "affected_spread": 0.5,
    "effect": 1.2,
    "flukes": 0.08,
}

_SPARSE = {"depth": 12, "cells": 6}
_SHALLOW_CONTROLS = {"depth": 150, "control_depth": 0.4}
_TWO_WELLS = {"control_wells": 2, "well_effect": 0.5}
_ONE_PLATE = {**_TWO_WELLS, "perturbations": 384, "genes": 2, "cells": 8}
_MANY_PLATES = {**_TWO_WELLS, "perturbations": 200, "plates": 50}
_SKEWED = {"control_wells": 450, "control_cells": 3600, "well_spikes": 0.15, "depth": 200}
_MANY_BLOCKS = {"perturbations": 800, "genes": 30, "cells": 10, "control_cells": 8000, "depth": 600}

SCENARIOS = {
    "null": Scenario("Nothing else amiss", _NULL),
    "null_sparse": Scenario("Sparse genes, unequal groups", _NULL | _SPARSE),
    "null_depth": Scenario("Unequal depth", _NULL | _SHALLOW_CONTROLS),
    "null_shared": Scenario("Two control wells in all", _NULL | _ONE_PLATE, "well"),
    "null_split": Scenario(
        "Two control wells, cut into 150 pools",
        _NULL | _ONE_PLATE,
        "well",
        {"unit": "cell", "pools": 150},
    ),
    "null_plates": Scenario("Two control wells on each of 50 plates", _NULL | _MANY_PLATES, "well"),
    "null_skewed": Scenario("Skewed well effects", _NULL | _SKEWED, "well"),
    "sparse": Scenario(
        "Sparse genes, unequal groups",
        _EFFECTS | {"genes": 100, "depth": 50, "effect": 2},
    ),
    "depth": Scenario("Unequal depth", _EFFECTS | _SHALLOW_CONTROLS | {"effect": 1.5}),
    "plates": Scenario(
        "Two control wells on each of 50 plates",
        _EFFECTS | _MANY_PLATES | {"well_effect": 0.1, "flukes": 0.04},
        "well",
    ),
    "skewed": Scenario(
        "Skewed well effects",
        _EFFECTS | {"control_wells": 300, "well_spikes": 0.005, "flukes": 0.04},
        "well",
    ),
    "heavy_tails": Scenario(
        "Heavy-tailed block sizes",
        _EFFECTS | {"genes": 100, "affected_genes": 4, "affected_spread": 2},
    ),
    "failures": Scenario(
        "All-or-nothing batch failures", _EFFECTS | {"flukes": 0.04, "failure_rate": 0.04}
    ),
    "many_blocks": Scenario(
        "So many blocks that little margin is left",
        _EFFECTS | _MANY_BLOCKS | {"affected_genes": 3, "effect": 2, "flukes": 0},
    ),
    "borderline": Scenario(
        "A fifth of the hits are flukes", _EFFECTS | {"flukes": 0.21, "depth": 3000}
    ),
}
