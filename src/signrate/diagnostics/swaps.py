"""Does a perturbation look like another one, and not like itself, in some replicate?"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from signrate.diagnostics.evidence import Evidence, Outcome, Strong

_SUSPECTS = 200  # The search is over pairs of these: the rows with most to lose.
_SIGNATURE = 100  # The strongest genes stand for a row.
_LEAST_SHARED, _MOST_PAIRS = 4, 20
_RETAINED, _RECOGNIZED, _STANDARD_DEVIATIONS = 0.3, 0.5, 6.0


def check(evidence: Evidence) -> Outcome:
    """Search each replicate and the next for discoveries that moved to another label."""
    count, n_rows = evidence.counts.shape
    if n_rows < 2:
        return Outcome("This takes two perturbations.", ran=False)
    if evidence.counts.max() < _LEAST_SHARED:
        return Outcome("No perturbation has enough discoveries to be recognised.", ran=False)
    seen = defaultdict(list)
    for first in range(count if count > 2 else 1):
        replicates = (first, (first + 1) % count)
        for pair in {tuple(sorted(move)) for move in _moves(evidence, *replicates)}:
            seen[pair].append(replicates)

    names, faults = evidence.scores.plan.layout.replicates, []
    for pair, between in sorted(seen.items()):
        common = set.intersection(*map(set, between)) or set(between[0])
        where = " or ".join(repr(names[number]) for number in sorted(common))
        one, other = evidence.perturbation_names(list(pair))
        text = (
            f"The labels {one!r} and {other!r} may be swapped in replicate {where}: the effects "
            "of one recur under the other's name, and not under its own. Check the plate map or "
            "sample sheet."
        )
        faults.append(((one, other), text))
    return Outcome(
        "Sought each perturbation's unreproduced discoveries under the other labels.",
        faults,
        perturbations=sorted({row for pair in seen for row in pair}),
    )


def _moves(evidence: Evidence, first: int, second: int) -> Iterator[tuple[int, int]]:
    """Yield rows of `first` and of `second` that match each other, and not themselves."""
    z = evidence.scores.z
    rows, lost = _lost_signatures(evidence.strong[first], z[second])
    others, gained = _lost_signatures(evidence.strong[second], z[first])
    if not len(rows) or not len(others):
        return
    shared = (lost.sign() @ gained.sign().T).toarray()
    likeness = shared / np.sqrt(np.outer(np.diff(lost.indptr), np.diff(gained.indptr)))
    best = likeness.argmax(axis=1)
    mutual = np.flatnonzero(likeness.argmax(axis=0)[best] == np.arange(len(rows)))
    mutual = mutual[shared[mutual, best[mutual]] >= _LEAST_SHARED]
    for place in mutual[np.argsort(-likeness[mutual, best[mutual]])][:_MOST_PAIRS]:
        row, other = int(rows[place]), int(others[best[place]])
        if _stands_out(lost[[place]], z[second], other) and _stands_out(
            gained[[best[place]]], z[first], row
        ):
            yield row, other


def _lost_signatures(found: Strong, elsewhere: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """Pick the rows whose strong scores mostly vanish `elsewhere`, and their strongest genes."""
    size, echoes = len(elsewhere), np.sign(found.scores) * found.read(elsewhere)
    known = np.isfinite(echoes) & np.isfinite(found.scores)
    rows, genes, scores = (part[known] for part in found)
    counts = np.bincount(rows, minlength=size)
    strength, echo = np.bincount(rows, np.abs(scores), size), np.bincount(rows, echoes[known], size)
    suspects = np.flatnonzero((counts >= _LEAST_SHARED) & (echo < _RETAINED * strength))
    suspects = suspects[np.argsort(-strength[suspects], kind="stable")[:_SUSPECTS]]
    signatures = np.zeros((len(suspects), elsewhere.shape[1]), np.float32)
    for signature, stop, count in zip(
        signatures, np.cumsum(counts)[suspects], counts[suspects], strict=True
    ):
        top = stop - count + np.argsort(-np.abs(scores[stop - count : stop]))[:_SIGNATURE]
        signature[genes[top]] = scores[top]
    return suspects, sparse.csr_array(signatures)


def _stands_out(signature: sparse.csr_array, z: np.ndarray, row: int) -> bool:
    """Say whether `row` has much of a signature, and far more than the usual row has."""
    length = np.linalg.norm(signature.data)
    values = np.nan_to_num(z[:, signature.indices], posinf=0, neginf=0)
    projections = values @ (signature.data / length)
    rest = np.delete(projections, row)
    centre = np.median(rest)
    spread = max(1.4826 * np.median(np.abs(rest - centre)), 1)
    return projections[row] >= max(_RECOGNIZED * length, centre + _STANDARD_DEVIATIONS * spread)
