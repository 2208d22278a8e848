"""A quadratic model of the loss, which spares readings of the rows while it can be trusted.

It has the loss and gradient of the last reading, and the Hessian of the last refresh. Each
reading also measures how far off it was. For squared error it is exact.
"""

import numpy as np

from formpen.solver import screening
from formpen.solver.forms import choose_hessian
from formpen.solver.loss import Loss
from formpen.solver.moments import Moments
from formpen.solver.rows import Rows
from formpen.solver.sparse_hessian import SparseHessian
from formpen.solver.steps import Goal, Point
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.tolerances import TRUSTED_MOVE

# From so many coefficients, a sparse Hessian is refreshed only for those that may move.
_SCREENED_SIZE = 2000
# One step cannot show that the Hessian is better than this in other directions.
_LEAST_MISFIT = 1e-4
# The misfit that is borne for each reading that a refresh would cost, up to so many.
_BEARABLE, _MOST_READINGS = 0.01, 5
# An exact solve refreshes after this move of the linear predictor, so as to converge quadratically.
_EXACT_MOVE = 0.01
# As TINY, but leaving room to multiply its reciprocal by a squared gradient.
_LEAST_DIAGONAL = 1e-200


class LossModel:
    def __init__(self, rows: Rows, known: Moments | None) -> None:
        self.rows, self.hessian, problem = rows, choose_hessian(Loss(rows)), rows.problem
        # The squared relative error of the Hessian along the last step.
        self.misfit = np.ones(problem.lanes)
        self.moments: Moments | None = None
        # The first misfit after each lane's refresh.
        self._fresh_misfit = np.full(problem.lanes, np.nan)
        self._reading: Point | None = None
        self._refreshed_at: np.ndarray | None = None
        self._screened: SparseHessian | None = None
        is_large = problem.transform.width > _SCREENED_SIZE and not problem.family.quadratic
        if is_large and isinstance(self.hessian, SparseHessian):
            self._screened = self.hessian
            self._screened.cover(np.zeros(problem.transform.width, bool))
        # On small data, measuring the model costs as much as the readings that it would spare.
        self._is_measured = (
            rows.large and isinstance(self.hessian, StoredHessian) and not self._screened
        )
        if problem.family.quadratic and isinstance(self.hessian, StoredHessian):
            self.moments = known or Moments.of(self.hessian)
            self._reading = self.moments.install(self.hessian)
        elif problem.family.quadratic:
            self.refresh(np.zeros((problem.lanes, problem.transform.width)))

    @property
    def can_predict(self) -> bool:
        return self._reading is not None and self._refreshed_at is not None

    def predict(self, theta: np.ndarray) -> tuple[Point, np.ndarray]:
        """The model's point at θ, and the part of its loss that rests on the Hessian."""
        assert self._reading is not None
        assert isinstance(self.hessian, StoredHessian)
        origin, loss, gradient = self._reading
        step = theta - origin
        change = self.hessian.multiply(step)
        quadratic = np.einsum("ij,ij->i", change, step) / 2
        return Point(
            theta, loss + np.einsum("ij,ij->i", gradient, step) + quadratic, gradient + change
        ), quadratic

    def holds_at(self, theta: np.ndarray, quadratic: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """By lane. A rare level can move out of the model while the objective hardly changes."""
        assert self._reading is not None
        moved = (np.abs(theta - self._reading.theta) * self.rows.problem.units).max(axis=1)
        return (self.misfit * quadratic <= allowed) & (moved <= TRUSTED_MOVE)

    def read(self, theta: np.ndarray, rough: bool = False, folds: Point | None = None) -> Point:
        """Given `folds` to stand for the other lanes, only lane 0, which needs more, is read."""
        read, last = slice(1 if folds else None), self._reading
        # One view for both, since `WideLoss` knows a θ by its identity.
        own = theta[read]
        fresh = Point(own, *self.hessian.loss.evaluate(own, rough))
        point = folds._replace(theta=theta).with_first(fresh) if folds else fresh
        if self.moments or not self._is_measured or not np.isfinite(point.loss).all():
            return point
        if last and self.can_predict:
            weights = (theta != 0) / np.maximum(self.hessian.diagonal, _LEAST_DIAGONAL)
            miss, change = (
                np.einsum("ij,ij,ij->i", gap, gap, weights)
                for gap in (
                    point.gradient - self.predict(theta)[0].gradient,
                    point.gradient - last.gradient,
                )
            )
            misfit = np.where(change > 0, np.maximum(2 * miss / change, _LEAST_MISFIT), self.misfit)
            self.misfit[read] = misfit[read]
            fresh_misfit = self._fresh_misfit[read]
            np.copyto(fresh_misfit, misfit[read], where=np.isnan(fresh_misfit))
        self._reading = last.with_first(fresh) if last and folds else point
        return point

    def refresh(self, theta: np.ndarray, lanes: np.ndarray | None = None) -> None:
        self.hessian.refresh(theta, lanes)
        if lanes is None or self._refreshed_at is None:
            self._refreshed_at, lanes = theta.copy(), np.arange(len(theta))
        self._refreshed_at[lanes], self._fresh_misfit[lanes] = theta[lanes], np.nan

    def forget(self, hessian: bool) -> None:
        """The loss has changed: the last reading is void, and perhaps the Hessian."""
        self._reading = None
        if hessian:
            self._refreshed_at = None

    def screen(self, point: Point, goal: Goal) -> Goal:
        """The goal for the next step, with the coefficients that have no curvature held at 0."""
        if not (hessian := self._screened):
            return goal
        covered = screening.enlarged(hessian.covered, point, goal, self.rows.problem.lane_shares)
        if covered is not hessian.covered:
            hessian.cover(covered)
            self._refreshed_at = None
        return goal._replace(penalty=goal.penalty.pinned(~covered, at_zero=True))

    def keep_fresh(
        self, theta: np.ndarray, lanes: np.ndarray, exact: bool, slow: np.ndarray, insist: bool
    ) -> None:
        """Refreshes what the `lanes` in work need; `insist` asks for their own Hessian."""
        hessian = self.hessian
        if self._refreshed_at is None or hessian.cheap:
            return self.refresh(theta)
        bearable = _BEARABLE * min(max(hessian.cost, 1), _MOST_READINGS)
        drift = (np.abs(theta - self._refreshed_at) * self.rows.problem.units).max(axis=1)
        stale = drift > (_EXACT_MOVE if exact else TRUSTED_MOVE)
        stale |= self.misfit > np.maximum(4 * self._fresh_misfit, bearable)
        if hessian.is_piecemeal and (insist or not hessian.is_shared):
            if (due := lanes[(stale | slow)[lanes]]).size:
                self.refresh(theta, due)
        elif stale[: 1 if hessian.is_shared else None].any() or slow.any():
            self.refresh(theta, np.arange(len(theta)) if insist else None)
        return None
