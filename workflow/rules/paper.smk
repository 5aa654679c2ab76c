# The analyses whose drugs and genes the paper counts.
COUNTED = ["sciplex", "l1000_top_doses", "l1000_shared", "shifrut_normalized"]


rule figure1:
    input:
        for_paper(),
    output:
        png=report(
            "<results>/paper/figure1.png",
            caption="../report/figure1.rst",
            category="paper",
            labels={"result": "Figure 1"},
        ),
        pdf="<results>/paper/figure1.pdf",
        table="<results>/paper/figure1.tsv",
    log:
        "<logs>/paper/figure1.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(1000),
    params:
        options=lambda wildcards: paper_settings()["copula"],
        code=code("signrate_paper"),
    script:
        "../../scripts/draw_copula.py"


rule figure2:
    input:
        tables=for_paper("<results>/sciplex/curve.tsv"),
    output:
        png=report(
            "<results>/paper/figure2.png",
            caption="../report/figure2.rst",
            category="paper",
            labels={"result": "Figure 2"},
        ),
        pdf="<results>/paper/figure2.pdf",
        table="<results>/paper/figure2.tsv",
    log:
        "<logs>/paper/figure2.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(1000),
    params:
        code=code("signrate_paper"),
    script:
        "../../scripts/draw_figure.py"


use rule figure2 as figure3 with:
    input:
        tables=for_paper("<results>/sciplex_k562/coverage_bands.tsv"),
    output:
        png=report(
            "<results>/paper/figure3.png",
            caption="../report/figure3.rst",
            category="paper",
            labels={"result": "Figure 3"},
        ),
        pdf="<results>/paper/figure3.pdf",
        table="<results>/paper/figure3.tsv",
    log:
        "<logs>/paper/figure3.log",


rule share_genes:
    input:
        scores=for_paper(*scores_of("sciplex_top_doses", "l1000_top_doses")),
    output:
        panel="<results>/paper/shared_genes.txt",
    log:
        "<logs>/paper/share_genes.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(1000),
    params:
        code=code("signrate_paper"),
    script:
        "../../scripts/share_genes.py"


use rule figure2 as figure4 with:
    input:
        tables=for_paper(
            "<results>/comparisons/top_doses.curves.tsv",
            "<results>/comparisons/top_doses.tsv",
            "<results>/comparisons/shared_genes.curves.tsv",
        ),
    output:
        png=report(
            "<results>/paper/figure4.png",
            caption="../report/figure4.rst",
            category="paper",
            labels={"result": "Figure 4"},
        ),
        pdf="<results>/paper/figure4.pdf",
        table="<results>/paper/figure4.tsv",
    log:
        "<logs>/paper/figure4.log",


use rule figure2 as figure5 with:
    input:
        tables=for_paper(
            "<results>/comparisons/reanalysis.curves.tsv",
            "<results>/comparisons/reanalysis.tsv",
            "<results>/l1000_bayesian_one_line/orderings.tsv",
            "<results>/l1000_original_one_line/orderings.tsv",
        ),
    output:
        png=report(
            "<results>/paper/figure5.png",
            caption="../report/figure5.rst",
            category="paper",
            labels={"result": "Figure 5"},
        ),
        pdf="<results>/paper/figure5.pdf",
        table="<results>/paper/figure5.tsv",
    log:
        "<logs>/paper/figure5.log",


use rule figure2 as figure6 with:
    input:
        tables=for_paper(
            "<results>/shifrut_normalized/curve.tsv",
            "<results>/shifrut_unnormalized/curve.tsv",
            "<results>/schmidt_normalized/curve.tsv",
            "<results>/schmidt_unnormalized/curve.tsv",
        ),
    output:
        png=report(
            "<results>/paper/figure6.png",
            caption="../report/figure6.rst",
            category="paper",
            labels={"result": "Figure 6"},
        ),
        pdf="<results>/paper/figure6.pdf",
        table="<results>/paper/figure6.tsv",
    log:
        "<logs>/paper/figure6.log",


rule local_fdr_study:
    input:
        for_paper(),
    output:
        png=report(
            "<results>/paper/local_fdr_study.png",
            caption="../report/local_fdr_study.rst",
            category="paper",
            labels={"result": "Local FDR study"},
        ),
        pdf="<results>/paper/local_fdr_study.pdf",
        table="<results>/paper/local_fdr_study.tsv",
        runs="<results>/paper/local_fdr_study.runs.tsv",
    log:
        "<logs>/paper/local_fdr_study.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(1000),
    params:
        options=lambda wildcards: paper_settings()["local_fdr"],
        code=code("signrate_paper"),
    script:
        "../../scripts/study_local_fdr.py"


rule claims:
    input:
        scores=for_paper(*scores_of(*COUNTED)),
        l1000="<resources>/prepared/l1000.h5ad",
        bayesian="<resources>/prepared/l1000_bayesian.h5ad",
        figure4=rules.figure4.output.table,
        figure5=rules.figure5.output.table,
        figure6=rules.figure6.output.table,
        coverage="<results>/sciplex_k562/coverage.tsv",
        reanalysis="<results>/comparisons/reanalysis.curves.tsv",
    output:
        table=report(
            "<results>/paper/claims.tsv",
            caption="../report/claims.rst",
            category="paper",
            labels={"result": "Claims"},
        ),
        summary_txt="<results>/paper/summary.txt",
    log:
        "<logs>/paper/claims.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(by_size(1500, 500)),
    params:
        analyses=lambda wildcards: COUNTED,
        code=code("signrate_paper"),
    script:
        "../../scripts/list_claims.py"


rule paper:
    """Every figure, and the claims."""
    input:
        expand("<results>/paper/figure{number}.pdf", number=range(1, 7)),
        rules.local_fdr_study.output.pdf,
        rules.claims.output.table,
