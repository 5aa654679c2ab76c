wildcard_constraints:
    comparison=one_of(COMPARISONS),


rule reports:
    """Report on every analysis, even those with `report: false`."""
    input:
        reports_of(ANALYSES),


rule compare:
    input:
        unpack(compared_scores),
    output:
        table="<results>/comparisons/{comparison}.tsv",
        curves="<results>/comparisons/{comparison}.curves.tsv",
        figure=report(
            "<results>/comparisons/{comparison}.png",
            caption="../report/comparison.rst",
            category="comparisons",
            labels={"result": "{comparison}"},
        ),
        summary="<results>/comparisons/{comparison}.txt",
    log:
        "<logs>/compare/{comparison}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        mem_mb=growing(1500, 4000),
        runtime=growing(10, 5),
    params:
        options=lambda wildcards: COMPARISONS[wildcards.comparison],
        code=fingerprint("analysis", "plots"),
    script:
        "../../scripts/compare.py"


rule order_replicates:
    input:
        unpack(lambda wildcards: scores_of(wildcards.analysis)),
    output:
        section="<results>/{analysis}/work/orderings.pickle",
        curves="<results>/{analysis}/orderings.tsv",
        figure=report(
            "<results>/{analysis}/orderings.png",
            caption="../report/orderings.rst",
            category="{analysis}",
            labels={"result": "orderings"},
        ),
    log:
        "<logs>/order_replicates/{analysis}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        mem_mb=growing(1500, 4000),
        runtime=growing(10, 5),
    params:
        code=fingerprint("analysis", "plots"),
    script:
        "../../scripts/order_replicates.py"


rule study_coverage:
    input:
        unpack(lambda wildcards: scores_of(wildcards.analysis)),
    output:
        section="<results>/{analysis}/work/coverage.pickle",
        methods="<results>/{analysis}/coverage.tsv",
        bands="<results>/{analysis}/coverage_bands.tsv",
        figure=report(
            "<results>/{analysis}/coverage.png",
            caption="../report/coverage.rst",
            category="{analysis}",
            labels={"result": "coverage"},
        ),
    log:
        "<logs>/study_coverage/{analysis}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 2
    resources:
        mem_mb=growing(1500, 6000),
        runtime=growing(10, 20),
    params:
        options=study_options,
        code=fingerprint("analysis", "plots"),
    script:
        "../../scripts/study_coverage.py"


rule plot_entropy:
    input:
        analysis=rules.curve.output.analysis,
    output:
        section="<results>/{analysis}/work/entropy.pickle",
        figure=report(
            "<results>/{analysis}/entropy.png",
            caption="../report/entropy.rst",
            category="{analysis}",
            labels={"result": "entropy"},
        ),
    log:
        "<logs>/plot_entropy/{analysis}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        mem_mb=growing(1000, 4000),
        runtime=growing(10),
    params:
        code=fingerprint("plots"),
    script:
        "../../scripts/plot_entropy.py"
