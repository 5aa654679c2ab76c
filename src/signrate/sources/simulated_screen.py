"""A simulated screen, for trying the workflow without a network."""

from collections.abc import Mapping
from pathlib import Path

from signrate.simulate.screen import simulate_screen


def prepare(
    files: Mapping[str, Path],
    output: Path,
    *,
    threads: int = 1,
    published: bool = True,
    seed: int = 0,
) -> None:
    """Write the default screen of `simulate_screen`."""
    simulate_screen(seed=seed).write_h5ad(output)
