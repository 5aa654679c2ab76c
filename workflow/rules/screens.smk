rule plan:
    """Check labels and values, and fix the design. Goes first, so that bad input fails early."""
    input:
        data=data_of,
        panel=panel_of,
    output:
        plan="<results>/{analysis}/work/plan.pickle",
    log:
        "<logs>/plan/{analysis}.log",
    priority: 10
    conda:
        "../../envs/signrate.yaml"
    threads: up_to(2)
    resources:
        mem_mb=growing(1500, 100),
        runtime=growing(10, 1),
    params:
        opening=opening,
        settings=own(DesignSettings),
        parts=lambda wildcards: parts_of(wildcards.analysis),
        code=SCORING_CODE,
    script:
        "../../scripts/plan.py"


rule score:
    input:
        plan=rules.plan.output.plan,
        data=data_of,
    output:
        tiles="<results>/{analysis}/work/tiles/{part}.pickle",
    log:
        "<logs>/score/{analysis}/{part}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: up_to(8)
    resources:
        mem_mb=growing(1500, 3000, most=4000),
        runtime=growing(10, 2),
    params:
        parts=lambda wildcards: parts_of(wildcards.analysis),
    script:
        "../../scripts/score.py"


rule curve:
    input:
        plan=rules.plan.output.plan,
        tiles=lambda wildcards: tiles_of(wildcards.analysis),
    output:
        analysis="<results>/{analysis}/work/analysis.pickle",
        curve="<results>/{analysis}/curve.tsv",
        hits=report(
            "<results>/{analysis}/hits.tsv",
            caption="../report/hits.rst",
            category="{analysis}",
            labels={"result": "hits"},
        ),
        scores="<results>/{analysis}/scores.h5ad",
        skipped="<results>/{analysis}/skipped.tsv",
        perturbations="<results>/{analysis}/perturbations.tsv",
        strata="<results>/{analysis}/strata.tsv",
        genes="<results>/{analysis}/genes.tsv",
        replicates="<results>/{analysis}/replicates.tsv",
        training_range="<results>/{analysis}/training_range.tsv",
    log:
        "<logs>/curve/{analysis}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: up_to(2)
    resources:
        mem_mb=growing(1500, 4000),
        runtime=growing(10, 5),
    params:
        settings=own(CurveSettings),
        code=fingerprint("analysis", "diagnostics", "export"),
    script:
        "../../scripts/curve.py"


rule calibrate:
    input:
        data=data_of,
        plan=rules.plan.output.plan,
    output:
        section="<results>/{analysis}/work/calibration.pickle",
        activity="<results>/{analysis}/activity.tsv",
        controls="<results>/{analysis}/control_units.tsv",
        curve="<results>/{analysis}/control_curve.tsv",
        figure=report(
            "<results>/{analysis}/calibration.png",
            caption="../report/calibration.rst",
            category="{analysis}",
            labels={"result": "calibration"},
        ),
    log:
        "<logs>/calibrate/{analysis}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: up_to(8)
    resources:
        mem_mb=growing(1500, 3000, most=4000),
        runtime=growing(10, 4),
    params:
        opening=opening,
        options=lambda wildcards: settings_of(wildcards)["calibrate"],
        code=fingerprint("calibration", "ranc", "plots"),
    script:
        "../../scripts/calibrate.py"


rule plot:
    input:
        analysis=rules.curve.output.analysis,
    output:
        curve=report(
            "<results>/{analysis}/curve.png",
            caption="../report/curve.rst",
            category="{analysis}",
            labels={"result": "curve"},
        ),
        diagnostics=report(
            "<results>/{analysis}/diagnostics.png",
            caption="../report/diagnostics.rst",
            category="{analysis}",
            labels={"result": "diagnostics"},
        ),
    log:
        "<logs>/plot/{analysis}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        mem_mb=growing(1000, 4000),
        runtime=growing(10),
    params:
        code=fingerprint("plots"),
    script:
        "../../scripts/plot.py"


rule write_report:
    input:
        analysis=rules.curve.output.analysis,
        curve=rules.plot.output.curve,
        diagnostics=rules.plot.output.diagnostics,
        sections=sections_of,
    output:
        page="<results>/{analysis}/report.html",
        summary="<results>/{analysis}/summary.txt",
    log:
        "<logs>/write_report/{analysis}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        mem_mb=growing(1000, 4000),
        runtime=growing(10),
    params:
        settings=settings_of,
        code=fingerprint("report"),
    script:
        "../../scripts/write_report.py"
