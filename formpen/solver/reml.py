"""REML: a variance for each component of a diagonal prior, and the fit at those variances.

Squared error is its own working model. Other families have theirs taken anew until it settles.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from formpen import limits
from formpen.families import Family
from formpen.penalties.weights import SQUARE
from formpen.solver.forms import TooLarge, choose_hessian
from formpen.solver.information import independent_columns
from formpen.solver.largest_factor import largest_factor
from formpen.solver.loss import Loss
from formpen.solver.path import Path
from formpen.solver.pooling import Pools
from formpen.solver.posterior import Blocks, Posterior
from formpen.solver.problem import Problem
from formpen.solver.quasi_newton import towards_mode
from formpen.solver.reader import Reader, Sums
from formpen.solver.rows import Rows
from formpen.solver.sparse_hessian import SparseHessian
from formpen.solver.steps import Point
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.variance_search import Trial, VarianceSearch, WorkingModel
from formpen.solver.workers import Workers

# In -2 log likelihood: each variance is then within 1e-4 of its standard error of the optimum.
TOLERANCE = 1e-8
# Working models, and halvings of the step from one, before giving up.
_MODELS, _HALVINGS = 100, 40
# While the working model still moves, its variances are sought to this share of its last move,
# and at least to the second number: a fit that is left too free can lead on to interpolation.
_SHARE, _ROUGHEST = 0.03, 1.0
# A trial of the variances with p dense columns takes as long as p³ over this in a pass's cost.
_BLAS_SPEED = 10
# A step is halved where the loss bends this many times as much as the working model; at 2, the
# step would gain nothing.
_OVERSHOOT = 1.8
# The loss is known to this share.
_ROUNDING = 1e-12
# The Hessian is kept until a coefficient moves a linear predictor by the first times the root of
# the tolerance. That is kept between the others, the lower only where the rows are many.
_DRIFT, _LEAST_DRIFT, _MOST_DRIFT = 5.0, 0.02, 0.1
# Before a dear Hessian is taken, θ is brought to within this share of that drift from the mode,
# so that it will last. That may take a share of its cost, in readings; a few would not get there.
_NEAR, _READINGS_SHARE, _FEWEST_READINGS, _MOST_READINGS = 0.25, 0.2, 8, 20
# With this share of its sum of squares left, a Gaussian response is read again for its digits.
_CANCELLED = 1e-4


@dataclass(frozen=True)
class RemlFit:
    theta: np.ndarray
    # τ by component, and v = τᵀA by coefficient, which is inf for one with no loading. Both are
    # in units of the dispersion, so that the fit minimizes deviance + Σθ²/v.
    variances: np.ndarray
    prior: np.ndarray
    # By coefficient; 0 for one that is fixed or at a bound.
    edf: np.ndarray
    dispersion: float
    deviance: float
    converged: bool
    posterior: Posterior
    # The family with its shape, where that was estimated too.
    family: Family | None = None


def reml(
    problem: Problem,
    loadings: Any,
    cases: float,
    workers: Workers,
    start: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
    pools: Pools | None = None,
) -> RemlFit:
    """For a problem with one lane, of whose penalty only the bounds count.

    `loadings` are sparse (components, coefficients). The search starts from `problem.start` and
    the variances in `start`, where NaN asks for a guess. `tolerance` is in -2 log likelihood.
    """
    loadings, penalty = sparse.csr_array(loadings, dtype=float), problem.penalty
    pools = pools or Pools.of([None] * loadings.shape[0], 0)
    estimation = _Estimation(problem, loadings, pools, cases, workers, tolerance)
    variances = np.full(loadings.shape[0], np.nan) if start is None else np.asarray(start, float)
    fit = estimation.run(penalty.clip(problem.start[None])[0], variances, penalty.fixed)
    if (penalty.clip(fit.theta[None])[0] == fit.theta).all():
        return fit
    # Coefficients that their bounds stop say nothing of the variances.
    fit = _within_bounds(problem, fit, workers)
    held = penalty.fixed | (penalty.at_bound(fit.theta) & (fit.prior > 0))
    return _within_bounds(problem, estimation.run(fit.theta, fit.variances, held), workers)


def with_prior(problem: Problem, prior: np.ndarray) -> Problem:
    """The problem whose solution at λ = 1 is the posterior's mode."""
    penalty, columns = problem.penalty, problem.penalty.columns.copy()
    columns[:, :SQUARE] = 0
    columns[:, SQUARE] = np.divide(0.5, prior, out=np.zeros(len(prior)), where=prior > 0)
    # Bounds may differ by lane, and the kernels then read each lane's own groups too.
    ridge = penalty.as_ridge()
    ridge = replace(ridge, columns=columns, groups=ridge.groups.repeat(len(columns), axis=0))
    return replace(problem, penalty=ridge.pinned(prior == 0))


def _within_bounds(problem: Problem, fit: RemlFit, workers: Workers) -> RemlFit:
    path = Path(with_prior(problem, fit.prior), workers)
    path.theta = path.penalty.clip(fit.theta[None].copy())
    theta, newton = path.finish(1.0)[0], path.newton
    deviance, converged = 2 * max(float(newton.loss[0]), 0.0), fit.converged and newton.converged
    return replace(fit, theta=theta, deviance=deviance, converged=converged)


class _Estimation:
    def __init__(
        self,
        problem: Problem,
        loadings: sparse.csr_array,
        pools: Pools,
        cases: float,
        workers: Workers,
        tolerance: float,
    ) -> None:
        self._problem, self._loadings, self._pools, self._cases = problem, loadings, pools, cases
        self._tolerance, self._penalized = tolerance, loadings.sum(axis=0) > 0
        self._levels = largest_factor(problem, self._penalized & ~problem.penalty.fixed)
        if (dense := (~problem.penalty.fixed).sum() - self._levels.size) > limits.REML_COLUMNS:
            raise TooLarge(
                f"REML would solve for {dense:,} coefficients besides the levels of the largest "
                f"factor, and the limit is {limits.REML_COLUMNS:,}."
            )
        self._loss = Loss(Rows(problem, workers), expected=True)
        hessian = choose_hessian(self._loss, stored=True)
        assert isinstance(hessian, StoredHessian)
        self._hessian = hessian
        if hessian.levels_meet:
            self._levels = self._levels[:0]

    def run(self, theta: np.ndarray, variances: np.ndarray, held: np.ndarray) -> RemlFit:
        problem, family, tolerance = self._problem, self._problem.family, self._tolerance
        point, whole = self._read(theta), whole_matrix(self._hessian, theta)
        free = np.flatnonzero(~held & ~self._penalized)
        free = free[independent_columns(self._hessian.matrix(0, free))]
        levels = self._levels[~held[self._levels].any(axis=1)]
        others = np.union1d(free, np.setdiff1d(np.flatnonzero(self._penalized & ~held), levels))
        blocks, refreshed_at, posterior = Blocks.of(whole, levels, others), theta, None
        residual_df = max(self._cases - len(free), 1) if family.has_dispersion else None
        # Where trials cost less than reading the rows, it pays to finish each search.
        is_cheap = self._loss.rows.large and len(others) ** 3 < _BLAS_SPEED * self._loss.rows.cost
        roughest = tolerance if is_cheap else _ROUGHEST
        aim = tolerance if family.quadratic else max(roughest, tolerance)
        bearable = np.clip(
            _DRIFT * tolerance**0.5, _LEAST_DRIFT * self._loss.rows.large, _MOST_DRIFT
        )
        readings = is_cheap * min(int(_READINGS_SHARE * self._hessian.cost), _MOST_READINGS)
        for _ in range(_MODELS):
            model = WorkingModel(
                blocks, point.theta, point.gradient, self._squares(point), residual_df
            )
            search = VarianceSearch(model, self._loadings, self._pools)
            variances = search.completed(variances)
            trial, converged = search.run(search.at(variances, posterior), aim)
            variances, posterior, step = trial.variances, trial.posterior, trial.theta - point.theta
            bend = float(step @ (blocks.whole @ step))
            loss = point.loss + point.gradient @ step + bend / 2
            if family.quadratic:
                if loss >= _CANCELLED * point.loss or point.theta is not theta:
                    break
                point = self._read(trial.theta)
                continue
            moved = bend / trial.dispersion
            if moved <= max(tolerance, trial.rounding) and aim == tolerance:
                break
            point, aim = (
                self._advance(point, step, bend),
                max(min(_SHARE * moved, roughest), tolerance),
            )
            drift = (np.abs(point.theta - refreshed_at) * problem.units).max()
            if drift > bearable:
                if readings >= _FEWEST_READINGS:
                    near = _NEAR * bearable / problem.units
                    point = towards_mode(point, self._read, posterior, near, readings)
                refreshed_at, posterior = point.theta, None
                blocks = Blocks.of(whole_matrix(self._hessian, point.theta), levels, others)
        else:
            converged = False
        kept = search.without_faint(trial)
        step = kept.theta - trial.theta
        loss += step @ (model.blocks.whole @ step / 2 - trial.pull)
        return _reported(kept, 2 * max(float(loss), 0.0), converged)

    def _read(self, theta: np.ndarray) -> Point:
        loss, gradient = self._loss.evaluate(theta[None])
        return Point(theta, loss[0], gradient[0])

    def _advance(self, point: Point, step: np.ndarray, bend: float) -> Point:
        """Along the step, as far as the working model is a fair guide to the loss."""
        rounding = _ROUNDING * (abs(point.loss) + abs(self._loss.saturated[0]))
        for halvings in range(_HALVINGS):
            share = 0.5**halvings
            new = self._read(point.theta + share * step)
            excess = new.loss - point.loss - share * point.gradient @ step
            if excess <= share * _OVERSHOOT * bend / 2 + rounding:
                return new
        return point

    def _squares(self, point: Point) -> float:
        """The working residuals' weighted sum of squares, where the dispersion needs it."""
        family, rows = self._problem.family, self._loss.rows
        if family.quadratic or not family.has_dispersion:
            return 2 * float(point.loss) * family.quadratic
        return float(rows.total(_pearson_squares, rows.to_raw(point.theta[None])))


def _pearson_squares(reader: Reader, raw: np.ndarray) -> float:
    family, predict = reader.family, reader.predictor(raw)

    def add(chunk: slice, sums: Sums) -> None:
        mean = family.mean(predict(chunk)).ravel()
        squares = (reader.y[chunk] - mean) ** 2 / family.variance(mean)
        sums[0] += squares @ reader.weights[chunk]

    return reader.reduce(add, lambda: [0.0], reader.all_chunks(1), reader.large)[0]


def whole_matrix(hessian: StoredHessian, theta: np.ndarray) -> Any:
    """H at θ, dense or sparse as it is stored."""
    size = len(theta)
    hessian.refresh(theta[None])
    if not isinstance(hessian, SparseHessian):
        return hessian.value.reshape(size, size).copy()
    entries = (hessian.value, hessian.position, np.append(0, hessian.length[0].cumsum()))
    return sparse.csr_array(entries, (size, size), copy=True)


def _reported(trial: Trial, deviance: float, converged: bool) -> RemlFit:
    posterior = trial.posterior
    return RemlFit(
        trial.theta,
        trial.variances,
        posterior.prior,
        posterior.edf(),
        float(trial.dispersion),
        deviance,
        converged,
        posterior,
    )
