"""The safeguarded proximal Newton method, run in all lanes together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from formpen.penalties.weights import PenaltyWeights
from formpen.solver.curvature import Gram, choose_curvature
from formpen.solver.kernels import subproblem
from formpen.solver.moments import Moments
from formpen.solver.problem import Problem
from formpen.solver.rows import Rows
from formpen.solver.workers import Workers

_STEPS = 200
_LARGEST_DIRECT_FACE = 2000
# The share of a step's gain that is assumed to be left after it; above it, H is refreshed.
_CONTRACTION = 0.03
# How far coefficients may move, in units of the linear predictor, and the model still hold.
_TRUSTED_MOVE = 0.5


class _Step(NamedTuple):
    theta: np.ndarray
    gain: np.ndarray
    penalty_before: np.ndarray
    penalty_after: np.ndarray
    moved: np.ndarray
    reached: np.ndarray


class Newton:
    def __init__(self, problem: Problem, workers: Workers) -> None:
        self.problem, self.workers = problem, workers
        self.rows = Rows(problem, workers)
        self.curvature = choose_curvature(self.rows)
        self.converged = True
        self._refreshed_at: np.ndarray | None = None
        self._shares = problem.lane_weights / problem.lane_weights[0]
        self._scratch: dict[int, tuple[np.ndarray, ...]] = {}
        self._floor: np.ndarray | None = None
        self.moments: Moments | None = None
        if problem.family.quadratic:
            self._refresh(np.zeros((problem.lanes, problem.transform.width)))
            if isinstance(self.curvature, Gram):
                self.moments = Moments(self.rows, self.curvature)

    def solve(
        self,
        theta: np.ndarray,
        lam: float,
        penalty: PenaltyWeights,
        tolerance: np.ndarray,
        exact: bool = False,
        fallback: np.ndarray | None = None,
    ) -> np.ndarray:
        """From (lanes, coded) θ to within each lane's relative `tolerance` of its minimum.

        `exact` takes the gradient from the rows, and solves faces directly. `fallback` replaces
        a start at which the loss is not finite.
        """
        source = self.rows if exact or self.moments is None else self.moments
        quadratic = self.problem.family.quadratic
        loss, gradient = source.loss_and_gradient(theta)
        if fallback is not None and not np.isfinite(loss).all():
            return self.solve(fallback, lam, penalty, tolerance, exact)
        if self._floor is None:
            self._floor = 1e-10 * np.abs(loss) + 1e-6 * np.abs(self.rows.saturated) + 1e-300
        todo, last_gain = np.arange(len(theta)), None
        stale, was_fresh = self._has_drifted(theta), False
        for _ in range(_STEPS):
            fresh = not quadratic and (stale or self.curvature.cheap)
            if fresh:
                self._refresh(theta)
            scale = np.maximum(loss, 0) + self._floor
            step = self._minimize_models(
                todo, theta, gradient, lam, penalty, tolerance, scale, exact
            )
            if source is self.moments:
                self.converged &= bool(step.reached.all())
                return step.theta
            rate = np.full(len(theta), _CONTRACTION)
            if last_gain is not None:
                rate = np.clip(step.gain / last_gain, _CONTRACTION / 3, 1.0)
            left = step.gain * (1.0 if exact else rate)
            done = ~(left > tolerance * (scale + step.penalty_before)) & (step.reached > 0)
            if done.all() and (quadratic or step.moved.max() <= _TRUSTED_MOVE):
                return step.theta
            theta, loss, gradient, whole = self._search_line(theta, loss, step, scale)
            if done.all():
                return theta
            slow = not whole or bool((rate[~done] > 3 * _CONTRACTION).any())
            if slow and was_fresh:
                self.curvature.sharpen()
            stale, was_fresh = slow or exact or self._has_drifted(theta), fresh
            todo, last_gain = np.flatnonzero(~done), step.gain + 1e-300
        self.converged = False
        return theta

    def _refresh(self, theta: np.ndarray) -> None:
        self.curvature.refresh(theta)
        self._refreshed_at = theta

    def _has_drifted(self, theta: np.ndarray) -> bool:
        if self._refreshed_at is None or self.curvature.cheap or self.problem.family.quadratic:
            return True
        return bool(
            (np.abs(theta[0] - self._refreshed_at[0]) * self.problem.units).max() > _TRUSTED_MOVE
        )

    def _search_line(
        self, theta: np.ndarray, loss: np.ndarray, step: _Step, scale: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        """Shortens each lane's step until its objective falls; says whether none was shortened."""
        rounding = 1e-13 * (scale + step.penalty_before + np.abs(self.rows.saturated))
        length, trial = np.ones(len(theta)), step.theta
        for attempt in range(40):
            new_loss, gradient = self.rows.loss_and_gradient(trial)
            # The penalty is convex, so it lies below its chord.
            change = new_loss - loss + length * (step.penalty_after - step.penalty_before)
            failed = ~(change <= rounding - 1e-4 * length * step.gain)
            if not failed.any():
                break
            shorter = np.minimum(length / 3, 10 / np.maximum(step.moved, 1e-300))
            length = np.where(failed, shorter if attempt < 38 else 0.0, length)
            partial = theta + length[:, None] * np.nan_to_num(step.theta - theta)
            trial = np.where(length[:, None] == 1, step.theta, partial)
        return trial, new_loss, gradient, attempt == 0

    def _minimize_models(
        self,
        lanes: np.ndarray,
        theta: np.ndarray,
        gradient: np.ndarray,
        lam: float,
        penalty: PenaltyWeights,
        tolerance: np.ndarray,
        scale: np.ndarray,
        exact: bool,
    ) -> _Step:
        curvature, result = self.curvature, theta.copy()
        report = np.zeros((5, len(theta)))
        report[4] = 1
        lams = lam * self._shares

        def run(batches: Iterator[np.ndarray], worker: int) -> None:
            for batch in batches:
                subproblem.minimize_models(
                    *(batch, lams, tolerance, scale, exact),
                    *(penalty.edges, penalty.columns, penalty.groups),
                    *(curvature.begin, curvature.length, curvature.position),
                    *(curvature.storage(worker), curvature.diagonal),
                    *(*curvature.factor, curvature.roots),
                    *(self.problem.units, gradient, theta, result, report),
                    *self._scratch_for(worker),
                )

        work = np.count_nonzero(theta[0]) * min(curvature.state_size, 500)
        count = len(lanes) if work > 2e5 else self.workers.count if work > 2000 else 1
        self.workers.share(run, [lanes[i::count].copy() for i in range(min(count, len(lanes)))])
        return _Step(result, *report)

    def _scratch_for(self, worker: int) -> tuple[np.ndarray, ...]:
        if worker not in self._scratch:
            width = self.problem.transform.width
            self._scratch[worker] = (
                np.empty((subproblem.FLOAT_ROWS, 2 * width + 2)),
                np.empty((subproblem.INTEGER_ROWS, width + 1), np.int64),
                np.empty((2, self.curvature.state_size)),
                np.empty(min(width, _LARGEST_DIRECT_FACE) ** 2),
            )
        return self._scratch[worker]
