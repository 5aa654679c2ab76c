"""Check an analysis, say what its design can support, and keep the scan of its counts."""

import numpy as np

from job import announce, snakemake
from scoring_job import open_scorer

announce(f"Checking {snakemake.wildcards.analysis}")
np.savez(snakemake.output.survey, **open_scorer().survey)
