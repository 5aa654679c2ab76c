"""Turn counts that came as text into one h5ad."""

from pathlib import Path

from job import announce, snakemake
from signrate.io import convert
from signrate.settings import Settings

name = snakemake.wildcards.analysis
announce(f"Converting the counts of {name}")
# Of the design, only the label columns matter here, and those are a parameter.
convert(Settings.read(snakemake.config["analyses"][name]), Path(snakemake.output.data))
