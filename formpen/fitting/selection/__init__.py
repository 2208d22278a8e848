"""Choosing λ: rules, folds, metrics, and the walk down the grid."""
