"""Fetch one file of a source: from the mirror, its public address, or a stand-in's server."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

from job import snakemake
from signrate_paper.download import fetch
from signrate_paper.rehearsal import serve
from signrate_paper.sources.catalog import SOURCES

source, stand_in = snakemake.wildcards.source, snakemake.input.stand_in
(remote,) = (file for file in SOURCES[source].files if file.name == snakemake.wildcards.file)
print(f"Fetching {remote.name} of {source} ...", file=sys.stderr, flush=True)
with serve(Path(stand_in[0]).parent) if stand_in else nullcontext() as server:
    # The mirror is no parameter: the same verified file from elsewhere is no reason to rerun.
    mirror = snakemake.config.get("mirror", os.environ.get("SIGNRATE_MIRROR"))
    fetch(remote, snakemake.output.file, source=source, mirror=mirror, server=server)
