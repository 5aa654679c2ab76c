"""The command, its config, and what the workflow's rules and scripts need beside the library.

Snakemake imports most of this at every start, so only `results` loads a heavy library.
"""

from signrate.cli.command import main

__all__ = ["main"]
