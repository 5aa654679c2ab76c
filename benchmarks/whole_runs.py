"""Whole processes: start-up, the example, and a large h5ad from disk to finished report."""

import shutil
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
IMPORTS = "import anndata, numba, matplotlib.pyplot, scipy"
LARGE = [(250_000, 10_000, 4100, 1000), (100_000, 20_000, 14_000, 200)]
LOADING = "import anndata; anndata.read_h5ad('screen.h5ad')"


def analyse(folder: Path) -> tuple[float, float]:
    """Run the workflow afresh on `folder`'s screen.h5ad; return its seconds and peak GB."""
    (folder / "screen.yaml").write_text(CONFIG)
    return afresh(folder, "--configfile", "screen.yaml")


def afresh(folder: Path, *arguments: str) -> tuple[float, float]:
    shutil.rmtree(folder / "results", ignore_errors=True)
    return process([SIGNRATE, "run", *arguments], folder)


def start_up(folder: Path) -> None:
    took = seconds(lambda: process([SIGNRATE, "--help"]))
    report("`signrate --help`", f"{took:.2f} s", "under 0.3 s", took < 0.3)
    cold = ["env", f"NUMBA_CACHE_DIR={folder}/kernels", SIGNRATE, "run"]
    report("The example, compiling every kernel", f"{process(cold, folder)[0]:.1f} s")
    own = seconds(lambda: afresh(folder))
    imports = seconds(lambda: process([sys.executable, "-c", IMPORTS]))
    case = "The example, beside importing anndata, Numba, Matplotlib and SciPy"
    measured = f"{own:.1f} s against {imports:.1f} s: {own / imports:.1f}x"
    report(case, measured, "at most 4x", own <= 4 * imports)
    (folder / "empty.smk").write_text("rule all:\n    input: 'empty.smk'\n")
    idle = seconds(lambda: process([SIGNRATE, "run"], folder), repeats=5)
    empty = seconds(lambda: process([SNAKEMAKE, "-c2", "-s", "empty.smk"], folder), repeats=5)
    measured = f"{idle:.2f} s against {empty:.2f} s: {idle / empty:.2f}x"
    report("Nothing to do, beside an empty workflow", measured, "at most 1.5x", idle <= 1.5 * empty)


def disk_to_report(folder: Path) -> None:
    screens.write_screen(folder / "screen.h5ad", 2000, 500, 500, 10)
    tiny = min(analyse(folder)[0] for _ in range(3))  # The first compiles the kernels.
    report("A tiny h5ad to its report", f"{tiny:.1f} s")
    for cells, genes, depth, targets in LARGE:
        size = screens.write_screen(folder / "screen.h5ad", cells, genes, depth, targets)
        own, memory = min(analyse(folder) for _ in range(3))
        # A virtual machine is slow to hand out memory that it has not used lately.
        loads = sorted(process([sys.executable, "-c", LOADING], folder) for _ in range(4))
        (load, load_memory), added = loads[0], own - tiny
        case = (
            f"{cells:,} cells, {genes:,} genes, {targets:,} targets, {size / 1e6:.0f} M non-zeros"
        )
        report(case, f"{own:.1f} s")
        measured = f"{added:.1f} s against {load:.1f} s (at worst {loads[-1][0]:.1f} s)"
        case = "What it adds, beside `anndata.read_h5ad`"
        report(case, f"{measured}: {added / load:.1f}x", "at most 2x", added <= 2 * load)
        measured = f"{memory:.1f} GB against {load_memory:.1f} GB"
        report("The whole run's peak memory", measured, "at most half", 2 * memory <= load_memory)


def main() -> None:
    for measure in (start_up, disk_to_report):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))


if __name__ == "__main__":
    main()
