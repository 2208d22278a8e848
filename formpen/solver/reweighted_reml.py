"""REML for the negative binomial, whose θ is estimated by the same restricted likelihood."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from formpen.families.negbin import Leverage, NegativeBinomial
from formpen.solver.forms import choose_hessian
from formpen.solver.loss import Loss
from formpen.solver.pooling import Pools
from formpen.solver.posterior import Blocks, Posterior
from formpen.solver.problem import Problem
from formpen.solver.reml import RemlFit, reml, whole_matrix
from formpen.solver.reweighting import alternate
from formpen.solver.rows import Rows
from formpen.solver.shape import ShapeSearch
from formpen.solver.stored_hessian import StoredHessian
from formpen.solver.workers import Workers

# The change of the variance over which the slope of log|H| is measured.
_PROBE = 1e-4


def reweighted_reml(
    problem: Problem,
    loadings: Any,
    cases: float,
    workers: Workers,
    start: np.ndarray | None,
    tolerance: float,
    pools: Pools,
) -> RemlFit:
    """As `reml`, for any family."""
    if not problem.family.lacks_shape:
        return reml(problem, loadings, cases, workers, start, tolerance, pools)
    family = cast(NegativeBinomial, problem.family)
    search = ShapeSearch(Rows(problem, workers), Leverage())
    shape, _ = search.estimate(problem.start[None], np.ones(1))

    def solve() -> RemlFit:
        nonlocal problem, start
        problem = replace(problem, family=family.at(float(shape[0])))
        fit = reml(problem, loadings, cases, workers, start, tolerance, pools)
        problem, start = replace(problem, start=fit.theta), fit.variances
        return fit

    def has_moved(fit: RemlFit) -> bool:
        nonlocal shape
        step = _PROBE * (1 / shape[0] + 1 / search.typical[0])
        search.leverage = _leverage(problem, fit, step, workers)
        shape, gain = search.estimate(fit.theta[None], shape)
        return bool(2 * gain[0] > tolerance)

    fit, is_settled = alternate(solve, has_moved)
    found = cast(NegativeBinomial, problem.family).shape
    family = replace(family, leverage=search.leverage)
    family = family.at(found, search.std_error(fit.theta[None], found))
    return replace(fit, converged=fit.converged and is_settled, family=family)


def _leverage(problem: Problem, fit: RemlFit, step: float, workers: Workers) -> Leverage:
    """Without it, what the groups' effects take up of the noise would pass for a larger θ."""
    family, blocks = problem.family, fit.posterior.blocks
    assert isinstance(family, NegativeBinomial)
    inverse, levels = 1 / family.shape, blocks.levels.reshape(blocks.within.shape[:2])

    def log_determinant(shape: float) -> float:
        loss = Loss(Rows(replace(problem, family=family.at(shape)), workers), expected=True)
        hessian = choose_hessian(loss, stored=True)
        assert isinstance(hessian, StoredHessian)
        own = Blocks.of(whole_matrix(hessian, fit.theta), levels, blocks.others)
        return Posterior(own, fit.posterior.prior).log_determinant

    slope = (log_determinant(family.shape) - log_determinant(1 / (inverse + step))) / step
    edf = float(fit.edf.sum())
    return Leverage(edf, max(edf / slope - inverse, step)) if slope > 0 else Leverage()
