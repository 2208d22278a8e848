"""Tests that several estimates are all 0."""

import math
from typing import NamedTuple

import numpy as np

# A sandwich's root keeps about half of a float's digits, so a smaller direction is rounding.
_DEPENDENT = 1e-6
# As in mgcv, a smooth's rank is its degrees of freedom rounded up, unless they are this near below.
_NEARLY_WHOLE = 0.05


class Wald(NamedTuple):
    """Wald's statistic, from estimates and a root R of their covariance RᵀR."""

    chi_square: float
    # The number of independent directions that were tested.
    df: int
    # Whether the estimates also differ from 0 in some other direction.
    has_remainder: bool

    @classmethod
    def of(cls, estimates: np.ndarray, root: np.ndarray) -> Wald:
        """In every direction that has a variance, whatever the estimates' units."""
        sizes = np.linalg.norm(root, axis=0)
        sizes[sizes == 0] = 1
        return cls._in_widest(estimates / sizes, root / sizes, len(sizes))

    @classmethod
    def of_smooth(cls, values: np.ndarray, root: np.ndarray, df: float) -> Wald:
        """Wood's (2013), at a whole rank: in the directions that smoothing leaves most free."""
        return cls._in_widest(values, root, max(1, math.ceil(df - _NEARLY_WHOLE)))

    @classmethod
    def _in_widest(cls, estimates: np.ndarray, root: np.ndarray, most: int) -> Wald:
        _, errors, axes = np.linalg.svd(root, full_matrices=False)
        tested = np.flatnonzero(errors > _DEPENDENT * errors.max(initial=0))[:most]
        along = axes[tested] @ estimates
        remainder = np.abs(estimates - along @ axes[tested]).max(initial=0)
        has_remainder = remainder > _DEPENDENT * (1 + np.abs(along).max(initial=0))
        return cls(float(((along / errors[tested]) ** 2).sum()), len(tested), bool(has_remainder))


class JointTest(NamedTuple):
    """An F test, or a χ² where the denominator's degrees of freedom are infinite."""

    df: int
    statistic: float
    denominator_df: float
    p_value: float

    @classmethod
    def of(cls, chi_square: float, df: int, denominator_df: float) -> JointTest:
        from scipy import special

        if np.isinf(denominator_df):
            return cls(df, chi_square, denominator_df, special.chdtrc(df, chi_square))
        ratio = chi_square / df
        return cls(df, ratio, denominator_df, special.fdtrc(df, denominator_df, ratio))
