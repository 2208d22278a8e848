"""Thresholds that several parts of the solver share."""

# Keeps a divisor above 0, and changes no number that matters.
TINY = 1e-300
# How far coefficients may move, in units of the linear predictor, and a quadratic model still hold.
TRUSTED_MOVE = 0.5
# A coefficient that still moves this far once the objective has settled has no finite optimum.
RUNAWAY = 0.5
# The cost of work on a matrix grows with the cube of its side, and from this side on it shows.
LARGE_MATRIX = 200
