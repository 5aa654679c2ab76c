"""The simulated L1000 screen that both of its stand-ins measure."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from signrate_paper.rehearsal.planted import (
    Planted,
    dose_response,
    gzipped,
    sparse_effects,
    symbols,
)
from signrate_paper.sources.l1000_design import CELL_LINES, GENES, WELLS

PLATE_WELLS = 384
_DRUGS_PER_PLATE = 60
_DOSES = 10 / 3.0 ** np.arange(6)
_USUAL_DOSES = [10, 3.33, 1.11, 0.37, 0.123, 0.0412]
_POSITIONS = [f"{row}{column:02d}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
_FAILURE_RATE = 0.003


@dataclass(frozen=True)
class Size:
    """How large a stand-in is. A compound plate holds 60 drugs and is run on 21 plates."""

    compound_plates: int = 6
    other_lines: int = 2
    landmarks: int = 200
    genes: int = 240


REHEARSAL_SIZE = Size()
TRUE_SIZE = Size(42, 12, 978, 12_328)  # 901 plates, or 345,984 wells.


class SimulatedScreen:
    """The wells, genes and true effects that a seed and a size stand for."""

    def __init__(self, seed: int, size: Size) -> None:
        rng = np.random.default_rng([seed, 1])
        self.genes = _genes(rng, size)
        self.landmark = self.genes["pr_is_lm"].to_numpy() == 1
        self.wells = _wells(rng, size)
        # Row 0 is for wells without a drug, and row 1 for the drug that is on every plate.
        drugs = 2 + size.compound_plates * _DRUGS_PER_PLATE
        self.effects = sparse_effects(rng, drugs, size.landmarks, share=0.2, spread=0.8)
        self.effects[0] = 0
        half_dose = rng.lognormal(np.log(0.7), 1.2, drugs)[self.wells["drug_number"]]
        self.wells["strength"] = dose_response(self.wells["dose"], half_dose)
        self.wells["failed"] = rng.random(len(self.wells)) < _FAILURE_RATE

    def plates(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield each plate's rows, its true signal on the landmarks, and its failed wells."""
        drug, failed = self.wells["drug_number"].to_numpy(), self.wells["failed"].to_numpy()
        strength = self.wells["strength"].to_numpy(np.float32)
        for start in range(0, len(drug), PLATE_WELLS):
            span = slice(start, start + PLATE_WELLS)
            yield span, self.effects[drug[span]] * strength[span, None], failed[span]

    def write_tables(self, folder: Path) -> None:
        """Write GEO's two tables. The wells are in another order than the matrix's."""
        columns = [name for name in self.wells if name.startswith(("inst", "cell", "det", "pert"))]
        for name, table in [
            (WELLS, self.wells[columns].sort_values("inst_id")),
            (GENES, self.genes),
        ]:
            with gzipped(folder / name) as file:
                file.write(table.to_csv(sep="\t", index=False).encode())

    def planted(self, well_sums: np.ndarray, gene_sums: np.ndarray) -> Planted:
        """The truth, given the sums of every well and, over the wanted wells, of each landmark."""
        names = {"pert_id": "drug", "cell_id": "cell_line", "det_plate": "plate"}
        wells = self.wells.rename(columns=names).assign(total=well_sums).set_index("inst_id")
        labels = [*names.values(), "dose", "dose_rank", "replicate", "failed", "total"]
        genes = self.genes[self.landmark]
        var = pd.DataFrame(
            {"symbol": genes["pr_gene_symbol"].to_numpy(), "total": gene_sums},
            genes["pr_gene_id"].astype(str),
        )
        drugs = [_drug_id(number) for number in range(1, len(self.effects))]
        effects = pd.DataFrame(self.effects[1:], drugs, var.index)
        return Planted(wells.loc[wells["wanted"], labels], var, effects)


def _drug_id(number: int) -> str:
    return f"SIM-K{number:08d}"


def _genes(rng: np.random.Generator, size: Size) -> pd.DataFrame:
    """Landmarks are scattered, and one in thirteen has a name that no other source knows."""
    ranks = rng.permutation(size.genes)
    landmark = ranks < size.landmarks
    return pd.DataFrame(
        {
            "pr_gene_id": 100 + rng.choice(10 * size.genes, size.genes, replace=False),
            "pr_gene_symbol": np.where(ranks % 13 == 12, "OLD", "").astype(object) + symbols(ranks),
            "pr_gene_title": "simulated gene, invented for rehearsal",
            "pr_is_lm": landmark.astype(int),
            "pr_is_bing": (landmark | (ranks % 2 == 0)).astype(int),
        }
    )


def _layout(compound_plate: int) -> pd.DataFrame:
    """Eighteen vehicle wells, one drug that recurs on every plate, and 60 at six doses."""
    first = 2 + compound_plate * _DRUGS_PER_PLATE
    drug = np.r_[[0] * 18, [1] * 6, np.repeat(first + np.arange(_DRUGS_PER_PLATE), 6)]
    exact = np.r_[[0] * 18, [20] * 6, np.tile(_DOSES, _DRUGS_PER_PLATE)]
    # Some stocks were a little stronger than the usual series.
    exact = exact * np.where(drug % 20 == 7, 1.005, 1)
    treated = drug > 0
    return pd.DataFrame(
        {
            "det_well": _POSITIONS,
            "pert_mfc_id": "-666",
            "pert_dose": np.where(treated, [f"{dose:.6g}" for dose in exact], "-666.0"),
            "pert_dose_unit": np.where(treated, "uM" if compound_plate % 2 else "um", "-666"),
            "pert_id": np.where(treated, [_drug_id(number) for number in drug], "DMSO"),
            # A few names belong to two ids.
            "pert_iname": np.where(treated, [f"simumab-{n - (n % 50 == 0)}" for n in drug], "DMSO"),
            "pert_type": np.where(treated, "trt_cp", "ctl_vehicle"),
            "drug_number": drug,
            "dose": np.r_[[0] * 18, [20] * 6, np.tile(_USUAL_DOSES, _DRUGS_PER_PLATE)],
            "dose_rank": np.r_[[0] * 18, [1] * 6, np.tile(np.arange(1, 7), _DRUGS_PER_PLATE)],
        }
    )


def _wells(rng: np.random.Generator, size: Size) -> pd.DataFrame:
    """Every well, in the matrix's order; `wanted` marks those that the reader should keep."""
    last = size.compound_plates - 1
    runs = [
        (number, line, 24, replicate)
        for number, line, replicate in product(range(last + 1), CELL_LINES, ["X1", "X2", "X3"])
        if (number, line, replicate) != (last, "YAPC", "X1")
    ]
    runs += [(0, "HA1E", 24, "X2.A2"), (0, "PC3", 24, "X4")]
    runs += [(0, "A375", 6, replicate) for replicate in ["X1.A2", "X2", "X3"]]
    runs += [(0, f"SIM{n}.C", 24, "X1") for n in range(size.other_lines)]
    layouts = [_layout(number) for number in range(last + 1)]
    plates = []
    for number, line, hours, replicate in runs:
        layout, batch = layouts[number], rng.choice(["B19", "B22", "B25", "F1B19"])
        family = "LJP" if number == last else "REP.A"
        # Without X1, only the drug that other plates also hold has all three replicates.
        complete = (number, line) != (last, "YAPC") or (last > 0) & (layout["drug_number"] == 1)
        usual = hours == 24 and line in CELL_LINES and replicate != "X4"
        plates.append(
            layout.assign(
                cell_id=line,
                det_plate=f"{family}{number + 1:03d}_{line}_{hours}H_{replicate}_{batch}",
                pert_time=float(hours),
                pert_time_unit="h",
                replicate=replicate[:2],
                wanted=(layout["drug_number"] > 0) & usual & complete,
            )
        )
    for replicate in ["X1", "X2", "X3"]:
        plates.append(
            plates[0].assign(
                det_plate=f"XPR001_A375_24H_{replicate}_B22",
                pert_type=np.r_[["ctl_vector", "ctl_untrt"] * 9, ["trt_xpr"] * 366],
                pert_dose="-666",
                wanted=False,
            )
        )
    wells = pd.concat(plates, ignore_index=True)
    wells.insert(0, "inst_id", wells["det_plate"] + ":" + wells["det_well"])
    return wells
