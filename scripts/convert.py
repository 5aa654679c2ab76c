"""Parse counts that came as text into one HDF5 file."""

from pathlib import Path

from job import announce, snakemake
from signrate.io import convert
from signrate.settings import Settings

name = snakemake.wildcards.analysis
announce(f"Converting the counts of {name}")
convert(Settings.read(snakemake.config["analyses"][name]), Path(snakemake.output.data))
