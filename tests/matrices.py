"""Coded matrices, written by hand and compared without relying on the names of columns."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import formpen


def coded(formula, data):
    """formpen's coded columns, less the intercept."""
    return without_intercept(formpen.design(formula, data).matrix(data))


def without_intercept(matrix):
    return matrix.drop(columns="Intercept", errors="ignore").to_numpy(float)


def standardized(values, ddof=1):
    values = np.asarray(values, float)
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=ddof)


def indicators(column, levels):
    return np.column_stack([np.asarray(column == level, float) for level in levels])


def backward_differences(column, levels):
    count = len(levels)
    position = np.array([list(levels).index(label) for label in column])[:, None]
    step = np.arange(1, count)
    return (position >= step) - (count - step) / count


def products(left, right):
    left, right = np.column_stack([left]), np.column_stack([right])
    return np.column_stack([a * b for a in left.T for b in right.T])


def assert_columns(actual, *expected):
    """The same columns in the same order."""
    expected = np.column_stack(expected).astype(float)
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def assert_columns_in_any_order(actual, *expected):
    expected = np.column_stack(expected).astype(float)
    probe = np.random.default_rng(0).normal(size=len(expected))
    assert_columns(actual[:, np.argsort(probe @ actual)], expected[:, np.argsort(probe @ expected)])


def assert_same_span(left, right):
    left, right = np.asarray(left, float), np.asarray(right, float)
    together = np.linalg.matrix_rank(np.column_stack([left, right]))
    assert np.linalg.matrix_rank(left) == np.linalg.matrix_rank(right) == together


def assert_same_coefficients(actual, expected, tolerance=1e-6):
    pd.testing.assert_series_equal(
        actual.coef.sort_index(), expected.coef.sort_index(), rtol=tolerance, atol=tolerance
    )


def level_effects(fit, variable, levels):
    return fit.coef[[f"{variable}[{level}]" for level in levels]].to_numpy()
