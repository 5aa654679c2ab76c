for rule_name, (files, analyses) in CONCLUDING_RULES.items():

    rule:
        """Draw every conclusion from the scores, with the optional steps, and report on them."""
        name:
            rule_name
        input:
            scores=lambda wildcards: scores_of(wildcards.analysis),
        output:
            **named_outputs(files),
        log:
            f"<logs>/{'curve' if 'curve.tsv' in files else 'write_report'}/{{analysis}}.log",
        wildcard_constraints:
            analysis=one_of(analyses),
        conda:
            "../../envs/signrate.yaml"
        threads: up_to(2)
        resources:
            **needs(concluding_memory, by_size(20, 10)),
        params:
            settings=all_settings,
            code=code(),
        script:
            "../../scripts/curve.py"


rule analyze_table:
    """Test a table against its negative controls, and report on it. This takes seconds."""
    input:
        files=inputs(files_of),
    output:
        curve="<results>/{table}/curve.tsv",
        hits="<results>/{table}/hits.tsv",
        figure=report(
            "<results>/{table}/curve.png",
            caption="../report/table.rst",
            category="{table}",
            labels={"result": "tests and controls"},
        ),
        pdf="<results>/{table}/figures/negative_controls.pdf",
        page="<results>/{table}/report.html",
        summary_txt="<results>/{table}/summary.txt",
    log:
        "<logs>/analyze_table/{table}.log",
    priority: 10
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(by_size(1000, 40000), by_size(10, 5)),
    params:
        settings=all_settings,
        files=files_of,
        options=source_options,
        contents=contents(files_of),
        code=code(),
    script:
        "../../scripts/analyze_table.py"


rule reports:
    """Report on every analysis, even those with `report: false`."""
    input:
        reports_of(CONFIG.analyses),


rule compare:
    input:
        scores=compared_scores,
    output:
        table="<results>/comparisons/{comparison}.tsv",
        hits="<results>/comparisons/{comparison}.hits.tsv",
        curves="<results>/comparisons/{comparison}.curves.tsv",
        figure=report(
            "<results>/comparisons/{comparison}.png",
            caption="../report/comparison.rst",
            category="comparisons",
            labels={"result": "{comparison}"},
        ),
        summary_txt="<results>/comparisons/{comparison}.txt",
    log:
        "<logs>/compare/{comparison}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(by_size(1500, 1000), by_size(10, 5)),
    params:
        options=lambda wildcards: CONFIG.comparisons[wildcards.comparison].model_dump(
            exclude_none=True
        ),
        code=code(),
    script:
        "../../scripts/compare.py"
