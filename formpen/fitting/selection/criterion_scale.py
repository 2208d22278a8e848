"""What puts a deviance on the scale of a χ², as AIC and BIC need it."""

from collections.abc import Callable

import numpy as np

from formpen.fitting.dispersion import overdispersion
from formpen.fitting.selection.grid import make_grid
from formpen.fitting.setup import Setup
from formpen.solver.held_back import holds_back_signal
from formpen.solver.path import Path
from formpen.solver.workers import Workers

# The way to a rich fit has steps of about a factor of 2 in a lasso's λ.
_STEPS = 11
# A step that lowers the deviance by less than this share leaves the dispersion as it is.
_SETTLED = 1e-3
# With less deviance a row than this, the fit is saturated, and shows no dispersion.
_SATURATED = 1e-4


def design_effect(setup: Setup) -> float:
    """Σw² / Σw over the cases and trials: by this, sampling weights inflate a gain in deviance."""
    return float(np.average(_sampling_weights(setup), weights=setup.problem.weights))


def rich_dispersion(
    setup: Setup, workers: Workers, edf: Callable[[Path, float, np.ndarray], float]
) -> float:
    """The overdispersion of a fit with so little penalty that no signal is left to pass for it."""
    problem, cases = setup.problem, setup.cases
    if not problem.family.may_be_overdispersed:
        return 1.0
    path = Path(problem, workers)
    unit = np.average(_sampling_weights(setup), weights=setup.partition.cases)
    # With more numbers than rows, the richest fit has no residuals.
    is_wide = problem.rows.numeric > cases
    lams = make_grid(*path.ends(), _STEPS, None, is_wide).lams
    lam, theta, last_loss = lams[0], path.advance(lams[0]), np.inf
    for step, smaller in enumerate(lams[1:], 2):
        richer = path.advance(smaller)
        if is_wide and edf(path, smaller, richer) > cases / 2:
            break
        lam, theta, loss = smaller, richer, path.newton.loss[0]
        if 2 * loss < _SATURATED * unit * cases:
            return 1.0
        is_settled = step >= _STEPS and last_loss - loss < _SETTLED * loss
        if is_settled and not holds_back_signal(path, 2 * loss, 2 * loss / cases):
            break
        last_loss = loss
    rows = path.newton.rows
    mean = problem.family.mean(rows.predictor_at(theta)(slice(0, len(problem.y))))[0, 0]
    residual_df = cases - edf(path, lam, theta)
    return overdispersion(problem.family, problem.y, mean, problem.weights / unit, residual_df)


def _sampling_weights(setup: Setup) -> np.ndarray:
    model_frame = setup.model_frame
    weights, trials = (
        setup.partition.take(model_frame.weights),
        setup.partition.take(model_frame.trials),
    )
    if weights is None or not model_frame.has_sampling_weights:
        return np.ones(len(setup.problem.y))
    return weights if trials is None else weights / trials
