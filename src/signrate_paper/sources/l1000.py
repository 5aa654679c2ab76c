"""L1000 phase II, level 4 (Subramanian et al. 2017, GEO GSE70138): z-scores of drug wells."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import pandas as pd
from isal import igzip

from signrate.io.gct import read_gctx
from signrate.io.h5ad_writer import writing
from signrate.io.matrix import MemoryMatrix
from signrate_paper.sources.checks import compare, positions, reading, unpack
from signrate_paper.sources.l1000_design import (
    read_design,
)
from signrate_paper.sources.storing import annotate, write_rows

SCORES = "GSE70138_Broad_LINCS_Level4_ZSPCINF_mlr12k_n345976x12328_2017-03-06.gctx.gz"
SPOT_VALUES = {
    ("REP.A001_A375_24H_X1_B22:A03", "780"): 14.8204,
    ("REP.A001_A375_24H_X1_B22:A04", "7849"): 4.3134,
}


def prepare(
    files: Mapping[str, Path], output: Path, *, published: bool = True, **options: Any
) -> None:
    """Write the landmark genes' z-scores for the wells that `options` choose; see `read_design`.

    The matrix, about 17 GB, is unpacked beside the output for the time being.
    """
    design = read_design(files, published=published, **options)
    path = files[SCORES]
    with writing(output) as store:
        with reading(path), igzip.open(path) as stream:
            unpacked = unpack(stream, store.scratch / SCORES.removesuffix(".gz"))
        scores = read_gctx(unpacked, genes=design.var.index)
        unpacked.unlink()
        values = cast(MemoryMatrix, scores.matrix).values
        if published:
            _compare_spot_values(
                path, pd.DataFrame(values, scores.obs.index, scores.var.index, copy=False)
            )
        write_rows(store, values, positions(path, scores.obs.index, design.obs.index, "wells"))
        annotate(store, design.obs, design.var, design.facts, published=published)


def _compare_spot_values(path: Path, scores: pd.DataFrame) -> None:
    """Values printed from the real file show whether both axes are labelled rightly."""
    for (well, gene), published in SPOT_VALUES.items():
        fact, present = f"gene {gene} in {well}", well in scores.index and gene in scores.columns
        # Three decimals allow for the rounding in print.
        found = round(float(scores.loc[well, gene]), 3) if present else "absent"
        compare(path, {fact: found}, {fact: round(published, 3)})
