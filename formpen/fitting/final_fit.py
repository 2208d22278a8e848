"""The exact fit to all rows at one λ, as a model."""

import numpy as np

from formpen.fitting.estimability import cells_with_gaps, open_directions
from formpen.fitting.inference import infer
from formpen.fitting.notes import design_notes, estimation_notes, objective, separation_note
from formpen.fitting.reporting import reported
from formpen.fitting.setup import Setup
from formpen.formula.formula import Formula
from formpen.model.model import Model
from formpen.penalties.kinds import Fused
from formpen.solver.path import Path
from formpen.solver.problem import Problem
from formpen.solver.workers import Workers

# A coefficient that still moves this far once the objective has settled has no finite optimum.
_RUNAWAY = 0.5
# An effect below this share of the largest, or of the response's spread, is rounding.
_ROUNDING = 1e-13
# The solver knows a gradient to about this share.
_ON_EDGE = 1e-8


def conclude(
    formula: Formula,
    setup: Setup,
    lam: float | None,
    workers: Workers,
    start: np.ndarray | None = None,
    folds_converged: bool = True,
    infers: bool = True,
    refit_of: float | None = None,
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
    solved = _without_rounding(solved, problem, solver_lam, 2 * null_loss)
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
        dropped_rows=sample.dropped_rows,
        deviance=2 * max(float(path.newton.loss[0]), 0.0),
        null_deviance=2 * max(null_loss, 0.0),
        converged=path.newton.converged and folds_converged,
        notes=design_notes(setup),
        is_weighted=sample.weights is not None
        and not np.array_equal(sample.weights, sample.trials),  # type: ignore[arg-type]
        refit_of=refit_of,
        alpha=setup.alpha if sample.tunes_alpha and lam else None,
        fused=[i for i, penalty in enumerate(sample.penalties) if isinstance(penalty, Fused)],
    )
    (model.theta,), (cuts,) = reported(model, setup, solved[None])
    model.thresholds = cuts if family.has_thresholds else None
    if infers:
        directions = open_directions(setup, workers)
        model.open_directions = None if directions is None else directions.of_rows(setup)
        model.cells = cells_with_gaps(setup, lam)
        model.inference = None if lam else infer(model, setup, solved, directions, workers)
        model.notes += estimation_notes(model, setup)
    runaway = setup.stacking.by_set(moved * (moved > _RUNAWAY)).max(axis=0)
    model.separated = bool(runaway.any()) and not family.quadratic
    if model.separated:
        model.converged = False
        model.notes.append(separation_note(model, runaway))
    elif not model.converged:
        where = "in some folds or at some λ" if path.newton.converged else "in the final fit"
        model.notes.append(f"The solver did not converge {where}, so the results may be inexact.")
    return model


def _without_rounding(
    solved: np.ndarray, problem: Problem, lam: float, null_deviance: float
) -> np.ndarray:
    """With 0 for each coefficient that differs from it only by rounding."""
    sizes, penalty, units = np.abs(solved), problem.penalty, problem.units
    effects, firsts, widths = sizes * units, penalty.edges[:-1], np.diff(penalty.edges)
    norms = np.repeat(penalty.norm[0], widths)
    radii = np.repeat(np.sqrt(np.add.reduceat(sizes**2, firsts)), widths)
    # About how much its gradient would change, were the coefficient put at 0.
    change = sizes * (null_deviance * units**2 + 2 * lam * penalty.square[0])
    largest = effects[problem.intercepts :].max(initial=1)
    is_lost = change + lam * norms * sizes / radii.clip(1e-300) < (
        _ROUNDING * largest * null_deviance * units
    )
    # At the λ where a group enters, the last digits of its gradient decide whether it has.
    on_edge = (change < _ON_EDGE * lam * (penalty.absolute[0] + norms)) & (effects < _ON_EDGE)
    is_lost = (is_lost & ~penalty.bounded & (effects < _ROUNDING * largest)) | np.repeat(
        np.logical_and.reduceat(on_edge & ~penalty.at_bound(solved) | (sizes == 0), firsts), widths
    )
    is_lost[: problem.intercepts] = False
    return penalty.clip(np.where(is_lost, 0.0, solved)[None])[0]
