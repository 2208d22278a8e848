"""The Hessian held as a matrix, built from cross-tabulations: what dense and sparse share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from formpen.shards.base import added
from formpen.solver.hessian import Hessian
from formpen.solver.loss import ChunkCurvature, Curvature, Loss
from formpen.solver.reader import Reader
from formpen.solver.tolerances import LARGE_MATRIX

# Below so many multiplications, a refresh is not worth threads or shortcuts.
_SMALL_COST = 3e6
# Folds are alike only where each column has so many rows.
_TALL = 30

# Within a task: ZᵀWZ over some rows, for each of so many lanes.
Cross = Callable[[Reader, ChunkCurvature, int, slice], Any]


class StoredHessian(Hessian):
    """H = Tᵀ(ZᵀWZ)T. While the lanes' fits are alike, they share lane 0's W and one pass."""

    def __init__(self, loss: Loss) -> None:
        super().__init__(loss)
        rows, z, problem = loss.rows, loss.problem.columns, loss.problem
        numeric, strips = z.read_numeric, z.read_strips
        per_row = numeric**2 / 16 + strips * (numeric + strips / 2)
        cost = problem.count * per_row * rows.predictors**2
        self.large = cost > _SMALL_COST / (1 if problem.family.quadratic else 3)
        is_tall = problem.count > _TALL * z.width
        self.is_shared = is_tall and cost * problem.lanes > _SMALL_COST and problem.lanes > 1
        if loss.partial:
            # Sharing also spares each lane's excess, which only within strata is too large to omit.
            self.is_shared = is_tall and problem.lanes > 1 and not loss.partial.is_stratified
        self.is_piecemeal = self.large or self.is_shared or self.state_size > LARGE_MATRIX
        self.cost = 3 * cost * (1 if self.is_shared else problem.lanes) / rows.cost

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        rows, every = self.rows, np.arange(len(theta))
        if lanes is None and self.is_shared:
            sums = rows.total(_by_part, self.cross, self._curvature(theta[:1]), self.large)
            self.store(rows.problem.by_lane(sums), every)
            return
        chosen = every if lanes is None else lanes
        if self.is_piecemeal and (len(chosen) > 1 or not self.is_shared):
            curvatures = [self._curvature(theta, lane) for lane in chosen[:, None]]
            grams = rows.total(_lane_by_lane, self.cross, curvatures)
        else:
            curvature = self._curvature(theta, chosen)
            grams = rows.total(_lanes_together, self.cross, curvature, len(chosen), self.large)
        if self.loss.partial:
            grams = [
                self.less_excess(g, theta, k) for g, k in zip(grams, chosen.tolist(), strict=True)
            ]
        self.store(grams, chosen)

    @property
    def levels_meet(self) -> bool:
        """Whether a large factor's levels meet each other, so that it cannot be eliminated."""
        return self.loss.partial is not None

    def less_excess(self, gram: Any, theta: np.ndarray, lane: int) -> Any:
        """From ZᵀWZ to the Hessian of a partial likelihood."""
        raise NotImplementedError

    @property
    def cross(self) -> Cross:
        raise NotImplementedError

    def store(self, grams: Any, lanes: np.ndarray) -> None:
        """Takes the ZᵀWZ of some lanes."""
        raise NotImplementedError

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        """The lane's H among some columns."""
        raise NotImplementedError

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def _by_part(reader: Reader, cross: Cross, curvature: Curvature, large: bool) -> list[Any]:
    weights = curvature(reader)
    return reader.workers.map(lambda part: cross(reader, weights, 1, part)[0], reader.parts, large)


def _lane_by_lane(reader: Reader, cross: Cross, curvatures: list[Curvature]) -> list[Any]:
    return reader.workers.map(lambda own: cross(reader, own(reader), 1, reader.all)[0], curvatures)


def _lanes_together(
    reader: Reader, cross: Cross, curvature: Curvature, lanes: int, large: bool
) -> Any:
    weights = curvature(reader)
    return added(
        reader.workers.map(lambda piece: cross(reader, weights, lanes, piece), reader.pieces(large))
    )
