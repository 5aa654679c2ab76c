"""A simulated table with negative controls, for trying the workflow without a network."""

from collections.abc import Mapping
from pathlib import Path

from signrate.simulate.table import simulate_table


def prepare(
    files: Mapping[str, Path],
    output: Path,
    *,
    threads: int = 1,
    published: bool = True,
    seed: int = 0,
) -> None:
    """Write the default table of `simulate_table`, as Parquet."""
    simulate_table(seed).to_parquet(output)
