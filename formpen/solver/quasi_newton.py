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

    It stops once two steps have failed, or one moves no coefficient by more than `near`.
    """
    precision, secants = posterior.precision(), list[tuple[np.ndarray, np.ndarray]]()

    def objective(at: Point) -> float:
        return float(at.loss + precision @ at.theta**2 / 2)

    has_failed = False
    for _ in range(readings):
        step = _step(-point.gradient - precision * point.theta, secants, posterior)
        if (np.abs(step) <= near).all():
            break
        new = read(point.theta + step)
        change = new.gradient - point.gradient + precision * step
        if objective(new) < objective(point):
            point = new
        elif has_failed or not np.isfinite(objective(new)):
            break
        else:
            # It overshot, as expected information can; the secant shortens the next.
            has_failed = True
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
