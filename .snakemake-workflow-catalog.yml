# How the Snakemake workflow catalog presents this workflow.
usage:
  software-stack-deployment:
    conda: true
    singularity: false
    singularity+conda: false
  report: true
