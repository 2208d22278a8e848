"""The check that ends every fit. It reads the rows afresh, and shares no code with the kernels."""

import numpy as np

from formpen.penalties.weights import LOWER, PAIRS, UPPER, PenaltyWeights
from formpen.solver.hessian import Hessian

# The share of the objective that one coefficient may still be able to gain. The solver aims far
# lower, but on ill-conditioned data rounding stops it at about a hundredth of this.
_SLACK = 1e-8


def is_optimal(hessian: Hessian, theta: np.ndarray, lam: float, floor: float) -> bool:
    """Whether lane 0's θ meets the Karush-Kuhn-Tucker conditions; `floor` is added to the loss.

    They hold exactly where a proximal gradient step stays put, whatever its length. The Hessian
    only sets that length, so that the move can be read as a gain in the objective. A concave
    penalty has the conditions of its tangent.
    """
    problem = hessian.rows.problem
    penalty = problem.penalty.at(lam, problem.lane_shares).tangent(theta[None], lam)
    (loss,), (gradient,) = hessian.loss.evaluate(theta[None])
    # Not every form of the Hessian has its diagonal. Large counts have a large saturated loss.
    typical = (problem.typical_loss() + abs(hessian.loss.saturated[0]) or 1.0) * problem.units**2
    ridge, widths = 2 * lam * penalty.square[0], np.diff(penalty.edges)
    metric = np.maximum(hessian.diagonal[0], typical) + ridge
    is_joint = np.repeat(penalty.norm[0] + penalty.groups[0, PAIRS] > 0, widths)
    largest = np.repeat(np.maximum.reduceat(metric, penalty.edges[:-1]), widths)
    metric = np.where(is_joint, largest, metric)
    moved = _proximal(penalty, theta - (gradient + ridge * theta) / metric, lam / metric) - theta
    # At the optimum, the gradient times θ is about as large as the penalty.
    objective = max(loss, 0) + abs(gradient @ theta) + floor
    return bool(np.isfinite(objective) and (metric * moved**2 <= _SLACK * objective).all())


def _proximal(penalty: PenaltyWeights, target: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The proximal map of all shapes but the square, each applied to the result of the last."""
    edges, columns, groups = penalty.edges, penalty.columns[0], penalty.groups[0]
    theta = target.copy()
    for k in np.flatnonzero(groups[PAIRS]):
        order = edges[k] + np.argsort(theta[edges[k] : edges[k + 1]])
        below_less_above = 2 * np.arange(len(order)) + 1 - len(order)
        theta[order] = _isotonic(theta[order] - step[order] * groups[PAIRS, k] * below_less_above)
    theta = np.sign(theta) * np.maximum(np.abs(theta) - step * penalty.absolute[0], 0)
    # Under a norm, a bound is always 0, and shrinking keeps to it.
    theta = theta.clip(columns[LOWER], columns[UPPER])
    radius = penalty.parts(theta)[1]
    shrunk = np.maximum(radius - step * penalty.norm[0, penalty.group], 0)
    return theta * shrunk / np.where(radius > 0, radius, 1)


def _isotonic(values: np.ndarray) -> np.ndarray:
    """The nearest rising sequence. SciPy's takes longer to import than most fits take."""
    counts = np.ones(len(values), int)
    while (falls := np.diff(values / counts) < 0).any():
        firsts = np.flatnonzero(np.append(True, ~falls))
        values, counts = np.add.reduceat(values, firsts), np.add.reduceat(counts, firsts)
    return np.repeat(values / counts, counts)
