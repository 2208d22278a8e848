"""The safeguarded proximal Newton method, run in all lanes together."""

import numpy as np

from formpen.solver.curvature import Gram, choose_curvature
from formpen.solver.moments import Moments
from formpen.solver.problem import Problem
from formpen.solver.rows import Rows
from formpen.solver.steps import Goal, Point, Step, Stepper
from formpen.solver.workers import Workers

_STEPS = 200
# The share of a step's gain that is taken to be left after it, where that is not measured.
_CONTRACTION = 0.02
# How far coefficients may move, in units of the linear predictor, and the model still hold.
_TRUSTED_MOVE = 0.5


class Newton:
    """Keeps a quadratic model of the loss, and reads the rows only when the model may be off.

    The model has the loss and gradient of the last reading, and the curvature of the last
    refresh. Each reading also measures how far off the model was.
    """

    def __init__(self, problem: Problem, workers: Workers, known: Moments | None = None) -> None:
        """`known` are the moments of a squared-error problem with the same rows and parts."""
        self.problem, self.rows = problem, Rows(problem, workers)
        self.curvature = choose_curvature(self.rows)
        self._stepper = Stepper(self.curvature)
        self.converged, self._rough = True, False
        # The loss at the last solution.
        self.loss = np.zeros(problem.lanes)
        self._reading: Point | None = None
        self._refreshed_at: np.ndarray | None = None
        # The squared relative error of the curvature along the last step, and when it was new.
        self._misfit = np.ones(problem.lanes)
        self._fresh_misfit: float | None = None
        self._floor: np.ndarray | None = None
        self.moments: Moments | None = None
        if problem.family.quadratic:
            zero = np.zeros((problem.lanes, problem.transform.width))
            if isinstance(self.curvature, Gram):
                self.moments = known or Moments.of(self.curvature)
                self._reading = self.moments.install(self.curvature)
            else:
                self._refresh(zero)

    def evaluate(self, theta: np.ndarray) -> Point:
        """The loss and its gradient, exact up to rounding."""
        self._rough = False
        return self._from_model(theta)[0] if self.moments else self._read(theta)

    def solve(
        self, theta: np.ndarray, goal: Goal, fallback: np.ndarray | None = None
    ) -> np.ndarray:
        """From (lanes, coded) θ to the goal; `fallback` replaces a start that overflows."""
        lanes, folds, self._rough = np.arange(len(theta)), None, goal.rough
        if self.moments and not goal.exact:
            point = self._from_model(theta)[0]
            step = self._stepper.step(lanes, point, self._scale(point), goal)
            self.converged &= bool(step.reached.all())
            return self._accept(point, step)
        if self._reading and not goal.exact and self._refreshed_at is not None:
            point, bend = self._from_model(theta)
            allowed = goal.tolerance * self._scale(point)
            trusted = (self._misfit * bend <= allowed) & self._is_near_reading(theta)
            if trusted.all():
                step = self._stepper.step(lanes, point, self._scale(point), goal)
                trusted = self._misfit * (bend + 4 * step.gain) <= allowed
                if (trusted & self._is_near_reading(step.theta) & (step.reached > 0)).all():
                    return self._accept(point, step)
                theta = step.theta
            elif trusted[1:].all():
                folds = point
        point = self._read(theta, folds)
        if fallback is not None and not np.isfinite(point.loss).all():
            point = self._read(fallback)
        return self._iterate(lanes, point, goal)

    def _iterate(self, lanes: np.ndarray, point: Point, goal: Goal) -> np.ndarray:
        quadratic, last_gain = self.problem.family.quadratic, None
        slow_steps, slow = 0, False
        for _ in range(_STEPS):
            if not quadratic and (slow or self._is_stale(point.theta, goal)):
                self._refresh(point.theta, separately=slow_steps > 1)
            scale = self._scale(point)
            step = self._stepper.step(lanes, point, scale, goal)
            rate = self._expected_contraction()
            if last_gain is not None:
                rate = np.clip(step.gain / last_gain, rate / 3, 1.0)
            # Squared error is its own model: a second reading only removes rounding.
            left = step.gain * (rate if quadratic or not goal.exact else 1.0)
            done = ~(left > goal.tolerance * (scale + step.penalty_before)) & (step.reached > 0)
            if done.all() and (quadratic or step.moved.max() <= _TRUSTED_MOVE):
                return self._accept(point, step)
            folds_done = done[1:].all() and step.moved[1:].max(initial=0) <= _TRUSTED_MOVE
            point, whole = self._search_line(point, step, scale, bool(folds_done))
            if done.all():
                break
            slow = not whole or bool((rate[~done] > 5 * _CONTRACTION).any())
            slow_steps += slow
            lanes, last_gain = np.flatnonzero(~done), step.gain + 1e-300
        else:
            self.converged = False
        self.loss = point.loss
        return point.theta

    @property
    def _may_skip_reading(self) -> bool:
        return self.rows.large and isinstance(self.curvature, Gram)

    def _is_near_reading(self, theta: np.ndarray) -> np.ndarray:
        """A rare level can move far, and out of the model, while the objective hardly changes."""
        assert self._reading is not None
        return (np.abs(theta - self._reading.theta) * self.problem.units).max(
            axis=1
        ) <= _TRUSTED_MOVE

    def _expected_contraction(self) -> np.ndarray:
        """The share of a step's gain that will be left after it."""
        if self.problem.family.quadratic or self.curvature.cheap:
            return np.full(self.problem.lanes, 1e-4 if self.problem.family.quadratic else 1e-3)
        return np.clip(2 * self._misfit, 1e-3, _CONTRACTION)

    def _scale(self, point: Point) -> np.ndarray:
        if self._floor is None:
            self._floor = 1e-10 * np.abs(point.loss) + 1e-6 * np.abs(self.rows.saturated) + 1e-300
        return np.maximum(point.loss, 0) + self._floor

    def _accept(self, start: Point, step: Step) -> np.ndarray:
        self.loss = start.loss - step.gain - (step.penalty_after - step.penalty_before)
        return step.theta

    def _from_model(self, theta: np.ndarray) -> tuple[Point, np.ndarray]:
        """The model's point at θ, and the part of its loss that rests on the curvature."""
        assert self._reading is not None
        assert isinstance(self.curvature, Gram)
        origin, loss, gradient = self._reading
        change = self.curvature.multiply(theta - origin)
        linear, bend = (np.einsum("ij,ij->i", v, theta - origin) for v in (gradient, change))
        return Point(theta, loss + linear + bend / 2, gradient + change), bend / 2

    def _read(self, theta: np.ndarray, folds: Point | None = None) -> Point:
        """Given `folds` to stand for the other lanes, only lane 0, which needs more, is read."""
        read = slice(1 if folds else None)
        fresh = Point(theta[read], *self.rows.loss_and_gradient(theta[read], self._rough))
        point, last = (
            folds._replace(theta=theta).with_first(fresh) if folds else fresh,
            self._reading,
        )
        if self.moments or not self._may_skip_reading or not np.isfinite(point.loss).all():
            return point
        if last and self._refreshed_at is not None:
            expected = self._from_model(theta)[0].gradient
            weights = (theta != 0) / np.maximum(self.curvature.diagonal, 1e-200)
            miss, change = (
                np.einsum("ij,ij,ij->i", gap, gap, weights)
                for gap in (point.gradient - expected, point.gradient - last.gradient)
            )
            misfit = np.where(change > 0, np.maximum(2 * miss / change, 1e-4), self._misfit)
            self._misfit[read] = misfit[read]
            self._fresh_misfit = self._fresh_misfit or misfit[0]
        self._reading = last.with_first(fresh) if last and folds else point
        return point

    def _refresh(self, theta: np.ndarray, separately: bool = False) -> None:
        self.curvature.refresh(theta, separately)
        self._refreshed_at, self._fresh_misfit = theta, None

    def _is_stale(self, theta: np.ndarray, goal: Goal) -> bool:
        if self._refreshed_at is None or self.curvature.cheap:
            return True
        bearable = 0.01 * min(max(self.curvature.cost, 1), 5)
        if self._fresh_misfit and self._misfit[0] > max(4 * self._fresh_misfit, bearable):
            return True
        drift = (np.abs(theta[0] - self._refreshed_at[0]) * self.problem.units).max()
        return bool(drift > (0.01 if goal.exact else _TRUSTED_MOVE))

    def _search_line(
        self, start: Point, step: Step, scale: np.ndarray, folds_done: bool
    ) -> tuple[Point, bool]:
        """Shortens each lane's step until its objective falls; says whether none was shortened."""
        rounding = 1e-13 * (scale + step.penalty_before + np.abs(self.rows.saturated))
        length, trial = np.ones(len(scale)), step.theta
        for attempt in range(40):
            point = self._read(trial, start if folds_done else None)
            # The penalty is convex, so it lies below its chord.
            change = point.loss - start.loss + length * (step.penalty_after - step.penalty_before)
            failed = ~(change <= rounding - 1e-4 * length * step.gain)
            failed[1:] &= not folds_done
            if not failed.any():
                break
            shorter = np.minimum(length / 3, 10 / np.maximum(step.moved, 1e-300))
            length = np.where(failed, shorter if attempt < 38 else 0.0, length)
            partial = start.theta + length[:, None] * np.nan_to_num(step.theta - start.theta)
            trial = np.where(length[:, None] == 1, step.theta, partial)
        return point, attempt == 0
