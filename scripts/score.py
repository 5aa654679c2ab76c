"""Score a screen or one part of it, or join the parts."""

import re

from job import announce, snakemake
from scoring_job import open_scorer
from signrate.scoring import pipeline

name, parts, output = snakemake.wildcards.analysis, snakemake.params.parts, snakemake.output.scores
if numbered := re.search(r"part(\d+)", snakemake.wildcards.get("piece", "")):
    part = int(numbered[1])
    announce(f"Scoring part {part + 1} of {parts} of {name}")
    pipeline.write_part(open_scorer(), output, part, parts)
elif parts > 1:
    announce(f"Joining the parts of {name}")
    pipeline.join_parts(open_scorer(), list(snakemake.input.parts), output)
else:
    announce(f"Scoring {name}")
    pipeline.write_scores(open_scorer(), output)
