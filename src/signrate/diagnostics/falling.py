"""Do the strongest discoveries reproduce worse than weaker ones? See the paper's section 4.3."""

import numpy as np

from signrate.diagnostics.evidence import Evidence, Outcome, tally
from signrate.errors import listing

_LEAST_DISCOVERIES, _LEAST_FALL, _STANDARD_ERRORS = 20, 0.05, 4.5
_LEAST_AGREEMENT = 0.55  # Below this there is nothing to fall from.
_LEAST_BLAME = 0.2  # A culprit falls short by at least this share of what the worst does.


def check(evidence: Evidence) -> Outcome:
    """Compare the strongest half, quarter, eighth... of the discoveries with the others."""
    known = ~np.isnan(evidence.agreement)
    agreement, rows = evidence.agreement[known], evidence.discoveries.rows[known]
    strength = np.abs(evidence.discoveries.scores[known])
    if len(rows) < 2 * _LEAST_DISCOVERIES:
        return Outcome("There are too few discoveries.", ran=False)

    falls, total, top = [], agreement.sum(dtype=float), np.arange(len(rows))
    while len(top) >= 2 * _LEAST_DISCOVERIES:
        cut = np.median(strength[top])
        top = top[strength[top] > cut]
        if len(top) < _LEAST_DISCOVERIES:
            break
        strict = agreement[top].mean(dtype=float)
        others = (total - strict * len(top)) / (len(rows) - len(top))
        mean = total / len(rows)
        error = np.sqrt(mean * (1 - mean) * (1 / len(top) + 1 / (len(rows) - len(top))))
        if others >= _LEAST_AGREEMENT and others - strict >= max(
            _LEAST_FALL, _STANDARD_ERRORS * error
        ):
            falls.append(((others - strict) / error, cut, strict, others))
    if not falls:
        return Outcome("The strongest discoveries agree about as well as the others, or better.")

    _, cut, strict, others = max(falls)
    above = tally(rows[strength > cut], agreement[strength > cut], evidence.scores.z.shape[1])
    shortfall = others * above.measured - above.confirmed
    responsible = np.flatnonzero(shortfall >= _LEAST_BLAME * shortfall.max())
    responsible = responsible[np.argsort(-shortfall[responsible], kind="stable")]
    culprits = evidence.perturbation_names(responsible)
    detail = f"Agreement falls from {others:.0%} to {strict:.0%} above |z| = {cut:.1f}"
    text = (
        f"{detail}, above all because of {listing(culprits, 5)}. Very strong scores that do not "
        "recur suggest wells that failed in one replicate: inspect them, and do not count on a "
        "stricter threshold."
    )
    return Outcome(f"{detail}.", [(culprits, text)], perturbations=responsible)
