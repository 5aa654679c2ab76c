"""Which perturbations are active, and whether the controls' own changes repeat.

docs/studies.md describes the test.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.errors import counted
from signrate.hits.evidence import evidence_of
from signrate.labels import is_among, unused_name
from signrate.ranc.adjust import TOLERANCE, adjust_pvalues, reject
from signrate.ranc.falsification import falsification_test
from signrate.ranc.resolution import controls_needed
from signrate.settings import CalibrationSettings
from signrate.stats.curve import rsr_curve
from signrate.stats.replicates import combine
from signrate.stats.thresholds import default_thresholds
from signrate.store.hits import Layer, p_values
from signrate.store.scores import Scores

_REPEATING_P, _DIFFERING_P = 0.01, 0.05
_VALUES_PER_STEP = 1 << 21


@dataclass(frozen=True)
class Resolution:
    """What the design allows, however strong the effects.

    Attributes
    ----------
    smallest_p
        The least p-value that a perturbation could get; 0 unless it is ranked among controls.
    least_calls
        How many perturbations must get it before any is active; None if all would not be enough.
    units_for_any, units_for_one
        Where perturbations are ranked among controls, how many those must be for any to be active,
        and for one to be active alone.
    """

    smallest_p: float
    least_calls: int | None
    units_for_any: int
    units_for_one: int


@dataclass(frozen=True)
class Artefacts:
    """Whether control guides or wells, treated as perturbations, agree between replicates.

    Attributes
    ----------
    reproduce
        Whether they agree more than chance allows.
    units
        How many of them could be tested.
    strong, strong_rsp
        Their strong calls, and the share of those that keep their sign.
    """

    reproduce: bool
    units: int
    strong: int
    strong_rsp: float


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Which perturbations are active.

    Attributes
    ----------
    activity
        A row per perturbation: its labels, `statistic`, `p`, `adjusted`, `active` and `status`.
        Where the screen cannot tell, `active` is missing.
    controls
        A row per control guide or well: its `name`, `control` label, `kind`, `statistic` and `p`.
    curve, artefacts
        The controls' own curve, and its verdict: empty and None without control guides or wells.
    falsification_p
        Small if the two kinds of control differ; None if they were not compared.
    obstacle
        Why nothing could be tested, if so.
    """

    activity: pd.DataFrame
    controls: pd.DataFrame
    curve: pd.DataFrame
    method: str
    level: float
    resolution: Resolution
    artefacts: Artefacts | None
    falsification_p: float | None
    obstacle: str | None
    simulated: bool

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    @property
    def rejection_possible(self) -> bool:
        """Whether the design allows any perturbation to be called active."""
        return self.resolution.least_calls is not None

    def summary(self) -> list[str]:
        """Say what was found, and what the controls could not have shown."""
        if self.obstacle:
            return [f"Cannot tell which perturbations are active. {self.obstacle}"]
        return [self._verdict(), *self._limits(), self._artefacts(), *self._falsification()]

    def _verdict(self) -> str:
        active = self.activity["active"]
        rule = f"level {self.level:g} ({self.method})"
        if self.method == "bh":
            rule = f"a false discovery rate of {100 * self.level:g}%"
        if not self.rejection_possible:
            return (
                f"Cannot tell which perturbations are active: at {rule}, there are too few "
                "controls to call any, however strong its effect."
            )
        unknown = f" Cannot tell for {active.isna().sum():,}." if active.isna().any() else ""
        return (
            f"Judged each as a whole, {active.sum():,} of {counted(len(active), 'perturbation')} "
            f"{'is' if active.sum() == 1 else 'are'} active, at {rule}.{unknown}"
        )

    def _limits(self) -> list[str]:
        limits = self.resolution
        if limits.least_calls == 1:
            return []
        floor = f"No p-value can be below {limits.smallest_p:.2g}"
        if limits.least_calls:
            floor += f", so it takes {limits.least_calls:,} active perturbations to call any"
        return [
            f"{floor}. It takes {limits.units_for_any:,} control guides or wells for any "
            f"perturbation to be active, and {limits.units_for_one:,} for one to be active alone."
        ]

    def _artefacts(self) -> str:
        found = self.artefacts
        if found is None:
            return (
                "No control guide or well could be followed across replicates, so an off-target "
                "effect or a plate position would pass for activity. Name their column in "
                "`calibrate: {unit: ...}`."
            )
        controls = counted(found.units, "control")
        if found.reproduce:
            return (
                f"Treated as perturbations, the {controls} do better than chance allows, as guide "
                "effects, plate positions or noisy wells can cause. The p-values allow for that."
            )
        return (
            f"Treated as perturbations, the {controls} agree between replicates no more than "
            f"chance allows. They could miss an artefact that touches one in {found.units:,}."
        )

    def _falsification(self) -> list[str]:
        if self.falsification_p is None:
            return []
        p = f"p = {self.falsification_p:.2g}"
        if self.falsification_p > _DIFFERING_P:
            return [f"The two kinds of control were not shown to differ ({p})."]
        return [
            f"The two kinds of control differ ({p}), so at least one is unlike a perturbation "
            "that does nothing, and the list of active ones may be wrong."
        ]


def calibrate(scores: Scores, settings: CalibrationSettings) -> Calibration:
    """Test each perturbation for any effect that repeats, and correct across perturbations."""
    count, is_second = len(scores.names), _second_controls(scores, settings)
    is_decoy = np.arange(len(is_second)) >= count
    statistic, p = np.full((2, len(is_second)), np.nan)
    if scores.hits is not None:
        layers = scores.hits.statistic, scores.hits.decoy_statistic
        statistic, p = np.hstack([_best_and_simes(layer) for layer in layers])
    tested = ~np.isnan(p)
    real = tested & ~is_decoy & ~is_second
    first, second = tested & is_decoy & ~is_second, tested & is_second

    # It takes two controls to show artefacts: one stray well must not condemn a screen.
    reproduce = bool(np.sum(adjust_pvalues(p[first]) <= _REPEATING_P) >= 2)
    smallest_p = 1 / (first.sum() + 1) if reproduce else 0.0
    weakness = -_plain_best(scores) if reproduce else p
    as_good = np.searchsorted(np.sort(weakness[first]), weakness[real], "right")
    p[real] = np.maximum(p[real], (as_good + reproduce) / max(first.sum() + reproduce, 1))
    resolution = _resolution(smallest_p, max(int(real.sum()), 1), settings)

    adjusted = np.full(len(p), np.nan)
    adjusted[real] = adjust_pvalues(p[real], settings.method)
    active = reject(adjusted, settings.level)
    # One that did as well as the design allows, and still fell short, has not been found inactive.
    unresolved = (p <= smallest_p * (1 + TOLERANCE)) | (resolution.least_calls is None)
    unknown = ~active & (unresolved | ~real)
    columns = {
        "statistic": statistic,
        "p": p,
        "adjusted": adjusted,
        "active": pd.arrays.BooleanArray(active, unknown),
        "status": np.select([active, unknown], ["active", "cannot tell"], "not shown to be active"),
    }
    labels = scores.perturbations.rename(columns=lambda name: unused_name(name, columns))
    named = pd.DataFrame({"name": scores.names, "control": scores.perturbations.iloc[:, 0]})
    controls = pd.concat([named, scores.decoys.labels], ignore_index=True).assign(
        kind=np.where(is_second, "second", "first"), statistic=statistic, p=p
    )
    differing = None
    if first.any() and second.any():
        differing = falsification_test(statistic[first], statistic[second]).pvalue
    curve, artefacts = _control_curve(scores, first[count:], reproduce)
    return Calibration(
        activity=labels.join(pd.DataFrame(columns))[~is_second[:count]].reset_index(drop=True),
        controls=controls[first | second].reset_index(drop=True),
        curve=curve,
        method=settings.method,
        level=settings.level,
        resolution=resolution,
        artefacts=artefacts,
        falsification_p=differing,
        obstacle=None if real.any() else _obstacle(scores),
        simulated=scores.simulated,
    )


def _obstacle(scores: Scores) -> str:
    if scores.settings.validation == "paper":
        return "`validation: paper` gives no p-values."
    return "This design gives no p-values."


def _best_and_simes(statistic: Layer) -> np.ndarray:
    """Return each row's largest absolute statistic and Simes' p-value; NaN if it is untested."""
    n_rows, n_genes = statistic.shape
    found, step = np.full((2, n_rows), np.nan), max(_VALUES_PER_STEP // n_genes, 1)
    for start in range(0, n_rows, step):
        rows = slice(start, start + step)
        strongest_first = -np.sort(-np.abs(statistic[rows]), axis=1)
        tests = np.count_nonzero(~np.isnan(strongest_first), axis=1)
        ratios = p_values(strongest_first) / np.arange(1, n_genes + 1)
        found[:, rows] = strongest_first[:, 0], tests * np.fmin.reduce(ratios, axis=1)
    return found


def _plain_best(scores: Scores) -> np.ndarray:
    """Return the largest combined score of each perturbation, and then of each decoy.

    Statistics level off, and only the perturbations' are lowered for artefacts. These scores are
    alike for both, once those of perturbations with more cells than a decoy are scaled down.
    """
    real, decoys = (
        np.fmax.reduce(np.abs(combine(z, scores.used)), axis=1)
        for z in (scores.z, scores.decoys.evidence)
    )
    return np.append(real / np.sqrt(np.maximum(evidence_of(scores).exposure, 1)), decoys)


def _second_controls(scores: Scores, settings: CalibrationSettings) -> np.ndarray:
    """Mark the perturbations, and then the decoys, that carry a label of `second_control`."""
    labels = pd.Categorical([*scores.perturbations.iloc[:, 0], *scores.decoys.labels["control"]])
    return is_among(
        labels, settings.second_control, "second_control", scores.perturbations.columns[0]
    )


def _control_curve(
    scores: Scores, chosen: np.ndarray, reproduce: bool
) -> tuple[pd.DataFrame, Artefacts | None]:
    if not chosen.any():
        return rsr_curve([[0.0]], [[0.0]]).to_frame().iloc[:0], None
    train, validation = (
        combine(scores.decoys.evidence[:, chosen], side)
        for side in (scores.training, scores.validating)
    )
    thresholds = default_thresholds(train, extra=[scores.assay.strong])
    curve = rsr_curve(train, validation, thresholds=thresholds)
    strong = curve.thresholds.searchsorted(scores.assay.strong)
    return curve.to_frame(), Artefacts(
        reproduce=reproduce,
        units=int(chosen.sum()),
        strong=int(curve.discoveries[strong]),
        strong_rsp=float(curve.rsp_measured[strong]),
    )


def _resolution(smallest_p: float, count: int, settings: CalibrationSettings) -> Resolution:
    def needed(calls: int) -> int:
        return controls_needed(count, method=settings.method, level=settings.level, hits=calls)

    enough = (n for n in range(1, count + 1) if smallest_p * (needed(n) + 1) <= 1 + TOLERANCE)
    return Resolution(smallest_p, next(enough, None), needed(count), needed(1))
