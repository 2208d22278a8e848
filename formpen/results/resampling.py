"""The bootstrap: the same fit, at the same λ per row, on resampled rows."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from formpen.errors import DataError
from formpen.fitting.dispersion import overdispersion, pearson_statistic
from formpen.fitting.final_fit import solve, solving
from formpen.fitting.frame_rows import FrameRows
from formpen.fitting.model_frame import ModelFrame
from formpen.fitting.reporting import report
from formpen.fitting.selection.arrangement import Arrangement
from formpen.fitting.selection.clusters import group_numbers
from formpen.fitting.selection.folds import Partition
from formpen.fitting.selection.splitting import require_units
from formpen.fitting.selection.tuning import Tuning
from formpen.fitting.setup import Setup, build_problem
from formpen.model.model import Model
from formpen.solver.reml import with_prior
from formpen.syntax import tree
from formpen.text.progress import progress_bar

# A single class of one row is drawn 63% of the time, so only many such classes get this far.
_MOST_DRAWS = 100

type _Draw = Callable[[np.random.Generator], ModelFrame]


def resampled_fits(
    tuning: Tuning, model: Model, times: int, seed: int, by: tree.Node | None, progress: bool | None
) -> Iterator[tuple[Model, list[int]]]:
    """Each fit, with the coded columns that its rows left undetermined."""
    original, model_frame, start = tuning.setup, tuning.setup.model_frame, tuning.start
    if original.validation:
        # With refit=false, the fit is that of the training rows alone.
        model_frame = model_frame.subset(original.partition)
    draw = _drawing(model_frame, by, draws_trials(model_frame, model))
    generator = np.random.default_rng(seed)
    with solving(model_frame) as workers, progress_bar("Resampling", times, progress) as step:
        fitted = original.without_penalty(workers) if model.lam == 0 else original
        always = set(fitted.identification.aliased)
        for _ in range(times):
            drawn = _draw_usable(draw, generator)
            setup = build_problem(drawn, Partition.whole(drawn.count), workers)
            setup = replace(setup, relax=original.relax)
            if model_frame.tunes_alpha:
                setup = setup.with_alpha(original.alpha)
            share = _rows_of(drawn).total_weights.sum() / original.problem.lane_weights[0]
            if kept := original.variance_fit:
                prior = kept.prior / _times_drawn(original, setup, share)
                setup = setup.with_variances(replace(kept, prior=prior))
            lam = model.lam and model.lam * share * original.lam_scale / setup.lam_scale
            near = None if start is None else setup.problem.penalty.clip(start[None])[0]
            if estimate := original.estimate:
                prior = estimate.prior / _times_drawn(original, setup, share)
                setup = replace(setup, problem=with_prior(setup.problem, prior))
                lam, near = 1 / setup.lam_scale, None
            solution = solve(setup, lam, near, workers)
            aliased = set(solution.setup.identification.aliased) - always
            yield report(solution, workers, infers=False), sorted(aliased)
            step()


def _rows_of(model_frame: ModelFrame) -> FrameRows:
    return model_frame.shards.whole("the bootstrap")


def _times_drawn(original: Setup, drawn: Setup, share: float) -> np.ndarray:
    """What multiplies each coefficient's penalty: a group that is drawn twice is two groups."""
    design_spec, times = original.design_spec, np.full(original.design_spec.width, share)
    for term in (term for term in design_spec.terms if term.is_random):
        groups = term.parts[-1]
        before, after = (
            np.bincount(
                design_spec.level_codes(rows.column_values, groups.index, rows.positions),
                rows.total_weights,
                groups.variable.width,
            )[: groups.width]
            for rows in map(_rows_of, (original.model_frame, drawn.model_frame))
        )
        ratios = np.divide(after, before, out=np.ones(len(after)), where=after > 0)
        times[term.columns] = ratios.repeat(term.width // groups.width)
    return times[original.stacking.columns]


def draws_trials(model_frame: ModelFrame, model: Model) -> bool:
    """Where rows vary more than independent trials would, it is the rows that were sampled."""
    rows = _rows_of(model_frame)
    if rows.trials is None:
        return False
    mean = model.family.mean(rows.linear_predictors(model_frame.design_spec, model.raw)[0])
    cases = np.ones(len(mean)) if rows.cases is None else rows.cases
    residual_df = cases.sum() - np.count_nonzero(model.theta)
    pearson = pearson_statistic(model.family, rows.y, mean, rows.trials * cases)
    return overdispersion(model.family, pearson, residual_df) == 1


def _drawing(model_frame: ModelFrame, by: tree.Node | None, by_trial: bool) -> _Draw:
    if by_trial and not by:
        return functools.partial(_draw_trials, model_frame)
    clusters = group_numbers(model_frame, by) if by else None
    units = int(model_frame.case_count if clusters is None else clusters.max() + 1)
    require_units(model_frame, units, by)
    return functools.partial(_draw, model_frame, clusters, units)


def _draw(
    model_frame: ModelFrame, clusters: np.ndarray | None, units: int, generator: np.random.Generator
) -> ModelFrame:
    """As many rows, cases or clusters as there are, with replacement."""
    rows = _rows_of(model_frame)
    cases = np.ones(len(rows.y)) if rows.cases is None else rows.cases
    if clusters is None:
        cases = generator.multinomial(units, cases / cases.sum()).astype(float)
    else:
        cases = (
            cases * np.bincount(generator.integers(units, size=units), minlength=units)[clusters]
        )
    order = np.flatnonzero(cases)
    return model_frame.with_rows(rows.subset(Arrangement(order, cases[order], [0, len(order)], 0)))


def _draw_trials(model_frame: ModelFrame, generator: np.random.Generator) -> ModelFrame:
    """As many single trials as there are, as if each had a row of its own."""
    rows = _rows_of(model_frame)
    assert rows.trials is not None
    assert rows.weights is not None
    cases = 1.0 if rows.cases is None else rows.cases
    outcomes = np.array([rows.y, 1 - rows.y]) * rows.trials * cases
    shares = outcomes.ravel() / outcomes.sum()
    events, others = generator.multinomial(round(outcomes.sum()), shares).reshape(2, -1)
    drawn = events + others
    trials, order = drawn / cases, np.flatnonzero(drawn)
    weights = rows.weights / rows.trials * trials
    redrawn = replace(rows, y=events / np.maximum(drawn, 1), weights=weights, trials=trials)
    kept_cases = None if rows.cases is None else rows.cases[order]
    return model_frame.with_rows(redrawn.subset(Arrangement(order, kept_cases, [0, len(order)], 0)))


def _draw_usable(draw: _Draw, generator: np.random.Generator) -> ModelFrame:
    """Drawn anew until it has every class, without which there is no fit."""
    for _ in range(_MOST_DRAWS):
        drawn = draw(generator)
        if not drawn.lacking:
            return drawn
    raise DataError(
        f"a class is too rare to resample: {_MOST_DRAWS} draws in a row left it out.",
        hint="Merge it with another.",
    )
