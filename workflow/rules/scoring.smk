rule plan:
    """Check labels and values, and scan the counts once for all the parts."""
    input:
        files=inputs(files_of),
        converted=converted_of,
    output:
        survey="<results>/{analysis}/work/survey.npz",
    log:
        "<logs>/plan/{analysis}.log",
    priority: 10
    conda:
        "../../envs/signrate.yaml"
    threads: up_to(2)
    resources:
        **needs(reading_memory(4000), by_size(10, 1)),
    params:
        settings=share(InputSettings, DesignSettings),
        files=files_of,
        options=source_options,
        contents=contents(files_of),
        code=scoring_code(),
    script:
        "../../scripts/plan.py"


rule score:
    """Write a screen's scores, or one part of them."""
    input:
        files=inputs(files_of),
        converted=converted_of,
        survey=survey_of,
    output:
        scores=r"<results>/{analysis}/{piece,scores\.h5ad|work/part\d+\.h5}",
    log:
        "<logs>/score/{analysis}/{piece}.log",
    priority: 10
    conda:
        "../../envs/signrate.yaml"
    threads: up_to(8)
    resources:
        **needs(reading_memory(4000), by_size(10, 3)),
    params:
        settings=share(InputSettings, DesignSettings),
        files=files_of,
        options=source_options,
        contents=contents(files_of),
        code=scoring_code(),
        parts=lambda wildcards: parts_of(wildcards.analysis),
    script:
        "../../scripts/score.py"


use rule score as join_parts with:
    input:
        files=inputs(files_of),
        converted=converted_of,
        survey=survey_of,
        parts=scored_parts,
    output:
        scores="<results>/{analysis}/scores.h5ad",
    log:
        "<logs>/join_parts/{analysis}.log",
    wildcard_constraints:
        analysis=one_of(name for name in SCREENS if parts_of(name) > 1),
    threads: 1
    resources:
        **needs(joining_memory, by_size(10, 3)),


ruleorder: join_parts > score
