"""Standard errors of an unpenalized fit, or of one by REML."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from formpen.fitting.credibility import posterior_root
from formpen.fitting.dispersion import overdispersion, pearson_of_fit
from formpen.fitting.estimability import OpenDirections
from formpen.fitting.final_fit import Solution
from formpen.fitting.own_lambdas import component_loadings
from formpen.fitting.robust import Sandwich, choose_sandwich, robust_root, within_one_cluster
from formpen.fitting.setup import Setup
from formpen.model.model import Inference, in_original_units, shrunken
from formpen.solver.information import covariance_root, independent_columns, information
from formpen.solver.loss import Loss
from formpen.solver.rows import Rows
from formpen.solver.satterthwaite import satterthwaite
from formpen.solver.workers import Workers

# A bound binds if lifting it would gain this share of the null deviance.
_BINDING = 1e-10


def infer(
    solution: Solution, directions: OpenDirections | None, workers: Workers
) -> Inference | None:
    """None where a constraint binds, since the usual errors would be wrong."""
    setup, solved, se = solution.setup, solution.theta, solution.setup.model_frame.request.se
    sandwich = choose_sandwich(setup)
    if estimate := setup.estimate:
        root, edf = posterior_root(setup, estimate.posterior), float(estimate.edf.sum())
        dispersion, used = estimate.dispersion, root
        if sandwich and dispersion > 0:
            used = robust_root(sandwich, solution, root, edf, dispersion, workers)
        found = _from_root(setup, used, setup.cases - edf, dispersion, sandwich, directions)
        return _with_satterthwaite(found, setup, root)
    problem, family = setup.problem.first_lane(), setup.family
    columns = np.flatnonzero(~problem.penalty.fixed)
    matrix = information(problem, solved, columns, workers, expected=True)
    if problem.penalty.bounded[columns].any():
        # A step to a level with no rows may rest at its bound with nothing pressing on it.
        gradient = Loss(Rows(problem, workers)).evaluate(solved[None])[1][0, columns]
        presses = gradient**2 > _BINDING * solution.null_deviance * matrix.diagonal()
        if (presses & problem.penalty.at_bound(solved)[columns]).any():
            return None
        independent = independent_columns(matrix)
        columns, matrix = columns[independent], matrix[np.ix_(independent, independent)]
    residual_df = setup.cases - len(columns)
    dispersion = _dispersion(solution, residual_df, se)
    root = np.zeros((len(columns), len(solved)))
    root[:, columns] = covariance_root(matrix)
    if sandwich and dispersion > 0 and len(root):
        dispersion = dispersion if family.has_dispersion else 1.0
        root = robust_root(sandwich, solution, root, len(columns), dispersion, workers)
        return _from_root(setup, root, residual_df, dispersion, sandwich, directions)
    return _from_root(setup, root, residual_df, dispersion, None, directions)


def _with_satterthwaite(found: Inference, setup: Setup, root: np.ndarray) -> Inference:
    """Beside shrunken groups, a free coefficient may rest on far fewer units than the rows."""
    estimate, family = setup.estimate, setup.family
    shrunk = (t for t in setup.design_spec.terms if t.penalized and not t.has_own_lambda)
    if estimate is None or not len(root) or not any(term.parts[-1].contrast for term in shrunk):
        return found
    tested = found.std_errors > 0
    reported = in_original_units(setup.documented(root, shifted=False)[0], setup.design, family)
    centred = _centred(setup, root * np.isinf(estimate.prior))
    contrasts = np.hstack([reported[:, tested], centred])
    cases = setup.cases if family.has_dispersion else None
    each = satterthwaite(estimate, component_loadings(setup), cases, root, contrasts)
    each = np.minimum(each, found.clusters - 1) if found.clusters else each
    df = np.full(tested.shape, np.nan)
    df[tested], of_centred = np.split(each, [tested.sum()])
    return replace(found, df=df, population_df=float(of_centred.min(initial=np.inf)))


def _centred(setup: Setup, root: np.ndarray) -> np.ndarray:
    """The root's columns that are not 0, with each intercept as the mean of its predictor.

    The solver's own is at typical values of the numbers, which depend on the order of the rows.
    """
    problem, centred = setup.problem, root.copy()
    predictors = problem.transform.apply(root).reshape(len(root), setup.family.predictors, -1)
    centred[:, : problem.intercepts] = (predictors @ setup.raw_means)[:, : problem.intercepts]
    return centred[:, root.any(axis=0)]


def _from_root(
    setup: Setup,
    root: np.ndarray,
    residual_df: float,
    dispersion: float,
    sandwich: Sandwich | None,
    directions: OpenDirections | None,
) -> Inference:
    problem, family = setup.problem.first_lane(), setup.family

    def changes(steps: np.ndarray) -> list[np.ndarray]:
        theta, cuts = setup.documented(steps, shifted=False)
        return [in_original_units(theta, setup.design, family), cuts]

    roots = changes(root)
    errors = [np.sqrt((change**2).sum(axis=0) * dispersion) for change in roots]
    if directions:
        for error, is_open in zip(errors, _open(setup, directions, changes), strict=True):
            error[is_open & (error > 0)] = np.nan
    if sandwich and sandwich.groups is not None:
        alone = within_one_cluster(setup, sandwich.groups)
        errors[0][alone & (errors[0] > 0)] = np.nan
        errors[1][:] = np.nan if alone[0] else errors[1]
    if setup.estimate:
        # A shrunken coefficient's error would invite a test that it cannot bear.
        errors[0][:, shrunken(setup.design)] = 0
    tested = np.hstack([own[:, error > 0] for own, error in zip(roots, errors, strict=True)])
    is_quasi = dispersion != 1 and not family.has_dispersion
    own_kind = "bayes" if setup.estimate else "quasi" if is_quasi else "model"
    return Inference(
        errors[0],
        errors[1],
        # A Cox model's intercept is among the columns, but is not estimated.
        residual_df + family.is_survival,
        dispersion,
        problem.transform.apply(setup.centred(root)),
        sandwich.kind if sandwich else own_kind,
        tested_root=np.linalg.qr(tested, mode="r") if len(tested) > tested.shape[1] else tested,
        clusters=sandwich.clusters if sandwich else 0,
        clustered_by=str(sandwich.column or "") if sandwich else "",
    )


def _dispersion(solution: Solution, residual_df: float, se: str | None) -> float:
    family, problem = solution.setup.family, solution.setup.problem
    if not family.has_dispersion and (se == "model" or not family.may_be_overdispersed):
        return 1.0
    if family.has_dispersion and residual_df <= 0:
        return np.nan
    if family.quadratic:
        return solution.deviance / residual_df
    pearson = pearson_of_fit(problem, solution.raw)
    if family.has_dispersion:
        return pearson / residual_df
    return overdispersion(family, pearson, residual_df)


def _open(
    setup: Setup, directions: OpenDirections, changes: Callable[[np.ndarray], list[np.ndarray]]
) -> list[np.ndarray]:
    """Which coefficients, and which cut-points, the rows leave open."""
    stacking = setup.stacking

    def stacked(coded: np.ndarray) -> np.ndarray:
        steps = coded[:, stacking.columns]
        if setup.family.has_thresholds:
            steps[:, : stacking.intercepts] *= -1  # The terms are subtracted from the cut-points.
        return steps

    probed, measured = (changes(stacked(d)) for d in (directions.probes, directions.yardsticks))
    return list(map(directions.moved, probed, measured, strict=True))
