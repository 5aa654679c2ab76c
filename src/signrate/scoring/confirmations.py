"""How often each stratum confirms what the other replicates found, which shows a failed plate."""

import numpy as np
import pandas as pd
from scipy import sparse

from signrate.stats.curve import agreement_score
from signrate.stats.strong import find_strong


def claims_of_others(z: np.ndarray, strong: float) -> list[sparse.csr_array]:
    """For each replicate, the signs of the strong scores that the others give together."""
    if len(z) == 2:
        return [_strong_signs(z[1], strong), _strong_signs(z[0], strong)]
    total, present = np.nansum(z, axis=0), np.count_nonzero(~np.isnan(z), axis=0).astype(z.dtype)
    with np.errstate(divide="ignore", invalid="ignore"):
        return [
            _strong_signs((total - np.nan_to_num(own)) / np.sqrt(present - ~np.isnan(own)), strong)
            for own in z
        ]


def _strong_signs(scores: np.ndarray, strong: float) -> sparse.csr_array:
    found = find_strong(scores, strong)
    return sparse.csr_array((np.sign(found.scores), (found.rows, found.genes)), scores.shape)


def tally(places: pd.DataFrame, scores: np.ndarray, claims: sparse.csr_array) -> pd.DataFrame:
    """Count each row's claims, and those that its scores confirm; a zero confirms half."""
    rows = np.repeat(np.arange(len(places)), np.diff(claims.indptr))
    agreement = agreement_score(claims.data, np.sign(scores[rows, claims.indices]))
    known = ~np.isnan(agreement)
    return places[["stratum", "perturbation"]].assign(
        claims=np.bincount(rows[known], minlength=len(places)),
        confirmed=np.bincount(rows[known], agreement[known], minlength=len(places)),
    )


def tally_rows(
    rows: pd.DataFrame, scores: np.ndarray, places: np.ndarray, claims: list[sparse.csr_array]
) -> pd.DataFrame:
    """Tally `rows` of a layout that each have their own scores, and `places` among the claims."""
    return pd.concat(
        tally(rows.iloc[own], scores[own], claims[replicate][places[own]])
        for replicate, own in rows.groupby("replicate").indices.items()
    )
