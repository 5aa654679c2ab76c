"""A simulated stand-in for GEO's L1000 level 4, at any size up to the real one."""

import shutil
from pathlib import Path
from tempfile import TemporaryFile

import h5py
import numpy as np

from signrate_paper.rehearsal.l1000_screen import PLATE_WELLS, REHEARSAL_SIZE, SimulatedScreen, Size
from signrate_paper.rehearsal.planted import Planted, gzipped
from signrate_paper.sources.l1000 import SCORES


def write(folder: Path, *, seed: int = 0, threads: int = 1, size: Size = REHEARSAL_SIZE) -> Planted:
    """Write the three downloads. Scores have wild outliers, exact zeros and failed wells."""
    screen = SimulatedScreen(seed, size)
    screen.write_tables(folder)
    rng = np.random.default_rng([seed, 11])
    wanted = screen.wells["wanted"].to_numpy()
    well_sums, gene_sums = np.zeros(len(wanted)), np.zeros(size.landmarks)
    # Readers skip the inferred genes, so one plate of noise serves for all.
    plate = rng.standard_normal((PLATE_WELLS, size.genes)).round(4).astype(np.float32)
    with TemporaryFile(dir=folder) as unpacked:
        with h5py.File(unpacked, "w") as file:
            file.attrs.update(version=np.bytes_("GCTX1.0"), src="simulated")
            file["0/META/COL/id"] = screen.wells["inst_id"].to_numpy().astype("S")
            file["0/META/ROW/id"] = screen.genes["pr_gene_id"].to_numpy(np.int64)
            matrix = file.create_dataset("0/DATA/0/matrix", (len(wanted), size.genes), np.float32)
            for span, signal, failed in screen.plates():
                plate[:, screen.landmark] = scores = _measure(rng, signal, failed)
                matrix[span] = plate
                well_sums[span] = scores.sum(axis=1, dtype=float)
                gene_sums += scores[wanted[span]].sum(axis=0, dtype=float)
        unpacked.seek(0)
        with gzipped(folder / SCORES, threads) as packed:
            shutil.copyfileobj(unpacked, packed, 1 << 20)
    return screen.planted(well_sums, gene_sums)


def _measure(rng: np.random.Generator, signal: np.ndarray, failed: np.ndarray) -> np.ndarray:
    noise = rng.standard_normal(signal.shape, np.float32)
    noise[rng.random(signal.shape, np.float32) < 0.005] *= 3.5
    # Two genes share each bead colour, and their peaks are sometimes swapped.
    swapped = rng.random(signal.shape, np.float32) < 0.1
    scores = 2 * np.where(swapped, -signal, signal) + noise
    scores[failed] = 6 * rng.standard_normal(scores[failed].shape)
    scores[np.abs(scores) < 0.07] = 0
    return scores.round(4)
