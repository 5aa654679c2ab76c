"""Does a perturbation screen reproduce, and which of its hits can be trusted?"""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names load on first use, which keeps `import signrate` and `signrate --help` instant.
_MODULE_OF = {
    "InputError": "errors",
    "adjust_pvalues": "ranc.adjust",
    "analyze": "analysis.analyze",
    "analyze_table": "analysis.negative_controls",
    "blocks_needed": "stats.certificate",
    "certify": "stats.certificate",
    "compare": "analysis.compare",
    "compare_curves": "stats.comparison",
    "coverage_study": "stats.semisynthetic",
    "order_replicates": "analysis.orderings",
    "ranc_pvalues": "ranc.pvalues",
    "ranc_test": "ranc.result",
    "rsr_curve_from_signs": "stats.curve",
    "sign_entropy": "stats.entropy",
    "simulate_table": "simulate.table",
    "simultaneous_band": "stats.band",
    "study_coverage": "analysis.coverage",
    "rank_test": "scoring.rank_test",
    "rsr_curve": "stats.curve",
    "rsr_interval": "stats.intervals",
    "simulate_screen": "simulate.screen",
}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'signrate' has no attribute {name!r}")
    return getattr(importlib.import_module(f"signrate.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
