# The paper's workflow on simulated stand-ins for its five downloads. It needs no network.
# The effects were planted, so the figures test the workflow and say nothing about the real data.
# Everything is stamped as simulated, under results/rehearsal and resources/rehearsal.
extends: paper
rehearsal: true
