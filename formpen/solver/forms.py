"""Which form of the Hessian suits the shape of the data."""

from typing import Any

import numpy as np

from formpen import limits
from formpen.errors import DataError
from formpen.shards.base import Shards
from formpen.solver.dense_hessian import DenseHessian
from formpen.solver.hessian import FactoredHessian, Hessian
from formpen.solver.loss import Loss
from formpen.solver.sparse_hessian import SparseHessian

# Below these sides, a dense matrix is quicker than a sparse or a factored one, however empty.
_LEAST_SPARSE, _LEAST_FACTORED = 400, 150
# F is quicker once H has this share of its numbers, and safer for memory once H has this many.
_WIDE, _MOST_STORED = 0.7, 2e8
# Up to this side, a dense Hessian is factored in a moment.
MOST_EXACT = 1000


class TooLarge(DataError):
    """The Hessian would not fit in memory."""


def require_sendable(shards: Shards[Any], cells: int) -> None:
    """`cells` are at most those of all lanes' Hessians."""
    if not shards.is_local and cells > limits.SENT_CELLS:
        raise TooLarge(
            f"on a Dask frame, each partition would send a Hessian of {cells:,} numbers or more, "
            f"and the limit is {limits.SENT_CELLS:,}."
        )


def choose_hessian(loss: Loss, stored: bool = False) -> Hessian:
    """The form with the fewest numbers to go through; with `stored`, one that holds H itself."""
    rows, problem, z, transform = (
        loss.rows,
        loss.problem,
        loss.problem.columns,
        loss.problem.transform,
    )
    count, size = problem.count, max(transform.width, transform.height)
    # A column that draws on a numeric column or a constant meets every other column.
    full = len(np.unique(transform.columns[transform.rows % z.width < z.numeric]))
    full = max(full, z.numeric * rows.predictors)
    levels = np.diff([*z.strips[:, 2], z.width])
    # Two factors meet in at most as many cells as there are rows, and one meets itself in few.
    sizes, times = np.unique(levels, return_counts=True)
    met = times @ np.minimum(np.outer(sizes, sizes), count) @ times
    met -= (np.minimum(levels**2, count) - levels).sum()
    entries = min(size**2, 2 * full * size + int(met) * rows.predictors**2)
    is_sparse = size > _LEAST_SPARSE and entries < size**2 / 4
    # In a partial likelihood all levels meet. One fit can afford that, and so be exact.
    if loss.partial and problem.lanes == 1 and transform.width <= MOST_EXACT:
        is_sparse = False
    held = problem.lanes * (entries if is_sparse else size**2)
    require_sendable(problem.shards, held)
    gram_cells = 3 * held
    factor_cells = count * rows.predictors * max(transform.width, z.width)
    wide = entries > _WIDE * factor_cells and size > _LEAST_FACTORED
    # F has a number for each row, and so would bring the rows back from Dask's workers.
    may_factor = problem.shards.is_local and not stored
    factored = may_factor and (wide or gram_cells > max(_MOST_STORED, 3 * factor_cells))
    cells = (factor_cells if factored else gram_cells) + 8 * problem.lanes * size
    if cells > limits.CELLS:
        raise TooLarge(
            f"{transform.width:,} coefficients in {problem.lanes:,} fits at once need {cells:,.0f} "
            f"numbers, and the limit is {limits.CELLS:,}."
        )
    return (FactoredHessian if factored else _sparse_form if is_sparse else DenseHessian)(loss)


def _sparse_form(loss: Loss) -> SparseHessian:
    general = SparseHessian(loss)
    if loss.rows.predictors == 1 or general.is_shared:
        return general
    # Imported only now, so that other fits do not wait for SciPy.
    from formpen.solver.multinomial_hessian import Classes, MultinomialHessian

    classes = Classes.of(loss.problem)
    return MultinomialHessian(loss, classes) if classes else general
