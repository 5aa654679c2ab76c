"""Gather the stress test into a table, a figure and a few closing lines."""

import pandas as pd

from job import snakemake, writing
from signrate.analysis.stress_test import summary
from signrate.export import paragraphs, write_table
from signrate.plots.stress_test import SIZE, draw_stress_test
from signrate.plots.style import figure
from signrate.simulate.scenarios import SCENARIOS

with writing("Gathering the scenarios") as output:
    table = pd.concat(map(pd.read_parquet, snakemake.input.rows), ignore_index=True)
    sources = [SCENARIOS[name].source for name in table["scenario"]]
    origins = [f"{source}, relabelled" if source else "simulated" for source in sources]
    write_table(table.round(4).assign(data=origins), output.table)
    titles = table["title"].where(pd.isna(sources), table["title"] + " (real cells)")
    with figure(output.figure, size=SIZE, simulated=True) as canvas:
        draw_stress_test(canvas, table.assign(title=titles))

    verdict = summary(table)
    for name, scenario in SCENARIOS.items():
        if name not in snakemake.params.scenarios:
            verdict.append(
                f"The scenario {name} was left out, as it needs the real screen {scenario.source}. "
                "To add it, first run: signrate run downloads --configfile config/examples.yaml"
            )
        elif scenario.source:
            verdict.append(f"The scenario {name} relabels real cells of {scenario.source}.")
    verdict.append(f"See {snakemake.output.table} and {snakemake.output.figure}.")
    output.summary.write_text(paragraphs("coverage", verdict, simulated=True), encoding="utf-8")
