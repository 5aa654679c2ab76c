"""A simulated stand-in for Sci-Plex 3, at any size up to the real one."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from signrate_paper.rehearsal.cells import Expression, abundance, triplet_lines
from signrate_paper.rehearsal.planted import (
    Planted,
    dose_response,
    gzipped,
    sparse_effects,
    symbols,
)
from signrate_paper.sources.sciplex3 import CELLS, CONTROL, GENES, MATRIX

_BLOCK_CELLS = 2048
_CELL_LINES = ["K562", "A549", "MCF7"]
_DRUGS_PER_PLATE = 47
_VEHICLE_SLOT = 42  # Wells C6 and C12.
# Dose patterns count down from the top dose. The replicates pair them differently on plates.
_DOSE_PAIRS = {"rep1": [(1, 2), (3, 4)], "rep2": [(2, 3), (4, 1)]}
_NAME_FORMS = ["Simutinib-{0} ", "Simostat?(SIM{0})", "2,4-Simazole {0} (SIM-{0}, free base)"]
_CONDITION = """well_oligo plate_oligo cell_type replicate time_point drug_dose catalog_number
    vehicle dose_pattern dose_character dose treatment pathway_level_1 pathway_level_2
    product_name target pathway""".split()  # noqa: SIM905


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
    levels = genes["level"].to_numpy() * rng.lognormal(0, 0.3, (len(_CELL_LINES), len(genes)))
    expression = Expression.of(rng, levels, effects, noise=0.13)

    wells = _plate_design(size.drugs)
    half_dose = rng.lognormal(np.log(200), 1.5, size.drugs + 1)
    wells["strength"] = dose_response(wells["dose"], half_dose[wells["drug_number"]])
    wells["batch"] = rng.integers(1 << 30, size=len(wells))
    crowding = rng.gamma(8, size=len(wells))
    crowding[rng.choice(np.flatnonzero(~wells["vehicle"]), 3)] = 0
    cells = wells.iloc[rng.choice(len(wells), size.cells, p=crowding / crowding.sum())]
    cells = cells.reset_index(drop=True)
    cells["depth"] = rng.lognormal(np.log(size.depth), 0.6, size.cells)
    table, usable = _cell_table(rng, cells)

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
        _write_r_table(table, file)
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


def _plate_design(drugs: int) -> pd.DataFrame:
    """A row per well. A plate has 47 drugs and a vehicle at two doses; the last four are 72 h."""
    if drugs < 1 or drugs % _DRUGS_PER_PLATE:
        raise ValueError(f"drugs must be a multiple of {_DRUGS_PER_PLATE}, not {drugs}")
    groups = range(drugs // _DRUGS_PER_PLATE)
    plates = [
        *product([24], _DOSE_PAIRS, _CELL_LINES, groups, [0, 1]),
        *product([72], _DOSE_PAIRS, ["A549"], [0], [0, 1]),
    ]
    wells = []
    for number, (hours, replicate, line, group, pair) in enumerate(plates, 1):
        for position in range(96):
            half, slot = divmod(position, _DRUGS_PER_PLATE + 1)
            vehicle = slot == _VEHICLE_SLOT
            drug = drugs if vehicle else group * _DRUGS_PER_PLATE + slot - (slot > _VEHICLE_SLOT)
            pattern = _DOSE_PAIRS[replicate][pair][half]
            name = f"{'ABCDEFGH'[position % 8]}{position // 8 + 1}"
            catalog = "S0000" if vehicle else f"SIM{drug + 1:04d}"
            dose = 0 if vehicle else 10 ** (5 - pattern)
            pathway = "Vehicle" if vehicle else f"Simulated pathway {drug % 9}"
            wells.append(
                {
                    "well": f"plate{number}:{name}",
                    "line_number": _CELL_LINES.index(line),
                    "drug_number": drug,
                    "well_oligo": f"plate{3 + 2 * group + pair}_{name}",
                    "plate_oligo": f"plate{number}",
                    "cell_type": line,
                    "replicate": replicate,
                    "time_point": hours,
                    "drug_dose": f"{'S0001' if vehicle else catalog}_{pattern}",
                    "vehicle": vehicle,
                    "dose_pattern": pattern,
                    "dose_character": str(dose),
                    "dose": dose,
                    "product_name": "Vehicle" if vehicle else _NAME_FORMS[drug % 3].format(drug),
                    **dict.fromkeys(["catalog_number", "treatment"], catalog),
                    **dict.fromkeys(["pathway_level_1", "pathway_level_2"], pathway),
                    **dict.fromkeys(["target", "pathway"], pathway),
                }
            )
    return pd.DataFrame(wells)


def _cell_table(rng: np.random.Generator, cells: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the 39 columns of pData, and which cells have a condition and sound hashes."""
    count = len(cells)
    faults = {"none": 0.812, "unassigned": 0.045, "mixing": 0.003}
    for tag in "WP":
        faults |= {f"absent_{tag}": 0.001, f"few_{tag}": 0.009, f"doublet_{tag}": 0.06}
    fault = rng.choice(list(faults), count, p=list(faults.values()))
    rt_well = np.where(fault == "mixing", 1, rng.integers(2, 385, count))
    pcr_well = np.array([f"{row}{n:02d}" for row in "ABCDEFGH" for n in range(1, 13)])
    pcr_well = pcr_well[np.arange(count) * 96 // count]
    pcr_plate = rng.choice(["E09", "F10"], count)
    parts = zip(pcr_well.tolist(), pcr_plate.tolist(), rt_well.tolist(), strict=True)
    table: dict[str, object] = {
        "cell": [f"{w}_{p}_RT_BC_{rt}_Lig_BC_{n}" for n, (w, p, rt) in enumerate(parts, 1)],
        "sample": "Simulated",
        "Size_Factor": np.nan,
        "n.umi": 0,
    }
    for tag, oligo in [("W", "well_oligo"), ("P", "plate_oligo")]:
        present = np.where(fault == f"absent_{tag}", np.nan, 1)
        few, doublet = fault == f"few_{tag}", fault == f"doublet_{tag}"
        umis = np.where(few, rng.integers(1, 5, count), 4 + rng.geometric(0.01, count))
        ratio = np.where(doublet, rng.uniform(1, 5, count), 5 + rng.lognormal(3, 1, count))
        table |= {
            f"hash_umis_{tag}": present * umis,
            f"pval_{tag}": present * np.exp(-np.square(umis) / 3),
            f"qval_{tag}": present * np.exp(-np.square(umis) / 3.1),
            f"top_to_second_best_ratio_{tag}": present * ratio,
            f"top_oligo_{tag}": cells[oligo].where(present == 1),
        }
    lig_well = rng.integers(1, 385, count)
    table |= {
        "rt_well": rt_well,
        "lig_well": lig_well,
        "pcr_well": pcr_well,
        "pcr_plate": pcr_plate,
        "culture_plate": table["top_oligo_P"],
        "rt_plate": (rt_well + 95) // 96,
        "lig_plate": (lig_well + 95) // 96,
        "Combo": cells["well_oligo"] + cells["plate_oligo"],
    }
    assigned = ~np.isin(fault, ["unassigned", "absent_W", "absent_P"])
    table |= {name: cells[name].where(assigned) for name in _CONDITION}
    table["vehicle"] = cells["vehicle"] & assigned
    return pd.DataFrame(table), fault == "none"


def _write_r_table(table: pd.DataFrame, file: IO[bytes]) -> None:
    """Write as R's `write.table` does: spaces, quoted text, and row names without a header."""
    file.write(" ".join(f'"{name}"' for name in table.columns).encode() + b"\n")
    for batch in pa.Table.from_pandas(table, preserve_index=False).to_batches(1 << 16):
        fields = []
        for column in batch.columns:
            text = column.cast(pa.string())
            if pa.types.is_boolean(column.type):
                text = pc.ascii_upper(text)
            elif not pa.types.is_primitive(column.type):
                text = pc.binary_join_element_wise('"', text, '"', "")
            fields.append(text.fill_null("NA"))
        lines = pc.binary_join_element_wise(fields[0], *fields, " ")
        file.write("\n".join([*lines.to_pylist(), ""]).encode())
