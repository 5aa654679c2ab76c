"""Simulate and analyse one scenario of the coverage study."""

from job import save, snakemake
from signrate.analysis.guarantee import run_scenario

save(snakemake.output.row, [run_scenario(snakemake.wildcards.scenario)])
