"""Time and memory of `moi: high` on a large simulated screen, and the hits that it finds.

It needs 4 GB of temporary disk. A number as the argument shrinks the screen by that factor.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from timing import process, report

from signrate.io.h5ad_writer import writing
from signrate_paper.sources.storing import CountRows

GUIDES_PER_CELL, CONTROL_GUIDES, UMIS, LANES = 30, 100, 4000, 8
ANALYSIS = """
import json
import signrate as sr
result = sr.analyze(
    "screen.h5ad", moi="high", control="non-targeting", strata=["lane"], pairs="pairs.csv"
)
result.summary()
hits = result.hits.query("certified")
found = [len(hits), int((hits["perturbation"].astype(str) == hits["gene"].astype(str)).sum())]
json.dump([*found, int(result.decoys["hits"].sum())], open("found.json", "w"))
"""


def write_screen(folder: Path, cells: int, targets: int, genes: int, pairs: int) -> int:
    """Write counts in which every tenth target halves its own gene. Return the non-zeros.

    Cells with more guides are deeper, and differ in state.
    """
    rng = np.random.default_rng(0)
    names = np.array([f"G{number}" for number in range(genes)])
    of_guides = [*np.repeat(names[:targets], 2), *["non-targeting"] * CONTROL_GUIDES]
    # Molecules are drawn from a mixture of two profiles, in a ratio that follows the state.
    levels = rng.lognormal(0, 1.5, genes) * rng.lognormal(0, 0.3, (2, genes))
    pools = np.array([rng.choice(genes, 1 << 20, p=own / own.sum()) for own in levels], np.int32)
    sizes = []
    with writing(folder / "screen.h5ad") as out:
        counts = CountRows(out, np.int32)
        for _ in range(cells // 1000):
            state = rng.normal(size=1000)
            holders = np.repeat(
                range(1000), rng.poisson(GUIDES_PER_CELL * np.exp(0.4 * state - 0.08))
            )
            guides = rng.integers(len(of_guides), size=len(holders))
            owners = np.repeat(range(1000), rng.poisson(UMIS * rng.lognormal(0.3 * state, 0.3)))
            profile = rng.random(len(owners)) < (0.5 + 0.2 * state)[owners]
            molecules = pools[profile.astype(int), rng.integers(1 << 20, size=len(owners))]
            width = genes + len(of_guides)
            block = np.bincount(owners * width + molecules, minlength=1000 * width).reshape(
                1000, -1
            )
            active = (guides < 2 * targets) & (guides // 2 % 10 == 0)
            lowered = holders[active], guides[active] // 2
            block[lowered] = rng.binomial(block[lowered], 0.5)
            block[holders, genes + guides] = 20
            rows = sparse.csr_array(block.astype(np.int32))
            counts.append(rows.indices, rows.data)
            sizes.append(np.diff(rows.indptr))
        counts.finish(np.concatenate(sizes), width)
        lanes = pd.Categorical(np.arange(cells) * LANES // cells)
        out.write("obs", pd.DataFrame({"lane": lanes}).rename(index=str))
        var = pd.DataFrame({"target_gene_name": pd.Categorical([None] * genes + of_guides)})
        out.write("var", var.set_axis([*names, *(f"sg{n}" for n in range(len(of_guides)))]))
        out.write("uns", {"simulated": True})
    target, step = np.arange(pairs) % targets, np.arange(pairs) // targets
    near = {"target": names[target], "gene": names[(target + step * (genes // 17)) % genes]}
    pd.DataFrame(near).to_csv(folder / "pairs.csv", index=False)
    return int(np.concatenate(sizes).sum())


def main() -> None:
    factor = int(sys.argv[1]) if sys.argv[1:] else 1
    cells, targets, genes, pairs = 200_000 // factor, 6000 // factor, 10_000, 100_000 // factor
    with tempfile.TemporaryDirectory() as name:
        entries = write_screen(Path(name), cells, targets, genes, pairs)
        seconds, peak = process([sys.executable, "-c", ANALYSIS], cwd=name)
        hits, true, decoys = json.loads(Path(name, "found.json").read_text())
    case = (
        f"High MOI, simulated: {cells:,} cells, {targets:,} targets, {genes:,} genes, "
        f"{pairs:,} pairs, {entries / 1e6:.0f} million non-zeros"
    )
    met = seconds < 60 and peak < 4
    report(case, f"{seconds:.0f} s, {peak:.1f} GB", "under 60 s and 4 GB", met)
    found = f"{true} of {targets // 10} planted, {hits - true} false, {decoys} in control guides"
    report("Its hits at q = 0.05", found)


if __name__ == "__main__":
    main()
