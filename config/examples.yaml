# Real data, downloaded from pinned public addresses (19 MB in all).
analyses:
  # CRISPR knockouts in THP-1 cells: counts of 299 genes (Papalexi et al. 2021).
  papalexi2021:
    source: papalexi2021
    perturbation: perturbation
    control: non-targeting
    replicate: replicate
    guide: guide
    normalize: total_umis  # These genes hold under 2% of a cell's UMIs.
    unit: cell  # A pooled screen.
    calibrate: {unit: guide}  # Which knockouts stand out from the nine control guides?
    planning: true  # What should the next screen spend on?

  # Drugs on human neural cells: bulk RNA-seq of a plate of wells (Rodriguez et al. 2021).
  rodriguez2021:
    source: rodriguez2021
    kind: bulk
    perturbation: [Drug, Concentration]
    control: DMSO

  # A genome-wide knockout screen of fitness in HAP1 cells: guide counts (Hart et al. 2017).
  hart2017:
    source: hart2017
    kind: guides
    columns: {guide: SEQUENCE, target: GENE}
    reference: HAP1_T0
    control: [LacZ, luciferase, EGFP]  # These guides have no target in the genome.

  # Drugs on MCF-7 cells: image features of each well (Ljosa et al. 2013).
  ljosa2013:
    source: ljosa2013
    kind: profiles
    perturbation: [Image_Metadata_Compound, Image_Metadata_Concentration]
    control: DMSO
    replicate: Replicate

  # Gene overexpression in U2OS cells: L1000 z-scores (Rohban et al. 2017).
  rohban2017:
    source: rohban2017
    kind: scores
    keep: {pert_type: [trt_oe]}
    perturbation: [pert_mfc_desc, pert_id]  # The gene, and its construct.
    replicate: replicate
    train: [X1]
    validate: [X2]
    blocks: [pert_mfc_desc]  # Wells are independent; constructs of one gene may not be.

  # One drug on glioblastoma slices from five patients (Zhao et al. 2021).
  zhao2021:
    source: zhao2021
    perturbation: condition
    control: ctrl
    replicate: patient_id
    unit: sample_id
    genes: {label: symbol}

  # The cell-surface proteome of Purkinje cells (Shuster et al. 2022; labels by Gao and Zhao).
  shuster2022:
    source: shuster2022
    kind: negative_controls
    statistic: cnt.127C
    minus: trt.129C
    direction: less
    label: role
    tested: investigation
    control: negative_control
    ignore: unannotated
    level: 0.2
