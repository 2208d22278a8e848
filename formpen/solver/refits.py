"""Each lane's fit without λ, on the coefficients that its penalized fit selected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from formpen.matrices.linear_map import LinearMap
from formpen.penalties.weights import GROUP_ROWS, LOWER, PAIRS, SQUARE, UPPER, PenaltyWeights
from formpen.solver.moments import Moments
from formpen.solver.path import Path
from formpen.solver.problem import Problem
from formpen.solver.reader import Reader
from formpen.solver.rows import Rows
from formpen.solver.tolerances import RUNAWAY
from formpen.solver.workers import Workers

# Two ridges, as shares of one case's curvature. Either settles aliased columns by the smallest Σθ²
# and stops separated ones; only those move when the first gives way to the second.
_FAINT, _FAINTER = 1e-6, 1e-9
# Along a path, separation is looked for once a coefficient moves the linear predictor this far.
_SUSPECT = 3.0
# The objective's relative excess along a path. A looser one would hide a small separated level.
_TOLERANCE = 1e-8


class Selection(NamedTuple):
    """What a refit keeps of a penalized fit; each array is (lanes, size)."""

    lower: np.ndarray
    upper: np.ndarray
    # The coefficient whose value each takes: itself, or the first of its merged levels.
    leaders: np.ndarray

    @classmethod
    def of(cls, theta: np.ndarray, penalty: PenaltyWeights, bundles: np.ndarray) -> Selection:
        """Coefficients with the same number in `bundles` are freed together."""
        lanes, positions = np.nonzero(theta)
        is_used = np.zeros((len(theta), bundles.max() + 1), bool)
        is_used[lanes, bundles[positions]] = True
        dropped = ~is_used[:, bundles] & penalty.selects
        lower, upper = penalty.columns[:, LOWER], penalty.columns[:, UPPER]
        lower = np.where(dropped, lower.clip(min=0), lower)
        upper = np.where(dropped, upper.clip(max=0), upper)
        leaders = np.tile(np.arange(theta.shape[1]), (len(theta), 1))
        for group in np.flatnonzero(penalty.groups[0, PAIRS]):
            start, stop = penalty.edges[group : group + 2]
            for lane, values in enumerate(theta[:, start:stop]):
                _, firsts, sets = np.unique(values, return_index=True, return_inverse=True)
                leaders[lane, start:stop] = start + firsts[sets]
        follows = leaders != np.arange(theta.shape[1])
        return cls(np.where(follows, 0.0, lower), np.where(follows, 0.0, upper), leaders)


@dataclass
class Refit:
    """(lanes, size) θ. A lane that has no refit keeps its penalized fit."""

    theta: np.ndarray
    exists: np.ndarray


class Refitter:
    """Follows a path: each refit starts from the last, and is made only if a selection changed."""

    def __init__(
        self,
        problem: Problem,
        bundles: np.ndarray,
        cases: np.ndarray,
        room: np.ndarray,
        workers: Workers,
        known: Moments | None,
    ) -> None:
        """By lane: how many `cases` it has, and the most coefficients that it has `room` for."""
        self._problem, self._bundles, self._room = problem, bundles, room
        self._workers, self._known = workers, known
        self._curvature = _unit_curvature(Rows(problem, workers)) / cases[0] * problem.units**2
        self._last: tuple[Selection, Refit, Path] | None = None

    def refit(self, penalized: np.ndarray, exact: bool = False) -> Refit:
        problem, last = self._problem, self._last
        selection = Selection.of(penalized, problem.penalty, self._bundles)
        if last and all(map(np.array_equal, selection, last[0], strict=True)):
            return last[1]
        relaxed = problem.penalty.follows_lambda
        is_counted = (selection.lower < selection.upper) & (relaxed | ~problem.penalty.penalized)
        exists = is_counted.sum(axis=1) <= self._room
        if not exists.any() or not (exact or exists.all()):
            return Refit(penalized, np.zeros_like(exists))
        penalty = self._penalty(selection, penalized, exists)
        if last and np.array_equal(selection.leaders, last[0].leaders):
            path = last[2]
        else:
            merged = _merged(problem.transform, selection.leaders)
            path = self._path(replace(problem, transform=merged, penalty=penalty))
        path.penalty, path.theta = penalty, penalty.clip(last[1].theta if last else penalized)
        theta = path.advance(_FAINT)
        may_separate = not problem.family.quadratic
        if exact or (may_separate and (np.abs(theta) * problem.units * relaxed > _SUSPECT).any()):
            closer = self._path(replace(path.problem, penalty=penalty))
            closer.theta = theta
            closer.finish(_FAINT)
            near = closer.theta
            closer.finish(_FAINTER)
            theta, moved = closer.theta, np.abs(closer.theta - near) * problem.units * relaxed
            exists &= ~(may_separate & (moved > RUNAWAY).any(axis=1)) & closer.newton.converged
        else:
            exists &= path.newton.converged
        theta = np.take_along_axis(theta, selection.leaders, axis=1)
        refit = Refit(np.where(exists[:, None], theta, penalized), exists)
        self._last = (selection, refit, path) if exists.all() else None
        return refit

    def _path(self, problem: Problem) -> Path:
        return Path(problem, self._workers, self._known, _TOLERANCE)

    def _penalty(
        self, selection: Selection, penalized: np.ndarray, exists: np.ndarray
    ) -> PenaltyWeights:
        """A ridge in place of all that λ multiplied; the other lanes are held where they are."""
        own, (lanes, size) = self._problem.penalty, penalized.shape
        columns = np.zeros((lanes, 4, size))
        columns[:, SQUARE] = np.where(own.follows_lambda, self._curvature, own.square)
        columns[:, LOWER], columns[:, UPPER] = selection.lower, selection.upper
        held = penalized.clip(selection.lower, selection.upper)[~exists]
        columns[~exists, LOWER] = columns[~exists, UPPER] = held
        edges, groups = np.arange(size + 1), np.zeros((lanes, len(GROUP_ROWS), size))
        return PenaltyWeights(edges, columns, groups, own.tie_breaker, own.steady)


def _unit_curvature(rows: Rows) -> float:
    """Along one of the problem's units, which for squared error is the deviation about the mean."""
    problem = rows.problem
    if not problem.family.quadratic:
        return problem.typical_loss()
    squares, weight = rows.total(_response_sums, merge=_pooled)[1:]
    return float(squares or weight)


def _response_sums(reader: Reader) -> tuple[float, float, float]:
    """The response's mean, its sum of squares about that, and its weight."""
    if not (weight := reader.weights.sum()):
        return 0.0, 0.0, 0.0
    y = reader.y - reader.y[0]
    y -= (mean := reader.weights @ y / weight)
    return reader.y[0] + mean, np.einsum("i,i,i", y, y, reader.weights), weight


def _pooled(sums: Sequence[tuple[float, float, float]]) -> tuple[float, float, float]:
    means, squares, weights = np.transpose(sums)
    first = means[weights.argmax()]
    mean = first + weights @ (means - first) / (weights.sum() or 1.0)
    return mean, squares.sum() + weights @ (means - mean) ** 2, weights.sum()


def _merged(transform: LinearMap, leaders: np.ndarray) -> LinearMap:
    """T with each lane's columns added to their leaders'. Fused levels are in no running sum."""
    if (leaders == np.arange(transform.width)).all():
        return transform
    height = transform.height
    cells, places = np.unique(
        leaders[:, transform.columns] * height + transform.rows, return_inverse=True
    )
    lanes = zip(places, transform.values, strict=True)
    values = np.array([np.bincount(own, entries, len(cells)) for own, entries in lanes])
    columns, rows = np.divmod(cells, height)
    return LinearMap.from_entries(rows, columns, values, (height, transform.width), transform.chain)
