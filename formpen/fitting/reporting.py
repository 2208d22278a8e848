"""Report: a solution as the model that users see, with its standard errors and notes."""

import numpy as np

from formpen.fitting import notes
from formpen.fitting.baselines import with_baselines
from formpen.fitting.estimability import cells_with_gaps, open_directions
from formpen.fitting.exposure import exposures
from formpen.fitting.final_fit import Solution
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.inference import infer
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.own_lambdas import components, variance_notes
from formpen.fitting.robust import sandwich_notes
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.tuning import Tuning
from formpen.fitting.setup import Setup
from formpen.model.model import Model, factors_needing_rows
from formpen.penalties.kinds import Fused
from formpen.solver.workers import Workers


def report(
    solution: Solution,
    workers: Workers,
    tuning: Tuning | None = None,
    refit_of: float | None = None,
    infers: bool = True,
) -> Model:
    """Without `infers`, it skips the standard errors, baselines and what the rows leave open."""
    setup, lam, model_frame = solution.setup, solution.lam, solution.setup.model_frame
    (theta,), (cuts,) = setup.documented(solution.theta[None])
    said = [notes.OPTIMISTIC] * (refit_of is not None) + (tuning.notes if tuning else [])
    own_lambdas = components(setup)
    said += notes.design_notes(setup) + variance_notes(own_lambdas)
    if setup.relax and solution.relax == 0:
        said.append("This is the penalized fit: its refit was separated or too large to relax to.")
    directions, cells, inference = None, {}, None
    if infers:
        directions, cells = open_directions(setup, workers), cells_with_gaps(setup, lam)
        inference = None if lam else infer(solution, directions, workers)
        need_rows = factors_needing_rows(
            setup.design_spec, theta, bool(lam or own_lambdas), refit_of
        )
        said += notes.estimation_notes(solution, inference, need_rows, cells)
        said += sandwich_notes(model_frame, inference, lam)
    converged = solution.converged and not solution.separated and (not tuning or tuning.converged)
    if not converged:
        said.append(notes.convergence_note(solution))
    is_by_row = inference and not inference.clusters and not own_lambdas
    if is_by_row and (clusters := model_frame.sampled_clusters):
        said.append(f"{notes.INDEPENDENT_ROWS}; bootstrap() resamples whole values of {clusters}.")
    design = setup.design
    if infers:
        types = model_frame.column_types
        design = design.for_export(types, exposures(model_frame))
    model = Model(
        model_frame.formula,
        model_frame.spec.response,  # type: ignore[arg-type]
        design,
        setup.family,
        theta,
        solution.raw,
        lam,
        notes.objective(setup, lam),
        rows=_rows_used(setup),
        dropped=model_frame.dropped,
        dropped_rows=model_frame.dropped_rows,
        deviance=solution.deviance,
        null_deviance=solution.null_deviance,
        converged=converged,
        separated=solution.separated,
        notes=said,
        is_weighted=_is_weighted(model_frame),
        weighted_by=model_frame.request.weight_columns,
        curve=tuning.curve if tuning else None,
        theta_path=tuning.setup.documented(tuning.path)[0] if tuning and tuning.curve else None,
        inference=inference,
        thresholds=cuts if setup.family.has_thresholds else None,
        alpha=setup.alpha if model_frame.tunes_alpha and lam else None,
        fused=[i for i, penalty in enumerate(model_frame.penalties) if isinstance(penalty, Fused)],
        refit_of=refit_of,
        relax=solution.relax,
        cells=cells,
        components=own_lambdas,
        open_directions=directions.of_rows(setup) if directions else None,
    )
    return with_baselines(model, setup) if infers else model


def _rows_used(setup: Setup) -> int:
    """A row whose cases are in several parts counts once."""
    if "cases" not in setup.model_frame.given or len(setup.partition.edges) == 2:
        return setup.problem.count
    return int(setup.model_frame.shards.total(_distinct_rows, setup.partition))


def _distinct_rows(rows: FrameRows, partition: Partition) -> int:
    order = partition.arrange(rows).order
    return len(rows.y if order is None else np.unique(order))


def _is_weighted(model_frame: ModelFrame) -> bool:
    """By more than the trials."""
    if "trials" not in model_frame.given:
        return "weights" in model_frame.given
    return bool(model_frame.shards.total(_weighs_trials))


def _weighs_trials(rows: FrameRows) -> bool:
    return bool(np.any(rows.weights != rows.trials))
