"""The `signrate` command."""

import argparse
import sys
from collections.abc import Sequence

from signrate import __version__
from signrate.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="signrate",
        description="Does a perturbation screen reproduce, and which of its hits can be trusted?",
    )
    parser.add_argument("--version", action="version", version=f"signrate {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "run",
        help="run the workflow in this folder",
        usage="signrate run [TARGET ...] [--configfile FILE] [Snakemake's options]",
        description="Run the analyses of a config, or without one a simulated example. All "
        "arguments go to Snakemake: try --dry-run, --cores 4 or --profile slurm.",
        allow_abbrev=False,
    )
    init = commands.add_parser("init", help="show an h5ad's labels and draft a config for it")
    init.add_argument("screen", help="an h5ad file")
    init.add_argument("-o", "--output", help="the config to write (default: <screen's name>.yaml)")

    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if parser.parse_known_args(words)[0].command == "run":
            from signrate.launch import run

            return run(words[1:])
        from signrate.draft import draft_config

        options = parser.parse_args(words)
        print(draft_config(options.screen, options.output))
    except InputError as error:
        print(f"signrate: {error}", file=sys.stderr)
        return 1
    return 0
