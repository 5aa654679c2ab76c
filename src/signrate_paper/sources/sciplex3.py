"""Sci-Plex 3 (Srivatsan et al. 2020, GEO GSM4150378): 188 drugs on three cell lines."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.io.h5ad_writer import writing
from signrate.labels import unique_ids
from signrate_paper.sources.checks import compare, read_columns, tolerate
from signrate_paper.sources.storing import annotate
from signrate_paper.sources.triplets import copy_triplets

MATRIX = "GSM4150378_sciPlex3_A549_MCF7_K562_screen_UMI.count.matrix.gz"
GENES = "GSM4150378_sciPlex3_A549_MCF7_K562_screen_gene.annotations.txt.gz"
CELLS = "GSM4150378_sciPlex3_pData.txt.gz"
CONTROL = "Vehicle"

PUBLISHED = {
    "listed_genes": 110_983,
    "human_genes": 58_347,
    "listed_cells": 799_317,
    "unassigned_cells": 36_522,
    "cells_passing_hash_qc": 649_341,
    "assigned_cells_passing_hash_qc": 649_221,
    "listed_drugs": 188,
    "matrix_lines": 1_007_419_688,
    "largest_count": 27_373,
}

_HASH_MEASURES = [
    f"{measure}_{tag}" for measure in ["hash_umis", "top_to_second_best_ratio"] for tag in "WP"
]
_HASH_MINIMUM = 5
_MIXING_WELL = 1  # Holds human and mouse cells, to measure the doublet rate.
_LABELS = ["cell_type", "replicate", "plate_oligo", "well_oligo", "catalog_number", "product_name"]
_CELL_COLUMNS = {
    **dict.fromkeys(["cell", "top_oligo_W", "top_oligo_P", *_LABELS], "string"),
    # R may write a whole number as 1e+05.
    **dict.fromkeys(["n.umi", "rt_well", "time_point", "dose", *_HASH_MEASURES], "float64"),
    "vehicle": "bool",
}


def prepare(
    files: Mapping[str, Path], output: Path, *, published: bool = True, hash_qc: bool = True
) -> None:
    """Write the raw counts of the human genes, for the cells that have a condition.

    `hash_qc` drops the cells that fail the authors' checks on their well and plate hashes.
    """
    genes = read_columns(files[GENES], {"id": "string", "gene_short_name": "string"}, separator=" ")
    genes.index = unique_ids(files[GENES], genes["id"], "genes")
    human = genes["id"].str.startswith("ENSG").to_numpy(bool)
    cells = read_columns(
        files[CELLS], _CELL_COLUMNS, separator=" ", missing=("NA",), row_names=True
    )
    cells.index = unique_ids(files[CELLS], cells["cell"], "cells")
    # Cells without a condition have `vehicle` false, not missing, so that cannot tell them.
    assigned = cells["cell_type"].notna().to_numpy()
    passing = _passes_hash_qc(cells)
    facts = {
        "listed_genes": len(genes),
        "human_genes": human.sum(),
        "listed_cells": len(cells),
        "unassigned_cells": (~assigned).sum(),
        "cells_passing_hash_qc": passing.sum(),
        "assigned_cells_passing_hash_qc": (assigned & passing).sum(),
        "listed_drugs": cells["catalog_number"][cells["dose"] > 0].nunique(),
    }
    keep = _well_labelled(files[CELLS], cells, assigned & passing if hash_qc else assigned)
    obs = _conditions(cells[keep])
    treated = obs[obs["drug"] != CONTROL]
    with writing(output) as store:
        totals = copy_triplets(files[MATRIX], store, keep, human)
        odd = cells.index[totals.cell_sums != cells["n.umi"].to_numpy()]
        tolerate(files[MATRIX], odd, len(cells), f"cells do not sum to their n.umi in {CELLS}")
        facts |= {
            "matrix_lines": totals.lines,
            "largest_count": totals.largest,
            "cells": len(obs),
            "cell_lines": obs["cell_line"].nunique(),
            "replicates": obs["replicate"].nunique(),
            "drugs_by_id": treated["drug"].nunique(),
            "drugs_by_name": treated["drug_name"].nunique(),
        }
        var = pd.DataFrame({"symbol": genes["gene_short_name"][human]})
        if published:
            compare("GSM4150378", facts, PUBLISHED)
        annotate(store, obs, var, facts, published=published)


def _passes_hash_qc(cells: pd.DataFrame) -> np.ndarray:
    hashed = cells[["top_oligo_W", "top_oligo_P"]].notna().all(axis=1)
    clear = (cells[_HASH_MEASURES] >= _HASH_MINIMUM).all(axis=1)
    return (hashed & clear & (cells["rt_well"] != _MIXING_WELL)).to_numpy()


def _well_labelled(path: Path, cells: pd.DataFrame, wanted: np.ndarray) -> np.ndarray:
    """Leave out of the `wanted` cells those whose condition is incomplete or contradictory."""
    columns = [*_LABELS, "time_point", "dose", "vehicle"]
    faults = {f"no {column}": cells[column].isna() for column in columns}
    faults["a vehicle and dose that disagree"] = cells["vehicle"].eq(True) != cells["dose"].eq(0)
    for fault, odd in faults.items():
        tolerate(path, cells.index[wanted & odd], wanted.sum(), f"cells have {fault}")
        wanted = wanted & ~odd.to_numpy()
    return wanted


def _conditions(cells: pd.DataFrame) -> pd.DataFrame:
    """Name each cell's condition in the columns that the sources share."""
    vehicle = cells["vehicle"].astype(bool)
    dose = cells["dose"] / 1000  # From nM to uM.
    # A well's hash is named for the plate of oligos that it came from, not the culture plate.
    position = cells["well_oligo"].astype("category").map(lambda name: name.rpartition("_")[2])
    return pd.DataFrame(
        {
            "drug": cells["catalog_number"].mask(vehicle, CONTROL),
            "drug_name": cells["product_name"].str.strip(),
            "dose": dose,
            "dose_rank": dose.rank(method="dense", ascending=False).mask(vehicle, 0).astype("int8"),
            "cell_line": cells["cell_type"],
            "time": cells["time_point"].astype("int16"),
            "replicate": cells["replicate"],
            "plate": cells["plate_oligo"],
            "well": cells["plate_oligo"] + ":" + position.astype(str),
            "n_umi": cells["n.umi"],
        }
    )
