"""Does one plate, lane or other stratum fail to confirm what its peers confirm?"""

from math import exp, lgamma

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from signrate.diagnostics import advice
from signrate.diagnostics.evidence import CHANCE, FALSE_ALARM, Evidence, Outcome, Tally

_LEAST_CLEAR, _LEAST_EXPECTED, _LEAST_LOSS = 3, 0.65, 0.05
_LOPSIDED = 1.5
_DEAD = "shows almost none of the effects that are seen elsewhere"
_NOISY = "makes many strong calls that are not seen elsewhere"
_UNLIKE = "does not match its counterpart"
_WEAK = "confirms less than the others beside it"


def failed_stratum(evidence: Evidence) -> Outcome:
    """Flag strata whose clear perturbations fail far more often than in the replicate's others.

    A perturbation is clear if the other replicates make far more calls in it than noise does.
    """
    if evidence.scores.places.groupby("replicate")["stratum"].nunique().max() < 2:
        return Outcome("This takes several plates or batches, named in `strata`.", ran=False)
    clear = _clear_perturbations(evidence)
    strata = _expectations(evidence, clear)
    if strata.empty:
        return Outcome("Too few perturbations have effects that recur.", ran=False)

    faults: dict[tuple[int, ...], str] = {}
    by_replicate = dict(iter(clear.groupby("replicate")))
    for stratum, replicate, spanning, agreement, expected in strata.itertuples():
        # Peers that hold the same perturbations are a fair comparison, so a smaller loss tells.
        allowed = min(expected - 0.5, 1 - expected if spanning else 1) / 2
        if expected - agreement < max(allowed, _LEAST_LOSS):
            continue
        peers = by_replicate[replicate]
        fails = peers["agreement"].to_numpy() < (expected + max(agreement, 0.5)) / 2
        if _fisher_tail(fails, peers["stratum"].to_numpy() == stratum) * len(strata) > FALSE_ALARM:
            continue
        culprits, symptom = (
            ((stratum,), _WEAK) if spanning else _at_fault(evidence, stratum, replicate)
        )
        faults.setdefault(
            culprits,
            f"The plate or batch {' or '.join(map(repr, evidence.stratum_names(list(culprits))))} "
            f"{symptom}: its clearest perturbations agree {agreement:.0%} of the time, where "
            f"{expected:.0%} is expected. {advice.about_strata(evidence.scores, culprits)}",
        )
    return Outcome(
        f"Compared {len(strata):,} of {evidence.scores.places['stratum'].nunique():,} plates "
        "or batches with the others.",
        [(evidence.stratum_names(list(culprits)), text) for culprits, text in faults.items()],
        strata=sorted({stratum for culprits in faults for stratum in culprits}),
    )


def _clear_perturbations(evidence: Evidence) -> pd.DataFrame:
    table = evidence.scores.places.copy()
    table["spanning"] = table.duplicated(["replicate", "perturbation"], keep=False)
    # Half of the false claims fail, so twice the usual number of failures measures the noise.
    failures = (table["claims"] - table["confirmed"]).groupby(
        [table["replicate"], table["stratum"]]
    )
    usual = failures.median().groupby("replicate").quantile(0.5, interpolation="lower")
    noise = np.maximum(2 * table["replicate"].map(usual), CHANCE * evidence.scores.z.shape[2])
    table = table[table["claims"] >= 2 * noise + 4]
    return table.assign(agreement=table["confirmed"] / table["claims"])


def _expectations(evidence: Evidence, clear: pd.DataFrame) -> pd.DataFrame:
    """List the strata that can be judged, with the agreement `expected` from their peers."""
    beside = clear["controls"] if evidence.scores.assay.sampling_only else np.inf
    strata = (
        clear.assign(precision=(1 / clear["rows"] + 1 / beside) ** -0.5)
        .groupby("stratum")
        .agg(
            replicate=("replicate", "first"),
            spanning=("spanning", "mean"),
            agreement=("agreement", "mean"),
            precision=("precision", "mean"),
            clear=("agreement", "size"),
        )
    )
    strata = strata[strata["clear"] >= _LEAST_CLEAR]
    strata = strata[strata.duplicated("replicate", keep=False)]
    usual, precision = (
        strata.groupby("replicate")[column].transform(_median_of_others)
        for column in ("agreement", "precision")
    )
    # A stratum with fewer cells than its peers has every right to confirm less.
    signal = ndtri(usual.clip(0.5, 0.99)) * np.minimum(strata["precision"] / precision, 1)
    strata = strata.assign(spanning=strata["spanning"] > 0.5, expected=ndtr(signal))
    columns = ["replicate", "spanning", "agreement", "expected"]
    return strata.loc[strata["expected"] >= _LEAST_EXPECTED, columns]


def _median_of_others(values: pd.Series) -> np.ndarray:
    """Give each of two or more values the median of the rest, with one sort.

    >>> _median_of_others(pd.Series([9, 1, 2, 4])).tolist()
    [2.0, 4.0, 4.0, 2.0]
    """
    ordered = np.sort(values)
    middles = (len(values) - 2) // 2, (len(values) - 1) // 2
    # Leaving out a value moves those above it down one place.
    return np.mean([ordered[place + (values <= ordered[place])] for place in middles], axis=0)


def _fisher_tail(fails: np.ndarray, own: np.ndarray) -> float:
    """Return the chance that at least so many of the failures fall on a stratum's `own` rows.

    `scipy.stats` has this, but takes a second to import.
    """

    def log_choose(n: int, k: int) -> float:
        return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

    total, failed, drawn = len(fails), int(fails.sum()), int(own.sum())
    return sum(
        exp(
            log_choose(failed, k) + log_choose(total - failed, drawn - k) - log_choose(total, drawn)
        )
        for k in range(int(fails[own].sum()), min(failed, drawn) + 1)
    )


def _at_fault(evidence: Evidence, stratum: int, replicate: int) -> tuple[tuple[int, ...], str]:
    """Return the culprit, or two if they cannot be told apart, and its symptom.

    `stratum` confirms little: either it is dead, or the claims come from a noisy counterpart.
    """
    places = evidence.scores.places
    perturbations, strata, replicates = (
        places[column].to_numpy() for column in ("perturbation", "stratum", "replicate")
    )
    rows = perturbations[strata == stratum]
    if len(rows) == evidence.counts.shape[1]:
        return (stratum,), _WEAK  # Its peers confirm the very same claims.
    # In each other replicate, the counterpart is the stratum with most of these perturbations.
    shared = np.isin(perturbations, rows, kind="table")
    home = {
        number: int(np.bincount(own).argmax())
        for number, own in pd.Series(strata[shared]).groupby(replicates[shared])
    } | {replicate: stratum}
    return odd_strata(evidence, rows, home)


def odd_strata(
    evidence: Evidence, rows: np.ndarray, homes: dict[int, int]
) -> tuple[tuple[int, ...], str]:
    """Of the strata that hold these `rows`, one in each replicate, find the odd one out."""
    odd, symptom = (_by_majority if len(homes) > 2 else _by_contrast)(evidence, rows, list(homes))
    return tuple(sorted(homes[number] for number in odd)), symptom


def _by_majority(
    evidence: Evidence, rows: np.ndarray, replicates: list[int]
) -> tuple[list[int], str]:
    among = Tally(*(part[:, :, rows].sum(axis=2) for part in evidence.pairs)).agreement
    agreement = np.full((len(among), len(among)), np.nan)
    np.put_along_axis(agreement, evidence.partners, among, axis=1)
    agreement = np.nan_to_num(agreement[np.ix_(replicates, replicates)], nan=0.5)
    odd = int(np.minimum(agreement, agreement.T).sum(axis=1).argmin())
    loudness = np.log1p(evidence.counts[replicates][:, rows]).mean(axis=1)
    gap = loudness[odd] - np.median(np.delete(loudness, odd))
    if abs(gap) < np.log(_LOPSIDED):
        return [replicates[odd]], _UNLIKE
    return [replicates[odd]], _NOISY if gap > 0 else _DEAD


def _by_contrast(
    evidence: Evidence, rows: np.ndarray, replicates: list[int]
) -> tuple[list[int], str]:
    """With no third opinion, compare each of the two with the rest of its own replicate."""
    counts = evidence.counts[replicates]
    here, elsewhere = np.log1p(counts[:, rows]), np.log1p(np.delete(counts, rows, axis=1))
    strays = here.mean(axis=1) - elsewhere.mean(axis=1)
    if np.ptp(strays) < np.log(_LOPSIDED):
        return replicates, _UNLIKE
    quiet, loud = (replicates[place] for place in np.argsort(strays))
    place = np.abs(evidence.partners[quiet] - loud).argmin()
    failures = np.subtract(*(part[quiet, place] for part in evidence.pairs))
    noise = max(2 * np.median(np.delete(failures, rows)), CHANCE * evidence.scores.z.shape[2])
    alive = np.mean(evidence.counts[quiet, rows] >= 2 * noise + 4) >= 0.25
    return ([loud], _NOISY) if alive or strays.max() > -2 * strays.min() else ([quiet], _DEAD)
