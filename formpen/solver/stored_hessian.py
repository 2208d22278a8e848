"""The Hessian held as a matrix, built from cross-tabulations: what dense and sparse share."""

from typing import Any

import numpy as np

from formpen.solver.hessian import Hessian
from formpen.solver.loss import Curvature, Loss
from formpen.solver.rows import even_slices
from formpen.solver.tolerances import LARGE_MATRIX

# Below so many multiplications, a refresh is not worth threads or shortcuts.
_SMALL_COST = 3e6
# Folds are alike only where each column has so many rows.
_TALL = 30


class StoredHessian(Hessian):
    """H = Tᵀ(ZᵀWZ)T. While the lanes' fits are alike, they share lane 0's W and one pass."""

    def __init__(self, loss: Loss) -> None:
        super().__init__(loss)
        rows, z, problem = loss.rows, loss.problem.rows, loss.problem
        numeric, strips = z.compact.numeric, len(z.compact.strips)
        per_row = numeric**2 / 16 + strips * (numeric + strips / 2)
        cost = len(problem.y) * per_row * rows.predictors**2
        self.large = cost > _SMALL_COST / (1 if problem.family.quadratic else 3)
        is_tall = len(problem.y) > _TALL * z.width
        self.is_shared = is_tall and cost * problem.lanes > _SMALL_COST and problem.lanes > 1
        if loss.partial:
            # Sharing also spares each lane's excess, which only within strata is too large to omit.
            self.is_shared = is_tall and problem.lanes > 1 and not loss.partial.is_stratified
        self.is_piecemeal = self.large or self.state_size > LARGE_MATRIX
        self.cost = 3 * cost * (1 if self.is_shared else problem.lanes) / rows.cost

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        problem, workers, every = self.rows.problem, self.rows.workers, np.arange(len(theta))
        if lanes is None and self.is_shared:
            first = self._curvature(theta[:1])
            sums = workers.map(
                lambda part: self.cross(first, 1, part)[0], problem.parts, self.large
            )
            self.store(problem.by_lane(sums), every)
            return
        chosen = every if lanes is None else lanes
        if self.is_piecemeal and (len(chosen) > 1 or not self.is_shared):
            whole = slice(0, len(problem.y))
            grams = workers.map(
                lambda lane: self.cross(self._curvature(theta, lane), 1, whole)[0],
                list(chosen[:, None]),
            )
        else:
            curvature = self._curvature(theta, chosen)
            sums = workers.map(lambda part: self.cross(curvature, len(chosen), part), self.pieces())
            grams = (
                sums[0] if len(sums) == 1 else [sum(g[1:], g[0]) for g in zip(*sums, strict=True)]
            )
        if self.loss.partial:
            grams = [
                self.less_excess(g, theta, k) for g, k in zip(grams, chosen.tolist(), strict=True)
            ]
        self.store(grams, chosen)

    def less_excess(self, gram: Any, theta: np.ndarray, lane: int) -> Any:
        """From ZᵀWZ to the Hessian of a partial likelihood."""
        raise NotImplementedError

    def pieces(self) -> list[slice]:
        """All the rows, in a piece for each worker if they are worth sharing."""
        count = len(self.rows.problem.y)
        return even_slices(slice(0, count), self.rows.workers.count if self.large else 1)

    def cross(self, curvature: Curvature, lanes: int, part: slice) -> Any:
        """ZᵀWZ over some rows, for each lane."""
        raise NotImplementedError

    def store(self, grams: Any, lanes: np.ndarray) -> None:
        """Takes the ZᵀWZ of some lanes."""
        raise NotImplementedError

    def matrix(self, lane: int, columns: np.ndarray) -> np.ndarray:
        """The lane's H among some columns."""
        raise NotImplementedError

    def multiply(self, theta: np.ndarray) -> np.ndarray:
        raise NotImplementedError
