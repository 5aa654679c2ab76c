"""A simulated stand-in for Sci-Plex 3, at any size up to the real one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.rehearsal.cells import Expression, abundance, triplet_lines
from signrate.rehearsal.planted import Planted, dose_response, gzipped, sparse_effects, symbols
from signrate.rehearsal.sciplex3_tables import CELL_LINES, cell_table, plate_design, write_r_table
from signrate.sources.sciplex3 import CELLS, CONTROL, GENES, MATRIX

_BLOCK_CELLS = 2048


@dataclass(frozen=True)
class Size:
    """How large a stand-in is. A plate holds 47 drugs, and `depth` is a cell's median."""

    cells: int = 130_000
    drugs: int = 188
    human_genes: int = 900
    mouse_genes: int = 300
    expressed_genes: int = 320
    depth: int = 600


REHEARSAL_SIZE = Size()
TRUE_SIZE = Size(799_317, 188, 58_347, 52_636, 12_207, 1_500)


def write(folder: Path, *, seed: int = 0, threads: int = 1, size: Size = REHEARSAL_SIZE) -> Planted:
    """Write the three downloads. A drug's effect grows with its dose; each well adds noise."""
    rng = np.random.default_rng([seed, 3])
    genes = _genes(rng, size)
    human = genes["human"].to_numpy()
    effects = sparse_effects(rng, size.drugs + 1, len(genes), share=0.1, spread=1.0)
    effects[size.drugs] = effects[:, ~human] = 0
    levels = genes["level"].to_numpy() * rng.lognormal(0, 0.3, (len(CELL_LINES), len(genes)))
    expression = Expression.of(rng, levels, effects, noise=0.13)

    wells = plate_design(size.drugs)
    half_dose = rng.lognormal(np.log(200), 1.5, size.drugs + 1)
    wells["strength"] = dose_response(wells["dose"], half_dose[wells["drug_number"]])
    wells["batch"] = rng.integers(1 << 30, size=len(wells))
    crowding = rng.gamma(8, size=len(wells))
    crowding[rng.choice(np.flatnonzero(~wells["vehicle"]), 3)] = 0
    cells = wells.iloc[rng.choice(len(wells), size.cells, p=crowding / crowding.sum())]
    cells = cells.reset_index(drop=True)
    cells["depth"] = rng.lognormal(np.log(size.depth), 0.6, size.cells)
    table, usable = cell_table(rng, cells)

    sums, human_sums = np.zeros((2, size.cells), np.int64)
    gene_sums = np.zeros(len(genes), np.int64)
    with gzipped(folder / MATRIX, threads) as file:
        for start in range(0, size.cells, _BLOCK_CELLS):
            span = slice(start, start + _BLOCK_CELLS)
            part = cells.iloc[span]
            counts = expression.draw(
                rng,
                depth=part["depth"].to_numpy(),
                cell_type=part["line_number"].to_numpy(),
                perturbation=part["drug_number"].to_numpy(),
                strength=part["strength"].to_numpy(),
                batch=part["batch"].to_numpy(),
            )
            file.write(triplet_lines(counts, "\t", start).tobytes())
            sums[span], human_sums[span] = counts.sum(axis=1), counts @ human
            gene_sums += usable[span] @ counts
    table["n.umi"], table["Size_Factor"] = sums, sums / np.exp(np.log1p(sums).mean())
    with gzipped(folder / CELLS, threads) as file:
        write_r_table(table, file)
    with gzipped(folder / GENES) as file:
        genes["symbol"].to_csv(file, sep=" ", index_label="id", header=["gene_short_name"])

    obs = _labels(cells).assign(total=human_sums).set_axis(table["cell"].to_numpy())
    var = genes[["symbol"]].assign(total=gene_sums)[human]
    drugs = wells.groupby("drug_number")["catalog_number"].first().to_numpy()[:-1]
    return Planted(obs[usable], var, pd.DataFrame(effects[:-1, human], drugs, var.index))


def _genes(rng: np.random.Generator, size: Size) -> pd.DataFrame:
    ranks = rng.permutation(size.human_genes)
    human = pd.DataFrame(
        {
            "id": [f"ENSG9{number:010d}.{number % 17 + 1}" for number in range(len(ranks))],
            "symbol": symbols(ranks),
            "level": abundance(ranks, size.expressed_genes),
        }
    )
    # Symbols repeat, and copies on the Y chromosome differ only in a suffix of the id.
    by_rank = np.argsort(ranks)
    human.loc[by_rank[-2:], "symbol"] = human["symbol"][by_rank[:2]].to_numpy()
    human.loc[by_rank[-1], "id"] = human["id"][by_rank[1]] + "_PAR_Y"
    numbers = range(size.mouse_genes)
    mouse = pd.DataFrame(
        {
            "id": [f"ENSMUSG9{number:010d}.1" for number in numbers],
            "symbol": [f"Sim{number + 1}" for number in numbers],
            "level": 0.01 * human["level"].sum() / size.mouse_genes,
        }
    )
    # The last genes are never seen, so the matrix alone does not give its own shape.
    mouse.loc[mouse.index[-2:], "level"] = 0
    return pd.concat([human.assign(human=True), mouse.assign(human=False)]).set_index("id")


def _labels(cells: pd.DataFrame) -> pd.DataFrame:
    vehicle = cells["vehicle"]
    return pd.DataFrame(
        {
            "drug": cells["catalog_number"].mask(vehicle, CONTROL),
            "dose": cells["dose"] / 1000,
            "dose_rank": cells["dose_pattern"].mask(vehicle, 0),
            "cell_line": cells["cell_type"],
            "time": cells["time_point"],
            "replicate": cells["replicate"],
            "plate": cells["plate_oligo"],
            "well": cells["well"],
        }
    )
