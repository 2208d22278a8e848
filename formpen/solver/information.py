"""What the Hessian says about a fit: aliased columns, and the covariance of the estimates."""

from dataclasses import replace

import numpy as np

from formpen.matrices.linear_map import LinearMap
from formpen.matrices.raw_rows import RawRows
from formpen.solver.dense_hessian import DenseHessian
from formpen.solver.forms import choose_hessian
from formpen.solver.loss import Loss
from formpen.solver.problem import Problem
from formpen.solver.rows import Rows
from formpen.solver.shard import Columns, Shard
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.tolerances import LARGE_MATRIX, TINY
from formpen.solver.workers import Workers

# A column is aliased when the earlier ones leave less than this share of its sum of squares.
_ALIASED = 1e-11
# So many columns are eliminated at once, to run at the speed of BLAS.
_PANEL = 64
# An eigenvalue of a correlation matrix below this is rounding.
_FLAT = 1e-16


def information(
    problem: Problem,
    theta: np.ndarray,
    columns: np.ndarray,
    workers: Workers,
    expected: bool = False,
) -> np.ndarray:
    """The loss's Hessian at θ, or its `expected` value, among some columns, over all rows."""
    others = np.ones(len(theta), bool)
    others[columns] = False
    problem = problem.first_lane()
    if others.sum() > LARGE_MATRIX and not theta[others].any():
        problem, theta = _restricted(problem, columns), theta[columns]
        columns = np.arange(len(columns))
    loss = Loss(Rows(problem, workers), expected)
    # Only the dense form holds all of a partial likelihood's Hessian.
    hessian = DenseHessian(loss) if loss.partial else choose_hessian(loss, stored=True)
    assert isinstance(hessian, StoredHessian)
    hessian.refresh(theta[None])
    return hessian.matrix(0, columns)


def _restricted(problem: Problem, columns: np.ndarray) -> Problem:
    """The problem on some columns, with only the numeric columns and factors that they use."""
    z, count = problem.columns, problem.family.predictors
    t = problem.transform.as_sparse()[:, columns].tocoo()
    predictor, raw = np.divmod(t.row, z.width)
    bounds = np.append(z.strips[:, 2], z.width)
    strips = np.unique(np.searchsorted(bounds, raw[raw >= z.numeric], side="right") - 1)
    dense = np.unique(np.concatenate([[0], raw[raw < z.numeric], z.strips[strips, 1]]))
    kept = np.concatenate([dense, *(np.arange(bounds[s], bounds[s + 1]) for s in strips)])
    code, value, start = z.strips[strips].T
    new_strips = np.column_stack(
        [code, np.searchsorted(dense, value), np.searchsorted(kept, start)]
    )
    rows = predictor * len(kept) + np.searchsorted(kept, raw)
    shape, no_chain = (count * len(kept), len(columns)), np.full(len(columns), -1)
    fewer = Columns(len(kept), len(dense), new_strips, len(dense), len(strips))
    return replace(
        problem,
        shards=problem.shards.map(_narrowed, dense, fewer),
        extent=problem.extent._replace(columns=fewer),
        transform=LinearMap.from_entries(rows, t.col, t.data[None], shape, no_chain),
    )


def _narrowed(shard: Shard, dense: np.ndarray, fewer: Columns) -> Shard:
    z = shard.rows
    return replace(
        shard, rows=RawRows(z.numeric_columns(dense), z.codes, fewer.strips, fewer.width)
    )


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Which columns add something to those before them, as in R: Cholesky without pivoting."""
    scale = np.sqrt(np.maximum(matrix.diagonal(), TINY))
    left = matrix / scale / scale[:, None]
    kept = np.zeros(len(left), bool)
    for start in range(0, len(left), _PANEL):
        stop = min(start + _PANEL, len(left))
        left[start:, start:stop] -= left[start:, :start] @ left[start:stop, :start].T
        for j in range(start, stop):
            column = left[j:, j] - left[j:, start:j] @ left[j, start:j]
            kept[j] = column[0] > _ALIASED
            left[j:, j] = column / np.sqrt(column[0]) if kept[j] else 0
    return kept


def covariance_root(matrix: np.ndarray) -> np.ndarray:
    """R with RᵀR the inverse of the matrix; flat directions get a huge variance."""
    scale = np.sqrt(np.maximum(matrix.diagonal(), TINY))
    scaled = matrix / scale / scale[:, None]
    try:
        return np.linalg.inv(np.linalg.cholesky(scaled)) / scale
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        return (vectors / np.sqrt(np.maximum(values, _FLAT))).T / scale
