"""Fits along falling values of λ, each started from those before."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from formpen.solver.kernels.arguments import Weights
from formpen.solver.kernels.proximal import ROUNDING
from formpen.solver.kernels.stretch import RECENT, extrapolate
from formpen.solver.kernels.subproblem import zeroing_lambda
from formpen.solver.ladder import Ladder
from formpen.solver.moments import Moments
from formpen.solver.problem import Problem
from formpen.solver.reweighting import newton_for
from formpen.solver.steps import Goal
from formpen.solver.workers import Workers

# Relative excess of the objective: on the reported path, in folds, and in a final fit.
_PATH, _FOLD, _FINAL = 3e-8, 1e-6, 1e-14
# From here on, only a coefficient with no finite optimum still moves.
_NEAR = 1e-9
# The null deviance is only reported, and the tie-breaker's fit is only a start for the last solve.
_NULL, _TIES = 1e-12, 1e-13
# The largest λ is read from a gradient, whose error is the root of the objective's.
_ENDS = 1e-9
# A move of the linear predictor small enough for a difference of gradients to give the curvature.
_PROBE = 1e-3
# The way to a λ has at most so many stages, down to this share of the largest λ.
_STAGES, _DEEPEST = 150, 1e-40
# Shares of the first loss: where the residuals need every digit, and where they are rounding.
_FAINT, _EXACT_FIT, _EVERY_DIGIT = 1e-8, 1e-20, 1e-16
# Among more coefficients than this, a jump lets in too many.
_BROAD = 100
# Where the data leave a direction open, only a penalty that is still felt can settle it. So the
# way to a tiny λ leads through these shares of a telling one.
_FADING = np.array([1e-6, 1e-8, 1e-10, 1e-12, 1e-14])


class Path:
    """λ here multiplies the penalty beside half the deviance of all rows."""

    def __init__(
        self,
        problem: Problem,
        workers: Workers,
        known: Moments | None = None,
        tolerance: float = 1.0,
    ) -> None:
        self.problem, self.newton = problem, newton_for(problem, workers, known)
        self.penalty = problem.penalty.with_ties_broken()
        self._tolerance = np.minimum([_PATH] + [_FOLD] * (problem.lanes - 1), tolerance)
        self.theta = self.penalty.clip(np.tile(problem.start, (problem.lanes, 1)))
        self._exact = False
        self._visited: list[tuple[float, np.ndarray]] = []
        self._ladder: Ladder | None = None

    def null_loss(self) -> float:
        """Lane 0's loss with an intercept at most."""
        problem, start = self.problem, self.problem.start[None]
        if problem.intercepts and (problem.extent.has_offset or problem.family.quadratic):
            others = np.arange(start.size) >= problem.intercepts
            alone = problem.penalty.pinned(others, at_zero=True)
            start = self.newton.solve(start, Goal(0.0, alone, np.full(1, _NULL)))
        return float(self.newton.evaluate(start).loss[0])

    def ends(self, means: np.ndarray | None = None) -> tuple[float, float]:
        """Fits the model with every penalized term at 0.

        Returns the λ from which that is the solution for the terms that can be selected, and
        the λ that halves the others; each is 0 where there are no such terms. For the second,
        columns are taken as centred on their (intercepts, size) `means`.
        """
        penalty, newton = self.problem.penalty, self.newton
        self.theta = penalty.clip(self.theta * ~penalty.penalized)
        self.theta = newton.solve(self.theta, Goal(0.0, penalty.pinned(), self._tolerance * _ENDS))
        _, loss, gradient = newton.evaluate(self.theta)
        pull = np.where(penalty.selects, -gradient[0], 0.0)
        scratch, order = np.ones((6, len(pull))), np.empty(len(pull), np.int64)
        weights = Weights(penalty.edges, penalty.around_zero()[None], penalty.groups)
        top = zeroing_lambda(weights, pull, scratch, order)
        if penalty.is_concave:
            is_wide = self.problem.transform.width - self.problem.intercepts > self.problem.count
            self._ladder = Ladder(top * ROUNDING, self.theta, is_wide)
        square = np.where(penalty.selects | ~penalty.follows_lambda, 0.0, penalty.square[0])
        if not square.any():
            return top * ROUNDING, 0.0
        # Ridge first moves along this direction, so the curvature there sets its scale.
        direction = np.divide(gradient[0], square, out=np.zeros_like(square), where=square > 0)
        if not direction.any():
            direction = (square > 0) / self.problem.units
        spread = np.sqrt(abs(loss[0]) / self.problem.lane_weights[0])
        size = spread if self.problem.family.quadratic else _PROBE
        direction *= (size or 1.0) / np.linalg.norm(direction * self.problem.units)
        if means is not None:
            direction[: len(means)] -= means @ direction
        change = newton.evaluate(self.theta + direction).gradient[0] - gradient[0]
        return top * ROUNDING, max(float(change @ direction / (2 * square @ direction**2)), 0.0)

    def runaway(self) -> np.ndarray:
        """Like `finish`, for the free terms alone: beside a penalty, only they can run away."""
        free = self.problem.penalty.pinned()
        start = free.clip(self.problem.start[None])
        near = self.newton.solve(start, Goal(0.0, free, np.full(1, _NEAR), True))
        far = self.newton.solve(near, Goal(0.0, free, np.full(1, _FINAL), True))
        return np.abs(far - near)[0] * self.problem.units

    def advance(self, lam: float) -> np.ndarray:
        """Each lane's θ at the next λ."""
        if self._ladder:
            self.theta = self._ladder.descend(lam, self._solve_from)
            return self.theta
        return self._solve_from(self._extrapolate(lam), lam)

    def along(self, lams: list[float]) -> Iterator[np.ndarray]:
        """As `advance` to each λ in turn, but in fewer calls where the problem allows."""
        found: list[tuple[np.ndarray, np.ndarray]] = []
        if min(lams) > 0 and len(lams) > 1:
            visited, recent = self._recent()
            goal = Goal(lams[0], self.penalty, self._tolerance, self._exact)
            found = self.newton.solve_along(visited + lams, recent, goal)
        for lam, (theta, loss) in zip(lams, found, strict=False):
            self.theta, self.newton.loss = theta, loss
            self._visit(lam)
            yield theta
        yield from map(self.advance, lams[len(found) :])

    def _solve_from(self, start: np.ndarray, lam: float) -> np.ndarray:
        # At the first λ, a gradient's last digits decide that every term is exactly 0.
        goal = Goal(lam, self.penalty, self._tolerance, self._exact, rough=bool(self._visited))
        self.theta = self.newton.solve(start, goal, None if start is self.theta else self.theta)
        self._visit(lam)
        return self.theta

    def _visit(self, lam: float) -> None:
        self._visited = [*self._visited[1 - RECENT :], (lam, self.theta)]

    def _recent(self) -> tuple[list[float], list[np.ndarray]]:
        lacking = [(np.nan, self.theta)] * (RECENT - len(self._visited))
        lams, thetas = zip(*lacking, *self._visited, strict=True)
        return list(lams), [*thetas[:-1], self.theta]

    def _extrapolate(self, lam: float) -> np.ndarray:
        if len(self._visited) < 2:
            return self.theta
        (lams, thetas), start = self._recent(), np.empty(self.theta.shape)
        extrapolate(np.array([*lams, lam]), *thetas, self.newton.hessian.diagonal, start)
        return self.penalty.clip(start)

    def approach(self, lam: float) -> np.ndarray:
        """The solution at one λ, reached in stages where a jump would go astray."""
        problem = self.problem
        if lam > 0 and self.penalty.is_concave:
            self.ends()
        elif lam > 0:
            is_broad = problem.transform.width > min(_BROAD, problem.count)
            reached = self._admit_gradually(lam) if is_broad else np.inf
            fading = _FADING * problem.telling_lambda()
            for stage in fading[(lam < fading) & (fading < reached)]:
                goal = Goal(stage, self.penalty, np.full(problem.lanes, _FINAL), exact=True)
                self.theta, self._visited = self.newton.solve(self.theta, goal), []
        return self.advance(lam)

    def _admit_gradually(self, lam: float) -> float:
        """Nears λ in steps, as a jump would let in too many columns; returns the last step's λ."""
        top, first_loss, reached = self.ends()[0], self.newton.loss, np.inf
        bottom = max(lam, top * _DEEPEST)
        count = min(int(3 * np.log(top / bottom)) + 2, _STAGES) if top > lam else 0
        for stage in np.geomspace(max(top, lam), bottom, count)[1:-1]:
            if not self.newton.converged:
                break
            self.advance(reached := stage)
            if (self.newton.loss <= _FAINT * first_loss).all():
                # The residuals decide what enters, and are now all but lost in the objective.
                self._exact, self._tolerance = True, np.full_like(self._tolerance, _EVERY_DIGIT)
            if (self.newton.loss <= _EXACT_FIT * first_loss).all():
                # The rows are fitted exactly: a column that entered now would do so on rounding.
                self.penalty = self.penalty.pinned(self.penalty.selects & ~self.theta.any(axis=0))
                self.problem = replace(self.problem, penalty=self.penalty)
                break
        return reached

    def finish(self, lam: float) -> tuple[np.ndarray, np.ndarray]:
        """Lane 0's θ to full precision, and how far each coefficient moved in the last stage."""
        ones, newton = np.ones(self.problem.lanes), self.newton
        ties = lam > 0 and self.penalty is not self.problem.penalty
        near = self.theta
        if ties or not self.problem.family.quadratic:
            near = newton.solve(
                near, Goal(lam, self.penalty, ones * (_TIES if ties else _NEAR), True)
            )
        # Only the last solve and its check decide whether this fit has converged.
        newton.converged = True
        goal = Goal(lam, self.problem.penalty, ones * _FINAL, True)
        self.theta = newton.solve(near, goal)
        newton.verify(self.theta, goal)
        return self.theta[0] + 0.0, np.abs(self.theta[0] - near[0]) * self.problem.units
