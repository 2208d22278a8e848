# smurf's cross-validation draws its own folds, so each of ours is given as a validation set.
# Its penalty weights are given too, which makes its problem ours. It has no call for a path
# alone: each one ends with a fit at the chosen λ, so it makes 101 fits where others make 100.

script <- sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "task.R"))
suppressMessages(library(smurf))

sizes <- read("term_sizes")
is_factor <- sizes > 1
# It wants a reference level, which changes no difference between levels.
references <- (cumsum(sizes) - sizes + 1)[is_factor]
kept <- c(TRUE, !seq_len(ncol(x)) %in% references)
design <- cbind(1, x)[, kept]
colnames(design) <- c("Intercept", paste0("x", seq_len(ncol(design) - 1)))

by_term <- function(intercept, terms) {
  setNames(c(list(intercept), as.list(terms)), c("intercept", paste0("term", seq_along(sizes))))
}
pair_weights <- lapply(sizes, function(k) if (k > 1) rep(2 / k, choose(k, 2)) else 1)

fit_path <- function(held_out, grid = lams) {
  glmsmurf.fit(
    design, y,
    weights = rep(1, length(y)), start = NULL, offset = offset, family = family,
    pen.cov = by_term("none", ifelse(is_factor, "gflasso", "lasso")),
    n.par.cov = by_term(1, sizes - is_factor),
    group.cov = by_term(0, 0 * sizes), refcat.cov = by_term(0, 1 * is_factor),
    pen.weights = by_term(0, pair_weights), standardize = FALSE,
    lambda = if (is.null(held_out)) "is.aic" else "oos.dev",
    control = list(lambda.vector = grid, validation.index = held_out, reest = FALSE, ncores = 1)
  )$lambda.coefficients
}

invisible(fit_path(NULL, lams[1:2])) # loads what a forked worker would otherwise load anew

held_out_sets <- c(list(NULL), split(seq_along(y), fold))
paths <- report("smurf", function() {
  parallel::mclapply(
    held_out_sets, fit_path,
    mc.cores = parallel::detectCores(), mc.preschedule = FALSE
  )
})
for (answer in paths) if (!is.matrix(answer)) stop(answer)

path <- matrix(0, length(kept), length(lams))
path[kept, ] <- t(paths[[1]])
writeBin(as.vector(path), file.path(folder, "path"))
