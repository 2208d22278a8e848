# The best of three times for a model of mgcv or lme4: Rscript mixed.R FRAME.csv CALL
arguments <- commandArgs(TRUE)
suppressMessages({library(mgcv); library(lme4)})
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
call <- str2lang(arguments[2])
seconds <- Inf
for (run in 1:3) seconds <- min(seconds, system.time(model <- eval(call))[["elapsed"]])
writeLines(as.character(c(seconds, mean((data$y - fitted(model))^2))))
