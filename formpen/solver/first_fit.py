"""The ridge fit from which adaptive weights are taken, with its λ by GCV in each lane."""

from dataclasses import replace

import numpy as np

from formpen.solver.edf import ActiveSet, shrinkages
from formpen.solver.path import Path
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers

_PER_DECADE = 8


def ridge_by_gcv(problem: Problem, cases: np.ndarray, workers: Workers) -> np.ndarray:
    """(lanes, coefficients), at the λ that minimizes deviance / (cases - df)².

    The df are those of the curvature with no terms. Each lane's grid is its total weight times
    fixed numbers, so that a fold gets what a separate fit to its rows would.
    """
    path = Path(replace(problem, penalty=problem.penalty.as_ridge()), workers, tolerance=1e-11)
    halving, newton = path.ends()[1] or 1.0, path.newton
    if not problem.family.quadratic:
        newton.hessian.refresh(path.theta, np.arange(problem.lanes))
    shares, total = problem.lane_shares, problem.lane_weights[0]
    faces = [ActiveSet.of(path.penalty, path.theta[0], halving * share) for share in shares]
    spectra = workers.map(lambda k: shrinkages(newton.hessian, k, faces[k]), range(problem.lanes))
    middle = round(_PER_DECADE * np.log10(halving / total))
    steps = np.arange(middle + 8 * _PER_DECADE, middle - 8 * _PER_DECADE, -1)
    lams = total * 10 ** (steps / _PER_DECADE)
    ratios = lams[:, None] / halving
    edf = np.array([(s / (s + ratios * (1 - s))).sum(axis=1) for s in spectra])
    # From almost full shrinkage to almost none; GCV cannot judge a fit that all but interpolates.
    least, most = np.array([[np.sum(s > 1 - 1e-5), np.sum(s > 1e-5)] for s in spectra]).T[
        :, :, None
    ]
    shares = (edf - least) / np.maximum(most - least, 1)
    usable = (shares > 1e-3) & (shares < 0.999) & (edf < 0.9 * cases[:, None])
    usable[~usable.any(axis=1), len(steps) // 2] = True
    best, fits = np.full(problem.lanes, np.inf), path.theta.copy()
    for k in np.flatnonzero(usable.any(axis=0)):
        theta = path.advance(lams[k])
        score = newton.loss / np.maximum(cases - edf[:, k], 0.1) ** 2
        better = usable[:, k] & (score < best)
        best[better], fits[better] = score[better], theta[better]
    return fits
