"""Compare the reproducibility of two analyses at matched numbers of discoveries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from signrate.analysis.analyze import curve_of
from signrate.analysis.pairing import check_independent, linked_blocks
from signrate.analysis.wording import counted
from signrate.design.units import join
from signrate.scoring.scores import Scores
from signrate.stats.comparison import compare_curves
from signrate.stats.curve import Curve, ratio

_OPPOSITE = {"two-sided": "two-sided", "greater": "less", "less": "greater"}
_OPEN_ENDS = {"two-sided": [], "greater": ["high"], "less": ["low"]}


@dataclass(frozen=True, repr=False)
class Comparison:
    """The outcome of `compare`.

    Attributes
    ----------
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
        """Give the verdict at the first count, and what it assumes."""
        (first, second), row = self.names, self.table.iloc[0]
        count = f"{row['at']:,.10g} {'discovery' if row['at'] == 1 else 'discoveries'}"
        if self.matched_on == "median_discoveries":
            count = f"a median of {count} per subexperiment"
        if pd.isna(row["difference"]):
            return [f"The analyses do not both reach {count}, so nothing is compared there."]
        design = (
            "Paired by perturbation"
            if self.paired
            else "Taken as separate experiments that share no cells or wells"
        )
        low, high = (f"{100 * row[f'difference_{end}']:+.1f}" for end in ("low", "high"))
        limits = {"greater": f"at least {low}", "less": f"at most {high}"}
        sentences = [
            f"At {count}, {row['rsp_first']:.1%} of signs reproduce in {first} and "
            f"{row['rsp_second']:.1%} in {second}.",
            f"With {self.confidence_level:.0%} confidence, the first minus the second is "
            f"{limits.get(self.alternative, f'between {low} and {high}')} points. For the first "
            f"being {'lower' if self.alternative == 'less' else 'higher'}, the one-sided p-value "
            f"is {p_value_text(row['log10_p'])}.",
            f"{design}, in {counted(self.blocks, 'independent block')}. Each p-value holds only "
            "at a count fixed beforehand.",
        ]
        if self.shared_controls:
            sentences.append(
                "With `validation: paper`, blocks share controls, so the limits may be too narrow."
            )
        return sentences


def compare(
    first: Scores,
    second: Scores,
    *,
    paired: bool,
    names: tuple[str, str] = ("first", "second"),
    at: Sequence[float] | None = None,
    matched_on: str = "median_discoveries",
    alternative: str = "two-sided",
    confidence_level: float = 0.95,
    interval: str | None = None,
) -> Comparison:
    """Bound ``RSR(first) - RSR(second)``, after checking that the design is as declared.

    Parameters
    ----------
    first, second
        The `scores` of two analyses.
    paired
        True for two analyses of one experiment, whose perturbations are then aligned by label.
        False for separate experiments; analyses that evidently share their data are refused.
    names
        What tables and sentences call the two.
    at, matched_on, alternative, confidence_level
        As for `compare_curves`.
    interval
        ``"product"``, or ``"hoeffding"``, the default if both have ``validation="paper"``.
    """
    if names[0] == names[1]:
        raise ValueError(f"names must differ, but both are {names[0]!r}")
    plans = first.plan, second.plan
    as_published = all(plan.settings.validation == "paper" for plan in plans)
    method = interval or ("hoeffding" if as_published else "product")
    one, other = curve_of(first), curve_of(second)
    blocks = one.n_blocks + other.n_blocks
    if paired:
        # `compare_curves` joins the two blocks of each "row", so every link is made one.
        own, others = linked_blocks(*plans)
        one, other = replace(one, row_blocks=own), replace(other, row_blocks=others)
        blocks = int(join(one.n_blocks, (own, others)).max()) + 1
    else:
        check_independent(first, second)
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
        table=table.assign(**{f"difference_{end}": np.nan for end in _OPEN_ENDS[alternative]}),
        curves=pd.concat(curves, ignore_index=True),
        paired=paired,
        blocks=blocks,
        matched_on=matched_on,
        alternative=alternative,
        confidence_level=confidence_level,
        shared_controls=any(plan.counts and not plan.matching for plan in plans),
        simulated=any(plan.simulated for plan in plans),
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


def p_value_text(log10_p: float) -> str:
    """Round a p-value to two digits, even one too small for a float.

    >>> p_value_text(np.log10(0.0183)), p_value_text(-400.3)
    ('0.018', '5.0e-401')
    """
    if log10_p >= -3:
        return f"{10**log10_p:.2g}"
    exponent = int(np.floor(log10_p))
    digits, carry = f"{10 ** (log10_p - exponent):.1e}".split("e")
    return f"{digits}e{exponent + int(carry)}"
