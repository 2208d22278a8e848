"""Predictions of a fit's own rows, each by a fit that did not see it."""

import functools
from dataclasses import replace

import numpy as np

from formpen.coding.design import DesignSpec
from formpen.errors import DataError
from formpen.families import Family
from formpen.families.performance import Predictions
from formpen.fitting.auto.choice import with_chosen_formula
from formpen.fitting.final_fit import Solution, solve, solving
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame, model_frame_of
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.held_out import HeldOut, Predicted
from formpen.fitting.selection.splitting import (
    kept_together,
    kinds_by_part,
    split_rows,
    splitter_for,
)
from formpen.fitting.selection.tuning import Tuning, choose_lambda
from formpen.fitting.setup import Setup, build_problem, build_problems
from formpen.fitting.unseen_levels import UnseenLevels
from formpen.model.model import Model
from formpen.model.survival_scoring import SurvivalPredictions
from formpen.shards.base import Shards
from formpen.solver.reml import with_prior
from formpen.solver.workers import Workers

_FOLDS = 5
# With so many rows, one fold gives a measure to two or three digits, for the cost of one fit.
_ONE_FOLD_FROM = 500_000
# A λ that is estimated from all rows flatters the deviance explained by about one row's share.
# With this many rows for each λ, that is below the measure's own error; with fewer, fits are quick.
_ROWS_PER_LAMBDA = 200


def held_out_predictions(model: Model, tuning: Tuning) -> tuple[Shards[Predictions], str]:
    """With a sentence that says how they were made."""
    setup, model_frame = tuning.setup, tuning.setup.model_frame
    has_folds = bool(setup.partition.held_out or setup.validation)
    if has_folds:
        assert tuning.splits is not None
        # Of repeated folds, the first deal.
        partition, method = tuning.splits.partitions[0], tuning.splits.method.split(" × ")[-1]
    else:
        partition, method = _new_folds(model_frame)
    lam = model.lam if model.refit_of is None else model.refit_of
    if setup.estimate and _informative_rows(model_frame) < _ROWS_PER_LAMBDA * len(model.components):
        predicted = _from_scratch(model, model_frame, partition)
        kept = f"{'the formula and ' * bool(model.choice)}every λ chosen anew in each fold"
    elif model.refit_of is not None:
        predicted = _refitted(setup, partition, has_folds, model.refit_of)
        kept = "the terms selected anew in each fold, at the same λ"
    elif lam == 0:
        predicted, kept = _unpenalized(model_frame, partition), ""
    else:
        with solving(model_frame) as workers:
            if not has_folds:
                setup = _on_folds(setup, partition, workers)
            if tuning.setup.estimate:
                lam = 1 / setup.lam_scale
            held_out, exact = HeldOut(setup), has_folds or model_frame.count < _ONE_FOLD_FROM
            path = held_out.solved(lam or 0.0, workers, exact)
            predicted = held_out.predictors(path)
        kept = "" if lam is None else "this fit's λ" + " and relax" * bool(setup.relax)
        if tuning.setup.estimate:
            kept = f"this fit's {'formula and ' * bool(model.choice)}λs"
    tested = model_frame.subset(partition.only(0, partition.held_out))
    predictions = predictions_of(tested, predicted)
    return predictions, f"Held out by {method}{f', with {kept}' * bool(kept)}."


def predictions_of(tested: ModelFrame, predicted: Shards[Predicted]) -> Shards[Predictions]:
    return tested.shards.paired(predicted).map(beside_responses)


def beside_responses(pair: tuple[FrameRows, Predicted]) -> Predictions:
    rows, (eta, family) = pair
    positions = np.arange(len(rows.frame))[rows.rows]
    found = (family, eta, rows.y, rows.total_weights, rows.offset, positions, rows.cases)
    return SurvivalPredictions(*found, rows.follow_up) if rows.follow_up else Predictions(*found)


def fit_part(model_frame: ModelFrame, training: Partition) -> tuple[Solution, Tuning]:
    """The whole fit, with every choice, made from these rows alone."""
    trained = model_frame.subset(training)
    trained.require_estimable()
    trained = _learned_from(trained, model_frame, training).subset(training)
    splits = split_rows(trained)
    with solving(trained) as workers:
        tuning = choose_lambda(build_problems(trained, splits, workers), splits, workers)
        return solve(tuning.setup, tuning.lam, tuning.start, workers), tuning


def predict_part(solution: Solution, tested: ModelFrame) -> Shards[Predicted]:
    """For other rows of the frame that the solution was fitted to."""
    (raw,) = UnseenLevels(solution.setup).averaged(solution.raw[None])
    own = solution.setup.model_frame
    pairs = own.shards.paired(tested.shards)
    return pairs.map(_predicted, own.design_spec, raw, solution.setup.family)


def _predicted(
    pair: tuple[FrameRows, FrameRows], design_spec: DesignSpec, raw: np.ndarray, family: Family
) -> Predicted:
    own, tested = pair
    rows = replace(own, positions=tested.positions, offset=tested.offset)
    return Predicted(rows.linear_predictors(design_spec, raw), family)


def _learned_from(trained: ModelFrame, whole: ModelFrame, training: Partition) -> ModelFrame:
    """All the rows, with the knots, and any formula that `auto` chooses, from the trained ones."""
    if not (whole.spec.auto or any(v.is_smooth for v in whole.design_spec.variables)):
        return whole
    cases = functools.partial(_training_cases, training)
    request = replace(whole.request, training_cases=cases)
    if whole.spec.auto:
        return with_chosen_formula(replace(whole, request=request), learning=trained)
    return model_frame_of(whole.formula, request)


def _training_cases(training: Partition, rows: FrameRows) -> np.ndarray:
    trained, count = rows.subset(training.arrange(rows)), len(rows.frame)
    return np.bincount(np.arange(count)[trained.rows], trained.cases, count).astype(float)


def _new_folds(model_frame: ModelFrame) -> tuple[Partition, str]:
    clusters = kept_together(model_frame)
    splitter, by = splitter_for(model_frame, clusters), f" by {clusters}" if clusters else ""
    partition = splitter.split(min(_FOLDS, splitter.units), np.random.default_rng(0))
    method = f"{partition.held_out}-fold CV{by} (seed 0)"
    if min(model_frame.count, splitter.units) >= _ONE_FOLD_FROM:
        partition = partition.holding_out_first(model_frame.shards)
        method = f"holdout ({1 / _FOLDS:.0%}{by}, seed 0)"
    for kind, rows in kinds_by_part(model_frame, partition).items():
        present = rows > 0
        if (present.sum() - present[: partition.held_out]).min() == 0:
            raise DataError(
                f"too few rows have {kind} for any to be held out.",
                hint="Give other rows as data=.",
            )
    return partition, method


def _informative_rows(model_frame: ModelFrame) -> float:
    """Where events are rare, it is they that count."""
    cases, kinds = model_frame.shards.total(_cases_by_kind, model_frame.family)
    return float(min(kinds.values(), default=cases))


def _cases_by_kind(rows: FrameRows, family: Family) -> tuple[float, dict[str, float]]:
    cases = np.ones(len(rows.y)) if rows.cases is None else rows.cases
    return cases.sum(), {kind: cases @ own for kind, own in family.needed_rows(rows.y).items()}


def _on_folds(fitted: Setup, partition: Partition, workers: Workers) -> Setup:
    """The same penalties, with a lane for each fold."""
    setup = replace(build_problem(fitted.model_frame, partition, workers), relax=fitted.relax)
    if fitted.model_frame.tunes_alpha:
        setup = setup.with_alpha(fitted.alpha)
    if fitted.variance_fit:
        setup = setup.with_variances(fitted.variance_fit)
    if fitted.estimate:
        setup = replace(setup, problem=with_prior(setup.problem, fitted.estimate.prior))
    return setup


def _refitted(setup: Setup, partition: Partition, has_folds: bool, lam: float) -> Shards[Predicted]:
    """Terms selected on all rows would be flattered by any fold, so each selects its own."""
    with solving(setup.model_frame) as workers:
        folded = setup if has_folds else _on_folds(setup, partition, workers)
        folded = replace(folded, relax=None)
        thetas = folded.documented(HeldOut(folded).solved(lam, workers).theta)[0]
    return _unpenalized(setup.model_frame, partition, thetas if setup.validation else thetas[1:])


def _unpenalized(
    model_frame: ModelFrame, partition: Partition, thetas: np.ndarray | None = None
) -> Shards[Predicted]:
    """On all the terms, or on those of each fold's θ."""
    parts = []
    with solving(model_frame) as workers:
        for k in range(partition.held_out):
            setup = build_problem(model_frame, partition.without(k, model_frame.shards), workers)
            setup = setup.without_penalty(workers, None if thetas is None else thetas[k])
            solution = solve(setup, None, None, workers)
            parts.append(predict_part(solution, model_frame.subset(partition.only(k))))
    return _joined(parts)


def _from_scratch(model: Model, model_frame: ModelFrame, partition: Partition) -> Shards[Predicted]:
    if model.choice:
        model_frame = model_frame_of(model.choice.asked, model_frame.request)
    parts = []
    for k in range(partition.held_out):
        solution, _ = fit_part(model_frame, partition.without(k, model_frame.shards))
        parts.append(predict_part(solution, model_frame.subset(partition.only(k))))
    return _joined(parts)


def _joined(parts: list[Shards[Predicted]]) -> Shards[Predicted]:
    """By halves, so that tasks are nested little however many folds there are."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return _joined(parts[:half]).paired(_joined(parts[half:])).map(Predicted.joined)
