"""Compare two analyses: their hits at the same q, and their agreement at as many calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from signrate.design.units import join
from signrate.errors import InputError, check_probability, counted, listing
from signrate.stats.comparison import compare_curves
from signrate.stats.curve import Curve, ratio
from signrate.store.hits import values_at
from signrate.store.scores import Scores
from signrate.studies.curve import Scored, curve_of, scores_of

_USUAL_Q = (0.01, 0.02, 0.05, 0.1, 0.2)
_HIT_COLUMNS = (
    "q",
    "hits_first",
    "hits_second",
    "shared",
    "opposite",
    "only_first",
    "only_second",
    "untested_in_second",
    "untested_in_first",
)
_OPPOSITE = {"two-sided": "two-sided", "greater": "less", "less": "greater"}
_OPEN_ENDS = {"two-sided": [], "greater": ["high"], "less": ["low"]}
# Separate experiments have uncorrelated noise. Chance stays far below this in so many scores.
_SHARED_NOISE, _LEAST_SCORES, _MOST_SCORES = 0.5, 200, 1_000_000


@dataclass(frozen=True, repr=False)
class Comparison:
    """The outcome of `compare`.

    Attributes
    ----------
    hits, q
        A row per level of q, with each analysis's hits and their overlap; and the level that the
        summary speaks of. The table is empty unless both analyses give q-values.
    table
        A row per count ``at``, with the columns of `compare_curves`.
    curves
        A row per ``analysis`` and threshold. If the alternative is one-sided, so are the bands
        and the difference's limits, and their open ends are NaN.
    blocks
        The number of independent blocks behind the difference.
    shared_controls
        Whether an analysis of counts lets its blocks share controls, as the paper does.
    """

    names: tuple[str, str]
    hits: pd.DataFrame
    q: float
    table: pd.DataFrame
    curves: pd.DataFrame
    paired: bool
    blocks: int
    matched_on: str
    alternative: str
    confidence_level: float
    shared_controls: bool
    simulated: bool

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def summary(self) -> list[str]:
        """Compare the hits, and then the agreement at the first count."""
        return [*self._about_hits(), *self._about_agreement()]

    def _about_hits(self) -> list[str]:
        if self.hits.empty:
            return []
        (first, second), row = self.names, self.hits.set_index("q").loc[self.q]
        found = (
            f"At q ≤ {self.q:g}, {first} has {counted(row['hits_first'], 'hit')} and {second} has "
            f"{row['hits_second']:,}."
        )
        if not row.any():
            return [found]
        opposite = f", and give {row['opposite']:,} opposite signs" if row["opposite"] else ""
        sentences = [
            f"{found} They share {row['shared']:,}{opposite}; {row['only_first']:,} are only in "
            f"{first}, and {row['only_second']:,} only in {second}."
        ]
        for name, other, side in ((first, second, "second"), (second, first, "first")):
            if untested := row[f"untested_in_{side}"]:
                sentences.append(f"{other} could not test {untested:,} of the hits of {name}.")
        return [
            *sentences,
            "More hits are better only if both analyses ask the same question: a bias that "
            "repeats, such as unequal depth without normalisation, adds hits too.",
        ]

    def _about_agreement(self) -> list[str]:
        (first, second), row = self.names, self.table.iloc[0]
        count = f"{row['at']:,.10g} {'call' if row['at'] == 1 else 'calls'}"
        if self.matched_on == "median_discoveries":
            count = f"a median of {count} per perturbation"
        if pd.isna(row["difference"]):
            return [f"The analyses do not both reach {count}, so nothing is compared there."]
        design = (
            "Paired by perturbation"
            if self.paired
            else "Taken as separate experiments that share no cells or wells"
        )
        low, high = (f"{100 * row[f'difference_{end}']:+.1f}" for end in ("low", "high"))
        limits = {"greater": f"at least {low}", "less": f"at most {high}"}
        decided = row["difference_low"] > 0 or row["difference_high"] < 0
        sentences = [
            f"At {count}, {row['rsp_first']:.1%} of signs reproduce in {first} and "
            f"{row['rsp_second']:.1%} in {second}.",
            f"With {self.confidence_level:.0%} confidence, the first minus the second is "
            f"{limits.get(self.alternative, f'between {low} and {high}')} points"
            f"{'' if decided else ', which does not tell them apart'}. For the first being "
            f"{'lower' if self.alternative == 'less' else 'higher'}, the one-sided p-value is "
            f"{_p_value_text(row['log10_p'])}.",
            f"{design}, in {counted(self.blocks, 'independent group')}. Each p-value holds only "
            "at a count fixed beforehand.",
        ]
        if self.shared_controls:
            sentences.append(
                "With `validation: paper`, the groups share controls, so the limits may be too "
                "narrow."
            )
        return sentences


def compare(
    first: Scored,
    second: Scored,
    *,
    paired: bool,
    names: tuple[str, str] = ("first", "second"),
    q: float = 0.05,
    at: Sequence[float] | None = None,
    matched_on: str = "median_discoveries",
    alternative: str = "two-sided",
    confidence_level: float = 0.95,
    interval: str | None = None,
) -> Comparison:
    """Count both analyses' hits and their overlap, and bound ``RSR(first) - RSR(second)``.

    Parameters
    ----------
    first, second
        Two analyses, or their `scores`.
    paired
        True for two analyses of one experiment, whose perturbations are then aligned by label.
        False for separate experiments; analyses that evidently share their data are refused.
    names
        What tables and sentences call the two.
    q
        The level at which the summary compares the hits.
    at, matched_on, alternative, confidence_level
        As for `compare_curves`.
    interval
        ``"product"``, or ``"hoeffding"``, the default if both have ``validation="paper"``.
    """
    if names[0] == names[1]:
        raise InputError(f"names must differ, but both are {names[0]!r}")
    check_probability("q", q)
    scores = [scores_of(first), scores_of(second)]
    as_published = [side.settings.validation == "paper" for side in scores]
    method = interval or ("hoeffding" if all(as_published) else "product")
    one, other = (curve_of(side) for side in scores)
    blocks = one.n_blocks + other.n_blocks
    if paired:
        other = replace(other, row_blocks=other.row_blocks[_paired_rows(*scores)])
        blocks = int(join(one.n_blocks, (one.row_blocks, other.row_blocks)).max()) + 1
    else:
        _check_independent(*scores)
    table = compare_curves(
        one,
        other,
        paired=paired,
        at=at,
        matched_on=matched_on,
        confidence_level=confidence_level,
        method=method,
        alternative=alternative,
    )
    curves = [
        _frame(names[0], one, confidence_level, method, alternative),
        _frame(names[1], other, confidence_level, method, _OPPOSITE[alternative]),
    ]
    return Comparison(
        names=names,
        hits=_overlap(scores[0], scores[1], sorted({q, *_USUAL_Q})),
        q=q,
        table=table.assign(**{f"difference_{end}": np.nan for end in _OPEN_ENDS[alternative]}),
        curves=pd.concat(curves, ignore_index=True),
        paired=paired,
        blocks=blocks,
        matched_on=matched_on,
        alternative=alternative,
        confidence_level=confidence_level,
        shared_controls=any(
            published and side.assay.sampling_only
            for published, side in zip(as_published, scores, strict=True)
        ),
        simulated=any(side.simulated for side in scores),
    )


def _check_independent(first: Scores, second: Scores) -> None:
    """Raise `InputError` if two analyses are evidently of one experiment."""
    if first.fingerprint and first.fingerprint == second.fingerprint:
        evidence = "read the same data"
    elif abs(correlation := _noise_correlation(first, second)) > _SHARED_NOISE:
        evidence = f"differ between replicates in the same way (correlation {correlation:.2f})"
    else:
        return
    raise InputError(
        f"The two analyses {evidence}, so they are not independent. Set `paired: true`."
    )


def _paired_rows(first: Scores, second: Scores) -> np.ndarray:
    """Return where each perturbation of `first` is in `second`, or refuse to pair them."""
    # The bounds hold both trainings fixed, which leaves no chance in a replicate on both sides.
    for one, other in ((first, second), (second, first)):
        trains = {one.replicates[number] for number in one.training}
        if both := trains & {other.replicates[number] for number in other.validating}:
            raise InputError(
                f"{listing(sorted(both))} trains one analysis and validates the other, so they "
                "cannot be paired. `orderings: true` shows how much the roles matter."
            )
    rows = _places_in(second, first)[0]
    if (rows < 0).any() or len(rows) != len(second.names):
        unpaired = sorted(set(first.names) ^ set(second.names))
        raise InputError(
            "Paired analyses must have the same perturbations, but only one has "
            f"{listing(unpaired, 4)}. Align their `perturbation` and `keep`."
        )
    return rows


def _places_in(scores: Scores, other: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Find each of the other's perturbations, and genes, in `scores`; -1 if it is absent."""
    own, wanted = scores.perturbations, other.perturbations
    genes = scores.genes.index.get_indexer(other.genes.index)
    if own.shape[1] != wanted.shape[1]:
        return np.full(len(wanted), -1), genes
    if set(own) == set(wanted):
        own = own[wanted.columns]
    return pd.MultiIndex.from_frame(own).get_indexer(pd.MultiIndex.from_frame(wanted)), genes


def _noise_correlation(first: Scores, second: Scores) -> float:
    """Correlate validation minus training across the analyses, where their labels coincide."""
    rows, genes = _places_in(second, first)
    own_genes = np.flatnonzero(genes >= 0)
    own_rows = np.flatnonzero(rows >= 0)[: 1 + _MOST_SCORES // max(len(own_genes), 1)]
    places = np.ix_(own_rows, own_genes), np.ix_(rows[own_rows], genes[own_genes])
    sides = np.array(
        [
            side[place].ravel()
            for scores, place in zip((first, second), places, strict=True)
            for side in (scores.train, scores.validation)
        ]
    )
    sides = sides[:, np.isfinite(sides).all(axis=0)]
    if sides.shape[1] < _LEAST_SCORES:
        return 0.0
    with np.errstate(invalid="ignore", divide="ignore"):
        # On a common scale, the effects cancel even if one replicate is the more sensitive.
        sides /= sides.std(axis=1, keepdims=True)
        return float(np.corrcoef(sides[1] - sides[0], sides[3] - sides[2])[0, 1])


def _overlap(first: Scores, second: Scores, levels: list[float]) -> pd.DataFrame:
    if first.hits is None or second.hits is None:
        return pd.DataFrame(columns=_HIT_COLUMNS)
    firsts = _hits_beside(first, second, levels[-1])
    seconds = _hits_beside(second, first, levels[-1])
    rows = []
    for q in levels:
        one, other = firsts[firsts["q"] <= q], seconds[seconds["q"] <= q]
        same_sign = one.loc[one["other_q"] <= q, "same_sign"]
        totals = [len(one), len(other)]
        alone = [total - len(same_sign) for total in totals]
        untested = [side["other_q"].isna().sum() for side in (one, other)]
        rows.append((q, *totals, same_sign.sum(), (~same_sign).sum(), *alone, *untested))
    return pd.DataFrame(rows, columns=_HIT_COLUMNS)


def _hits_beside(own: Scores, other: Scores, q: float) -> pd.DataFrame:
    """List one analysis's hits, with the other's q-value for the same labels."""
    assert own.hits is not None and other.hits is not None
    here = own.hits.positions(q)
    rows, genes = (places[at] for places, at in zip(_places_in(other, own), here, strict=True))
    measured = (rows >= 0) & (genes >= 0)
    there = rows.clip(0), genes.clip(0)
    product = values_at(own.hits.statistic, *here) * values_at(other.hits.statistic, *there)
    return pd.DataFrame(
        {
            "q": values_at(own.hits.q_value, *here),
            "other_q": np.where(measured, values_at(other.hits.q_value, *there), np.nan),
            "same_sign": product > 0,
        }
    )


def _frame(name: str, curve: Curve, level: float, method: str, side: str) -> pd.DataFrame:
    low, high = curve.confidence_interval(level, method=method, alternative=side)
    return pd.DataFrame(
        {
            "analysis": name,
            "threshold": curve.thresholds,
            "discoveries": curve.discoveries,
            "median_discoveries": curve.median_discoveries,
            "rsp": ratio(curve.agreements, curve.discoveries),
            "rsp_low": low,
            "rsp_high": high,
            "effective_blocks": curve.effective_blocks,
        }
    ).assign(**{f"rsp_{end}": np.nan for end in _OPEN_ENDS[side]})


def _p_value_text(log10_p: float) -> str:
    """Round a p-value to two digits, even one too small for a float.

    >>> _p_value_text(np.log10(0.0183)), _p_value_text(-400.3)
    ('0.018', '5.0e-401')
    """
    if log10_p >= -3:
        return f"{10**log10_p:.2g}"
    exponent = int(np.floor(log10_p))
    digits, carry = f"{10 ** (log10_p - exponent):.1e}".split("e")
    return f"{digits}e{exponent + int(carry)}"
