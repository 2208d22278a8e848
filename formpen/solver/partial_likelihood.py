"""Cox's loss in each lane. A row that a lane leaves out is in none of its risk sets.

The curvature of a row is taken as its expected events, which overstates the Hessian by how much
the columns' means differ between risk sets. `excess` is that part. The loss ignores the intercept,
but it stays in the quadratic model, where it takes out the means that all risk sets share.
"""

from collections.abc import Callable

import numpy as np

from formpen.matrices.lanes import left_out
from formpen.solver.rows import Rows, even_slices

# The excess is taken for as many columns at once as make this many numbers.
_BLOCK_CELLS = 1 << 17
# So much of it is left in, so that rounding cannot make the Hessian negative.
_MARGIN = 1e-13

Predictor = Callable[[slice], np.ndarray]


class PartialLikelihood:
    def __init__(self, rows: Rows) -> None:
        problem = rows.problem
        assert problem.risk_sets is not None
        self._rows, self._sets = rows, problem.risk_sets
        self.is_stratified = len(self._sets.follow_up.labels) > 1
        kept = np.ones((problem.lanes, len(problem.y)), bool)
        for lane, marks in enumerate(kept):
            marks[slice(*left_out(problem.edges, lane, problem.forward))] = False
        self._cohort = self._sets.cohort(kept) if problem.lanes > 1 else self._sets.whole
        self._observed, self.saturated = self._cohort.weights * problem.y, self._cohort.saturated

    def first(self, predict: Predictor, lanes: int) -> tuple[np.ndarray, np.ndarray]:
        """The loss of the first lanes, and its (lanes, rows) derivatives in η."""
        loss, derivative = self._evaluate(predict, slice(lanes))
        derivative -= self._observed[:lanes]
        return loss, derivative

    def expected(self, predict: Predictor, lanes: list[int]) -> np.ndarray:
        """(lanes, rows) events, times the weights."""
        return self._evaluate(predict, lanes)[1]

    def typical(self, lanes: list[int]) -> np.ndarray:
        """(lanes, 1, 1, rows): a curvature for the unit of damping."""
        sets = self._sets
        return self._cohort.weights[lanes, None, None] * np.average(sets.y, weights=sets.weights)

    def excess(self, theta: np.ndarray, lane: int, columns: np.ndarray) -> np.ndarray:
        """For some columns of Z, their (columns, width) part of ZᵀWZ less the true Hessian."""
        rows, z, whole = self._rows, self._rows.problem.rows, slice(0, len(self._sets.y))
        eta = rows.predictor(rows.to_raw(theta)[[lane]])(whole)[:, 0]
        between = self._sets.between(eta, self._cohort.take([lane]))

        def of_block(some: slice) -> np.ndarray:
            picks = (columns[some, None] == np.arange(z.width)).astype(float)
            sums = np.zeros((len(picks), z.compact.width))
            rows.add_products(whole, between(z.times(picks)), sums)
            return z.from_compact(sums)

        count = min(len(columns) * whole.stop // _BLOCK_CELLS + 1, len(columns))
        blocks = even_slices(slice(0, len(columns)), count)
        return np.vstack(rows.workers.map(of_block, blocks, rows.large)) * (1 - _MARGIN)

    def _evaluate(
        self, predict: Predictor, lanes: slice | list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        eta, cohort = predict(slice(0, len(self._sets.y)))[:, 0], self._cohort.take(lanes)
        hazards = self._sets.evaluate(eta, cohort)
        return hazards.loss, hazards.expected
