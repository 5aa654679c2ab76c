# The six figures of "Quantifying the Reproducibility of Cell-Perturbation Experiments" (Loper et
# al. 2022). This downloads 22 GB; docs/paper.md gives disk needs and explains the choices.
# "Choice" marks a setting on which the paper is silent. To change one, write a config with
# `extends: paper`. The figures find their analyses and comparisons by name.

paper:
  copula:  # Figure 1.
    samples: 50000
    regimes:  # Choice: a size and a correlation at which each bound is the best.
      - {blocks: 1000, epsilon: 0.01}
      - {blocks: 100, epsilon: 0.005}
      - {blocks: 100, epsilon: 1.0e-6}
  local_fdr: {runs: 200}  # The simulation from Gao and Zhao's slides.

sources:
  l1000: &l1000_wells
    cell_lines: [A375, HA1E, HELA, HT29, MCF7, PC3, YAPC]  # Choice: the seven with most wells.
    replicates: [X1, X2, X3]
    complete_only: true  # Choice: a plate that was never run is no failure to reproduce.
    dose_tolerance: 0.05  # Choice: 3.35 uM counts as 3.33 uM.
  l1000_bayesian: *l1000_wells  # The same wells, so that the two can be paired.
  sciplex3:
    hash_qc: true  # Choice: drop the cells that the data's authors drop.
  shifrut2018:
    include_unassigned: true  # Choice: cells without a guide count towards the gene filter.
  schmidt2022:
    include_resting: true  # Choice: so do resting cells.

analyses:
  # Figure 2: all of Sci-Plex, filtered as in Appendix A.2.
  sciplex: &sciplex
    source: sciplex3
    perturbation: [drug, dose, cell_line]
    control: Vehicle
    keep: {time: [24]}  # Choice: the four 72-hour plates are left out.
    train: [rep1]  # Choice: the first replicate makes the calls, here and below.
    validate: [rep2]
    strata: [plate]
    normalize: total  # Choice: of the human genes. `n_umi` would count mouse reads too.
    tie_correct: false
    genes: &sciplex_genes
      min_fraction: 0.0125
      among: all  # Choice: "the entire experiment" is every cell that the reader keeps.
      label: symbol
    validation: paper
    report: false  # The target `reports` writes one for every analysis.

  # Figure 3.
  sciplex_k562:
    <<: *sciplex
    keep: {time: [24], cell_line: [K562], dose: [1]}
    coverage_study: {replicates: 100}

  # Figure 4a.
  sciplex_top_doses:
    <<: *sciplex
    keep: {time: [24], dose_rank: [1, 2]}
  l1000_top_doses: &l1000
    source: l1000
    perturbation: [drug, dose, cell_line]
    keep: {dose_rank: [1, 2]}  # Choice: doses are ranked within each drug and cell line.
    train: [X1]  # Choice: one replicate on each side, as Sci-Plex has.
    validate: [X2]
    genes: {label: symbol}
    validation: paper
    report: false

  # Figure 4b. A rule writes the panel: the symbols that both analyses of Figure 4a test.
  sciplex_shared:
    <<: *sciplex
    keep: {time: [24], cell_line: [MCF7], dose_rank: [1]}
    genes: {<<: *sciplex_genes, panel: <results>/paper/shared_genes.txt}
  l1000_shared:
    <<: *l1000
    keep: {cell_line: [MCF7], dose_rank: [1]}
    genes: {label: symbol, panel: <results>/paper/shared_genes.txt}

  # Figure 5a and b. A call whose validation well was discarded counts as not reproduced.
  l1000_original: &all_lines
    <<: *l1000
    keep: {dose_rank: [1]}
    train: [X1, X2]  # Choice: which two are averaged.
    validate: [X3]
  l1000_bayesian:
    <<: *all_lines
    source: l1000_bayesian

  # Figure 5c.
  l1000_original_one_line: &one_line
    <<: *all_lines
    keep: {cell_line: [MCF7], dose_rank: [1]}  # Choice: the cell line of Figure 4b.
    orderings: true
  l1000_bayesian_one_line:
    <<: *one_line
    source: l1000_bayesian

  # Figure 6, filtered as in Appendices A.3 and A.4.
  shifrut_normalized: &shifrut
    source: shifrut2018
    perturbation: target  # Choice: a gene's guides are pooled.
    control: NonTarget
    keep: {condition: [stimulated]}
    replicate: donor
    train: [D1]
    validate: [D2]
    normalize: total
    tie_correct: false
    genes: {min_cells: 100, among: all, label: symbol}
    validation: paper
    entropy: true
    report: false
  shifrut_unnormalized:
    <<: *shifrut
    normalize: null
  schmidt_normalized: &schmidt
    <<: *shifrut
    source: schmidt2022
    control: NO-TARGET
    keep: {condition: [restimulated], cell_type: [CD4]}
    train: [Donor1]
    validate: [Donor2]
  schmidt_unnormalized:
    <<: *schmidt
    normalize: null

comparisons:
  top_doses:  # Figure 4a: one-sided bands, and Theorem 4.
    first: sciplex_top_doses
    second: l1000_top_doses
    paired: false
    alternative: greater
  shared_genes:  # Figure 4b.
    first: sciplex_shared
    second: l1000_shared
    paired: false
    alternative: greater
  reanalysis:  # Figure 5a and b: Theorem 5.
    first: l1000_bayesian
    second: l1000_original
    paired: true
