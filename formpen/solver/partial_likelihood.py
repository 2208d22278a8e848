"""Cox's loss in each lane. A row that a lane leaves out is in none of its risk sets.

The curvature of a row is taken as its expected events, which overstates the Hessian by how much
the columns' means differ between risk sets. `excess` is that part. The loss ignores the intercept,
but it stays in the quadratic model, where it takes out the means that all risk sets share.
"""

import numpy as np

from formpen.matrices.lanes import left_out
from formpen.solver.reader import Predictor, even_slices
from formpen.solver.rows import Rows

# The excess is taken for as many columns at once as make this many numbers.
_BLOCK_CELLS = 1 << 17
# So much of it is left in, so that rounding cannot make the Hessian negative.
_MARGIN = 1e-13


class PartialLikelihood:
    def __init__(self, rows: Rows) -> None:
        problem = rows.problem
        assert problem.risk_sets is not None
        self._rows, self._sets = rows, problem.risk_sets
        self.is_stratified = len(self._sets.follow_up.labels) > 1
        kept = np.ones((problem.lanes, problem.count), bool)
        for lane, marks in enumerate(kept):
            marks[slice(*left_out(rows.in_memory.shard.edges, lane, problem.forward))] = False
        self._cohort = self._sets.cohort(kept) if problem.lanes > 1 else self._sets.whole
        self.saturated = self._cohort.saturated

    def first(self, predict: Predictor, lanes: int) -> tuple[np.ndarray, np.ndarray]:
        """The loss of the first lanes, and its (lanes, rows) derivatives in η."""
        return self._evaluate(predict, list(range(lanes)), less_observed=True)

    def expected(self, predict: Predictor, lanes: list[int]) -> np.ndarray:
        """(lanes, rows) events, times the weights."""
        return self._evaluate(predict, lanes, less_observed=False)[1]

    def typical(self, lanes: list[int]) -> np.ndarray:
        """(lanes, 1, 1, rows): a curvature for the unit of damping."""
        sets = self._sets
        return self._cohort.weights[lanes, None, None] * np.average(sets.y, weights=sets.weights)

    def excess(self, theta: np.ndarray, lane: int, columns: np.ndarray) -> np.ndarray:
        """For some columns of Z, their (columns, width) part of ZᵀWZ less the true Hessian."""
        rows, reader = self._rows, self._rows.in_memory
        z, whole = reader.z, reader.all
        eta = reader.predictor(rows.to_raw(theta)[[lane]])(whole)[:, 0]
        between = self._sets.between(eta, self._cohort.take([lane]))

        def of_block(some: slice) -> np.ndarray:
            picks = (columns[some, None] == np.arange(z.width)).astype(float)
            sums = np.zeros((len(picks), z.compact.width))
            reader.add_products(whole, between(z.times(picks)), sums)
            return z.from_compact(sums)

        count = min(len(columns) * whole.stop // _BLOCK_CELLS + 1, len(columns))
        blocks = even_slices(slice(0, len(columns)), count)
        return np.vstack(rows.workers.map(of_block, blocks, rows.large)) * (1 - _MARGIN)

    def running_means(
        self, eta: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Hessian as a sum of one square for each row; see `less_running_means`.

        Going back in time, each row joins the risk set and adds to its variance, as in Welford's
        update. This is exact without ties or late entry, and near enough with them.
        """
        order = self._sets.backwards
        shares = self._sets.shares_on_joining(eta, self._cohort.take(slice(len(eta))))
        # The first row has no others to differ from, and so is free to carry the intercept.
        first = np.arange(len(eta)), (shares > 0).argmax(axis=1)
        squares = expected[:, order] * (1 - shares)
        squares[first] = expected.mean(axis=1)
        return order, shares, np.sqrt(squares)

    def _evaluate(
        self, predict: Predictor, lanes: list[int], less_observed: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, sets, loss = self._rows, self._sets, np.empty(len(lanes))
        eta = np.empty((len(lanes), len(sets.y)))
        # A single lane may already be one worker's task.
        in_threads = rows.large and len(lanes) > 1

        def fill(chunk: slice) -> None:
            eta[:, chunk] = predict(chunk)[:, 0]

        def evaluate(some: slice) -> None:
            own = lanes[some]
            # A slice copies nothing.
            is_run = own == list(range(own[0], own[-1] + 1))
            cohort = self._cohort.take(slice(own[0], own[-1] + 1) if is_run else own)
            hazards = sets.evaluate(eta[some], cohort)
            loss[some] = hazards.loss
            np.subtract(hazards.expected, cohort.observed if less_observed else 0, out=eta[some])

        rows.workers.map(fill, rows.in_memory.chunks(rows.in_memory.all, len(lanes)), in_threads)
        rows.workers.map(evaluate, sets.blocks(len(lanes)), in_threads)
        return loss, eta
