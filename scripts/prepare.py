"""Turn a source's downloads into an h5ad file or a table."""

from pathlib import Path

from job import snakemake, writing
from signrate_paper.sources.prepare import prepare

with writing(f"Preparing {snakemake.wildcards.source}") as output:
    prepare(
        snakemake.wildcards.source,
        [Path(file) for file in snakemake.input.files],
        output.data,
        published=snakemake.params.published,
        options=snakemake.params.options,
    )
