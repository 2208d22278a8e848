"""Hands each lane's quadratic model to the kernel that minimizes it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from formpen.penalties.weights import PenaltyWeights
from formpen.solver.hessian import Hessian
from formpen.solver.kernels import subproblem
from formpen.solver.kernels.arguments import Scratch, Task, Weights, writable
from formpen.solver.kernels.stretch import RECENT, Stretch

# A larger active set is left to conjugate gradients, as its Cholesky factor costs too much.
_LARGEST_DIRECT = 2000
# The work for an active coefficient grows with the Hessian's side only up to about this.
_MOST_WORK = 500
# Below this much work for a lane, waking a thread costs more than it saves.
_WORTH_SHARING = 8_000
_NO_STRETCH = Stretch(*(np.zeros((0,) * axes) for axes in (1, 3, 2, 1, 2, 1, 1)))


class Point(NamedTuple):
    theta: np.ndarray
    loss: np.ndarray
    gradient: np.ndarray

    def with_first(self, first: Point) -> Point:
        """With lane 0 replaced."""
        return Point(
            *(np.concatenate([new, old[1:]]) for new, old in zip(first, self, strict=True))
        )


class Goal(NamedTuple):
    """The penalty, and each lane's allowed excess over the minimum, relative to the objective."""

    lam: float
    penalty: PenaltyWeights
    tolerance: np.ndarray
    # Whether the active set is solved directly, which ill-conditioning cannot fool.
    exact: bool = False
    # Whether a gradient with six correct digits will do.
    rough: bool = False


class Step(NamedTuple):
    theta: np.ndarray
    gain: np.ndarray
    penalty_before: np.ndarray
    penalty_after: np.ndarray
    moved: np.ndarray
    reached: np.ndarray

    def replaced(self, lanes: np.ndarray, other: Step) -> Step:
        """With the other's in the lanes that are marked."""
        return Step(
            *(np.where(lanes, new.T, old.T).T.copy() for new, old in zip(other, self, strict=True))
        )


class Stepper:
    def __init__(self, hessian: Hessian) -> None:
        self._hessian, self._problem = hessian, hessian.rows.problem
        self._workers = hessian.rows.workers
        self._scratch: dict[int, Scratch] = {}

    def step(self, lanes: np.ndarray, start: Point, scale: np.ndarray, goal: Goal) -> Step:
        """`scale` stands for the loss in the tolerance. Other lanes stay where they are."""
        return self._minimize(lanes, start, scale, goal, _NO_STRETCH)

    def along(
        self,
        lams: list[float],
        recent: list[np.ndarray],
        origin: Point,
        floor: np.ndarray,
        goal: Goal,
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """θ and the loss of an exact model at each λ after the recent, until a lane falls short."""
        thetas = np.empty((len(lams), *origin.theta.shape))
        thetas[:RECENT] = recent
        losses = np.full((len(lams) - RECENT, len(floor)), np.nan)
        shares = self._problem.lane_shares
        stretch = Stretch(np.array(lams), thetas, losses, *origin[1:], floor, shares)
        room = Point(recent[-1], origin.loss, np.empty_like(origin.gradient))
        self._minimize(np.arange(len(floor)), room, np.empty(len(floor)), goal, writable(stretch))
        count = np.count_nonzero(~np.isnan(losses).any(axis=1))
        return list(zip(thetas[RECENT:], losses[:count], strict=False))

    def _minimize(
        self, lanes: np.ndarray, start: Point, scale: np.ndarray, goal: Goal, stretch: Stretch
    ) -> Step:
        hessian, penalty, result = self._hessian, goal.penalty, start.theta.copy()
        report = np.zeros((5, len(result)))
        report[4] = 1
        task = Task(
            anchor=start.theta,
            gradient=start.gradient,
            loss=scale,
            lam=goal.lam * self._problem.lane_shares,
            tolerance=goal.tolerance,
            damping=hessian.damping / 100,
            units=self._problem.units,
            singular=hessian.rounding,
            direct=goal.exact,
        )
        task, weights = (
            writable(task),
            writable(Weights(penalty.edges, penalty.columns, penalty.groups)),
        )
        stored, factor = hessian.stored, writable(hessian.factor)

        def run(batches: Iterator[np.ndarray], worker: int) -> None:
            scratch = self._scratch_for(worker)
            for batch in batches:
                subproblem.minimize_models(
                    batch, task, weights, stored, factor, scratch, stretch, result, report
                )

        work = (
            np.count_nonzero(result[0]) * min(hessian.state_size, _MOST_WORK) + 5 * result.shape[1]
        )
        if work * max(len(stretch.losses), 1) < _WORTH_SHARING:
            run(iter([lanes]), 0)
        else:
            self._workers.race(run, lanes[:, None])
        return Step(result, *report)

    def _scratch_for(self, worker: int) -> Scratch:
        if worker not in self._scratch:
            width, state_size = self._problem.transform.width, self._hessian.state_size
            self._scratch[worker] = Scratch(
                floats=np.empty((subproblem.FLOAT_ROWS, 2 * width + 2)),
                integers=np.empty((subproblem.INTEGER_ROWS, width + 1), np.int64),
                states=np.empty((3, state_size)),
                matrix=np.empty(min(width, _LARGEST_DIRECT) ** 2),
                # Only the pages that the working set reaches are ever given memory.
                factor=np.empty(
                    (width if len(self._hessian.factor.z) else 0, state_size), np.float32
                ),
            )
        return self._scratch[worker]
