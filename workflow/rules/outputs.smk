# What is made from a screen's scores: always, and then by the setting that asks for it.
TABLE_FILES = [
    *("curve.tsv", "hits.tsv", "ranking.tsv", "decoys.tsv", "neighbours.tsv", "skipped.tsv"),
    *("perturbations.tsv", "strata.tsv", "genes.tsv", "replicates.tsv", "training_range.tsv"),
    *("lost.tsv", "settings.json"),
]
REPORT_FILES = [
    *("report.html", "summary.txt", "all_pairs", "curve.png", "diagnostics.png"),
    *("figures/hits.png", "figures/hits.pdf", "figures/curve.pdf"),
]
FURTHER_TABLE_FILES = {
    "guides": ["guides.tsv"],
    "trend": ["doses.tsv"],
    "gene_sets": ["gene_sets.tsv"],
    "calibrate": ["activity.tsv", "control_units.tsv", "control_curve.tsv"],
    "planning": ["planning.tsv"],
    "orderings": ["orderings.tsv", "orderings.png"],
    "coverage_study": ["coverage.tsv", "coverage_bands.tsv", "coverage.png"],
    "entropy": ["entropy.png"],
}
FURTHER_REPORT_FILES = {
    "calibrate": ["calibration.png"],
    "planning": ["planning.png", "figures/planning.pdf"],
}
# These go into Snakemake's own report, each with the caption of its name.
CAPTIONED = [
    *("hits.tsv", "curve.png", "diagnostics.png", "calibration.png", "planning.png"),
    *("orderings.png", "coverage.png", "entropy.png"),
]


def concluding_rules():
    """Map the name of each rule that follows the scores to its files, and to its analyses.

    A rule's outputs cannot vary by wildcard, so analyses that ask for further files get a variant
    such as `curve_planning`. With `report: false`, the tables and the report are made apart.
    """
    found = {}
    for analysis, settings in SCREENS.items():
        steps = [
            step
            for step in FURTHER_TABLE_FILES
            if step == settings.kind or getattr(settings, step, None)
        ]
        tables = TABLE_FILES + [file for step in steps for file in FURTHER_TABLE_FILES[step]]
        page = REPORT_FILES + [
            file for step in steps for file in FURTHER_REPORT_FILES.get(step, ())
        ]
        apart = {"write_tables": tables, "write_report": page}
        for base, files in ({"curve": tables + page} if settings.report else apart).items():
            variant = "_".join([base, *steps])
            share_overrides(base, variant)
            found.setdefault(variant, (files, []))[1].append(analysis)
    return found


def named_outputs(files):
    """Declare files of an analysis's folder, under names such as `hits_tsv`."""
    outputs = {}
    for file in files:
        path, stem = f"<results>/{{analysis}}/{file}", Path(file).stem
        if file in CAPTIONED:
            caption = f"../report/{stem}.rst"
            path = report(path, caption=caption, category="{analysis}", labels={"result": stem})
        outputs[re.sub(r"\W", "_", file)] = directory(path) if file == "all_pairs" else path
    return outputs


def reports_of(names):
    """Every file of these analyses, so that one that was deleted is made again."""
    tables = [name for name in names if name in TABLES]
    files = [str(path).format(table=name) for name in tables for path in rules.analyze_table.output]
    for made, analyses in CONCLUDING_RULES.values():
        files += [f"<results>/{name}/{file}" for name in analyses if name in names for file in made]
    return files


def requested():
    """Everything that the config asks for."""
    return [
        *reports_of([*REPORTED, *TABLES]),
        *(f"<results>/comparisons/{name}.tsv" for name in CONFIG.comparisons),
        *(rules.paper.input if config.get("paper") else ()),
    ]


CONCLUDING_RULES = concluding_rules()
