"""Write a screen's report and summary."""

from dataclasses import asdict

from job import load, snakemake
from signrate.report.page import write_report
from signrate.report.sections import screen_sections

given, output = snakemake.input, snakemake.output
(analysis,) = load(given.analysis)
extras = list(load(*given.sections))
resolved = {**asdict(analysis.design_settings), **asdict(analysis.curve_settings)}
write_report(
    output.page,
    output.summary,
    name=snakemake.wildcards.analysis,
    verdict=[*analysis.summary(), *(section.sentences[0] for section in extras)],
    sections=screen_sections(analysis, given.curve, given.diagnostics, extras),
    config=snakemake.params.settings | resolved,
    simulated=analysis.simulated,
)
