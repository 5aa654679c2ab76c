"""A screen several times larger than the memory allowed. It needs 20 GB of temporary disk."""

import tempfile
from pathlib import Path

import screens
from timing import report
from whole_runs import analyse


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        size = screens.write_screen(folder / "screen.h5ad", 2_000_000, 8000, 1900, 5000)
        took, memory = analyse(folder)
        written = sum(path.stat().st_size for path in (folder / "results").rglob("*"))
    case = f"2 million cells, 8,000 genes, 5,000 targets, {size / 1e9:.2f} billion non-zeros"
    measured = f"{took:.0f} s, {memory:.1f} GB of memory, {written / 1e9:.1f} GB written"
    report(case, measured, "under 4 GB", memory < 4 and size > 2**31)


if __name__ == "__main__":
    main()
