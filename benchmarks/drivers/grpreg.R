# grpreg orthonormalizes each group, which makes another problem with another scale of λ. So it
# gets a grid of the same length and ratio from its own largest λ, and is timed only.

script <- sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "task.R"))
library(grpreg)

sizes <- read("group_sizes")

report("grpreg", function() {
  cv.grpreg(
    x, y,
    group = rep(seq_along(sizes), sizes), family = family, fold = fold, alpha = l1 / (l1 + l2),
    penalty = if (read("mcp_gamma") > 0) "grMCP" else "grLasso",
    nlambda = length(lams), lambda.min = min(lams) / max(lams),
    # The limit is on the whole path, and the default would cut the grid short.
    max.iter = 1e7
  )
})
