"""Solve: the exact fit to all rows at one λ."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from formpen.errors import DataError
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.relaxing import relaxed
from formpen.fitting.setup import Setup
from formpen.fitting.shape import with_shape
from formpen.solver.forms import TooLarge
from formpen.solver.loss import Loss
from formpen.solver.path import Path
from formpen.solver.problem import Problem
from formpen.solver.reml import RemlFit, with_prior
from formpen.solver.rows import Rows
from formpen.solver.tolerances import RUNAWAY
from formpen.solver.workers import Workers, working

# On the scale of the link, a standard error of this size says nothing.
_OPEN = 10
# An effect below this share of the largest, or of the response's spread, is rounding.
_ROUNDING = 1e-13
# The solver knows a gradient to about this share.
_ON_EDGE = 1e-8


@dataclass(frozen=True)
class Solution:
    setup: Setup
    lam: float | None
    # The solver's θ, and the coefficients of Z that it stands for.
    theta: np.ndarray
    raw: np.ndarray
    deviance: float
    null_deviance: float
    converged: bool
    # By coded column, how fast a coefficient with no finite optimum still moved; otherwise 0.
    runaway: np.ndarray
    # With relax=, the refit's share in θ; 0 if there was no refit.
    relax: float | None = None

    @property
    def separated(self) -> bool:
        return bool(self.runaway.any()) and not self.setup.family.quadratic


@contextlib.contextmanager
def solving(model_frame: ModelFrame) -> Iterator[Workers]:
    """Threads for the solver; a problem too large for it is refused in the formula's words."""
    try:
        with working(model_frame.request.n_jobs) as workers:
            yield workers
    except TooLarge as error:
        widest = max(model_frame.design_spec.terms, key=lambda term: term.width)
        name = ":".join(str(part.variable.node) for part in widest.parts)
        hint = "Use fewer terms, or fewer folds if λ is validated."
        if widest.width > 1:
            hint += f" The widest has {widest.width:,} columns. Remove it with - {name}."
        raise DataError(str(error), hint=hint) from None


def solve(setup: Setup, lam: float | None, start: np.ndarray | None, workers: Workers) -> Solution:
    """With no λ, `setup` must have no penalty, or its estimate by REML."""
    workers.keep(setup.problem.shards)
    if setup.estimate:
        return _estimated(setup.with_family(setup.estimate.family), setup.estimate, workers)
    setup = setup.without_penalty(workers) if lam == 0 else setup
    family, problem = setup.family, setup.problem.first_lane()
    path, solver_lam = Path(problem, workers, setup.moments), (lam or 0.0) * setup.lam_scale
    null_loss = path.null_loss()
    is_free = ~(problem.penalty.penalized | problem.penalty.fixed)
    has_free_terms = is_free[problem.intercepts :].any()
    alone = path.runaway() if lam and has_free_terms and not family.quadratic else 0 * problem.start
    if start is None or not lam or problem.penalty.is_concave:
        path.approach(solver_lam)
    else:
        path.theta = start[None].copy()
    solved, moved = path.finish(solver_lam)
    solved = _without_rounding(solved, problem, solver_lam, 2 * null_loss)
    if lam:
        # A concave penalty lets go of large terms, so they too can run away.
        moved = np.maximum(alone, moved) if problem.penalty.is_concave else alone
    loss, converged, share = (
        path.newton.loss[0],
        path.newton.converged,
        setup.relax if lam else None,
    )
    if share:
        (solved,), (exists,) = relaxed(setup, path, solved[None])
        loss, share = path.newton.evaluate(solved[None]).loss[0], share if exists else 0.0
    if family.lacks_shape:
        setup, loss, null_loss = with_shape(setup, path, solved)
    raw = path.newton.rows.to_raw(setup.centred(solved[None]))[0]
    raw[:, 0] += setup.response_shift
    deviance, null_deviance = 2 * max(float(loss), 0.0), 2 * max(null_loss, 0.0)
    runaway = setup.stacking.by_set(moved * (moved > RUNAWAY)).max(axis=0)
    return Solution(setup, lam, solved, raw, deviance, null_deviance, converged, runaway, share)


def _estimated(setup: Setup, estimate: RemlFit, workers: Workers) -> Solution:
    problem, solved = setup.problem, estimate.theta
    rows, start = Rows(problem, workers), problem.start.copy()
    if problem.intercepts and setup.spread:
        start[0] = setup.spread.mean
    if problem.intercepts and problem.extent.has_offset:
        null_loss = Path(problem, workers).null_loss()
    else:
        null_loss = float(Loss(rows).evaluate(start[None])[0][0])
    raw = rows.to_raw(setup.centred(solved[None]))[0]
    raw[:, 0] += setup.response_shift
    is_free = np.isinf(estimate.prior) & ~problem.penalty.fixed
    moved = np.zeros(len(solved))
    # Only a coefficient that the rows all but leave open can have run away.
    errors = np.sqrt(estimate.posterior.variances()) * problem.units
    if not problem.family.quadratic and (errors[is_free] > _OPEN).any():
        moved = Path(with_prior(problem, estimate.prior), workers).runaway()
    runaway = setup.stacking.by_set(moved * (moved > RUNAWAY)).max(axis=0)
    deviances = estimate.deviance, 2 * max(null_loss, 0.0)
    return Solution(setup, None, solved, raw, *deviances, estimate.converged, runaway)


def _without_rounding(
    solved: np.ndarray, problem: Problem, lam: float, null_deviance: float
) -> np.ndarray:
    """With 0 for each coefficient that differs from it only by rounding."""
    sizes, penalty, units = np.abs(solved), problem.penalty, problem.units
    effects, firsts, widths = sizes * units, penalty.edges[:-1], np.diff(penalty.edges)
    norms = np.repeat(penalty.norm[0], widths)
    radii = np.repeat(np.sqrt(np.add.reduceat(sizes**2, firsts)), widths)
    # About how much its gradient would change, were the coefficient put at 0.
    change = sizes * (null_deviance * units**2 + 2 * lam * penalty.square[0])
    largest = effects[problem.intercepts :].max(initial=1)
    is_lost = change + lam * norms * sizes / radii.clip(np.finfo(float).tiny) < (
        _ROUNDING * largest * null_deviance * units
    )
    # At the λ where a group enters, the last digits of its gradient decide whether it has.
    on_edge = (change < _ON_EDGE * lam * (penalty.absolute[0] + norms)) & (effects < _ON_EDGE)
    is_lost = (is_lost & ~penalty.bounded & (effects < _ROUNDING * largest)) | np.repeat(
        np.logical_and.reduceat(on_edge & ~penalty.at_bound(solved) | (sizes == 0), firsts), widths
    )
    is_lost[: problem.intercepts] = False
    return penalty.clip(np.where(is_lost, 0.0, solved)[None])[0]
