"""What puts a deviance on the scale of a χ², as AIC and BIC need it."""

from collections.abc import Callable

import numpy as np

from formpen.fitting.dispersion import overdispersion, pearson_of_fit
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.selection.folds import Partition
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
    return _sampling_weight(setup)[0]


def rich_dispersion(
    setup: Setup, workers: Workers, edf: Callable[[Path, float, np.ndarray], float]
) -> float:
    """The overdispersion of a fit with so little penalty that no signal is left to pass for it."""
    problem, cases = setup.problem, setup.cases
    if not problem.family.may_be_overdispersed:
        return 1.0
    path = Path(problem, workers)
    unit = _sampling_weight(setup)[1]
    # With more numbers than rows, the richest fit has no residuals.
    is_wide = problem.columns.numeric > cases
    lams = make_grid(*path.ends(setup.means_about_shifts()), _STEPS, None, is_wide).lams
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
    pearson = pearson_of_fit(problem, path.newton.rows.to_raw(theta)[0]) / unit
    return overdispersion(problem.family, pearson, cases - edf(path, lam, theta))


def _sampling_weight(setup: Setup) -> tuple[float, float]:
    """Its mean over the rows' whole weights, and over their cases."""
    if not setup.model_frame.has_sampling_weights:
        return 1.0, 1.0
    by_weight, by_case = setup.model_frame.shards.total(_sampling_sums, setup.partition)
    return float(by_weight / setup.problem.lane_weights[0]), float(by_case / setup.cases)


def _sampling_sums(rows: FrameRows, partition: Partition) -> tuple[float, float]:
    own = rows.subset(partition.arrange(rows))
    assert own.weights is not None
    weights = own.weights if own.trials is None else own.weights / own.trials
    by_case = weights.sum() if own.cases is None else weights @ own.cases
    return float(weights @ own.total_weights), float(by_case)
