rule downloads:
    """Fetch everything that the analyses need, for example on a login node."""
    input:
        [
            list(CONFIG.downloads(settings.source).values())
            for settings in CONFIG.analyses.values()
            if settings.source
        ],


rule write_stand_in:
    output:
        marker="<resources>/stand_ins/{source}.simulated",
        folder=directory("<resources>/stand_ins/{source}"),
    log:
        "<logs>/write_stand_in/{source}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(2000),
    params:
        code=scoring_code("signrate_paper"),
    script:
        "../../scripts/write_stand_in.py"


rule download:
    input:
        stand_in=stand_in_of,
    output:
        file="<resources>/downloads/{source}/{file}",
    log:
        "<logs>/download/{source}/{file}.log",
    localrule: True
    conda:
        "../../envs/signrate.yaml"
    threads: 1
    resources:
        **needs(500, minutes=720),
    script:
        "../../scripts/download.py"


rule prepare:
    input:
        files=lambda wildcards: list(CONFIG.downloads(wildcards.source).values()),
    output:
        data="<resources>/prepared/{source}.{suffix,h5ad|parquet}",
    log:
        "<logs>/prepare/{source}.{suffix}.log",
    conda:
        "../../envs/signrate.yaml"
    threads: lambda wildcards: 2 if SOURCES[wildcards.source].minutes > 10 else 1
    resources:
        **needs(of_source("memory_mb"), of_source("minutes")),
    params:
        options=lambda wildcards: CONFIG.source_options(wildcards.source),
        published=lambda wildcards: not CONFIG.rehearsal,
        code=scoring_code("signrate_paper"),
    script:
        "../../scripts/prepare.py"


rule convert:
    input:
        files=inputs(counts_of),
    output:
        data="<results>/{analysis}/work/counts.h5",
    log:
        "<logs>/convert/{analysis}.log",
    priority: 10
    conda:
        "../../envs/signrate.yaml"
    threads: 2
    resources:
        **needs(by_size(2000, 10000), by_size(10, 5)),
    params:
        settings=share(InputSettings),
        files=counts_of,
        contents=contents(counts_of),
        code=scoring_code(),
    script:
        "../../scripts/convert.py"
