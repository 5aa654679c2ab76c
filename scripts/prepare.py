"""Turn a source's downloads into an h5ad file or a table."""

from pathlib import Path

from job import announce, snakemake
from signrate_paper.sources.prepare import prepare

announce(f"Preparing {snakemake.wildcards.source}")
prepare(
    snakemake.wildcards.source,
    [Path(file) for file in snakemake.input.files],
    Path(snakemake.output.data),
    published=snakemake.params.published,
    options=snakemake.params.options,
)
