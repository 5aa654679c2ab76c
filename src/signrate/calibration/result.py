"""What held-out control units say about a screen."""

from dataclasses import dataclass

import pandas as pd

_SUSPECT = 0.05


@dataclass(frozen=True)
class Resolution:
    """What the number of held-out units allows, whatever the data.

    Attributes
    ----------
    smallest_p
        The least p-value that any perturbation could get.
    least_calls
        How many perturbations must beat every control before any is called; None if all would
        not be enough.
    units_for_any, units_for_one
        The held-out units that a typical perturbation must meet for any call to be possible, and
        for it to be called alone.
    """

    smallest_p: float
    least_calls: int | None
    units_for_any: int
    units_for_one: int


@dataclass(frozen=True)
class Artefacts:
    """Whether the signs of held-out controls recur in validation.

    Attributes
    ----------
    units, blocks
        The held-out units on the curve, and the independent blocks that they make.
    low, threshold
        The highest point of a 95% lower limit on the RSR that holds at all thresholds at once,
        and where it is reached.
    attainable
        What `low` would be if every sign had agreed.
    strong, strong_rsp
        The discoveries at abs(z) >= 3.29, and the RSP of those with a validation value.
    """

    units: int
    blocks: int
    low: float
    threshold: float
    attainable: float
    strong: int
    strong_rsp: float

    @property
    def reproduce(self) -> bool:
        """Whether controls agree with themselves more often than chance allows."""
        return self.low > 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The outcome of `calibrate`.

    Attributes
    ----------
    activity
        A row per perturbation: its labels, `statistic`, `p`, `adjusted` and `active`; its
        `comparison`, with the `units` used, the `cells` of each and the `controls` that they
        met; and the `smallest_p` that those allow. Untested rows have no statistic or p-value.
    controls
        A row per control unit and `comparison`: its labels, `kind`, `cells` and `statistic`.
    curve
        The control-against-control curve, as from `Curve.to_frame`. It is empty, and `artefacts`
        is None, if no held-out unit is in both training and validation.
    held_out, reference
        How many control units of the training replicates had each role.
    falsification_p
        Small if the two kinds of control differ; None if they were not compared.
    """

    activity: pd.DataFrame
    controls: pd.DataFrame
    curve: pd.DataFrame
    method: str
    level: float
    held_out: int
    reference: int
    resolution: Resolution
    artefacts: Artefacts | None
    falsification_p: float | None
    notes: list[str]
    simulated: bool

    def __repr__(self) -> str:
        return (
            f"Calibration({self.activity['active'].sum():,} of {len(self.activity):,} "
            f"perturbations active, {self.held_out:,} control units held out)"
        )

    @property
    def rejection_possible(self) -> bool:
        """Whether there are enough control units to call anything at all."""
        return self.resolution.least_calls is not None

    def summary(self) -> list[str]:
        """Say in plain sentences what was found, and what the controls could not have shown."""
        return [
            self._verdict(),
            *self._limits(),
            self._artefacts(),
            *self._falsification(),
            *self.notes,
        ]

    def _verdict(self) -> str:
        tested = self.activity.dropna(subset="p")
        rule = f"{self.method} at level {self.level:g}"
        stamp = "SIMULATED DATA. " if self.simulated else ""
        if not self.rejection_possible:
            return (
                f"{stamp}There are too few control units to call any of {len(tested):,} "
                f"perturbations active ({rule}), however strong its effect."
            )
        return (
            f"{stamp}Active against held-out controls: {tested['active'].sum():,} of "
            f"{len(tested):,} perturbations ({rule})."
        )

    def _limits(self) -> list[str]:
        tested, limits = self.activity.dropna(subset="p"), self.resolution
        split = (
            f"Of {self.held_out + self.reference:,} control units, {self.held_out:,} were held "
            f"out and {self.reference:,} served as the reference."
            if self.reference
            else f"The scores need no reference, so all {self.held_out:,} control units calibrate."
        )
        units, met = (int(tested[name].quantile(0.5, "lower")) for name in ("units", "controls"))
        own = "one unit" if units == 1 else f"{units:,} units"
        ahead = (tested["p"] <= tested["smallest_p"]).sum()
        sentences = [
            f"{split} A typical perturbation has {own} and meets {met:,} held-out units in its "
            f"strata with enough cells. No p-value can be below {limits.smallest_p:.2g}; "
            f"{ahead:,} of {len(tested):,} perturbations beat all the controls that they meet."
        ]
        if limits.least_calls is None:
            sentences.append(
                f"Each perturbation would have to meet {limits.units_for_any:,} held-out units for "
                f"any call to be possible, and {limits.units_for_one:,} to be called alone."
            )
        elif limits.least_calls > 1:
            sentences.append(
                f"Nothing is called unless at least {limits.least_calls:,} perturbations beat the "
                "controls together, so one that is not called may well be active. To be called "
                f"alone, it would have to meet {limits.units_for_one:,} held-out units."
            )
        return sentences

    def _artefacts(self) -> str:
        found = self.artefacts
        if found is None:
            return (
                "Artefacts were not checked: no held-out unit has the same label in training and "
                "validation."
            )
        seen = f" Held-out controls have {found.strong:,} scores of abs(z) >= 3.29"
        seen += f", with an RSP of {found.strong_rsp:.2f}." if found.strong_rsp >= 0 else "."
        limit = "95% lower limit, over all thresholds at once"
        if found.reproduce:
            return (
                f"Artefacts reproduce: among controls, the RSR at abs(z) >= {found.threshold:.3g} "
                f"is at least {found.low:.2f} ({limit}), where chance gives 0.5. Off-target or "
                f"position effects can pass for real signs in this screen.{seen}"
            )
        if found.attainable <= 0.5:
            return (
                f"The controls make too few independent blocks ({found.blocks:,}) to show whether "
                f"artefacts reproduce, even if every sign agreed.{seen}"
            )
        return (
            "Artefacts were not shown to reproduce, which does not rule them out: among controls, "
            f"the RSR is only known to reach {found.low:.2f} ({limit}).{seen}"
        )

    def _falsification(self) -> list[str]:
        if self.falsification_p is None:
            return []
        if self.falsification_p <= _SUSPECT:
            return [
                f"The two kinds of control differ (p = {self.falsification_p:.2g}), so at least "
                "one is unlike a null perturbation, and the calls may be wrong."
            ]
        return [
            f"The two kinds of control were not shown to differ (p = {self.falsification_p:.2g})."
        ]
