"""L-BFGS towards the posterior's mode, for where a Hessian costs many readings of the rows."""

from collections.abc import Callable

import numpy as np

from formpen.solver.posterior import Posterior
from formpen.solver.steps import Point


def towards_mode(
    point: Point,
    read: Callable[[np.ndarray], Point],
    posterior: Posterior,
    near: np.ndarray,
    readings: int,
) -> Point:
    """Under the prior of `posterior`, whose Hessian is the first guess at the curvature.

    It stops at the first step that fails, or that moves no coefficient by more than `near`.
    """
    precision, secants = posterior.precision(), list[tuple[np.ndarray, np.ndarray]]()

    def objective(at: Point) -> float:
        return float(at.loss + precision @ at.theta**2 / 2)

    for _ in range(readings):
        step = _step(-point.gradient - precision * point.theta, secants, posterior)
        if (np.abs(step) <= near).all():
            break
        new = read(point.theta + step)
        if not objective(new) < objective(point):
            break
        change, point = new.gradient - point.gradient + precision * step, new
        if step @ change > 0:
            secants.append((step, change))
    return point


def _step(
    pull: np.ndarray, secants: list[tuple[np.ndarray, np.ndarray]], posterior: Posterior
) -> np.ndarray:
    if not secants:
        return posterior.solve(pull[:, None])[:, 0]
    *earlier, (step, change) = secants
    along = step @ pull / (step @ change)
    rest = _step(pull - along * change, earlier, posterior)
    return rest + (along - change @ rest / (step @ change)) * step
