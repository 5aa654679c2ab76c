"""Write a source's simulated stand-in downloads."""

from pathlib import Path

from job import snakemake
from signrate_paper.rehearsal import write_stand_in

write_stand_in(Path(snakemake.output.folder).parent, snakemake.wildcards.source)
