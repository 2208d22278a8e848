script <- sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "task.R"))
suppressMessages(library(glmnet))

parallel <- !"serial" %in% form
if (parallel) doMC::registerDoMC(parallel::detectCores())

# glmnet divides the ridge part by a Gaussian response's standard deviation.
if (family == "gaussian") l2 <- l2 * sqrt(mean((y - mean(y))^2))

ties <- NULL
if (family == "cox") {
  y <- survival::Surv(abs(y), y > 0)
  # Before version 5 there is only Breslow's method, which shows in the objective.
  if ("cox.ties" %in% names(formals(glmnet))) ties <- list(cox.ties = "efron")
}

# Loads the methods that glmnet dispatches to, which a forked worker would otherwise load anew.
warm <- glmnet(x[, 1:2], y, family = family, nlambda = 3)
invisible(predict(warm, x[1:2, 1:2], s = warm$lambda))

fit <- report("glmnet", function() {
  do.call(cv.glmnet, c(ties, list(
    quote(x), quote(y),
    family = family, offset = if (any(offset != 0)) offset, foldid = fold, relax = read("relax") == 1,
    lambda = lams * (l1 + l2), alpha = l1 / (l1 + l2), standardize = FALSE, parallel = parallel
  )))
})

# Of a relaxed fit too, this is the penalized path.
path <- coef(fit$glmnet.fit)
path <- as.matrix(if (family == "multinomial") do.call(rbind, path) else path)
if (family == "cox") path <- rbind(0, path)
# A path that it gave up on is judged by its last solution.
writeBin(as.vector(path[, pmin(seq_along(lams), ncol(path))]), file.path(folder, "path"))
