"""The paper's largest sources, as simulated downloads of the real size. Too large for CI.

It needs about 40 GB of temporary disk. Give a folder as the argument to keep the stand-ins there
for the next run.
"""

import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import process, report
from whole_runs import SIGNRATE

from signrate_paper.rehearsal import l1000_screen, sciplex3, write_stand_in

MEMORY_GB = 4
SIZES = {
    "sciplex3": sciplex3.TRUE_SIZE,
    "l1000": l1000_screen.TRUE_SIZE,
    "l1000_bayesian": l1000_screen.TRUE_SIZE,
}


def run(folder: Path, source: str, target: str) -> tuple[float, float]:
    """Make `target` from the source's downloaded files; return the seconds and peak GB."""
    if not (folder / f"{source}.whole").exists():
        with ProcessPoolExecutor(1) as pool:  # Its memory is given back before the timing.
            pool.submit(write, folder, source).result()
    with tempfile.TemporaryDirectory(dir=folder) as work:
        downloads = Path(work, "resources/rehearsal/downloads")
        shutil.copytree(folder / source, downloads / source, copy_function=link)
        return process([SIGNRATE, "run", target, "--configfile", "config/rehearsal.yaml"], work)


def write(folder: Path, source: str) -> None:
    write_stand_in(folder, source, threads=2, size=SIZES[source])
    (folder / f"{source}.whole").touch()


def link(source: str, destination: str) -> None:
    Path(destination).hardlink_to(source)


def measure(folder: Path) -> None:
    took, peak = run(folder, "sciplex3", "figure2")
    (matrix,) = (folder / "sciplex3").glob("*.matrix.gz")
    gzip, _ = process(["gzip", "-dc", matrix])
    case = f"Sci-Plex downloads to Figure 2: {SIZES['sciplex3'].cells:,} cells"
    measured = f"{took:.0f} s against {gzip:.0f} s for `gzip -dc`: {took / gzip:.2f}x"
    report(
        f"{case}, {matrix.stat().st_size / 1e9:.1f} GB", measured, "at most 3x", took <= 3 * gzip
    )
    report("Its peak memory", f"{peak:.1f} GB", f"under {MEMORY_GB} GB", peak < MEMORY_GB)
    for source in ("l1000", "l1000_bayesian"):
        took, peak = run(folder, source, f"resources/rehearsal/prepared/{source}.h5ad")
        measured = f"{took:.0f} s, {peak:.1f} GB"
        report(f"Preparing `{source}`", measured, f"under {MEMORY_GB} GB", peak < MEMORY_GB)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        took, _ = process([SIGNRATE, "run", "--configfile", "config/rehearsal.yaml"], name)
        report("The whole rehearsal, at its small size", f"{took:.0f} s", "under 180 s", took < 180)
        measure(Path(sys.argv[1] if sys.argv[1:] else name).resolve())


if __name__ == "__main__":
    main()
