include: "workflow/Snakefile"


# An included file's default target is discarded.
rule default:
    input:
        rules.all.input,
    default_target: True
