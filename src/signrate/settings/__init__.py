"""The settings of an analysis.

These models are the only place for defaults and allowed values. The workflow's schema is
generated from them.
"""

from signrate.settings.groups import (
    STRONG,
    CalibrationSettings,
    ConclusionSettings,
    CoverageSettings,
    GeneSettings,
    WorkflowSettings,
)
from signrate.settings.kinds import KINDS, DesignSettings, InputSettings, Settings
from signrate.settings.model import (
    Columns,
    Correction,
    Label,
    Labels,
    Model,
    Seed,
    Share,
    Whole,
    config_line,
    plain,
    several,
)

__all__ = [
    "KINDS",
    "STRONG",
    "CalibrationSettings",
    "Columns",
    "ConclusionSettings",
    "Correction",
    "CoverageSettings",
    "DesignSettings",
    "GeneSettings",
    "InputSettings",
    "Label",
    "Labels",
    "Model",
    "Seed",
    "Settings",
    "Share",
    "Whole",
    "WorkflowSettings",
    "config_line",
    "plain",
    "several",
]
