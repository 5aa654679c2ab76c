from signrate.simulate.scenarios import SCENARIOS


rule run_scenario:
    output:
        row="<results>/coverage/work/{scenario}.pickle",
    log:
        "<logs>/run_scenario/{scenario}.log",
    wildcard_constraints:
        scenario=one_of(SCENARIOS),
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        code=[SCORING_CODE, fingerprint("analysis", "simulate")],
    script:
        "../../scripts/run_scenario.py"


rule coverage:
    """Count, on simulated screens, how often the band and the certificate fail."""
    input:
        rows=[f"<results>/coverage/work/{name}.pickle" for name in SCENARIOS],
    output:
        table="<results>/coverage/coverage.tsv",
        figure=report(
            "<results>/coverage/coverage.png",
            caption="../report/guarantee.rst",
            category="coverage",
            labels={"result": "coverage"},
        ),
        summary="<results>/coverage/coverage.txt",
    log:
        "<logs>/coverage.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        mem_mb=growing(1000),
        runtime=growing(10),
    params:
        code=fingerprint("plots"),
    script:
        "../../scripts/write_coverage.py"
