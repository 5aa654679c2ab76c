"""An analysis's settings and their defaults, grouped by the first stage that needs them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

# The cut on abs(z) that summaries and diagnostics speak of: a two-sided p of 0.001.
STRONG = 3.29


@dataclass(frozen=True, kw_only=True)
class DesignSettings:
    """What decides the scores. `docs/config.md` describes each field."""

    perturbation: Sequence[str]
    replicate: str = "replicate"
    kind: str = "counts"
    control: Sequence[Any] = ()
    train: Sequence[Any] = ()
    validate: Sequence[Any] = ()
    keep: Mapping[str, Any] = field(default_factory=dict)
    genes: Mapping[str, Any] = field(default_factory=dict)
    strata: Sequence[str] = ()
    normalize: str | None = "total"
    tie_correct: bool = False
    unit: Sequence[str] = ()
    blocks: Sequence[str] = ()
    validation: str = "matched"
    pools: int | None = None
    draws: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("perturbation", "control", "train", "validate", "strata", "unit", "blocks"):
            object.__setattr__(self, name, several(getattr(self, name)))


@dataclass(frozen=True, kw_only=True)
class CurveSettings:
    """What decides the curve and the certificate, given the scores."""

    thresholds: Sequence[float] = ()
    confidence_level: float = 0.95
    interval: str | None = None
    q: float = 0.2
    delta: float = 0.05
    cap: int | str | None = "auto"
    hit_threshold: float = STRONG
    entropy: bool = False


def own_settings(stage: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out the settings that are fields of the dataclass `stage`."""
    return {item.name: settings[item.name] for item in fields(stage) if item.name in settings}


def reading_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out what decides how files are read, with every column of labels that is needed."""
    named = [
        settings.get(key) for key in ("obs_columns", "perturbation", "strata", "keep", "blocks")
    ]
    units = [*several(settings.get("unit")), *several(settings.get("calibrate", {}).get("unit"))]
    columns = [name for names in named for name in several(names)]
    columns += [name for name in units if name != "cell"]
    columns += [name for name in several(settings.get("normalize")) if name != "total"]
    keys = ("path", "labels", "gene_labels", "columns", "genome", "sheet", "layer")
    return {
        "kind": settings.get("kind", "counts"),
        "obs_columns": list(dict.fromkeys(columns)),
        "replicate": settings.get("replicate", "replicate"),
        **{key: settings[key] for key in keys if key in settings},
    }


def several(value: Any) -> list[Any]:
    """Turn None, one value or a collection of them into a list."""
    if value is None:
        return []
    return [value] if isinstance(value, str) or not hasattr(value, "__len__") else list(value)
