"""Gather the scores, and write the curve, the hits and the diagnostic tables."""

from job import load, save, snakemake
from signrate.analysis.analyze import assess
from signrate.export import write_table
from signrate.scoring.scores import gather
from signrate.settings import CurveSettings

output = snakemake.output
scores = gather(*load(snakemake.input.plan), load(*snakemake.input.tiles))
analysis = assess(scores, CurveSettings(**snakemake.params.settings), snakemake.threads)

for name in ("curve", "hits", "skipped"):
    write_table(getattr(analysis, name), output[name], simulated=analysis.simulated)
for name in ("perturbations", "strata", "genes", "replicates", "training_range"):
    write_table(getattr(analysis.diagnostics, name), output[name], simulated=analysis.simulated)
scores.to_anndata().write_h5ad(output.scores)
save(output.analysis, [analysis])
