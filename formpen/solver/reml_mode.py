"""The last steps of a REML fit that is reported: to the optimum at its variances."""

from dataclasses import replace

import numpy as np

from formpen.solver.loss import Loss
from formpen.solver.problem import Problem
from formpen.solver.quasi_newton import towards_mode
from formpen.solver.reml import RemlFit
from formpen.solver.rows import Rows
from formpen.solver.steps import Point
from formpen.solver.workers import Workers

# The mode is sought until no coefficient would move a typical row's linear predictor by this.
_NEAR, _READINGS = 1e-7, 10


def at_mode(problem: Problem, fit: RemlFit, workers: Workers) -> RemlFit:
    """With the variances held. Their search ends on a working model's θ, which is only near it."""
    # Under constraints, the last fit was already solved in full.
    is_constrained = (problem.penalty.bounded & ~problem.penalty.fixed).any()
    if problem.family.quadratic or is_constrained or not fit.converged:
        return fit
    loss = Loss(Rows(replace(problem, family=fit.family or problem.family), workers))

    def read(theta: np.ndarray) -> Point:
        value, gradient = loss.evaluate(theta[None])
        return Point(theta, value[0], gradient[0])

    point = towards_mode(read(fit.theta), read, fit.posterior, _NEAR / problem.units, _READINGS)
    return replace(fit, theta=point.theta, deviance=2 * max(float(point.loss), 0.0))
