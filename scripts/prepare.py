"""Turn a source's downloads into an h5ad file or a table."""

from pathlib import Path

from job import snakemake
from signrate.sources.prepare import prepare

prepare(
    snakemake.wildcards.source,
    [Path(file) for file in snakemake.input.files],
    Path(snakemake.output.data),
    threads=snakemake.threads,
    published=snakemake.params.published,
    options=snakemake.params.options,
)
