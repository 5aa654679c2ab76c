"""Does one plate, lane or other stratum fail to confirm what its peers confirm?"""

from math import exp, lgamma
from statistics import NormalDist

import numpy as np
import pandas as pd

from signrate.design.layout import CONTROL
from signrate.diagnostics.evidence import CHANCE, FALSE_ALARM, Evidence, Outcome
from signrate.errors import listing

_LEAST_WITNESSES, _LEAST_EXPECTED, _LOPSIDED = 3, 0.65, 2.0

_ADVICE = {
    "dead": "shows almost none of the effects that are seen elsewhere",
    "noisy": "makes many discoveries that are not seen elsewhere",
    "unlike": "does not match the other replicates",
}


def check(evidence: Evidence) -> Outcome:
    """Flag strata where most witnesses fail, far more often than in the replicate's other strata.

    A witness is a subexperiment about which the other replicates claim much more than noise does.
    """
    if evidence.places.groupby("replicate")["stratum"].nunique().max() < 2:
        return Outcome("Each replicate is one stratum. Name the plates in `strata`.", ran=False)
    witnesses = _witnesses(evidence)
    strata = _expectations(evidence, witnesses)
    if strata.empty:
        return Outcome("Too few perturbations have effects that recur.", ran=False)

    blamed: dict[tuple[int, ...], str] = {}
    for stratum, replicate, agreement, expected in strata.itertuples():
        halfway = (expected + 0.5) / 2
        if agreement >= halfway:
            continue
        peers = witnesses[witnesses["replicate"] == replicate]
        fails, own = peers["agreement"].to_numpy() < halfway, peers["stratum"].to_numpy() == stratum
        if _fisher_tail(fails, own) * len(strata) <= FALSE_ALARM:
            culprits, symptom = _blame(evidence, stratum, replicate)
            blamed.setdefault(
                culprits,
                f"{_describe(evidence, culprits, symptom)}: agreement there is {agreement:.0%}, "
                f"where {expected:.0%} is expected and chance gives 50%. Check the treatment, "
                "controls and plate map; then repeat it, or leave it out with `keep`.",
            )
    return Outcome(
        f"Compared {len(strata):,} of {evidence.places['stratum'].nunique():,} strata with their peers.",
        [(evidence.stratum_names(list(culprits)), text) for culprits, text in blamed.items()],
        strata=sorted({stratum for culprits in blamed for stratum in culprits}),
    )


def _witnesses(evidence: Evidence) -> pd.DataFrame:
    table = evidence.places.merge(evidence.scores.confirmations, how="left").fillna(0)
    # Half of the false claims fail, so twice the usual number of failures measures the noise.
    failures = (table["claims"] - table["confirmed"]).groupby(
        [table["replicate"], table["stratum"]]
    )
    usual = failures.median().groupby("replicate").quantile(0.5, interpolation="lower")
    noise = np.maximum(2 * table["replicate"].map(usual), CHANCE * evidence.scores.z.shape[2])
    table = table[table["claims"] >= 2 * noise + 4]
    return table.assign(agreement=table["confirmed"] / table["claims"])


def _expectations(evidence: Evidence, witnesses: pd.DataFrame) -> pd.DataFrame:
    """Give each testable stratum its `replicate`, `agreement`, and what its peers make `expected`."""
    cells = evidence.scores.plan.layout.cells
    controls = cells.loc[cells["subexperiment"] == CONTROL, "stratum"].value_counts()
    beside = witnesses["stratum"].map(controls) if evidence.scores.plan.counts else np.inf
    strata = (
        witnesses.assign(precision=(1 / witnesses["cells"] + 1 / beside) ** -0.5)
        .groupby("stratum")
        .agg(
            replicate=("replicate", "first"),
            agreement=("agreement", "mean"),
            precision=("precision", "mean"),
            witnesses=("agreement", "size"),
        )
    )
    normal, expected = NormalDist(), {}
    for _, group in strata[strata["witnesses"] >= _LEAST_WITNESSES].groupby("replicate"):
        values = group[["agreement", "precision"]].to_numpy()
        for place, stratum in enumerate(group.index if len(group) > 1 else []):
            usual, precision = np.median(np.delete(values, place, axis=0), axis=0)
            # A stratum with fewer cells than its peers has every right to confirm less.
            signal = normal.inv_cdf(np.clip(usual, 0.5, 0.99))
            expected[stratum] = normal.cdf(signal * min(values[place, 1] / precision, 1))
    strata = strata[["replicate", "agreement"]].assign(expected=pd.Series(expected, dtype=float))
    return strata[strata["expected"] >= _LEAST_EXPECTED]


def _fisher_tail(fails: np.ndarray, own: np.ndarray) -> float:
    """Return the chance that at least so many of the failures fall on one's own witnesses."""

    def log_choose(n: int, k: int) -> float:
        return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

    total, failed, drawn = len(fails), int(fails.sum()), int(own.sum())
    return sum(
        exp(
            log_choose(failed, k) + log_choose(total - failed, drawn - k) - log_choose(total, drawn)
        )
        for k in range(int(fails[own].sum()), min(failed, drawn) + 1)
    )


def _blame(evidence: Evidence, stratum: int, replicate: int) -> tuple[tuple[int, ...], str]:
    """Decide whether a stratum that confirms little is at fault, or the source of the claims."""
    places = evidence.places
    rows = places.loc[places["stratum"] == stratum, "subexperiment"].to_numpy()
    homes = places[places["subexperiment"].isin(rows)]
    if (homes["replicate"] == replicate).sum() > 1.5 * len(rows):
        return (stratum,), "unlike"  # Its peers confirm the very same claims.
    home = homes.groupby("replicate")["stratum"].agg(lambda strata: strata.mode().iloc[0])
    # Upper quartiles pass over both the inactive perturbations and the few enormous ones.
    loudness = np.quantile(evidence.counts[:, rows], 0.75, axis=1) + 1
    others = home.index.drop(replicate).to_numpy()
    measured, confirmed = (part[:, :, rows].sum(axis=2) for part in evidence.pairs)

    if len(others) > 1:
        agreement = np.divide(
            confirmed, measured, out=np.full_like(measured, 0.5), where=measured > 0
        )
        mutual = np.minimum(agreement, agreement.T)[np.ix_(home.index, home.index)]
        odd = int(home.index[np.argmin(mutual.sum(axis=1))])
        rest = np.median(loudness[home.index.drop(odd)])
        if loudness[odd] * _LOPSIDED <= rest:
            return (home[odd],), "dead"
        return (home[odd],), "noisy" if loudness[odd] >= _LOPSIDED * rest else "unlike"

    other = int(others[0])
    elsewhere = np.quantile(np.delete(evidence.counts, rows, axis=1), 0.75, axis=1) + 1
    # Whichever of the two strays further from the rest of its own replicate is at fault.
    strays = np.log(loudness / elsewhere)
    if abs(strays[replicate] - strays[other]) < np.log(1.5):
        return tuple(sorted((stratum, home[other]))), "unlike"
    odd = max(replicate, other, key=lambda number: abs(strays[number]))
    return (home[odd],), "noisy" if strays[odd] > 0 else "dead"


def _describe(evidence: Evidence, culprits: tuple[int, ...], symptom: str) -> str:
    names = evidence.stratum_names(list(culprits))
    if len(names) > 1:
        return f"One of the strata {listing(names)} has failed, as they do not match"
    return f"The stratum {names[0]!r} {_ADVICE[symptom]}"
