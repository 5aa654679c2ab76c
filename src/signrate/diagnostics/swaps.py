"""Does a perturbation look like another one, and not like itself, in some replicate?"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from signrate.diagnostics.evidence import Evidence, Outcome
from signrate.stats.noise import robust_spread
from signrate.stats.strong import Strong

_SUSPECTS = 200  # The search is over pairs of these: the rows with most to lose.
_SIGNATURE = 100  # The strongest genes stand for a row.
_LEAST_SHARED, _MOST_PAIRS = 4, 20
_LEAST_ROWS, _MOST_ROWS = 20, 500  # To measure a gene's noise.
_RETAINED, _RECOGNIZED, _ALIKE, _STANDARD_DEVIATIONS = 0.3, 0.5, 0.7, 6.0
# Where even the strongest rows are mostly lost, artefacts match by accident.
_STRONGEST, _MOST_LOST = 10, 7


class _Lost(NamedTuple):
    """Rows of one replicate whose strong scores vanish in another, and their signatures."""

    rows: np.ndarray
    signatures: sparse.csr_array
    usual: bool


def swapped_labels(evidence: Evidence) -> Outcome:
    """Search each replicate and the next for calls that moved to another label."""
    z, (count, n_rows) = evidence.scores.z, evidence.counts.shape
    if n_rows < 2:
        return Outcome("This takes two perturbations.", ran=False)
    if evidence.counts.max() < _LEAST_SHARED:
        return Outcome("No perturbation has enough strong calls to be recognised.", ran=False)
    seen, searched = defaultdict(list), False
    for first in range(count if count > 2 else 1):
        second = (first + 1) % count
        lost = _find_lost(evidence.strong[first], z[second])
        gained = _find_lost(evidence.strong[second], z[first])
        if lost.usual or gained.usual:
            continue
        searched = True
        for pair in {tuple(sorted(move)) for move in _moves(lost, gained, z[first], z[second])}:
            seen[pair].append((first, second))
    if not searched:
        return Outcome("Even the strongest effects seldom recur under their own label.", ran=False)

    names, noun, faults = evidence.scores.replicates, evidence.scores.assay.replicate, []
    for pair, between in sorted(seen.items()):
        common = set.intersection(*map(set, between)) or set(between[0])
        where = " or ".join(repr(names[number]) for number in sorted(common))
        one, other = evidence.perturbation_names(list(pair))
        text = (
            f"The labels {one!r} and {other!r} may be swapped in {noun} {where}: the effects "
            "of one recur under the other's name, and not under its own. Check the plate map or "
            "sample sheet."
        )
        faults.append(((one, other), text))
    return Outcome(
        "Sought each perturbation's unreproduced calls under the other labels.",
        faults,
        perturbations=sorted({row for pair in seen for row in pair}),
    )


def _find_lost(found: Strong, elsewhere: np.ndarray) -> _Lost:
    size, echoes = len(elsewhere), np.sign(found.scores) * found.read(elsewhere)
    known = np.isfinite(echoes) & np.isfinite(found.scores)
    rows, genes, scores = found if known.all() else (part[known] for part in found)
    counts = np.bincount(rows, minlength=size)
    strength, echo = np.bincount(rows, np.abs(scores), size), np.bincount(rows, echoes[known], size)
    order = np.argsort(-strength, kind="stable")
    is_lost = ((counts >= _LEAST_SHARED) & (echo < _RETAINED * strength))[order]
    suspects = order[is_lost][:_SUSPECTS]
    signatures = np.zeros((len(suspects), elsewhere.shape[1]), np.float32)
    for signature, stop, count in zip(
        signatures, np.cumsum(counts)[suspects], counts[suspects], strict=True
    ):
        top = stop - count + np.argsort(-np.abs(scores[stop - count : stop]))[:_SIGNATURE]
        signature[genes[top]] = scores[top]
    return _Lost(suspects, sparse.csr_array(signatures), is_lost[:_STRONGEST].sum() > _MOST_LOST)


def _moves(
    lost: _Lost, gained: _Lost, first: np.ndarray, second: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield rows of `first` and of `second` that are each other's best match."""
    if not len(lost.rows) or not len(gained.rows):
        return
    shared = (lost.signatures.sign() @ gained.signatures.sign().T).toarray()
    sizes = np.outer(np.diff(lost.signatures.indptr), np.diff(gained.signatures.indptr))
    likeness = shared / np.sqrt(sizes)
    best = likeness.argmax(axis=1)
    mutual = np.flatnonzero(likeness.argmax(axis=0)[best] == np.arange(len(best)))
    mutual = mutual[shared[mutual, best[mutual]] >= _LEAST_SHARED]
    for place in mutual[np.argsort(-likeness[mutual, best[mutual]])][:_MOST_PAIRS]:
        # A pattern that several lost rows share is the mark of failed wells, not of one label.
        alike = likeness >= _ALIKE * likeness[place, best[place]]
        if alike[place].sum() > 1 or alike[:, best[place]].sum() > 1:
            continue
        row, other = int(lost.rows[place]), int(gained.rows[best[place]])
        if _moved(lost.signatures[[place]], second, row, other) and _moved(
            gained.signatures[[best[place]]], first, other, row
        ):
            yield row, other


def _moved(signature: sparse.csr_array, z: np.ndarray, home: int, away: int) -> bool:
    """Say whether row `away` has much of a signature: far more than `home` or the usual row."""
    values = np.nan_to_num(z[:, signature.indices], posinf=0, neginf=0)
    # Genes that vary much from well to well say less about who is who.
    sample = values[:: -(-len(values) // _MOST_ROWS)]
    noise = np.maximum(robust_spread(sample), 1) if len(sample) >= _LEAST_ROWS else 1
    length = np.linalg.norm(signature.data / noise)
    projections = values @ (signature.data / noise**2 / length)
    rest = np.delete(projections, away)
    margin = _STANDARD_DEVIATIONS * np.maximum(robust_spread(rest), 1)
    baseline = max(np.median(rest), projections[home])
    return projections[away] >= max(_RECOGNIZED * length, baseline + margin)
