"""Certify a set of hits: with confidence 1 - delta, at most a share q of its signs is wrong."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from signrate.stats import inputs
from signrate.stats.band import nested_band, simultaneous_band
from signrate.stats.candidates import line_up
from signrate.stats.capping import capped_agreements, strongest
from signrate.stats.counting import count_blocks
from signrate.stats.curve import ratio, type_s
from signrate.stats.intervals import METHODS, block_intervals, effective_blocks
from signrate.stats.thresholds import default_thresholds

__all__ = ["Certificate", "blocks_needed", "certify", "simultaneous_band"]


@dataclass(frozen=True, eq=False)
class Certificate:
    """The outcome of `certify`.

    Attributes
    ----------
    certified, n_certified
        Which scores are certified, in the shape of the training scores, and how many. The
        guarantee covers this set whole, not a subset of it.
    threshold, cap
        The set holds each block's `cap` strongest scores with ``abs(train) >= threshold``.
        The cap is None if it removes nothing. If nothing is certified, the threshold is NaN
        and the cap is that of the set which came closest.
    type_s_bound
        The share of wrong signs that the set is certified not to exceed: q, or NaN if empty.
    best_q
        The smallest q at which something would be certified; 1 if there is none.
    limit
        What kept the set empty: ``"blocks"`` if even perfect agreement would not have been
        enough or the observed agreement is good enough for a larger screen, otherwise
        ``"agreement"``. None if something is certified.
    q, delta
        The settings.
    steps
        The sets that were tested, in order, each with its error level, lower limit and verdict.
    band
        A simultaneous band at level ``1 - delta`` over all thresholds, for the uncapped sets
        or at the cap that the caller fixed. It is a separate statement from the certificate.
    """

    certified: np.ndarray = field(repr=False)
    n_certified: int
    threshold: float
    cap: int | None
    type_s_bound: float
    best_q: float
    limit: str | None
    q: float
    delta: float
    steps: pd.DataFrame = field(repr=False)
    band: pd.DataFrame = field(repr=False)


def certify(
    train: ArrayLike,
    votes: ArrayLike,
    blocks: ArrayLike | None = None,
    *,
    q: float = 0.2,
    delta: float = 0.05,
    cap: int | str | None = "auto",
    method: str = "product",
) -> Certificate:
    """Find a large set of discoveries with ``P(share of wrong signs > q) <= delta``.

    Training data alone lines up growing sets, each given by a threshold and a cap, and divides
    delta among a few of the first. A set passes if its lower limit has ``2 (1 - low) <= q``, and
    then hands its error level on to the next. The largest set that passes is certified.

    Blocks must be independent, and a wrong sign must have an expected score of at most 1/2.

    Parameters
    ----------
    train, votes, blocks
        As for `rsr_curve_from_votes`. The signs of validation scores qualify as votes.
    q, delta
        The share of wrong signs to tolerate, and the chance of exceeding it.
    cap
        The most hits per block: ``"auto"``, a number, or None for no cap.
    method
        ``"product"`` or ``"hoeffding"``.

    Examples
    --------
    >>> train = np.random.default_rng(0).normal(size=(100, 500))
    >>> train[:, :10] += 8
    >>> votes = np.random.default_rng(1).choice([-1.0, 1.0], size=train.shape)
    >>> votes[:, :10] = 1
    >>> bool(certify(train, votes).certified[:, :10].all())
    True
    """
    _check_settings(q, delta, method)
    if cap not in ("auto", None) and not (isinstance(cap, int | np.integer) and cap >= 1):
        raise ValueError(f"cap must be 'auto', None or a positive integer, not {cap!r}")
    scores = inputs.as_floats(train, "train")
    codes = inputs.block_codes(blocks, train)
    votes = inputs.as_votes(votes, train)

    thresholds = default_thresholds(scores, count=400)
    counts = count_blocks(scores, votes, codes, thresholds, averaged=True)
    found = counts.block_discoveries
    cap = max(int(found.max()), 1) if cap is None else cap
    line = line_up(found, thresholds, q, delta, cap)

    def capped(rows: np.ndarray, caps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = np.minimum(found[rows], caps[:, None])
        cut_short = kept < found[rows]
        partial = capped_agreements(scores, votes, codes, kept * cut_short)
        return np.where(cut_short, partial, counts.block_agreements[rows]), kept

    agreed, kept = capped(line.rows, line.caps)
    steps = _table(thresholds[line.rows], agreed, kept).assign(cap=line.caps)
    steps = steps.join(_test_in_turn(agreed, kept, delta * line.shares, q, method), how="inner")

    entries = np.flatnonzero(line.shares)
    alone = [_lower(agreed[j], kept[j], delta * line.shares[j], method) for j in entries]
    passed = steps.discoveries[steps.passed]
    best = passed.idxmax() if len(passed) else entries[np.argmax(alone)]
    certified, limit = np.zeros(scores.shape, bool), None
    if len(passed):
        certified.flat[strongest(scores, codes, kept[best])] = True
    else:
        perfect = max(
            _lower(kept[j] * 1.0, kept[j], delta * line.shares[j], method) for j in entries
        )
        promising = type_s(perfect) > q or type_s(steps.rsp[best]) < q
        limit = "blocks" if promising else "agreement"

    band_cap = found.max() if isinstance(cap, str) else cap
    nested = capped(np.arange(len(thresholds)), np.full(len(thresholds), band_cap))
    low, high = nested_band(*nested, delta, method, "two-sided", anchors=16)
    return Certificate(
        certified=certified,
        n_certified=int(certified.sum()),
        threshold=float(steps.threshold[best]) if len(passed) else np.nan,
        cap=int(line.caps[best]) if (kept[best] < found[line.rows[best]]).any() else None,
        type_s_bound=q if len(passed) else np.nan,
        best_q=float(type_s(max(alone))),
        limit=limit,
        q=q,
        delta=delta,
        steps=steps.reset_index(drop=True),
        band=_table(thresholds, *nested).assign(
            rsp_low=low, rsp_high=high, type_s_bound=type_s(low)
        ),
    )


def blocks_needed(
    q: float = 0.2, delta: float = 0.05, agreement: float = 1.0, *, method: str = "product"
) -> float:
    """Return about how many equal blocks with discoveries `certify` needs; inf if none suffice."""
    _check_settings(q, delta, method)
    target = 1 - q / 2
    if agreement <= target:
        return np.inf
    gain = agreement * np.log(agreement / target)
    if agreement < 1:
        gain += (1 - agreement) * np.log((1 - agreement) / (1 - target))
    return int(np.ceil(np.log(4 / delta) / gain))


def _check_settings(q: float, delta: float, method: str) -> None:
    inputs.check_probability("q", q)
    inputs.check_probability("delta", delta)
    inputs.check_choice("method", method, METHODS)


def _lower(agreed: np.ndarray, kept: np.ndarray, error: float, method: str) -> float:
    return block_intervals(agreed[None], kept[None], error, method, "greater").low[0]


def _test_in_turn(
    agreed: np.ndarray, kept: np.ndarray, own_levels: np.ndarray, q: float, method: str
) -> pd.DataFrame:
    """The fallback procedure: a set that passes adds its error level to the next set's own."""
    tests, inherited = {}, 0.0
    for step, own in enumerate(own_levels):
        if level := own + inherited:
            low = _lower(agreed[step], kept[step], level, method)
            passed = bool(type_s(low) <= q)
            tests[step] = {"error_level": level, "rsp_low": low, "passed": passed}
            inherited = level * passed
    return pd.DataFrame.from_dict(tests, orient="index")


def _table(thresholds: np.ndarray, agreed: np.ndarray, kept: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "discoveries": kept.sum(axis=1),
            "effective_blocks": effective_blocks(kept),
            "rsp": ratio(agreed.sum(axis=1), kept.sum(axis=1)),
        }
    )
