"""The loss as the Newton method sees it: a value, a gradient and a curvature at θ, in each lane."""

import bisect
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from formpen.families import Family
from formpen.solver.partial_likelihood import PartialLikelihood
from formpen.solver.reader import Predictor, Reader, Sums
from formpen.solver.rows import Rows

# Beyond this linear predictor, a probability is 0 or 1 but for its last digits.
_FAR = 30
# Enough rows to tell the order of size of the curvature, which is the unit of damping.
_TYPICAL_ROWS = 1000

# For a chunk, its (lanes, predictors, predictors, rows) second derivatives times the weights.
ChunkCurvature = Callable[[slice], np.ndarray]
# A task is sent these, and calls them with its reader.
Curvature = Callable[[Reader], ChunkCurvature]
Predictors = Callable[[Reader], Predictor]
# For a chunk, each lane's loss and the (lanes · predictors, rows) weighted derivatives in η.
Slopes = Callable[[slice], tuple[np.ndarray, np.ndarray]]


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

    def everywhere(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Each lane's loss and gradient in Z's coefficients, all at the same ones of those, and
        the sum of all rows' curvatures.

        The lanes then differ only in their rows, so this costs what one lane does.
        """
        *by_part, curvature = self.rows.total(_sums_by_part, raw[None])
        loss, gradient = (np.array(self.problem.by_lane(list(sums))) for sums in by_part)
        return loss - self.saturated, gradient, curvature

    def curvature(
        self, theta: np.ndarray, lanes: np.ndarray | None = None, damping: np.ndarray | None = None
    ) -> Curvature:
        """At θ in some lanes, by default the first `len(θ)`, each with its `damping` added."""
        rows, partial = self.rows, self.partial
        chosen = list(range(len(theta))) if lanes is None else lanes.tolist()
        predictors = self._predictors(theta) if lanes is None else _at(rows.to_raw(theta)[lanes])
        if partial:

            def of_events(reader: Reader) -> ChunkCurvature:
                events = partial.expected(predictors(reader), chosen)[:, None, None]
                if damping is not None:
                    events += damping[:, None, None, None] * partial.typical(chosen)
                return lambda chunk: events[..., chunk].copy()

            return of_events
        extra = None
        if damping is not None and damping.any():
            start = rows.to_raw(self.problem.start[None])
            total, count = rows.total(_some_curvature, start, self._expected)
            extra = damping * (total / count)
        return _RowCurvature(predictors, chosen, extra, self._expected)

    @functools.cached_property
    def saturated(self) -> np.ndarray:
        """Each lane's loss, were every row fitted exactly."""
        if self.partial:
            return self.partial.saturated
        if self.problem.family.quadratic:
            return np.zeros(self.problem.lanes)
        return np.array(self.problem.by_lane(self.rows.total(_saturated)))

    def predictor_at(self, theta: np.ndarray) -> Predictor:
        """For rows in memory."""
        return self.rows.in_memory.predictor(self.rows.to_raw(theta))

    def excess(self) -> float:
        """What makes lane 0's deviance one that can be ranked with those of other shapes."""
        return float(self.rows.total(_excess)) if self.problem.family.has_shape else 0.0

    def _predictors(self, theta: np.ndarray) -> Predictors:
        return _at(self.rows.to_raw(theta))

    def _sums(self, theta: np.ndarray, rough: bool, ordered: bool = False) -> Sums:
        """The loss, and its gradient in the coefficients of Z."""
        predictors = self._predictors(theta)
        return self.rows.total(_loss_sums, predictors, len(theta), self.partial, ordered)


def _at(raw: np.ndarray) -> Predictors:
    return operator.methodcaller("predictor", raw)


def slopes(
    reader: Reader, predict: Predictor, lanes: int, partial: PartialLikelihood | None
) -> Slopes:
    """A loss that is no sum over rows all goes to the first chunk."""
    if partial:
        loss, derivative = partial.first(predict, lanes)
        return lambda chunk: (loss * (not chunk.start), np.ascontiguousarray(derivative[:, chunk]))

    def of_chunk(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        loss, derivative = reader.family.evaluate(predict(chunk), reader.y[chunk])
        total = reader.weigh(chunk, loss).reshape(lanes, -1).sum(axis=1)
        return total, reader.weigh(chunk, derivative).reshape(lanes * reader.predictors, -1)

    return of_chunk


def _loss_sums(
    reader: Reader,
    predictors: Predictors,
    lanes: int,
    partial: PartialLikelihood | None,
    ordered: bool,
) -> Sums:
    z, of_chunk = reader.z, slopes(reader, predictors(reader), lanes, partial)

    def add(chunk: slice, sums: Sums) -> None:
        loss, derivative = of_chunk(chunk)
        sums[0] += loss
        reader.add_products(chunk, derivative, sums[1])

    def zeros() -> Sums:
        return [np.zeros(lanes), np.zeros((lanes * reader.predictors, z.compact.width))]

    loss, products = reader.reduce(add, zeros, reader.all_chunks(lanes), reader.large, ordered)
    return [loss, z.from_compact(products)]


def _sums_by_part(reader: Reader, raw: np.ndarray) -> Sums:
    z, parts, count = reader.z, reader.parts, reader.predictors
    predict, stops = reader.predictor(raw), [part.stop for part in parts]

    def add(chunk: slice, sums: Sums) -> None:
        eta, part = predict(chunk), bisect.bisect(stops, chunk.start)
        (loss,), derivative = slopes(reader, lambda _: eta, 1, None)(chunk)
        sums[0][part] += loss
        reader.add_products(chunk, derivative, sums[1][part])
        second = reader.family.curvature(eta, reader.y[chunk]).reshape(count**2, -1)
        sums[2] += (second[:: count + 1] @ reader.weights[chunk]).sum()

    def zeros() -> Sums:
        return [np.zeros(len(parts)), np.zeros((len(parts), count, z.compact.width)), 0.0]

    chunks = [chunk for part in parts for chunk in reader.chunks(part, count)]
    loss, products, curvature = reader.reduce(add, zeros, chunks, reader.large)
    gradient = z.from_compact(products.reshape(-1, z.compact.width)).reshape(len(parts), -1)
    return [loss, gradient, curvature]


@dataclass
class _RowCurvature:
    predictors: Predictors
    lanes: list[int]
    # By lane, what damping adds.
    extra: np.ndarray | None
    expected: bool

    def __call__(self, reader: Reader) -> ChunkCurvature:
        predict, count, extra = self.predictors(reader), reader.predictors, self.extra
        curvature = _second_derivative(reader.family.in_lanes(self.lanes), self.expected)

        def of_chunk(chunk: slice) -> np.ndarray:
            second = curvature(eta := predict(chunk), reader.y[chunk])
            second = second.reshape(len(self.lanes), count, count, -1)
            if extra is not None:
                # A row that is far out may move in proportion.
                by_row = extra[:, None] / (1 + (np.abs(eta).max(axis=1) / _FAR) ** 2)
                second += by_row[:, None, None] * np.eye(count)[:, :, None]
            return reader.weigh(chunk, second, self.lanes)

        return of_chunk


def _second_derivative(family: Family, expected: bool) -> Callable[..., np.ndarray]:
    return family.expected_curvature if expected else family.curvature


def _some_curvature(reader: Reader, raw: np.ndarray, expected: bool) -> tuple[float, int]:
    """The sum of its sizes in the first rows, and their number."""
    if not len(reader.y):
        return 0.0, 0
    some = slice(0, min(len(reader.y), _TYPICAL_ROWS))
    curvature = _second_derivative(reader.family.in_lanes([0]), expected)
    sizes = np.abs(curvature(reader.predictor(raw)(some), reader.y[some]))
    return sizes.sum(), sizes.size


def _saturated(reader: Reader) -> list[float]:
    family, y, weights = reader.family, reader.y, reader.weights
    return [float(family.saturated(y[part]) @ weights[part]) for part in reader.parts]


def _excess(reader: Reader) -> float:
    family, y, weights = reader.family.in_lanes([0]), reader.y, reader.weights
    return sum(np.sum(family.excess(y[chunk]) * weights[chunk]) for chunk in reader.all_chunks(1))
