"""Fetch one file of a source: from the mirror, its public address, or a stand-in's server."""

import os
from contextlib import nullcontext
from pathlib import Path

from job import announce, snakemake
from signrate_paper.download import fetch
from signrate_paper.rehearsal import serve
from signrate_paper.sources.catalog import SOURCES

source, stand_in = snakemake.wildcards.source, snakemake.input.stand_in
(remote,) = (file for file in SOURCES[source].files if file.name == snakemake.wildcards.file)
announce(f"Fetching {remote.name} of {source}")
with serve(Path(stand_in[0]).parent) if stand_in else nullcontext() as server:
    # The mirror is no parameter: the same verified file from elsewhere is no reason to rerun.
    mirror = snakemake.config.get("mirror", os.environ.get("SIGNRATE_MIRROR"))
    fetch(remote, snakemake.output.file, source=source, mirror=mirror, server=server)
