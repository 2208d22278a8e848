"""The exact fit to all rows at one λ, as a model."""

from dataclasses import replace

import numpy as np

from formpen.fitting.notes import design_notes, objective, separation_note
from formpen.fitting.setup import Setup
from formpen.formula import Formula
from formpen.model import Inference, Model
from formpen.penalties.kinds import Fused
from formpen.solver.information import covariance_root, independent_columns, information
from formpen.solver.path import Path
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers

# A coefficient that still moves this far once the objective has settled has no finite optimum.
_RUNAWAY = 0.5


def conclude(
    formula: Formula,
    setup: Setup,
    lam: float | None,
    workers: Workers,
    start: np.ndarray | None = None,
    folds_converged: bool = True,
    infers: bool = True,
) -> Model:
    """At λ = 0 or None, `setup` must have no penalty."""
    sample, family, problem = setup.sample, setup.sample.family, setup.problem.first_lane()
    path, solver_lam = Path(problem, workers, setup.moments), (lam or 0.0) * setup.lam_scale
    null_loss = path.null_loss()
    has_free_terms = not (problem.penalty.penalized | problem.penalty.fixed)[
        problem.intercepts :
    ].all()
    alone = path.runaway() if lam and has_free_terms and not family.quadratic else 0 * problem.start
    if start is None or not lam:
        path.approach(solver_lam)
    else:
        path.theta = start[None].copy()
    solved, moved = path.finish(solver_lam)
    moved = alone if lam else moved
    centred = setup.centred(solved[None])
    raw = path.newton.rows.to_raw(centred)[0]
    raw[:, 0] += setup.response_shift
    order = setup.split.order
    model = Model(
        formula,
        sample.spec.response,  # type: ignore[arg-type]
        setup.design,
        family,
        np.zeros(0),
        raw,
        lam,
        objective(setup, lam),
        rows=len(problem.y) if order is None or sample.cases is None else len(np.unique(order)),
        dropped=sample.dropped,
        deviance=2 * max(float(path.newton.loss[0]), 0.0),
        null_deviance=2 * max(null_loss, 0.0),
        converged=path.newton.converged and folds_converged,
        notes=design_notes(setup),
        is_weighted=sample.weights is not None,
        mix=setup.mix if sample.tunes_mix and lam else None,
        fused=[i for i, penalty in enumerate(sample.penalties) if isinstance(penalty, Fused)],
    )
    (model.theta,), (cuts,) = reported(model, setup, solved[None])
    model.thresholds = cuts if family.has_thresholds else None
    binds = (problem.penalty.at_bound(solved) & ~problem.penalty.fixed).any()
    if binds and not lam:
        model.notes.append(
            "A constraint binds, so there are no standard errors: the usual ones would be wrong."
        )
    elif infers and not lam:
        model.inference = _inference(model, replace(setup, problem=problem), solved, workers)
    runaway = setup.stacking.by_set(moved * (moved > _RUNAWAY)).max(axis=0)
    model.separated = bool(runaway.any()) and not family.quadratic
    if model.separated:
        model.converged = False
        model.notes.append(separation_note(model, runaway))
    elif not model.converged:
        where = "in some folds or at some λ" if path.newton.converged else "in the final fit"
        model.notes.append(f"The solver did not converge {where}, so the results may be inexact.")
    return model


def reported(
    model: Model, setup: Setup, solved: np.ndarray, shifted: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """(k, size) of the solver's θ as (k, sets, coded) documented θ and (k, any cut-points)."""
    theta = setup.true_theta(setup.centred(solved), shifted)
    if not model.family.has_thresholds:
        return theta, solved[:, :0]
    # What centring moves into an intercept goes to the cut-points, in original units.
    constant = model.units.convert(theta)[..., 0]
    theta[..., 0] -= constant
    return theta, solved[:, : setup.stacking.intercepts] - constant


def _inference(model: Model, setup: Setup, solved: np.ndarray, workers: Workers) -> Inference:
    problem, family = setup.problem, model.family
    columns = np.flatnonzero(~problem.penalty.fixed)
    matrix = information(problem, solved, columns, family.expecting(), workers)
    if problem.penalty.bounded[columns].any():
        independent = independent_columns(matrix)
        columns, matrix = columns[independent], matrix[np.ix_(independent, independent)]
    residual_df, dispersion = model.cases - len(columns), 1.0
    if family.has_dispersion:
        dispersion = _pearson(model, problem) / residual_df if residual_df > 0 else np.nan
    root = np.zeros((len(columns), len(solved)))
    root[:, columns] = covariance_root(matrix)
    theta, cuts = reported(model, setup, root, shifted=False)
    errors = (
        np.sqrt((spread**2).sum(axis=0) * dispersion)
        for spread in (model.in_original_units(theta), cuts)
    )
    raw_root = (
        np.zeros((0, problem.rows.width)) if family.by_class else problem.transform.apply(root)
    )
    return Inference(next(errors), next(errors), residual_df, dispersion, raw_root)


def _pearson(model: Model, problem: Problem) -> float:
    if model.family.quadratic:
        return model.deviance
    eta = problem.rows.times(model.raw)[0]
    mean = model.family.mean(eta if problem.offset is None else eta + problem.offset)
    return float(((problem.y - mean) ** 2 / model.family.variance(mean)) @ problem.weights)
