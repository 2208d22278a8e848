# Held-out predictions of mgcv's bam: Rscript bam.R FRAME.csv OUT.csv
# Each number with enough values gets a smooth, and each factor of three or more levels a random
# effect. A gap gets the training mean and an indicator.
suppressMessages(library(mgcv))
paths <- commandArgs(TRUE)
data <- read.csv(paths[1], na.strings = "", stringsAsFactors = TRUE)
family <- if (length(unique(data$y)) == 2) binomial() else gaussian()
found <- data.frame(prediction = numeric(nrow(data)), seconds = 0)
for (k in unique(data$fold)) {
  frame <- data
  train <- data$fold != k
  terms <- c()
  for (name in setdiff(names(data), c("y", "fold"))) {
    x <- data[[name]]
    if (is.factor(x)) {
      frame[[name]] <- factor(ifelse(is.na(x), "(missing)", as.character(x)))
      terms <- c(terms, sprintf(if (nlevels(frame[[name]]) > 2) "s(%s, bs='re')" else "%s", name))
      next
    }
    if (anyNA(x[train])) {
      frame[[paste0(name, "_gap")]] <- as.numeric(is.na(x))
      terms <- c(terms, paste0(name, "_gap"))
    }
    frame[[name]][is.na(x)] <- mean(x[train], na.rm = TRUE)
    smooth <- length(unique(frame[[name]][train])) > 10
    terms <- c(terms, sprintf(if (smooth) "s(%s, bs='cr')" else "%s", name))
  }
  seconds <- system.time(model <- suppressWarnings(bam(
    reformulate(terms, "y"), family, frame[train, ],
    discrete = TRUE, select = TRUE, drop.unused.levels = FALSE
  )))[["elapsed"]]
  found$prediction[!train] <- predict(model, frame[!train, ], type = "response", discrete = FALSE)
  found$seconds[!train] <- seconds
}
write.csv(found, paths[2], row.names = FALSE)
