"""What the rules `plan`, `score` and `join_parts` share: from a job's files to its scorer."""

import sys

import numpy as np

from job import snakemake
from signrate.export import paragraphs
from signrate.io import open_screen
from signrate.scoring import pipeline
from signrate.scoring.scorer import Scorer
from signrate.settings import Settings


def open_scorer() -> Scorer:
    """Check the screen. The first job to do so says what its design can support."""
    given, params, name = snakemake.input, snakemake.params, snakemake.wildcards.analysis
    # Later rules' settings are only announced here, so they must not be parameters.
    settings = Settings.read(snakemake.config["analyses"][name] | params.settings)
    if settings.path:
        screen = open_screen(settings.path, settings, snakemake.threads, *given.converted)
    else:
        from signrate.simulate.screen import simulate_screen

        screen = open_screen(simulate_screen(**params.options), settings, snakemake.threads)

    if given.get("survey"):
        return pipeline.plan(screen, settings, snakemake.threads, dict(np.load(given.survey[0])))
    scorer = pipeline.plan(screen, settings, snakemake.threads)
    print(paragraphs(f"{name}, before scoring", scorer.outlook()), file=sys.stderr, flush=True)
    return scorer
