"""A simulated stand-in for the Bayesian reanalysis of L1000."""

from pathlib import Path

import h5py
import numpy as np
from scipy.special import ndtri

from signrate_paper.rehearsal.l1000_screen import PLATE_WELLS, REHEARSAL_SIZE, SimulatedScreen, Size
from signrate_paper.rehearsal.planted import Planted
from signrate_paper.sources.l1000_bayesian import SCORES

_CAP = 3.89
# Scores lie near the normal quantiles of ranks within a plate, so none is far from zero.
_QUANTILES = ndtri((np.arange(PLATE_WELLS) + 0.5) / PLATE_WELLS).astype(np.float32)


def write(folder: Path, *, seed: int = 0, threads: int = 1, size: Size = REHEARSAL_SIZE) -> Planted:
    """Write the three downloads: the original's screen with less noise, and wells discarded.

    Failed wells and a few others are absent, and a few more are present but not finite.
    """
    screen = SimulatedScreen(seed, size)
    screen.write_tables(folder)
    rng = np.random.default_rng([seed, 12])
    wanted, luck = screen.wells["wanted"].to_numpy(), rng.random(len(screen.wells))
    present = ~screen.wells["failed"].to_numpy() & (luck > 0.02)
    valid = present & (luck < 0.999)
    well_sums, gene_sums = np.full(len(wanted), np.nan), np.zeros(size.landmarks)
    with h5py.File(folder / SCORES, "w") as file:
        ids = screen.wells["inst_id"][present].str.replace(":", "_")
        file["colid"] = ids.to_numpy().astype("S")
        file["rowid"] = screen.genes["pr_gene_symbol"][screen.landmark].to_numpy().astype("S")
        data = file.create_dataset("data", (present.sum(), size.landmarks), np.float32)
        written = 0
        for span, signal, _ in screen.plates():
            measured = 4 * signal + rng.standard_normal(signal.shape, np.float32)
            scores = np.empty_like(measured)
            np.put_along_axis(scores, measured.argsort(axis=0), _QUANTILES[:, None], axis=0)
            scores += 0.1 * rng.standard_normal(scores.shape, np.float32)
            scores = scores.clip(-_CAP, _CAP)
            well_sums[span] = np.where(valid[span], scores.sum(axis=1, dtype=float), np.nan)
            gene_sums += scores[(wanted & valid)[span]].sum(axis=0, dtype=float)
            scores[~valid[span]] = rng.choice([np.nan, np.inf])
            rows = scores[present[span]]
            data[written : written + len(rows)] = rows
            written += len(rows)
    return screen.planted(well_sums, gene_sums)
