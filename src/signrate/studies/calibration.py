"""Which perturbations are active, and whether the controls' own changes repeat.

docs/activity.md describes the test.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from signrate.analysis.hits import Hits
from signrate.errors import counted
from signrate.labels import is_among, unused_name
from signrate.ranc.adjust import TOLERANCE, adjust_pvalues, reject
from signrate.ranc.falsification import falsification_test
from signrate.ranc.pvalues import ranc_pvalues
from signrate.ranc.resolution import controls_needed
from signrate.settings import CalibrationSettings
from signrate.stats.curve import ratio, rsr_curve
from signrate.stats.hits import LEVELS, UNTESTED
from signrate.stats.noise import robust_spread
from signrate.stats.replicates import combine
from signrate.stats.thresholds import default_thresholds
from signrate.store.scores import Scores

_REPEATING_P, _DIFFERING_P = 0.01, 0.05
_STANDARD_ERRORS, _MOST_CORRELATION = 3.5, 0.9
_VALUES_PER_STEP = 1 << 21


@dataclass(frozen=True)
class Resolution:
    """What the design allows, however strong the effects.

    Attributes
    ----------
    smallest_p
        The least p-value that a perturbation could get.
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
        if not self.artefacts or limits.smallest_p < 1 / (self.artefacts.units + 1):
            return [f"{floor}. Another replicate, or more controls, would lower that limit."]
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


def calibrate(calls: Hits, settings: CalibrationSettings) -> Calibration:
    """Test each perturbation for any effect that repeats, and correct across perturbations."""
    scores, count = calls.scores, len(calls.scores.names)
    is_second = _second_controls(scores, settings)
    is_decoy = np.arange(len(is_second)) >= count
    sizes = np.append(_size_over_decoys(scores), np.ones(is_decoy.sum()))
    lasting, error = _lasting_noise(calls, ~is_second[count:])
    inflation = _inflation(calls, lasting, error, sizes)
    statistic, p, *by_direction = _each_row(calls, inflation)
    tested = ~np.isnan(p)
    real, first, second = (
        tested & among for among in (~is_decoy & ~is_second, is_decoy & ~is_second, is_second)
    )
    smallest_p, repeats = 1.0, np.zeros(2, bool)
    if calls.test is not None:
        smallest_p = float(calls.test.chance[-1, -1])
    if calls.test is not None and first.any():
        least = np.array([adjust_pvalues(side[first]).min() for side in by_direction])
        repeats = calls.test.repeats | (least <= _REPEATING_P)
    floor = smallest_p
    if repeats.any():
        comparable = statistic[real] / np.sqrt(sizes[real])
        ranked = ranc_pvalues(-comparable, -statistic[first])
        floor = max(floor, 2 / repeats.sum() / (first.sum() + 1))
        if repeats.all():
            smallest_p = float(floor)
        else:  # The other direction needs no ranking, and each spends half of the level.
            ranked = np.minimum(2 * ranked, by_direction[repeats.argmin()][real])
        p[real] = np.maximum(p[real], ranked)
    reproduce = bool(repeats.any() or lasting > _STANDARD_ERRORS * error)
    curve, artefacts = _control_curve(scores, first[count:], reproduce)
    resolution = _resolution(smallest_p, max(int(real.sum()), 1), settings)

    adjusted = np.full(len(p), np.nan)
    if real.any():
        adjusted[real] = adjust_pvalues(p[real], settings.method)
    active = reject(adjusted, settings.level)
    # One that did as well as the design allows, and still fell short, has not been found inactive.
    unresolved = (p <= floor * (1 + TOLERANCE)) | (resolution.least_calls is None)
    unknown = ~active & (unresolved | ~real)
    columns = {
        "statistic": statistic,
        "p": p,
        "adjusted": adjusted,
        "active": pd.arrays.BooleanArray(active, unknown),
        "status": np.select([active, unknown], ["active", "cannot tell"], "not shown to be active"),
    }
    ours = pd.DataFrame(columns)
    labels = scores.perturbations.rename(columns=lambda name: unused_name(name, columns))
    named = pd.DataFrame({"name": scores.names, "control": scores.perturbations.iloc[:, 0]})
    controls = pd.concat([named, scores.decoys.labels], ignore_index=True).assign(
        kind=np.where(is_second, "second", "first"), statistic=statistic, p=p
    )
    differing = None
    if first.any() and second.any():
        differing = falsification_test(statistic[first], statistic[second]).pvalue
    return Calibration(
        activity=labels.join(ours)[~is_second[:count]].reset_index(drop=True),
        controls=controls[first | second].reset_index(drop=True),
        curve=curve,
        method=settings.method,
        level=settings.level,
        resolution=resolution,
        artefacts=artefacts,
        falsification_p=differing,
        obstacle=None if real.any() else scores.assay.obstacle or "The screen is too small.",
        simulated=scores.simulated,
    )


def _lasting_noise(calls: Hits, chosen: np.ndarray) -> tuple[float, float]:
    """Divide the `chosen` decoys' variance that repeats by the rest; also give the error."""
    evidence = calls.scores.decoys.evidence
    genes = slice(None, None, 1 + evidence.size // _VALUES_PER_STEP)
    evidence = evidence[calls.replicates, :, genes][:, chosen]
    known = np.isfinite(evidence)
    values = np.where(known, evidence, 0)
    values -= known * ratio(values.sum(axis=1), known.sum(axis=1), 0.0)[:, None]
    # A few large artefacts are cut down here, and left to the ranking among decoys.
    limit = 3 * np.nan_to_num(robust_spread(values[values != 0]))
    values, others = values.clip(-limit, limit), known.sum(axis=0) - 1
    squares = (values**2).sum(axis=0, dtype=float)
    products = (values.sum(axis=0, dtype=float) ** 2 - squares).sum(axis=1)
    scales = (squares * others).sum(axis=1)
    if np.count_nonzero(scales) < 2:
        return 0.0, 0.0
    correlation = min(products.sum() / scales.sum(), _MOST_CORRELATION)
    error = np.std(products - correlation * scales, ddof=1) * np.sqrt(len(scales)) / scales.sum()
    return correlation / (1 - correlation), error / (1 - correlation)


def _inflation(calls: Hits, lasting: float, error: float, sizes: np.ndarray) -> np.ndarray:
    """Say how much too high scores run, since `lasting` noise adds up over replicates."""
    count = len(calls.replicates)
    if calls.scores.assay.test == "model":
        return np.sqrt(1 + count * max(lasting + error, 0) * sizes)
    # The other tests measure each replicate's whole noise. That leaves a clear correlation, unless
    # it is so strong that perturbations are ranked among the decoys anyway.
    ranked = calls.test is not None and calls.test.repeats.any()
    variance = sizes * (lasting if lasting > 2 * error and not ranked else 0)
    return np.sqrt((1 + count * variance) / (1 + variance))


def _each_row(calls: Hits, inflation: np.ndarray) -> np.ndarray:
    """Give each perturbation, and then each decoy, the four values that `_simes` does."""
    test, found = calls.test, np.full((4, len(inflation)), np.nan)
    if test is None:
        return found
    for first, steps in ((0, test.steps), (len(test.steps), test.decoy_steps)):
        height = max(_VALUES_PER_STEP // (steps.shape[1] + 2 * len(LEVELS)), 1)
        for start in range(0, len(steps), height):
            some = steps[start : start + height]
            rows = slice(first + start, first + start + len(some))
            found[:, rows] = _simes(some, test.proposed[rows] @ test.chance.T, inflation[rows])
    return found


def _simes(steps: np.ndarray, expected: np.ndarray, inflation: np.ndarray) -> np.ndarray:
    """Return each row's highest level, its p-value, and those from its falls and rises alone.

    A p-value is the least ratio, at any level, of the pairs that chance would bring there to the
    pairs that reach it once divided by the row's `inflation`.
    """
    reached = np.where(steps == UNTESTED, 0, np.abs(steps))
    shape = (2, len(steps), len(LEVELS))
    places = np.ravel_multi_index((steps > 0, np.arange(len(steps))[:, None], reached), shape)
    counts = np.bincount(places.ravel(), minlength=np.prod(shape)).reshape(shape)
    down, up = np.cumsum(counts[..., ::-1], axis=2)[..., ::-1]
    lowered = np.searchsorted(LEVELS, LEVELS / inflation[:, None], "right") - 1
    expected = np.take_along_axis(expected, lowered, axis=1)
    # The first two steps hold the pairs that nothing confirms.
    p = [
        ratio(expected, found, 1.0)[:, 2:].min(axis=1, initial=1) for found in (down + up, down, up)
    ]
    highest = reached.max(axis=1)
    return np.where(highest > 0, [LEVELS[highest], *p], np.nan)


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


def _size_over_decoys(scores: Scores) -> np.ndarray:
    """Say how many times a decoy's cells each perturbation has per guide, and at least 1.

    The same artefact scores higher in more cells, by up to the root of that.
    """
    if not scores.assay.sampling_only or scores.decoys.labels.empty:
        return np.ones(len(scores.names))
    places = scores.places[scores.places["replicate"].isin(scores.used)]
    per_decoy = places.drop_duplicates("stratum")["controls"].sum() / len(scores.decoys.labels)
    guides = 1
    if scores.guides_up is not None and scores.guides_down is not None:
        guides = np.maximum(scores.guides_up[:, 0] + scores.guides_down[:, 0], 1)
    return np.maximum(scores.sizes()[scores.used].sum(axis=0) / guides / per_decoy, 1)


def _resolution(smallest_p: float, count: int, settings: CalibrationSettings) -> Resolution:
    def needed(calls: int) -> int:
        return controls_needed(count, method=settings.method, level=settings.level, hits=calls)

    enough = (n for n in range(1, count + 1) if smallest_p * (needed(n) + 1) <= 1 + TOLERANCE)
    return Resolution(smallest_p, next(enough, None), needed(count), needed(1))
