"""Simulated screens that are built to break the q-values or the band."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scenario:
    """Options of `simulate_screen`, and the `settings` that the screen is analysed with.

    If artefacts `repeat`, they do reproduce, so agreement on them is not expected to be a half.
    A scenario with a `source` relabels that real screen's controls instead of simulating.
    """

    title: str
    screen: Mapping[str, Any]
    settings: Mapping[str, Any] = field(default_factory=lambda: {"unit": "cell"})
    repeat: bool = False
    source: str | None = None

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
# Real effects are strong, so that their signs nearly always recur. The estimate of wrong signs
# then has no slack to hide behind.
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

_WELLS = {"unit": "well"}
_GUIDES = {"unit": "cell", "guide": "well"}
_FACTORS = {
    "hidden_factors": 0.15,
    "well_effect": 0.05,
    "cells": 30,
    "control_cells": 1200,
    "control_wells": 40,
}
_NOISY = _FACTORS | {"hidden_factors": 0.05, "well_effect": 0.1, "noisy_wells": 0.1}
_POSITIONS = {"position_effect": 0.3, "cells": 30, "control_cells": 1200, "control_wells": 40}
_OFF_TARGETS = {"off_targets": 1, "cells": 40, "control_cells": 1600, "control_wells": 40}
_FEW = {"perturbations": 6, "cells": 100, "genes": 300, "control_wells": 6, "control_cells": 600}
_SPARSE = {"depth": 12, "cells": 6}
_SHALLOW_CONTROLS = {"depth": 150, "control_depth": 0.4}
_TWO_WELLS = {"control_wells": 2, "well_effect": 0.5}
_ONE_PLATE = {**_TWO_WELLS, "perturbations": 384, "genes": 5, "cells": 8}
_MANY_PLATES = {**_TWO_WELLS, "perturbations": 200, "plates": 50}
_SKEWED = {"control_wells": 450, "control_cells": 3600, "well_spikes": 0.15, "depth": 200}
_MANY_BLOCKS = {"perturbations": 800, "genes": 30, "cells": 10, "control_cells": 8000, "depth": 600}

SCENARIOS = {
    "null": Scenario("Nothing else amiss", _NULL),
    "null_sparse": Scenario("Sparse genes, unequal groups", _NULL | _SPARSE),
    "null_depth": Scenario("Unequal depth", _NULL | _SHALLOW_CONTROLS),
    "null_shared": Scenario("Two control wells in all", _NULL | _ONE_PLATE, _WELLS),
    "null_plates": Scenario("Two control wells on each of 50 plates", _NULL | _MANY_PLATES, _WELLS),
    "null_skewed": Scenario("Skewed well effects", _NULL | _SKEWED, _WELLS),
    "null_factors": Scenario("Hidden factors", _NULL | _FACTORS, _WELLS),
    "null_noisy": Scenario("Wells that are always noisy", _NULL | _NOISY, _WELLS),
    "null_positions": Scenario("Position effects", _NULL | _POSITIONS, _WELLS, repeat=True),
    "null_guides": Scenario("Guide effects", _NULL | _OFF_TARGETS, _GUIDES, repeat=True),
    "null_few": Scenario("Six wells, with hidden factors", _NULL | _FACTORS | _FEW, _WELLS),
    "null_declared": Scenario("Wells declared as cells", _NULL | _FACTORS),
    "null_declared_shared": Scenario("Two control wells, declared as cells", _NULL | _ONE_PLATE),
    "null_declared_skewed": Scenario("Skewed wells, declared as cells", _NULL | _SKEWED),
    "null_declared_few": Scenario(
        "Six wells, declared as cells", _NULL | _FEW | {"well_effect": 0.15}
    ),
    "null_papalexi": Scenario(
        "Papalexi's controls, relabelled at half depth", {"active": 0}, source="papalexi2021"
    ),
    "sparse": Scenario(
        "Sparse genes, unequal groups",
        _EFFECTS | {"genes": 100, "depth": 50, "effect": 2},
    ),
    "depth": Scenario("Unequal depth", _EFFECTS | _SHALLOW_CONTROLS | {"effect": 1.5}),
    "plates": Scenario(
        "Two control wells on each of 50 plates",
        _EFFECTS | _MANY_PLATES | {"well_effect": 0.1, "flukes": 0.04},
        _WELLS,
    ),
    "skewed": Scenario(
        "Skewed well effects",
        _EFFECTS | {"control_wells": 300, "well_spikes": 0.005, "flukes": 0.04},
        _WELLS,
    ),
    "factors": Scenario("Hidden factors", _EFFECTS | _FACTORS, _WELLS),
    "noisy": Scenario("Wells that are always noisy", _EFFECTS | _NOISY, _WELLS),
    "positions": Scenario("Position effects", _EFFECTS | _POSITIONS, _WELLS, repeat=True),
    "guides": Scenario("Guide effects", _EFFECTS | _OFF_TARGETS, _GUIDES, repeat=True),
    "declared": Scenario("Wells declared as cells", _EFFECTS | _FACTORS),
    "heavy_tails": Scenario(
        "A few perturbations hold most effects",
        _EFFECTS | {"genes": 100, "affected_genes": 4, "affected_spread": 2},
    ),
    "failures": Scenario(
        "All-or-nothing batch failures", _EFFECTS | {"flukes": 0.04, "failure_rate": 0.04}
    ),
    "many_blocks": Scenario(
        "800 perturbations with few effects each",
        _EFFECTS | _MANY_BLOCKS | {"affected_genes": 3, "effect": 2, "flukes": 0},
    ),
    "borderline": Scenario(
        "A fifth of the hits are flukes", _EFFECTS | {"flukes": 0.21, "depth": 3000}
    ),
}
