"""The safeguarded proximal Newton method, run in all lanes together."""

import numpy as np

from formpen.families import Family
from formpen.penalties.weights import PenaltyWeights
from formpen.solver.conditioning import Conditioned, conditioned
from formpen.solver.damping import Damper
from formpen.solver.loss_model import LossModel
from formpen.solver.moments import Moments
from formpen.solver.optimality import is_optimal
from formpen.solver.problem import Problem
from formpen.solver.rows import Rows
from formpen.solver.steps import Goal, Point, Step, Stepper
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.tolerances import TINY, TRUSTED_MOVE
from formpen.solver.workers import Workers

# Newton steps for one λ, and cuts of one step, before giving up. A sound solve takes a handful.
_STEPS, _ATTEMPTS = 200, 30
# The share of a step's gain that is taken to be left after it, where that is not measured: for
# squared error, with a fresh Hessian, and at most.
_EXACT, _FRESH, _CONTRACTION = 1e-4, 1e-3, 0.02
# A step is slow if it leaves more than this, and more slow steps than that point to rounding.
_SLOW, _PATIENCE = 5 * _CONTRACTION, 2
# So many lanes' own Hessians cost about as much as one that all share.
_FEW = 2
# Gains below the first share of the objective are rounding once each keeps the second of the last.
_NOISE, _STALLED = 1e-10, 0.7
# A damped step's gain understates what is left, so it must be within this share of the tolerance.
_DAMPED_MARGIN = 1e-4
# Shares of the first loss below which the loss counts as 0; the second where classes may separate.
_FLOORS = (1e-6, 1e-2)
# A step must gain the first share of its promise (Armijo's rule), but for the second, the
# objective's rounding.
_ARMIJO, _ROUNDING = 1e-4, 1e-13
# A failed step is cut towards this move of the linear predictor, beyond which exp() is far off.
_WILD_MOVE = 10
# The most by which a step is divided after its first failure, its second, and so on.
_CUTS = (3, 5, 10, 30)
# With more coefficients, one step may take so long that Ctrl-C must be heard after each.
_STRETCHED = 1000
# How often a problem may be conditioned anew, as rows lose their curvature.
_DEPUTIES = 3
# The share of the loss by which rounding may change a deputy's fit, in the original coefficients.
_FAITHFUL = 1e-8
# Each takes back nine tenths of a move, so after this many no digit of it is left.
_RETREATS = 17


class Newton:
    def __init__(self, problem: Problem, workers: Workers, known: Moments | None = None) -> None:
        """`known` are the moments of a squared-error problem with the same rows and parts."""
        self.problem, self.rows = problem, Rows(problem, workers)
        self._model = LossModel(self.rows, known)
        self.hessian, self.moments = self._model.hessian, self._model.moments
        self._stepper = Stepper(self.hessian)
        self._damper = Damper(self.hessian)
        self.converged = True
        # The loss at the last solution.
        self.loss = np.zeros(problem.lanes)
        self._floors: list[np.ndarray] = []
        # What solves in this one's place, once rounding in the Hessian would stall it.
        self._deputy: tuple[Conditioned, Newton] | None = None
        self._deputies_left, self._is_suspect = _DEPUTIES, True
        self._checked = problem.penalty, False

    def evaluate(self, theta: np.ndarray) -> Point:
        """The loss and its gradient, exact up to rounding."""
        return self._model.predict(theta)[0] if self.moments else self._model.read(theta)

    def solve(
        self, theta: np.ndarray, goal: Goal, fallback: np.ndarray | None = None
    ) -> np.ndarray:
        """From (lanes, coded) θ to the goal; `fallback` replaces a start that is far worse."""
        converged = self.converged
        if goal.penalty.steady is not None:
            penalty = goal.penalty.at(goal.lam, self.problem.lane_shares)
            goal = goal._replace(lam=goal.lam or 1.0, penalty=penalty)
        if self._holds_free(goal.penalty):
            # A deputy mixes the unpenalized coefficients, so it cannot hold some of them.
            return self._solve(theta, goal, fallback)
        if self._deputy is None:
            theta, fallback = self._solve(theta, goal, fallback), None
            self._deputy = self._find_deputy(theta, goal)
            if self._deputy is None:
                return theta
            # Sums of squares would cancel all their digits, so losses must come from the rows.
            self.moments = None
        better, newton = self._deputy
        spare = None if fallback is None else better.from_original(fallback)
        newton.converged = converged
        solved = better.to_original(newton.solve(better.from_original(theta), goal, spare))
        self.loss, self.converged = newton.loss, newton.converged
        if self.problem.family.quadratic:
            return solved
        # Separated rows can draw the coefficients out beyond what their digits can express.
        for _ in range(_RETREATS):
            point, wanted = self._model.read(solved), newton.evaluate(better.from_original(solved))
            faithful = np.abs(point.loss - wanted.loss) <= _FAITHFUL * self._scale(wanted, goal)
            if faithful.all():
                break
            if newton._deputy:
                newton._dismiss_last_deputy()
                self.converged = converged
                return self.solve(theta, goal, fallback)
            solved = np.where(faithful[:, None], solved, theta + (solved - theta) / 10)
            self.converged = False
        self.loss = point.loss
        # Callers read the Hessian, for degrees of freedom.
        self._model.refresh(solved)
        return solved

    def solve_along(
        self, lams: list[float], recent: list[np.ndarray], goal: Goal
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """θ and the loss at the λ that follow the recent ones, as far as one call can give them.

        That takes squared error, whose model needs no readings, and a penalty that stays as it is.
        """
        penalty = goal.penalty
        is_plain = not (goal.exact or penalty.is_concave or penalty.steady is not None)
        if not (self.moments and is_plain) or self._is_suspect or recent[0].shape[1] > _STRETCHED:
            return []
        origin = self.evaluate(np.zeros(recent[0].shape))
        return self._stepper.along(lams, recent, origin, self._floor(goal), goal)

    def verify(self, theta: np.ndarray, goal: Goal) -> None:
        """Withdraws `converged` unless the rows bear out that lane 0's θ is the optimum."""
        floor = self._floor(goal)[0]
        self.converged = self.converged and is_optimal(self.hessian, theta[0], goal.lam, floor)

    def suit(self, theta: np.ndarray) -> bool:
        """Gives the family the shape that is best for θ, if it lacks one; whether that changed."""
        return False

    def families(self, fits: list[np.ndarray]) -> list[Family]:
        """For each lane, the family in which to score these fits, with the shape of each."""
        return [self.problem.family] * self.problem.lanes

    def hold_shape(self) -> None:
        """From now on, the family keeps the shape that it has."""

    def _holds_free(self, penalty: PenaltyWeights) -> bool:
        """Whether it fixes a coefficient that the problem's own penalty leaves alone."""
        if penalty is not self._checked[0]:
            own = self.problem.penalty
            self._checked = penalty, bool((penalty.fixed & ~(own.penalized | own.bounded)).any())
        return self._checked[1]

    def _forget(self, hessian: bool) -> None:
        self._model.forget(hessian)
        if self._deputy:
            self._deputy[1]._forget(hessian)

    def _dismiss_last_deputy(self) -> None:
        if self._deputy and self._deputy[1]._deputy:
            self._deputy[1]._dismiss_last_deputy()
        else:
            self._deputy, self._deputies_left = None, 0

    def _find_deputy(self, theta: np.ndarray, goal: Goal) -> tuple[Conditioned, Newton] | None:
        """Looks after the first solve and, as the Hessian changes, after exact or slow ones."""
        is_due = self._is_suspect or (goal.exact and not self.problem.family.quadratic)
        self._is_suspect = False
        if not (is_due and self._deputies_left and isinstance(self.hessian, StoredHessian)):
            return None
        if not (better := conditioned(self.hessian, theta)):
            return None
        newton = Newton(better.problem, self.rows.workers)
        newton._deputies_left = self._deputies_left - 1
        return better, newton

    def _solve(self, theta: np.ndarray, goal: Goal, fallback: np.ndarray | None) -> np.ndarray:
        model, lanes, folds = self._model, np.arange(len(theta)), None
        if not goal.exact and (model.moments or model.can_predict):
            point, bend = model.predict(theta)
            scale = self._scale(point, goal)
            allowed = goal.tolerance * scale
            if model.moments or (holds := model.holds_at(theta, bend, allowed)).all():
                step = self._stepper.step(lanes, point, scale, goal)
                if step.reached.all() and (
                    model.moments or model.holds_at(step.theta, bend + 4 * step.gain, allowed).all()
                ):
                    return self._accept(point, step)
                theta = step.theta
            elif holds[1:].all():
                folds = point
        if goal.rough and not (goal.exact or folds):
            point = model.estimate(theta, goal.tolerance)
        else:
            point = model.read(theta, goal.rough, folds)
        if fallback is not None and not (is_fair := point.loss <= 2 * self.loss + TINY).all():
            point = model.read(np.where(is_fair[:, None], theta, fallback))
        return self._iterate(lanes, point, goal)

    def _iterate(self, lanes: np.ndarray, point: Point, goal: Goal) -> np.ndarray:
        model, quadratic = self._model, self.problem.family.quadratic
        last_gain, slow_steps, slow = None, 0, np.zeros(len(lanes), bool)
        for _ in range(_STEPS):
            screened = model.screen(point, goal)
            if not quadratic:
                # A fold that is slow alone lacks rows of great leverage, and so needs its own.
                insist = slow_steps > 1 or (slow_steps == 1 and not slow[0] and len(lanes) <= _FEW)
                model.keep_fresh(point.theta, lanes, goal.exact, slow, insist)
            scale = self._scale(point, goal)
            step = self._stepper.step(lanes, point, scale, screened)
            objective, rate = scale + step.penalty_before, self._expected_contraction()
            if last_gain is not None:
                rate = np.clip(step.gain / last_gain, rate / 3, 1.0)
            # Squared error is its own model: a second reading only removes rounding.
            left = step.gain * (rate if quadratic or not goal.exact else 1.0)
            is_noise = (
                (step.gain <= _NOISE * objective) & (rate > _STALLED) & (slow_steps > _PATIENCE)
            )
            done = ((left <= goal.tolerance * objective) & (step.reached > 0)) | is_noise
            done &= (
                self._damper.at_least
                | (step.gain <= _DAMPED_MARGIN * goal.tolerance * objective)
                | is_noise
            )
            if done.all() and (quadratic or step.moved.max() <= TRUSTED_MOVE):
                return self._accept(point, step)
            folds_done = done[1:].all() and step.moved[1:].max(initial=0) <= TRUSTED_MOVE
            point, length = self._search_line(
                point, step, scale, screened, goal.rough and not slow_steps, bool(folds_done)
            )
            if done.all():
                break
            slow = self._damper.adapt(length) | (~done & (rate > _SLOW))
            slow_steps += bool(slow.any())
            self._is_suspect |= slow_steps > _PATIENCE
            lanes, last_gain = np.flatnonzero(~done), step.gain + TINY
        else:
            self.converged = False
        self.loss = point.loss
        return point.theta

    def _expected_contraction(self) -> np.ndarray:
        """The share of a step's gain that will be left after it."""
        if self.problem.family.quadratic or self.hessian.cheap:
            return np.full(self.problem.lanes, _EXACT if self.problem.family.quadratic else _FRESH)
        return np.clip(2 * self._model.misfit, _FRESH, _CONTRACTION)

    def _scale(self, point: Point, goal: Goal) -> np.ndarray:
        """The loss, with a floor: where classes are separated, it falls towards 0 without end."""
        if not self._floors:
            least = _FLOORS[0] * np.abs(self.hessian.loss.saturated) + TINY
            self._floors = [share * np.abs(point.loss) + least for share in _FLOORS]
        return np.maximum(point.loss, 0) + self._floor(goal)

    def _floor(self, goal: Goal) -> np.ndarray:
        may_separate = not (goal.lam or self.problem.family.quadratic)
        return self._floors[may_separate]

    def _accept(self, start: Point, step: Step) -> np.ndarray:
        self.loss = start.loss - step.gain - (step.penalty_after - step.penalty_before)
        return step.theta

    def _search_line(
        self, start: Point, step: Step, scale: np.ndarray, goal: Goal, rough: bool, folds_done: bool
    ) -> tuple[Point, np.ndarray]:
        """Shortens each lane's step until its objective falls; also returns the lengths."""
        rounding = _ROUNDING * (scale + step.penalty_before + np.abs(self.hessian.loss.saturated))
        length, trial = np.ones(len(scale)), step.theta
        for attempt in range(_ATTEMPTS):
            point = self._model.read(trial, rough, start if folds_done else None)
            promised = np.minimum(step.gain, scale + step.penalty_before)
            # A step is cut only under a convex penalty, which lies below its chord.
            change = point.loss - start.loss + length * (step.penalty_after - step.penalty_before)
            failed = ~(change <= rounding - _ARMIJO * length * promised)
            failed[1:] &= not folds_done
            if not failed.any():
                break
            if goal.penalty.is_concave:
                # Part of a concave step may lead uphill, so the tangent's step takes its place.
                goal = goal._replace(penalty=goal.penalty.tangent(start.theta, goal.lam))
                convex = self._stepper.step(np.flatnonzero(failed), start, scale, goal)
                step = step.replaced(failed, convex)
                trial = step.theta
                continue
            cautious = np.fmin(length / _CUTS[0], _WILD_MOVE / np.maximum(step.moved, TINY))
            shorter = np.maximum(cautious, length / _CUTS[min(attempt, len(_CUTS) - 1)])
            length = np.where(failed, shorter if attempt < _ATTEMPTS - 2 else 0.0, length)
            partial = start.theta + length[:, None] * np.nan_to_num(step.theta - start.theta)
            trial = np.where(length[:, None] == 1, step.theta, partial)
        return point, length
