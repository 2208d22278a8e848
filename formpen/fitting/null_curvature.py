"""The loss's curvature along each coefficient in the model with no terms, which is γ's unit."""

import numpy as np

from formpen.coding.statistics import CANCELLATION, ColumnStatistics
from formpen.fitting.stacking import Stacking
from formpen.matrices.linear_map import LinearMap
from formpen.solver.problem import Problem
from formpen.solver.reweighting import ReweightedNewton
from formpen.solver.rows import Rows
from formpen.solver.workers import Workers

# Coded columns are written out in slabs of at most about this many numbers.
_SLAB_CELLS = 1 << 24


def null_curvatures(
    problem: Problem,
    transform: LinearMap,
    statistics: ColumnStatistics,
    stacking: Stacking,
    workers: Workers,
) -> np.ndarray:
    """From all rows; `transform` is T for one linear predictor."""
    y, weights, start = problem.y, problem.weights, np.zeros(stacking.size)
    if problem.intercepts:
        start[: problem.intercepts] = problem.family.start(y, weights, None)
    plain = Rows(problem.first_lane().without_offset(), workers)
    # Every row has the same linear predictor, and so the same expected curvature.
    eta, count = plain.predictor_at(start[None])(slice(0, 1)), problem.family.predictors
    family = problem.family
    if family.lacks_shape:
        family = ReweightedNewton(plain.problem, workers).fitted_family(start[None])
    by_row = family.expected_curvature(np.repeat(eta, len(y), axis=2), y)
    second = by_row.reshape(count, count, -1) @ weights
    # A coefficient either moves one class's predictor, or all of them together.
    total = second.diagonal().mean() if stacking.sets > 1 else second.sum()
    if problem.family.is_survival:
        total = y @ weights  # Each event adds the variance in its risk set.
    return total * _variances(problem, transform, statistics)[stacking.columns]


def _variances(problem: Problem, transform: LinearMap, statistics: ColumnStatistics) -> np.ndarray:
    """Of the coded columns. Z's first column is constant, and adds nothing to them."""
    t, numeric = transform.first_lane().unchained(), statistics.variance[0]
    varies = (t.rows > 0) & (t.values[0] != 0)
    rows, columns, values = t.rows[varies], t.columns[varies], t.values[0, varies]
    is_number = (np.bincount(columns)[columns] == 1) & (rows < len(numeric))
    variances = np.zeros(t.width)
    variances[columns[is_number]] = values[is_number] ** 2 * numeric[rows[is_number]]
    others = np.unique(columns[~is_number])
    if not others.size:
        return variances
    coding, sums = t.as_sparse(0)[1:][:, others], np.zeros((2, len(others)))
    shares = problem.weights / problem.weights.sum()
    step = max(_SLAB_CELLS // (len(others) + problem.rows.numeric), 1)
    for start in range(0, len(shares), step):
        slab = slice(start, min(start + step, len(shares)))
        coded = problem.rows.sliced(slab).as_sparse()[:, 1:] @ coding
        sums += shares[slab] @ coded, shares[slab] @ coded.power(2)
    spread = sums[1] - sums[0] ** 2
    variances[others] = np.where(spread > CANCELLATION * sums[1], spread, 0)
    return variances
