"""The wells and genes of L1000 phase II, shared by the original scores and the reanalysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from signrate.errors import InputError, listing, nearest
from signrate.labels import unique_ids
from signrate_paper.sources.checks import compare, read_columns, tolerate

WELLS = "GSE70138_Broad_LINCS_inst_info_2017-03-06.txt.gz"
GENES = "GSE70138_Broad_LINCS_gene_info_2017-03-06.txt.gz"
CELL_LINES = ("A375", "HA1E", "HELA", "HT29", "MCF7", "PC3", "YAPC")

PUBLISHED = {
    "listed_wells": 345_976,
    "drug_wells": 314_422,
    "vehicle_wells": 19_258,
    "listed_genes": 12_328,
    "genes": 978,
}

_HOURS = 24
_LABELS = ["inst_id", "cell_id", "det_plate", "pert_id", "pert_iname", "pert_type"]
_WELL_COLUMNS = {
    **dict.fromkeys([*_LABELS, "pert_dose_unit"], "string"),
    **dict.fromkeys(["pert_dose", "pert_time"], "float64"),
}
_GENE_COLUMNS = {"pr_gene_id": "string", "pr_gene_symbol": "string", "pr_is_lm": "int8"}
# Compound plate, cell line, time, then the replicate, which may go on as in "X1.A2".
_REPLICATE = r"^(?:[^_]+_){3}(X\d+)"


@dataclass(frozen=True)
class Design:
    """The rows and columns of a prepared file, and the ids of every well in the series."""

    obs: pd.DataFrame
    var: pd.DataFrame
    all_wells: pd.Index
    facts: dict[str, int]


def read_design(
    files: Mapping[str, Path],
    *,
    published: bool,
    cell_lines: Sequence[str] = CELL_LINES,
    replicates: Sequence[str] = ("X1", "X2", "X3"),
    complete_only: bool = True,
    dose_tolerance: float = 0.05,
) -> Design:
    """Choose the landmark genes, and the wells that had a drug for 24 hours.

    `complete_only` keeps a drug, dose and cell line only if it has a well in each of `replicates`.
    Doses within the fraction `dose_tolerance` of a commoner one count as that one.
    """
    if not 0 <= dose_tolerance < 1:
        raise InputError(f"dose_tolerance must be at least 0 and below 1, not {dose_tolerance}.")
    genes = read_columns(files[GENES], _GENE_COLUMNS)
    genes.index = unique_ids(files[GENES], genes["pr_gene_id"], "genes")
    var = pd.DataFrame({"symbol": genes["pr_gene_symbol"][genes["pr_is_lm"] == 1]})
    wells = read_columns(files[WELLS], _WELL_COLUMNS, missing=("-666", "-666.0", ""))
    wells.index = unique_ids(files[WELLS], wells["inst_id"], "wells")
    drugged = wells["pert_type"] == "trt_cp"
    facts = {
        "listed_genes": len(genes),
        "genes": len(var),
        "listed_wells": len(wells),
        "drug_wells": drugged.sum(),
        "vehicle_wells": (wells["pert_type"] == "ctl_vehicle").sum(),
    }
    if published:
        compare("GSE70138", facts, PUBLISHED)

    chosen = wells[drugged & (wells["pert_time"] == _HOURS)]
    chosen = chosen[_among(chosen["cell_id"], cell_lines, "cell_lines")]
    dosed = (chosen["pert_dose"] > 0) & (chosen["pert_dose_unit"].str.lower() == "um")
    obs = _conditions(files[WELLS], chosen[dosed], dose_tolerance)
    obs = obs[_among(obs["replicate"], replicates, "replicates")]
    present = obs.groupby(["drug", "dose", "cell_line"])["replicate"].transform("nunique")
    complete = present == len(set(replicates))
    obs = obs[complete] if complete_only else obs
    if obs.empty:
        raise InputError(f"{files[WELLS]} has no treatment with all of {listing(replicates)}.")
    facts |= {
        "wells_without_dose": (~dosed).sum(),
        "wells_of_incomplete_treatments": (~complete).sum(),
        "wells": len(obs),
        "cell_lines": obs["cell_line"].nunique(),
        "replicates": obs["replicate"].nunique(),
        "drugs_by_id": obs["drug"].nunique(),
        "drugs_by_name": obs["drug_name"].nunique(),
    }
    return Design(obs, var, wells.index, facts)


def _among(labels: pd.Series, wanted: Sequence[str], option: str) -> pd.Series:
    if isinstance(wanted, str) or not wanted:
        raise InputError(f"{option} must be a list of names, not {wanted!r}.")
    known = sorted(labels.dropna().unique())
    for name in wanted:
        if name not in known:
            raise InputError(f"{option}: no 24-hour drug well has {name!r}. {nearest(name, known)}")
    return labels.isin(wanted)


def _conditions(path: Path, wells: pd.DataFrame, dose_tolerance: float) -> pd.DataFrame:
    """Name each well's condition in the columns that the sources share."""
    replicate = wells["det_plate"].str.extract(_REPLICATE, expand=False)
    tolerate(path, wells.index[replicate.isna()], len(wells), "wells name no replicate such as X1")
    dose = usual_doses(wells["pert_dose"], dose_tolerance)
    series = dose.groupby([wells["pert_id"], wells["cell_id"]])
    return pd.DataFrame(
        {
            "drug": wells["pert_id"],
            "drug_name": wells["pert_iname"],
            "dose": dose,
            "dose_rank": series.rank(method="dense", ascending=False).astype("int16"),
            "cell_line": wells["cell_id"],
            "time": np.int16(_HOURS),
            "replicate": replicate,
            "plate": wells["det_plate"],
            "well": wells["inst_id"],
        }
    )


def usual_doses(doses: pd.Series, tolerance: float) -> pd.Series:
    """Replace each dose by the commonest one within a relative `tolerance`, to three digits.

    Rounding alone would part 3.33 from 3.35.

    >>> usual_doses(pd.Series([3.33333, 3.35, 3.33333, 10.05, 10, 10, 20]), 0.05).tolist()
    [3.33, 3.33, 3.33, 10.0, 10.0, 10.0, 20.0]
    """
    values, codes, counts = np.unique(doses, return_inverse=True, return_counts=True)
    usual = np.full(len(values), np.nan)
    for index in np.argsort(-counts, kind="stable"):
        if np.isnan(usual[index]):
            near = np.isnan(usual) & (np.abs(values / values[index] - 1) <= tolerance)
            usual[near] = float(f"{values[index]:.3g}")
    return pd.Series(usual[codes], index=doses.index)
