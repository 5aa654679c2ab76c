"""Does a perturbation screen reproduce, and which of its hits can be trusted?"""

import importlib
from typing import Any

__version__ = "0.3.0"

# Names load on first use, which keeps `import signrate` and `signrate --help` instant. Editors find
# them through __init__.pyi.
_NAMES_IN = {
    "studies.calibration": ("Calibration",),
    "studies.compare": ("Comparison", "compare"),
    "studies.coverage": ("Coverage", "study_coverage"),
    "analysis.negative_controls": ("TableAnalysis", "analyze_table", "analyze_table_file"),
    "studies.orderings": ("Orderings", "order_replicates"),
    "studies.planning": ("Planning",),
    "api": ("Analysis", "analyze", "load"),
    "diagnostics.result": ("Diagnostics",),
    "errors": ("InputError",),
    "ranc.adjust": ("adjust_pvalues",),
    "ranc.pvalues": ("ranc_pvalues",),
    "ranc.result": ("RancResult", "ranc_test"),
    "store.scores": ("Scores",),
    "scoring.rank_test": ("rank_test",),
    "settings": ("Settings",),
    "simulate.screen": ("simulate_screen",),
    "simulate.table": ("simulate_table",),
    "stats.band": ("simultaneous_band",),
    "stats.comparison": ("compare_curves",),
    "stats.curve": ("Curve", "rsr_curve", "rsr_curve_from_signs"),
    "stats.entropy": ("sign_entropy",),
    "stats.intervals": ("Interval", "rsr_interval"),
    "stats.semisynthetic": ("coverage_study",),
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'signrate' has no attribute {name!r}")
    return getattr(importlib.import_module(f"signrate.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
