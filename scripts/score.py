"""Score one part of an analysis's tiles."""

from job import load, save, snakemake
from signrate.scoring.tiles import score_tiles

(plan,) = load(snakemake.input.plan)
part, parts = int(snakemake.wildcards.part), snakemake.params.parts
save(snakemake.output.tiles, score_tiles(plan, part, parts, snakemake.threads))
