"""The exact fit to all rows at one λ, as a model."""

from dataclasses import replace

import numpy as np

from formpen.coding.variables import Factor
from formpen.errors import listing
from formpen.fitting.setup import Setup
from formpen.formula import Formula
from formpen.model import Inference, Model
from formpen.solver.information import covariance_root, information
from formpen.solver.path import Path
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
    sample = setup.sample
    if lam == 0:
        setup = setup.without_penalty(workers)
    problem = setup.problem.first_lane()
    path, solver_lam = Path(problem, workers, setup.moments), (lam or 0.0) * setup.lam_scale
    null_loss = path.null_loss()
    if start is None or not lam:
        path.approach(solver_lam)
    else:
        path.theta = start[None].copy()
    theta, moved = path.finish(solver_lam)
    raw = path.newton.rows.to_raw(theta[None])[0]
    raw[:, 0] += setup.response_shift
    order = setup.split.order
    model = Model(
        formula,
        sample.spec.response,  # type: ignore[arg-type]
        setup.design,
        sample.family,
        setup.true_theta(theta[None])[0],
        raw,
        lam,
        _objective(setup, lam),
        rows=len(problem.y) if order is None or sample.cases is None else len(np.unique(order)),
        dropped=sample.dropped,
        deviance=2 * max(float(path.newton.loss[0]), 0.0),
        null_deviance=2 * max(null_loss, 0.0),
        converged=path.newton.converged and folds_converged,
        notes=_design_notes(setup),
    )
    if infers and not lam:
        model.inference = _inference(model, replace(setup, problem=problem), theta, workers)
    runaway = (moved > _RUNAWAY) & (~problem.penalty.penalized | (not lam))
    model.separated = bool(runaway.any()) and not sample.family.quadratic
    if model.separated:
        model.notes.append(_separation_note(model, moved * runaway))
    elif not model.converged:
        where = "in some folds or at some λ" if path.newton.converged else "in the final fit"
        model.notes.append(f"The solver did not converge {where}, so the results may be inexact.")
    return model


def _separation_note(model: Model, moved: np.ndarray) -> str:
    terms = model.design.structure.terms
    strong = [
        term.label
        for term in terms
        if moved[term.columns].max(initial=0) > moved[1:].max(initial=0) / 5
    ]
    what = "separates the classes" if model.family.categorical else "picks out rows that are all 0"
    return (
        f"Separation: {listing(strong) or 'the intercept'} {what}, so some estimates are infinite "
        "in truth and their standard errors mean nothing. A penalty on those terms, such as "
        "ridge(λ=cv), makes them finite."
    )


def _inference(model: Model, setup: Setup, theta: np.ndarray, workers: Workers) -> Inference:
    problem, family = setup.problem, model.family
    columns = np.flatnonzero(~problem.penalty.fixed)
    residual_df = model.cases - len(columns)
    dispersion = 1.0
    if family.has_dispersion:
        dispersion = model.deviance / residual_df if residual_df > 0 else np.nan
    root = np.zeros((len(columns), len(theta)))
    root[:, columns] = covariance_root(information(problem, theta, columns, family, workers))
    spread = model.units.convert(setup.true_theta(root, shifted=False))
    return Inference(np.sqrt((spread**2).sum(axis=0) * dispersion)[None], residual_df, dispersion)


def _design_notes(setup: Setup) -> list[str]:
    design, structure = setup.design, setup.design.structure
    layout = structure.layout
    flat = {
        i for i in range(len(layout.numerics)) if not design.spread.variance[0, layout.starts[i,]]
    }
    constant = [
        part.variable.label
        for term in (structure.terms if flat else ())
        for part in term.parts
        if part.index in flat
        and (part.centred or part.scaled or part.absorbed or not layout.numerics[part.index].shift)
    ]
    if structure.intercept:
        constant += [f.label for f in layout.factors if np.count_nonzero(f.rows) == 1]
    notes = []
    if constant:
        notes.append(f"Constant, so without effect: {listing(dict.fromkeys(constant))}.")
    if setup.sample.family.quadratic and not setup.problem.y.any():
        notes.append("The response is constant, so the model is its intercept alone.")
    starts = {term.start: term for term in structure.terms if term.stop > term.start}
    for columns in setup.sum_to_zero:
        term = starts[max(start for start in starts if start <= columns[0])]
        assert isinstance(term.parts[0].variable, Factor)
        notes.append(f"{term.label} has no reference and no penalty, so its effects sum to zero.")
    if aliased := [design.columns[j] for j in setup.aliased if design.columns[j] not in constant]:
        notes.append(f"Aliased with earlier columns, so dropped: {listing(aliased)}.")
    return notes


def _objective(setup: Setup, lam: float | None) -> str:
    spec, family = setup.sample.spec, setup.sample.family
    if not lam:
        return family.loss_name
    loss, squares = family.loss_name, "Σθ²"
    if spec.objective == "mean":
        loss, squares = f"{loss}/(2Σw)" if family.quadratic else f"{loss}/Σw", "Σθ²/2"
    used = [p for p in dict.fromkeys(setup.sample.penalties) if p.penalizes]
    pieces = [
        (f"{p.weight:g} " if p.weight != 1 else "") + p.formula(squares, setup.response_scale)
        for p in used
    ]
    return f"{loss} + λ {pieces[0] if len(pieces) == 1 else '(' + ' + '.join(pieces) + ')'}"
