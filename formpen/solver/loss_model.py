"""A quadratic model of the loss, which spares readings of the rows while it can be trusted.

It has the loss and gradient of the last reading, and the Hessian of the last refresh. Each
reading also measures how far off it was. For squared error it is exact.
"""

import numpy as np

from formpen.solver import screening
from formpen.solver.dense_hessian import DenseHessian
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
# With fewer rows, estimated gradients cost more in further steps than they save in readings.
_ESTIMATED_ROWS = 8000
# One step cannot show that the Hessian is better than this in other directions.
_LEAST_MISFIT = 1e-4
# The misfit that is borne for each reading that a refresh would cost, up to so many.
_BEARABLE, _MOST_READINGS = 0.01, 5
# A step that gains less than this share of the loss changes the gradient by little but rounding.
_TELLING_GAIN = 1e-16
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
        # By lane, the part of that reading's loss that rests on the Hessian, if it was estimated.
        self._unread = np.zeros(problem.lanes)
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
        # Lane 0 is read more often, and so is the first to show that a shared Hessian has aged.
        misfit = np.maximum(self.misfit, self.misfit[0] * self._unread.any())
        return (misfit * (quadratic + self._unread) <= allowed) & (moved <= TRUSTED_MOVE)

    def read(self, theta: np.ndarray, rough: bool = False, folds: Point | None = None) -> Point:
        """Given `folds` to stand for the other lanes, only lane 0, which needs more, is read."""
        read, last = slice(1 if folds else None), self._reading
        # One view for both, since `WideLoss` knows a θ by its identity.
        own = theta[read]
        fresh = Point(own, *self.hessian.loss.evaluate(own, rough))
        point = folds._replace(theta=theta).with_first(fresh) if folds else fresh
        if self.moments or not self._is_measured or not np.isfinite(point.loss).all():
            return point
        self._measure(point, read)
        self._reading, self._unread[read] = last.with_first(fresh) if last and folds else point, 0
        return point

    def estimate(self, theta: np.ndarray, tolerance: np.ndarray) -> Point:
        """Like a rough `read`. But on tall data the folds' fits are so near lane 0's that the
        Hessian can bridge the gap, and one reading at lane 0's coefficients serves all.
        """
        hessian, last, rows = self.hessian, self._reading, self.rows
        grams = hessian.grams if isinstance(hessian, DenseHessian) else None
        is_alike = not (rows.problem.family.has_shape or hessian.loss.partial)
        is_alike &= rows.problem.count >= _ESTIMATED_ROWS
        if grams is None or not (last and is_alike and self.can_predict):
            return self.read(theta, rough=True)
        raw = rows.to_raw(theta)
        gap = (raw - raw[0]).reshape(len(theta), -1)
        change = np.array([gram @ own for gram, own in zip(grams, gap, strict=True)])
        bend = np.einsum("ij,ij->i", change, gap) / 2
        allowed = tolerance * last.loss
        moved = (np.abs(theta - theta[0]) * rows.problem.units).max()
        if not (moved <= TRUSTED_MOVE and (self.misfit[0] * bend <= allowed).all()):
            return self.read(theta, rough=True)
        loss, slope, curvature = hessian.loss.everywhere(raw[0])
        # A Hessian that has aged is mostly too large or too small throughout. The folds' fits would
        # all be too near lane 0's or too far from it, which would bias their held-out error.
        change *= curvature / grams[0].diagonal()[:: raw.shape[2]].sum()
        # The bend counts twice, so that a step from here is not turned down for this loss's error.
        loss += np.einsum("ij,ij->i", slope, gap) + 2 * bend
        point = Point(theta, loss, rows.to_coded((slope + change)[:, :, None])[:, :, 0])
        if np.isfinite(loss).all():
            self._measure(point, slice(None))
            self._reading, self._unread = point, bend
        return point

    def _measure(self, point: Point, lanes: slice) -> None:
        """Notes how far the model was from a new reading of these lanes."""
        if not (self._reading and self.can_predict):
            return
        weights = (point.theta != 0) / np.maximum(self.hessian.diagonal, _LEAST_DIAGONAL)
        miss, change = (
            np.einsum("ij,ij,ij->i", gap, gap, weights)[lanes]
            for gap in (
                point.gradient - self.predict(point.theta)[0].gradient,
                point.gradient - self._reading.gradient,
            )
        )
        is_telling = change > _TELLING_GAIN * np.abs(point.loss[lanes])
        misfit, fresh = self.misfit[lanes], self._fresh_misfit[lanes]
        np.copyto(misfit, np.maximum(2 * miss / change, _LEAST_MISFIT), where=is_telling)
        np.copyto(fresh, misfit, where=is_telling & np.isnan(fresh))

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
