# Submit jobs to SLURM: `signrate run --profile slurm`. Each rule sets its own threads, memory and
# runtime. The account and partition are your defaults; docs/clusters.md shows how to name others.
executor: slurm
jobs: 100
retries: 2  # Each retry doubles a job's memory and runtime.
keep-going: true  # One analysis's failure does not waste the others' wait in the queue.
rerun-incomplete: true
latency-wait: 60  # Seconds for a shared file system to show what a node wrote.
local-cores: 2  # Only downloads run on the login node.
