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
    layer: str | None = None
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

    @property
    def obs_columns(self) -> list[str]:
        """Every column of labels that the analysis reads."""
        sizes = (
            [] if self.kind == "scores" or self.normalize in (None, "total") else [self.normalize]
        )
        units = [name for name in self.unit if name != "cell"]
        named = (*self.perturbation, *self.strata, *self.keep, *self.blocks, *units, *sizes)
        return list(dict.fromkeys(map(str, named)))


@dataclass(frozen=True, kw_only=True)
class CurveSettings:
    """What decides the curve and the certificate, given the scores."""

    thresholds: Sequence[float] = ()
    confidence_level: float = 0.95
    interval: str | None = None
    q: float = 0.2
    delta: float = 0.05
    cap: int | str | None = "auto"


def own_settings(stage: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out the settings that are fields of the dataclass `stage`."""
    return {item.name: settings[item.name] for item in fields(stage) if item.name in settings}


def several(value: Any) -> list[Any]:
    """Turn None, one value or a collection of them into a list."""
    if value is None:
        return []
    return [value] if isinstance(value, str) or not hasattr(value, "__len__") else list(value)
