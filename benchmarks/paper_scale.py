"""Prepare simulated Sci-Plex and L1000 downloads of the real size. Too large for CI.

    python benchmarks/paper_scale.py FOLDER [--sources sciplex3 l1000] [--fraction 0.05]

The stand-ins are written to FOLDER/<source>/ and reused by later runs. Sci-Plex needs about
10 GB of disk, and L1000 about 35 GB at its peak.
"""

import argparse
import importlib
import sys
from dataclasses import replace
from pathlib import Path

from timing import process, report

from signrate.sources.catalog import SOURCES

THREADS = 2
MEMORY_GB = 4
GZIP_RATIO = 1.2


def downloads(folder: Path, source: str) -> dict[str, Path]:
    return {file.name: folder / source / file.name for file in SOURCES[source].files}


def write(folder: Path, source: str, fraction: float) -> None:
    """Write a stand-in with this fraction of the real cells or plates, and all the genes."""
    from signrate.rehearsal import l1000_screen, sciplex3, write_stand_in

    cells, wells = sciplex3.TRUE_SIZE, l1000_screen.TRUE_SIZE
    size = (
        replace(cells, cells=round(cells.cells * fraction))
        if source == "sciplex3"
        else replace(wells, compound_plates=max(1, round(wells.compound_plates * fraction)))
    )
    write_stand_in(folder, source, threads=THREADS, size=size)


def prepare(folder: Path, source: str) -> None:
    module = importlib.import_module(f"signrate.sources.{source}")
    output = folder / f"{source}.h5ad"
    module.prepare(downloads(folder, source), output, threads=THREADS, published=False)


def step(name: str, folder: Path, source: str, fraction: float) -> tuple[float, float]:
    """Run a step in a process of its own; return its seconds and peak GB."""
    options = ["--step", name, "--sources", source, "--fraction", fraction]
    return process([sys.executable, __file__, folder, *options])


def ensure_stand_in(folder: Path, source: str, fraction: float) -> None:
    """Write a stand-in, unless a whole one of this size is there."""
    marker = folder / f"{source}.fraction"
    if not marker.exists() or marker.read_text() != str(fraction):
        marker.unlink(missing_ok=True)
        seconds, _ = step("write", folder, source, fraction)
        marker.write_text(str(fraction))
        print(f"Wrote the {source} stand-in in {seconds:.0f} s", file=sys.stderr)


def measure(folder: Path, source: str, fraction: float) -> float:
    """Report the time and memory of preparing a source; return the time of `gzip -dc`, or 0."""
    import h5py

    ensure_stand_in(folder, source, fraction)
    matrix = max(downloads(folder, source).values(), key=lambda path: path.stat().st_size)
    seconds, peak = step("prepare", folder, source, fraction)
    with h5py.File(folder / f"{source}.h5ad") as file:
        facts = {name: int(value[()]) for name, value in file["uns/facts"].items()}
    extent = (
        f"{facts['listed_cells']:,} cells, {facts['matrix_lines']:,} triplets"
        if source == "sciplex3"
        else f"{facts['listed_wells']:,} wells x {facts['listed_genes']:,} genes"
    )
    case = f"Prepare simulated {source} ({extent}, {matrix.stat().st_size / 1e9:.1f} GB)"
    report(case, f"{seconds:.1f} s, {peak:.2f} GB", f"under {MEMORY_GB} GB", peak < MEMORY_GB)
    if source != "sciplex3":
        return 0
    gzip, _ = process(["gzip", "-dc", matrix])
    ratio = seconds / gzip
    measured = f"{ratio:.2f}x its {gzip:.1f} s"
    report("The same, against `gzip -dc`", measured, f"at most {GZIP_RATIO}x", ratio <= GZIP_RATIO)
    return gzip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    sources = ["sciplex3", "l1000", "l1000_bayesian"]
    parser.add_argument("folder", type=Path, help="where to write the stand-ins")
    parser.add_argument("--sources", nargs="+", choices=sources, default=sources)
    parser.add_argument("--fraction", type=float, default=1.0, help="of the real cells or plates")
    parser.add_argument("--step", choices=["write", "prepare"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    for source in options.sources:
        if options.step == "write":
            write(options.folder, source, options.fraction)
        elif options.step == "prepare":
            prepare(options.folder, source)
        else:
            measure(options.folder, source, options.fraction)


if __name__ == "__main__":
    main()
