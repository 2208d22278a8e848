"""Scripts that run in the peers' environments, where formpen and pandas may be absent.

A driver uses the peer's own cross-validation where that takes our folds and grid. Otherwise it
fits the folds' paths with a process on each core. Tolerances are the peer's defaults.
"""
