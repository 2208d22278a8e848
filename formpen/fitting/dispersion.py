"""Pearson's test of whether counts vary more than their family allows."""

import numpy as np

from formpen.families import Family
from formpen.solver.problem import Problem
from formpen.solver.shard import Shard

# The customary level: below it, chance alone is not taken to explain the spread.
_LEVEL = 0.05


def pearson_statistic(
    family: Family, y: np.ndarray, mean: np.ndarray, weights: np.ndarray
) -> float:
    """`weights` hold the trials and the cases of each row."""
    variance = family.variance(mean)
    # A mean at the edge of its range has been fitted exactly, and says nothing of the spread.
    squares = np.divide((y - mean) ** 2, variance, out=np.zeros(len(y)), where=variance > 0)
    return float(squares @ weights)


def pearson_of_fit(problem: Problem, raw: np.ndarray) -> float:
    """For (1, width) coefficients of Z."""
    return float(problem.shards.total(_pearson_of_shard, problem.family, raw))


def _pearson_of_shard(shard: Shard, family: Family, raw: np.ndarray) -> float:
    mean = family.mean(shard.linear_predictors(raw)[0])
    return pearson_statistic(family, shard.y, mean, shard.weights)


def overdispersion(family: Family, pearson: float, residual_df: float) -> float:
    """Pearson's X² per residual df where his test rejects a dispersion of 1, and otherwise 1."""
    if not (family.may_be_overdispersed and pearson > residual_df > 0):
        return 1.0
    from scipy.special import chdtrc

    return pearson / residual_df if chdtrc(residual_df, pearson) < _LEVEL else 1.0
