# An R driver's side of the exchange with the harness.

arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
form <- strsplit(arguments[2], " ")[[1]]

read <- function(name) {
  file <- file.path(folder, name)
  readBin(file, "double", file.size(file) / 8)
}

family <- readLines(file.path(folder, "family"))
y <- read("response")
offset <- read("offset")
fold <- read("fold") + 1
lams <- read("lams")
l1 <- read("mix")[1]
l2 <- read("mix")[2]
x <- Matrix::sparseMatrix(
  i = read("row_indices"), p = read("column_starts"), x = read("values"),
  dims = c(length(y), sum(read("term_sizes"))), index1 = FALSE
)
if (!"sparse" %in% form) x <- as.matrix(x)

say <- function(...) {
  cat(..., "\n")
  flush(stdout())
}

# Times `cross_validate` and returns its last answer.
report <- function(package, cross_validate) {
  most_runs <- read("repeats")[1]
  repeat_seconds <- read("repeats")[2]
  say("@version", format(packageVersion(package)))
  spent <- 0
  invisible(gc())
  say("@start")
  for (run in seq_len(most_runs)) {
    seconds <- system.time(answer <- cross_validate(), gcFirst = FALSE)[["elapsed"]]
    say("@seconds", seconds)
    spent <- spent + seconds
    if (spent > repeat_seconds) break
  }
  invisible(answer)
}
