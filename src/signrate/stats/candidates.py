"""Line up the sets that a certificate will test, from training data alone."""

from dataclasses import dataclass

import numpy as np

from signrate.stats.intervals import effective_blocks


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sets in testing order: each one's row of the counts, its cap, and its own share of delta."""

    rows: np.ndarray
    caps: np.ndarray
    shares: np.ndarray


def line_up(
    counts: np.ndarray, thresholds: np.ndarray, q: float, delta: float, cap: int | str
) -> Candidates:
    """Order the thresholds from strict to loose, at one cap."""
    if isinstance(cap, str):
        typical = counts[np.argmin(np.abs(thresholds - 3.5))]
        caps = np.unique(np.geomspace(1, max(typical.max(), 1), 30).astype(int))
        enough = effective_blocks(np.minimum(typical, caps[:, None])) >= 80
        cap = int(caps[enough].max(initial=1))
    rows = np.arange(len(thresholds))[::-1]
    shares = np.zeros(len(rows))
    for z in (6, 5, 4.5, 4):
        shares[np.argmin(np.abs(thresholds[rows] - z))] += 0.25
    return Candidates(rows, np.full(len(rows), cap), shares)
