"""The bootstrap: the same fit, at the same λ per row, on resampled rows."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from formpen.errors import DataError
from formpen.fitting.dispersion import overdispersion
from formpen.fitting.final_fit import conclude
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.splitting import splitter_for
from formpen.fitting.setup import set_up
from formpen.fitting.training import Training
from formpen.model.model import Model
from formpen.solver.workers import working
from formpen.syntax import tree
from formpen.text.progress import progress_bar

type _Draw = Callable[[np.random.Generator], ModelFrame]


def resampled_fits(
    training: Training,
    model: Model,
    times: int,
    seed: int,
    by: tree.Name | None,
    progress: bool | None,
) -> Iterator[tuple[Model, list[int]]]:
    """Each fit, with the coded columns that its rows left undetermined."""
    original, tuning = training.setup, training.tuning
    # With refit=false, the fit is that of the learning rows alone.
    is_partial = (
        tuning is not None and tuning.trial.judged_on.problem.rows is not original.problem.rows
    )
    sample = training.sample.subset(original.split) if is_partial else training.sample
    draw, generator = _drawing(sample, by, draws_trials(sample, model)), np.random.default_rng(seed)
    start = training.start_near(model.lam)
    with (
        working(training.request.n_jobs) as workers,
        progress_bar("Resampling", times, progress) as step,
    ):
        always = (
            original.without_penalty(workers) if model.lam == 0 else original
        ).identification.aliased
        for _ in range(times):
            drawn = _draw_usable(draw, generator)
            setup = set_up(drawn, Partition.whole(len(drawn.y), drawn.cases), workers)
            if sample.tunes_alpha:
                setup = setup.with_alpha(original.alpha)
            if model.lam == 0:
                setup = setup.without_penalty(workers)
            share = drawn.total_weights.sum() / original.problem.lane_weights[0]
            lam = model.lam and model.lam * share * original.lam_scale / setup.lam_scale
            near = None if start is None else setup.problem.penalty.clip(start[None])[0]
            fitted = conclude(model.formula, setup, lam, workers, near, infers=False)
            yield fitted, sorted(set(setup.identification.aliased) - set(always))
            step()


def draws_trials(sample: ModelFrame, model: Model) -> bool:
    """Where rows vary more than independent trials would, it is the rows that were sampled."""
    if sample.trials is None:
        return False
    mean = model.family.mean(sample.linear_predictors(model.raw)[0])
    cases = np.ones(len(mean)) if sample.cases is None else sample.cases
    residual_df = cases.sum() - np.count_nonzero(model.theta)
    return overdispersion(model.family, sample.y, mean, sample.trials * cases, residual_df) == 1


def _drawing(sample: ModelFrame, by: tree.Name | None, by_trial: bool) -> _Draw:
    if by_trial and not by:
        return functools.partial(_draw_trials, sample)
    splitter = splitter_for(sample, by)
    return lambda generator: sample.subset(splitter.draw(generator))


def _draw_trials(sample: ModelFrame, generator: np.random.Generator) -> ModelFrame:
    """As many single trials as there are, as if each had a row of its own."""
    assert sample.trials is not None
    assert sample.weights is not None
    cases = 1.0 if sample.cases is None else sample.cases
    outcomes = np.array([sample.y, 1 - sample.y]) * sample.trials * cases
    shares = outcomes.ravel() / outcomes.sum()
    events, others = generator.multinomial(round(outcomes.sum()), shares).reshape(2, -1)
    drawn = events + others
    trials, order = drawn / cases, np.flatnonzero(drawn)
    weights = sample.weights / sample.trials * trials
    redrawn = replace(sample, y=events / np.maximum(drawn, 1), weights=weights, trials=trials)
    kept_cases = None if sample.cases is None else sample.cases[order]
    return redrawn.subset(Partition(order, kept_cases, [0, len(order)], 0))


def _draw_usable(draw: _Draw, generator: np.random.Generator) -> ModelFrame:
    """Drawn anew until it has every class, without which there is no fit."""
    for _ in range(100):
        drawn = draw(generator)
        if all(rows.any() for rows in drawn.family.needed_rows(drawn.y).values()):
            return drawn
    raise DataError(
        "a class is too rare to resample: 100 draws in a row left it out.",
        hint="Merge it with another.",
    )
