include: "workflow/Snakefile"


# An included file's default target is discarded.
rule default:
    default_target: True
    input:
        rules.all.input,
