"""The loss's curvature along each coefficient in the model with no terms, which is γ's unit."""

from typing import TYPE_CHECKING

import numpy as np

from formpen.coding.statistics import CANCELLATION, ColumnStatistics
from formpen.fitting.coded_rows import condensed_responses
from formpen.fitting.stacking import Stacking
from formpen.matrices.linear_map import LinearMap
from formpen.solver.problem import Problem
from formpen.solver.reweighting import ReweightedNewton
from formpen.solver.rows import Rows
from formpen.solver.shard import Shard
from formpen.solver.workers import Workers

if TYPE_CHECKING:
    from scipy import sparse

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
    family, start = problem.family, np.zeros(stacking.size)
    y, weights, _ = condensed_responses(problem.shards, family, has_offset=False)
    if problem.intercepts:
        start[: problem.intercepts] = family.start(y, weights, None)
    plain, count = Rows(problem.first_lane().without_offset(), workers), family.predictors
    # Every row has the same linear predictor, so its expected curvature depends only on its class.
    eta = plain.to_raw(start[None])[..., :1]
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
    sums = problem.shards.total(_powers, t.as_sparse(0)[1:][:, others]) / problem.lane_weights[0]
    spread = sums[1] - sums[0] ** 2
    variances[others] = np.where(spread > CANCELLATION * sums[1], spread, 0)
    return variances


def _powers(shard: Shard, coding: sparse.sparray) -> np.ndarray:
    """Weighted sums of some coded columns, and of their squares."""
    sums, count = np.zeros((2, coding.shape[1])), len(shard.y)
    step = max(_SLAB_CELLS // (coding.shape[1] + shard.rows.numeric), 1)
    for start in range(0, count, step):
        slab = slice(start, min(start + step, count))
        coded, weights = shard.rows.sliced(slab).as_sparse()[:, 1:] @ coding, shard.weights[slab]
        sums += weights @ coded, weights @ coded.power(2)
    return sums
