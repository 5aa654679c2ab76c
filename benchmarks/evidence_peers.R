# limma for evidence_peers.py. One R process serves every analysis, so that no time
# includes loading a package: each line of input is a function's name and its tab-separated
# arguments, and is answered with one line.

version <- function(package) {
  if (requireNamespace(package, quietly = TRUE)) format(packageVersion(package)) else ""
}

# Fit each perturbation against the controls, and write the signed p-values.
write_tests <- function(values, design, output) {
  fit <- limma::lmFit(values, design)
  tested <- startsWith(colnames(design), "perturbation")
  fit <- limma::eBayes(fit[, tested], robust = TRUE)
  writeLines(sub("^perturbation", "", colnames(fit)), paste0(output, ".perturbations"))
  writeLines(rownames(fit), paste0(output, ".genes"))
  writeBin(c(sign(fit$t) * pmax(fit$p.value, 1e-300)), output)
  "done"
}

read_sheet <- function(path) {
  sheet <- read.csv(path, colClasses = "character", na.strings = "")
  sheet$perturbation <- factor(sheet$perturbation, unique(c("control", sheet$perturbation)))
  sheet
}

# Counts are genes by samples.
voom <- function(path, sheet_path, output) {
  sheet <- read_sheet(sheet_path)
  separator <- if (grepl(".tsv", path, fixed = TRUE)) "\t" else ","
  counts <- read.csv(path, sep = separator, row.names = 1, check.names = FALSE)
  counts <- as.matrix(counts[!startsWith(rownames(counts), "__"), sheet$sample])
  usable <- colSums(counts) > 0.1 * median(colSums(counts))
  sheet <- droplevels(sheet[usable, ])
  counts <- edgeR::DGEList(counts[, usable], group = sheet$perturbation)
  counts <- counts[edgeR::filterByExpr(counts), , keep.lib.sizes = FALSE]
  design <- model.matrix(~perturbation, sheet)
  write_tests(limma::voom(edgeR::calcNormFactors(counts), design), design, output)
}

# Profiles and scores are samples by features. Scores have no controls, and are tested against 0.
limma <- function(path, sheet_path, output) {
  sheet <- droplevels(read_sheet(sheet_path))
  values <- as.matrix(read.csv(path, row.names = 1, check.names = FALSE)[sheet$sample, ])
  is_control <- sheet$perturbation == "control"
  if (!any(is_control)) {
    return(write_tests(t(values), model.matrix(~ 0 + perturbation, sheet), output))
  }
  spread <- apply(values[is_control, ], 2, sd)
  values <- t(values[, spread > 0]) / spread[spread > 0]
  write_tests(values, model.matrix(~ plate + perturbation, sheet), output)
}

# Replace a file of a design matrix and its samples' values by the first terms' signed p-values.
model <- function(path, samples, terms, tested, kind) {
  samples <- as.integer(samples)
  numbers <- matrix(readBin(path, "double", file.size(path) / 8), nrow = samples)
  design <- numbers[, seq_len(terms), drop = FALSE]
  values <- t(numbers[, -seq_len(terms)])
  if (kind == "bulk") {
    values <- limma::voom(edgeR::calcNormFactors(edgeR::DGEList(values)), design)
  }
  fit <- suppressWarnings(limma::lmFit(values, design))
  fit <- limma::eBayes(fit[, seq_len(tested)], robust = TRUE)
  writeBin(c(sign(fit$t) * pmax(fit$p.value, 1e-300)), path)
  "done"
}

requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  words <- strsplit(line, "\t", fixed = TRUE)[[1]]
  writeLines(do.call(words[1], as.list(words[-1])))
  flush(stdout())
}
