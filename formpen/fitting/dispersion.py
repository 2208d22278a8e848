"""Pearson's test of whether counts vary more than their family allows."""

import numpy as np

from formpen.families import Family

# The customary level: below it, chance alone is not taken to explain the spread.
_LEVEL = 0.05


def pearson_statistic(
    family: Family, y: np.ndarray, mean: np.ndarray, weights: np.ndarray
) -> float:
    variance = family.variance(mean)
    # A mean at the edge of its range has been fitted exactly, and says nothing of the spread.
    squares = np.divide((y - mean) ** 2, variance, out=np.zeros(len(y)), where=variance > 0)
    return float(squares @ weights)


def overdispersion(
    family: Family, y: np.ndarray, mean: np.ndarray, weights: np.ndarray, residual_df: float
) -> float:
    """Pearson's X² per residual df where his test rejects a dispersion of 1, and otherwise 1.

    `weights` hold the trials and the cases of each row.
    """
    if not family.may_be_overdispersed or residual_df <= 0:
        return 1.0
    pearson = pearson_statistic(family, y, mean, weights)
    if not pearson > residual_df:
        return 1.0
    from scipy.special import chdtrc

    return pearson / residual_df if chdtrc(residual_df, pearson) < _LEVEL else 1.0
