"""The ridge fit from which adaptive weights are taken, with its λ by GCV in each lane."""

from dataclasses import replace

import numpy as np

from formpen.solver.edf import ActiveCoefficients, Shrinkage
from formpen.solver.path import Path
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers

# The grid's steps in a decade, and its decades on each side of the λ that halves the coefficients.
_PER_DECADE, _DECADES = 8, 8
# The weights are powers of these fits, which magnify their errors.
_TOLERANCE = 1e-11
# A direction whose shrinkage is this near 1 is unpenalized, and one this near 0 has no data.
_UNMOVED = 1e-5
# The search runs from almost full shrinkage to almost none, but GCV cannot judge a fit whose edf
# pass this share of the cases. The residual df are kept above the last.
_MARGIN, _INTERPOLATING, _LEAST_LEFT = 1e-3, 0.9, 0.1


def ridge_by_gcv(problem: Problem, cases: np.ndarray, workers: Workers) -> np.ndarray:
    """(lanes, coefficients), at the λ that minimizes deviance / (cases - edf)².

    The edf are those of the Hessian with no terms. Each lane's grid is its total weight times
    fixed numbers, so that a fold gets what a separate fit to its rows would.
    """
    path = Path(replace(problem, penalty=problem.penalty.as_ridge()), workers, tolerance=_TOLERANCE)
    halving, newton = path.ends()[1] or 1.0, path.newton
    # Deviances at different shapes could not be ranked.
    newton.hold_shape()
    if not problem.family.quadratic:
        newton.hessian.refresh(path.theta, np.arange(problem.lanes))
    shares, total = problem.lane_shares, problem.lane_weights[0]
    active = [
        ActiveCoefficients.of(path.penalty, path.theta[0], halving * share) for share in shares
    ]
    spectra = workers.map(
        lambda k: Shrinkage(newton.hessian, k, active[k]).spectrum(), range(problem.lanes)
    )
    middle = round(_PER_DECADE * np.log10(halving / total))
    steps = np.arange(middle + _DECADES * _PER_DECADE, middle - _DECADES * _PER_DECADE, -1)
    lams = total * 10 ** (steps / _PER_DECADE)
    edf = np.array(workers.map(lambda spectrum: spectrum.edf(lams / halving), spectra))
    least = np.array([[s.count_above(1 - _UNMOVED)] for s in spectra])
    most = np.array([[s.count_above(_UNMOVED)] for s in spectra])
    shares = (edf - least) / np.maximum(most - least, 1)
    usable = (shares > _MARGIN) & (shares < 1 - _MARGIN) & (edf < _INTERPOLATING * cases[:, None])
    usable[~usable.any(axis=1), len(steps) // 2] = True
    best, fits = np.full(problem.lanes, np.inf), path.theta.copy()
    for k in np.flatnonzero(usable.any(axis=0)):
        theta = path.advance(lams[k])
        score = newton.loss / np.maximum(cases - edf[:, k], _LEAST_LEFT) ** 2
        better = usable[:, k] & (score < best)
        best[better], fits[better] = score[better], theta[better]
    return fits
