$schema: https://json-schema.org/draft/2020-12/schema
description: The config of the signrate workflow. docs/config.md gives the defaults.
type: object
additionalProperties: false
required: [analyses]
properties:
  extends:
    description: A bundled config, such as paper, that this one changes.
    type: string
  analyses:
    description: What to run. Each analysis writes results/<name>/.
    type: object
    minProperties: 1
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties:
      type: object
      if: {properties: {kind: {const: negative_controls}}}
      then: {$ref: "#/$defs/table"}
      else: {$ref: "#/$defs/screen"}
  comparisons:
    description: Pairs of analyses to compare. Each writes results/comparisons/<name>.*.
    type: object
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {$ref: "#/$defs/comparison"}
  paper:
    description: Draw the paper's figures, with these settings for its simulations.
    $ref: "#/$defs/paper"
  sources:
    description: Options for reading each built-in source; see docs/sources.md.
    type: object
    additionalProperties: {type: object}
    properties:
      l1000: {$ref: "#/$defs/l1000"}
      l1000_bayesian: {$ref: "#/$defs/l1000"}
      sciplex3:
        additionalProperties: false
        type: object
        properties:
          hash_qc: {description: Drop the cells whose hashes are unclear., type: boolean}
      shifrut2018:
        additionalProperties: false
        type: object
        properties:
          include_unassigned: {description: Keep the cells without a guide., type: boolean}
      schmidt2022:
        additionalProperties: false
        type: object
        properties:
          include_resting: {description: Keep the resting cells., type: boolean}
  mirror:
    description: A folder laid out as <source>/<file name>, used instead of downloading.
    type: [string, "null"]
  rehearsal:
    description: Replace the paper's downloads with simulated stand-ins, kept apart from real ones.
    type: boolean
  pathvars:
    description: Other places for the folders results, resources and logs.
    type: object
    additionalProperties: false
    properties:
      results: {type: string}
      resources: {type: string}
      logs: {type: string}

$defs:
  name:
    description: A name becomes a folder, so use letters, digits, dots, hyphens and underscores.
    pattern: ^[A-Za-z0-9][A-Za-z0-9._-]*$
  columns:
    type: [string, array]
    items: {type: string}
    uniqueItems: true
  labels:
    type: [string, number, boolean, array]
    items: {type: [string, number, boolean]}
    minItems: 1
  share:
    type: number
    exclusiveMinimum: 0
    exclusiveMaximum: 1
  seed:
    type: integer
    minimum: 0
    maximum: 4294967295
  procedure:
    enum:
      [bh, bonferroni, holm, hochberg, hommel, lehmann-romano, fixed-sequence, fallback,
       empirical-process]

  screen:
    additionalProperties: false
    required: [perturbation]
    if: {properties: {kind: {const: counts}}}
    then: {required: [control]}
    properties:
      kind:
        description: Counts per cell, ready-made signed scores, or a table with negative controls.
        enum: [counts, scores, negative_controls]
      source: {description: A built-in data set., type: string}
      path:
        description: A file or 10x folder, a list of them, or a mapping from replicates to either.
        type: [string, array, object]
      labels:
        description: A table that labels the cells or wells, joined by id.
        type: [string, object]
      gene_labels:
        description: A table that labels the genes of a GCT or GCTX file.
        type: [string, object]
      columns:
        description: The file's own names for gene, statistic, effect, pvalue and label columns.
        type: object
        additionalProperties: {type: string}
      genome: {description: The genome to read from 10x output., type: string}
      sheet: {description: The sheet to read from a workbook., type: string}
      layer: {description: "The h5ad layer to read in place of X, or raw.", type: [string, "null"]}
      perturbation:
        description: Each combination of these columns' labels is a subexperiment.
        $ref: "#/$defs/columns"
        minItems: 1
      control:
        description: The controls' labels in the first perturbation column.
        $ref: "#/$defs/labels"
      replicate: {description: The column of replicates., type: string}
      train: {description: The replicates that make the calls., $ref: "#/$defs/labels"}
      validate: {description: The replicates that check them., $ref: "#/$defs/labels"}
      keep:
        description: Row filters, from a column to the labels that stay.
        type: object
        additionalProperties: {$ref: "#/$defs/labels"}
      genes:
        type: object
        additionalProperties: false
        properties:
          min_cells: {description: Keep genes detected in this many cells., type: integer, minimum: 0}
          min_fraction:
            description: Keep genes detected in this share of the cells.
            type: number
            minimum: 0
            maximum: 1
          among: {description: The cells in which detections count., enum: [kept, all]}
          panel:
            description: Genes fixed beforehand, as a list or a text file.
            type: [string, array]
            items: {type: [string, integer]}
          label: {description: The var column that names genes., type: string}
      strata: {description: Cells are compared only within these., $ref: "#/$defs/columns"}
      normalize:
        description: Divide each cell by its total, by an obs column, or by nothing.
        type: [string, "null"]
      tie_correct: {description: Whether ties shrink the rank test's variance., type: boolean}
      unit:
        description: What was handled independently; a column, or cell in a pooled screen.
        $ref: "#/$defs/columns"
      blocks:
        description: Subexperiments that share a combination of these labels are dependent.
        $ref: "#/$defs/columns"
      validation: {description: "Matched pools, or the paper's design.", enum: [matched, paper]}
      pools: {description: The number of control pools., type: integer, minimum: 1}
      draws:
        description: The matched draws that each validation sign is averaged over.
        type: integer
        minimum: 1
        maximum: 10000
      seed: {description: Fixes the pools and draws., $ref: "#/$defs/seed"}
      parts:
        description: The number of jobs that scoring is scattered over.
        type: integer
        minimum: 1
        maximum: 1000
      thresholds:
        description: Cuts on abs(z) to add to the default grid.
        type: array
        maxItems: 10000
        items: {type: number, minimum: 0}
      confidence_level: {description: The band's level., $ref: "#/$defs/share"}
      interval: {description: The inequality behind the band., enum: [product, hoeffding]}
      q: {description: The share of wrong signs that a certificate allows., $ref: "#/$defs/share"}
      delta: {description: The chance that a certificate is wrong., $ref: "#/$defs/share"}
      cap:
        description: The most certified hits per block is auto, a positive integer or null.
        anyOf: [{enum: [auto, null]}, {type: integer, minimum: 1}]
      hit_threshold:
        description: hits.tsv lists the certified hits, and all others from this abs(z).
        type: number
        exclusiveMinimum: 0
      report:
        description: If false, make only what a comparison or figure needs of this analysis.
        type: boolean
      entropy: {description: Add the conditional entropy of signs to the curve., type: boolean}
      orderings: {description: Validate every replicate against every other., type: boolean}
      coverage_study:
        description: Check both kinds of band on simulated replicates of the training scores.
        type: [boolean, object]
        additionalProperties: false
        properties:
          replicates: {description: How many to draw., type: integer, minimum: 1, maximum: 10000}
          confidence_level: {description: The bands' level., $ref: "#/$defs/share"}
          seed: {description: Fixes the replicates., $ref: "#/$defs/seed"}
      calibrate:
        description: Test which perturbations are active, against held-out control units.
        type: object
        additionalProperties: false
        properties:
          unit: {description: The guides or wells of the controls., $ref: "#/$defs/columns"}
          held_out:
            description: The share, or from 1 the number, of each stratum's units to hold out.
            type: number
            exclusiveMinimum: 0
          method: {description: The multiple-testing procedure., $ref: "#/$defs/procedure"}
          level: {description: The error rate to hold., $ref: "#/$defs/share"}
          second_control:
            description: The labels of other controls, used to check the first kind.
            $ref: "#/$defs/labels"

  table:
    additionalProperties: false
    required: [statistic, label, tested, control]
    properties:
      kind: {const: negative_controls}
      source: {description: A built-in data set., type: string}
      path: {description: "A CSV, TSV, xlsx or Parquet table.", type: string}
      sheet: {description: The sheet to read from a workbook., type: string}
      statistic: {description: The statistic's column., type: string}
      minus: {description: A column to subtract from it., type: string}
      direction: {description: Where the hits lie., enum: [less, greater, two-sided]}
      label: {description: The column of each row's role., type: string}
      tested: {description: The labels of rows under investigation., $ref: "#/$defs/labels"}
      control: {description: The labels of negative controls., $ref: "#/$defs/labels"}
      second_control:
        description: The labels of other negative controls, used to check the first.
        $ref: "#/$defs/labels"
      ignore:
        description: Labels to leave out; any further label is then an error.
        $ref: "#/$defs/labels"
      id: {description: The column that names rows., type: string}
      method: {description: The multiple-testing procedure., $ref: "#/$defs/procedure"}
      level: {description: The error rate to hold., $ref: "#/$defs/share"}
      fdp:
        description: The false discovery proportion that lehmann-romano bounds.
        type: number
        minimum: 0
        exclusiveMaximum: 1
      cutoff:
        description: The empirical-process cutoff is a value of the statistic, or median.
        anyOf: [{type: number}, {const: median}]

  comparison:
    type: object
    additionalProperties: false
    required: [first, second, paired]
    properties:
      first: {description: An analysis., type: string}
      second: {description: The analysis whose RSR is subtracted from the first's., type: string}
      paired:
        description: True for two analyses of one experiment, false for separate experiments.
        type: boolean
      matched_on:
        description: The count that both analyses are cut to reach.
        enum: [median_discoveries, discoveries]
      at:
        description: The counts to compare at. The summary speaks of the first.
        type: array
        minItems: 1
        maxItems: 1000
        items: {type: number, exclusiveMinimum: 0}
      alternative:
        description: Two-sided limits, or one-sided ones for the first being greater or less.
        enum: [two-sided, greater, less]
      confidence_level: {description: The limits' level., $ref: "#/$defs/share"}
      interval: {description: The inequality behind the limits., enum: [product, hoeffding]}

  l1000:
    type: object
    additionalProperties: false
    properties:
      cell_lines: {description: The cell lines to keep., type: array, items: {type: string}}
      replicates: {description: The replicates to keep., type: array, items: {type: string}}
      complete_only: {description: Keep only treatments with every replicate., type: boolean}
      dose_tolerance:
        description: Doses within this fraction of a commoner one count as that one.
        type: number
        minimum: 0
        exclusiveMaximum: 1

  paper:
    type: object
    additionalProperties: false
    required: [copula, local_fdr]
    properties:
      copula:
        description: Figure 1's Gaussian copula.
        type: object
        additionalProperties: false
        required: [samples, regimes]
        properties:
          samples: {description: Draws per regime., type: integer, minimum: 1, maximum: 10000000}
          seed: {description: Fixes the draws., $ref: "#/$defs/seed"}
          regimes:
            description: A panel each.
            type: array
            minItems: 1
            maxItems: 4
            items:
              type: object
              additionalProperties: false
              required: [blocks, epsilon]
              properties:
                blocks: {description: The paper's m., type: integer, minimum: 2, maximum: 100000}
                epsilon: {description: The correlation., type: number, minimum: 0, maximum: 1}
      local_fdr:
        description: The comparison of local FDR estimators.
        type: object
        additionalProperties: false
        properties:
          runs: {description: Simulated experiments., type: integer, minimum: 1, maximum: 100000}
          seed: {description: Fixes them., $ref: "#/$defs/seed"}
