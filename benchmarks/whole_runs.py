"""Whole processes: start-up, the example, and a large h5ad from disk to finished report."""

import sys
import tempfile
from pathlib import Path

import screens
from timing import process, report, seconds

SIGNRATE, SNAKEMAKE = (Path(sys.executable).with_name(name) for name in ("signrate", "snakemake"))
CONFIG = """
analyses:
  screen: {path: screen.h5ad, perturbation: target, control: control, unit: cell}
"""
# The least that a user of illico would run. Converting to CSC first gains nothing.
PEER = """
import anndata, illico
from sklearn.utils.sparsefuncs import inplace_csr_row_scale
screen = anndata.read_h5ad("screen.h5ad")
inplace_csr_row_scale(screen.X, 1 / screen.X.sum(axis=1).A1)
for replicate in "AB":
    part = screen[screen.obs["replicate"] == replicate].copy()
    illico.asymptotic_wilcoxon(part, False, "target", "control", n_threads=2, tie_correct=False)
    del part
"""


def analyse(folder: Path) -> tuple[float, float]:
    """Run the workflow on `folder`'s screen.h5ad; return its seconds and peak GB."""
    (folder / "screen.yaml").write_text(CONFIG)
    return process([SIGNRATE, "run", "--configfile", "screen.yaml"], folder)


def start_up(folder: Path) -> None:
    took = seconds(lambda: process([SIGNRATE, "--help"]))
    report("`signrate --help`", f"{took:.2f} s", "under 0.3 s", took < 0.3)
    cold = ["env", f"NUMBA_CACHE_DIR={folder}/kernels", SIGNRATE, "run"]
    took = process(cold, folder)[0]
    report("The example, compiling every kernel", f"{took:.1f} s", "under 30 s", took < 30)
    process([SIGNRATE, "run", "--forceall"], folder)
    report("The example again", f"{process([SIGNRATE, 'run', '--forceall'], folder)[0]:.1f} s")
    (folder / "empty.smk").write_text("rule all:\n    input: 'empty.smk'\n")
    idle = seconds(lambda: process([SIGNRATE, "run"], folder), repeats=5)
    empty = seconds(lambda: process([SNAKEMAKE, "-c2", "-s", "empty.smk"], folder), repeats=5)
    measured = f"{idle:.2f} s against {empty:.2f} s: {idle / empty:.2f}x"
    report("Nothing to do, beside an empty workflow", measured, "at most 1.5x", idle <= 1.5 * empty)


def disk_to_report(folder: Path) -> None:
    screens.write_screen(folder / "screen.h5ad", 2000, 500, 500, 10)
    analyse(folder)  # Compiles the kernels for this type of data.
    size = screens.write_screen(folder / "screen.h5ad", 250_000, 10_000, 4100, 1000)
    (own, memory), (peer, peer_memory) = (
        analyse(folder),
        process([sys.executable, "-c", PEER], folder),
    )
    case = f"h5ad to report: 250,000 cells, 1,000 targets, {size / 1e6:.0f} M non-zeros"
    report(case, f"{own:.1f} s against {peer:.1f} s: {peer / own:.1f}x", "2x", peer >= 2 * own)
    measured = f"{memory:.1f} GB against {peer_memory:.1f} GB"
    report("Its peak memory", measured, "at most half", 2 * memory <= peer_memory)


def main() -> None:
    for measure in (start_up, disk_to_report):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))


if __name__ == "__main__":
    main()
