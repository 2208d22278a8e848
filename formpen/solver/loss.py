"""The loss as the Newton method sees it: a value, a gradient and a curvature at θ, in each lane."""

import functools
from collections.abc import Callable

import numpy as np

from formpen.solver.partial_likelihood import PartialLikelihood, Predictor
from formpen.solver.rows import Rows, Sums

# Beyond this linear predictor, a probability is 0 or 1 but for its last digits.
_FAR = 30
# Enough rows to tell the order of size of the curvature, which is the unit of damping.
_TYPICAL_ROWS = 1000

# For a chunk, its (lanes, predictors, predictors, rows) second derivatives times the weights.
Curvature = Callable[[slice], np.ndarray]


class Loss:
    """Half the deviance: the family's loss, summed over each lane's rows with their weights."""

    def __init__(self, rows: Rows, expected: bool = False) -> None:
        """With `expected`, the curvature is Fisher's information rather than the observed one."""
        self.rows, self.problem, family = rows, rows.problem, rows.problem.family
        self._expected = expected
        self.partial = PartialLikelihood(rows) if family.is_survival else None

    def evaluate(self, theta: np.ndarray, rough: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's loss, and its gradient in θ; `rough` allows six digits."""
        lanes = len(theta)
        loss, raw = self._sums(theta, rough)
        return loss - self.saturated[:lanes], self.rows.to_coded(raw.reshape(lanes, -1, 1))[:, :, 0]

    def curvature(
        self, theta: np.ndarray, lanes: np.ndarray | None = None, damping: np.ndarray | None = None
    ) -> Curvature:
        """At θ in some lanes, by default the first `len(θ)`, each with its `damping` added."""
        rows, y = self.rows, self.problem.y
        chosen = list(range(len(theta))) if lanes is None else lanes.tolist()
        predict = (
            self.predictor_at(theta) if lanes is None else rows.predictor(rows.to_raw(theta)[lanes])
        )
        extra = None
        if damping is not None and damping.any():
            some = slice(0, min(len(y), _TYPICAL_ROWS))
            start = rows.predictor_at(self.problem.start[None])(some)
            extra = damping * np.abs(self._curvature([0], start, y[some])).mean()

        if self.partial:
            events = self.partial.expected(predict, chosen)[:, None, None]
            if damping is not None:
                events += damping[:, None, None, None] * self.partial.typical(chosen)
            return lambda chunk: events[..., chunk].copy()

        def of_chunk(chunk: slice) -> np.ndarray:
            second = self._curvature(chosen, eta := predict(chunk), y[chunk])
            second = second.reshape(len(chosen), rows.predictors, rows.predictors, -1)
            if extra is not None:
                # A row that is far out may move in proportion.
                by_row = extra[:, None] / (1 + (np.abs(eta).max(axis=1) / _FAR) ** 2)
                second += by_row[:, None, None] * np.eye(rows.predictors)[:, :, None]
            return rows.weigh(chunk, second, chosen)

        return of_chunk

    @functools.cached_property
    def saturated(self) -> np.ndarray:
        """Each lane's loss, were every row fitted exactly."""
        problem = self.problem
        if self.partial:
            return self.partial.saturated

        def add(chunk: slice, sums: Sums) -> None:
            sums[0] += problem.family.saturated(problem.y[chunk]) @ problem.weights[chunk]

        parts = [self.rows.reduce(add, lambda: [0.0], [part])[0] for part in problem.parts]
        return np.array(problem.by_lane(parts))

    def predictor_at(self, theta: np.ndarray) -> Callable[[slice], np.ndarray]:
        return self.rows.predictor_at(theta)

    def excess(self) -> float:
        """What makes lane 0's deviance one that can be ranked with those of other shapes."""
        problem, rows, family = self.problem, self.rows, self.problem.family.in_lanes([0])
        if not family.has_shape:
            return 0.0

        def add(chunk: slice, sums: Sums) -> None:
            sums[0] += np.sum(family.excess(problem.y[chunk]) * problem.weights[chunk])

        return float(rows.reduce(add, lambda: [0.0], rows.all_chunks[1])[0])

    def _curvature(self, lanes: list[int], eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        family = self.problem.family.in_lanes(lanes)
        return (family.expected_curvature if self._expected else family.curvature)(eta, y)

    def _sums(self, theta: np.ndarray, rough: bool, ordered: bool = False) -> Sums:
        """The loss, and its gradient in the coefficients of Z."""
        rows, predict, lanes = self.rows, self.predictor_at(theta), len(theta)
        z, of_chunk = self.problem.rows, self._by_chunk(predict, lanes)

        def add(chunk: slice, sums: Sums) -> None:
            loss, derivative = of_chunk(chunk)
            sums[0] += loss
            rows.add_products(chunk, derivative, sums[1])

        def zeros() -> Sums:
            return [np.zeros(lanes), np.zeros((lanes * rows.predictors, z.compact.width))]

        loss, products = rows.reduce(add, zeros, rows.all_chunks[lanes], rows.large, ordered)
        return [loss, z.from_compact(products)]

    def _by_chunk(
        self, predict: Predictor, lanes: int
    ) -> Callable[[slice], tuple[np.ndarray, np.ndarray]]:
        """As `_of_chunk`. A loss that is no sum over rows all goes to the first chunk."""
        if not self.partial:
            return lambda chunk: self._of_chunk(chunk, predict(chunk))
        loss, derivative = self.partial.first(predict, lanes)
        return lambda chunk: (loss * (not chunk.start), np.ascontiguousarray(derivative[:, chunk]))

    def _of_chunk(self, chunk: slice, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's loss, and the (lanes · predictors, rows) weighted derivatives in η."""
        loss, derivative = self.problem.family.evaluate(eta, self.problem.y[chunk])
        total = self.rows.weigh(chunk, loss).reshape(len(eta), -1).sum(axis=1)
        return total, self.rows.weigh(chunk, derivative).reshape(len(eta) * eta.shape[1], -1)
