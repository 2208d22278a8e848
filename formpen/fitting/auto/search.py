"""The search: fit, test what is left for curves and pairs, add the best, and fit again."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formpen.coding.codings import Curve
from formpen.data.columns import read_numbers
from formpen.fitting.auto import screening
from formpen.fitting.auto.plan import PAIR_KNOTS, Candidate, Plan
from formpen.fitting.auto.screening import Residuals
from formpen.fitting.model_frame import ModelFrame, model_frame_of
from formpen.fitting.own_lambdas import rough_estimate
from formpen.fitting.request import Request
from formpen.fitting.selection.folds import Partition
from formpen.fitting.setup import Setup, build_problem
from formpen.solver.workers import Workers

# Pairs come in rounds, since the strongest hide the others, and make false ones seem real.
_ROUNDS = 2
# In standard deviations. Below about 0, REML would drop a curve.
_CURVE_SCORE = -0.3
# Where curves compete for knots, a doubtful one would only make the others coarse.
_CROWDED_CURVE_SCORE = 3.0
# Many pairs are taken only if chance would seldom give any as strong as the best. Where one is
# real, weaker ones tend to be, and REML shrinks the false ones among them.
_FALSE_ALARMS, _FALSE_DISCOVERIES = 0.05, 0.4
# Short of that, a couple are tried, and kept only if they uncover one that is that strong.
_DOUBTFUL_ALARMS, _DOUBTFUL_PAIRS = 0.25, 2
# In -2 log likelihood. These fits only have to leave residuals.
_TOLERANCE = 0.1
# A fit that leaves less than this share of the variance leaves only rounding.
_EXACT = 1e-10
# Curves take at most this share of the columns, and would rather be few than have fewer knots.
_CURVES_SHARE, _FEWEST_KNOTS = 0.65, 8
# The bends of a curve show at this many knots, and all but the sharpest steps.
_SCREENING_KNOTS = 12
# The levels of a factor in a pair, and the most variables whose pairs are all tested.
_PAIR_LEVELS, _PAIR_VARIABLES = 30, 60


class _Trial(NamedTuple):
    residuals: Residuals
    # By component; and the terms that REML dropped.
    variances: dict[str, float]
    idle: set[str]
    idle_variables: set[frozenset[str]]
    is_exact: bool


def search(plan: Plan, request: Request, columns: int, pairs: int, workers: Workers) -> Plan:
    """Adds at most so many coded `columns`, and so many `pairs`, on the rows of `request`."""
    model_frame = model_frame_of(plan.formula(), request)
    trial = _fit(model_frame, {}, workers)
    if trial.is_exact:
        return plan
    curved, sides = _screening_columns(model_frame, plan)
    plan = _with_curves(plan, curved, trial.residuals, columns)
    is_sure = False
    for left in range(_ROUNDS, 0, -1):
        if plan.curves or plan.pairs:
            trial = _fit(model_frame_of(plan.formula(), request), trial.variances, workers)
        before = _without_idle(plan, trial)
        plan = _with_curves(before, curved, trial.residuals, columns)
        most = -((len(plan.pairs) - pairs) // left)
        plan, alarms = _with_pairs(plan, sides, trial.residuals, columns, most)
        is_sure |= alarms < _FALSE_ALARMS
        if plan.pairs == before.pairs:
            break
    return plan if is_sure else replace(plan, pairs=())


def _fit(model_frame: ModelFrame, start: dict[str, float], workers: Workers) -> _Trial:
    setup = build_problem(
        model_frame, Partition.whole(len(model_frame.y), model_frame.cases), workers
    )
    estimate, variances = rough_estimate(setup, start, _TOLERANCE, workers)
    spec = model_frame.design_spec
    kept = spec.selected(setup.stacking.by_set(estimate.theta)).any(axis=0)
    idle = list(itertools.compress(spec.terms, ~kept))
    names = {frozenset(str(part.variable.node) for part in term.parts) for term in idle}
    is_exact = setup.family.quadratic and estimate.dispersion < _EXACT * setup.response_scale**2
    return _Trial(
        _residuals(setup, estimate.theta), variances, set(map(str, idle)), names, is_exact
    )


def _residuals(setup: Setup, theta: np.ndarray) -> Residuals:
    problem, family = setup.problem, setup.family
    eta = problem.rows.times(problem.transform.apply(theta[None]).reshape(family.predictors, -1))
    if problem.offset is not None:
        eta += problem.offset
    gradient = family.loadings @ family.evaluate(eta[None], problem.y)[1][0] * problem.weights
    # Any units will do, and in these no square overflows.
    gradient /= np.abs(gradient).max() or 1
    cases = 1 if setup.partition.cases is None else setup.partition.cases
    return Residuals(gradient, np.square(gradient).sum(axis=0) / cases)


def _screening_columns(
    model_frame: ModelFrame, plan: Plan
) -> tuple[dict[Candidate, list[np.ndarray]], dict[Candidate, np.ndarray]]:
    """Each candidate's columns as a curve, and as one side of a pair."""
    spec, curved, sides = model_frame.design_spec, {}, {}
    factors = {str(f.node): i for i, f in enumerate(spec.layout.factors, len(spec.layout.numerics))}
    for candidate in plan.candidates:
        if (index := factors.get(str(candidate.node))) is not None:
            if 1 < spec.variables[index].width <= _PAIR_LEVELS:
                codes = spec.level_codes(model_frame.column_values, index, model_frame.positions)
                sides[candidate] = screening.level_columns(codes)
            continue
        x = read_numbers(model_frame.frame, candidate.node)[model_frame.rows]
        if np.fmin.reduce(x) < np.fmax.reduce(x):
            columns, basis = screening.curve_columns(x, PAIR_KNOTS)
            sides[candidate] = columns * np.sqrt(basis.smoothness)[:, None]
            if basis.width > 1:
                curved[candidate] = screening.beyond_line(x, _SCREENING_KNOTS)
    return curved, sides


def _without_idle(plan: Plan, trial: _Trial) -> Plan:
    curves = (c for c in plan.curves if str(c.curve(plan.knots)) not in trial.idle)
    pairs = (
        pair
        for pair in plan.pairs
        if frozenset(str(side.node) for side in pair) not in trial.idle_variables
    )
    return replace(plan, curves=tuple(curves), pairs=tuple(pairs))


def _with_curves(
    plan: Plan, curved: dict[Candidate, list[np.ndarray]], residuals: Residuals, columns: int
) -> Plan:
    scores = {
        candidate: max(screening.score(prior, residuals) for prior in priors)
        for candidate, priors in curved.items()
        if candidate not in plan.curves
    }
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    room = int(_CURVES_SHARE * columns)
    curves = (*plan.curves, *(c for c in ranked if scores[c] > _CURVE_SCORE))
    if len(curves) * Curve.default_k > room:
        curves = (*plan.curves, *(c for c in ranked if scores[c] > _CROWDED_CURVE_SCORE))
    curves = curves[: room // _FEWEST_KNOTS]
    return replace(plan, curves=curves, knots=min(Curve.default_k, room // max(len(curves), 1)))


def _with_pairs(
    plan: Plan, sides: dict[Candidate, np.ndarray], residuals: Residuals, columns: int, most: int
) -> tuple[Plan, float]:
    """And how many pairs as strong as the best would be expected by chance."""
    if len(sides) < 2 or not most:
        return plan, np.inf
    # Where there are too many to test, those with a curve come first.
    tested = sorted(sides, key=lambda side: side not in plan.curves)[:_PAIR_VARIABLES]
    tested.sort(key=plan.candidates.index)
    firsts, seconds = np.triu_indices(len(tested), 1)
    found = screening.pair_scores([sides[side] for side in tested], residuals)
    scores, chances = (table[firsts, seconds] for table in found)
    if (alarms := chances.min() * len(chances)) > _DOUBTFUL_ALARMS:
        return plan, alarms
    most = most if alarms < _FALSE_ALARMS else min(most, _DOUBTFUL_PAIRS)
    # Benjamini and Hochberg's rule; SciPy's is in a module that takes longer to import than a fit.
    ranked = np.sort(chances)
    allowed = _FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1) / len(ranked)
    passing = np.flatnonzero(chances <= ranked[ranked <= allowed].max())
    pairs = list(plan.pairs)
    columns -= plan.knots * len(plan.curves) + sum(a.width * b.width for a, b in pairs)
    for place in passing[np.argsort(-scores[passing])]:
        a, b = tested[firsts[place]], tested[seconds[place]]
        is_new = (a, b) not in pairs and not plan.is_written(a, b)
        if is_new and a.width * b.width <= columns and len(pairs) < len(plan.pairs) + most:
            pairs.append((a, b))
            columns -= a.width * b.width
    return replace(plan, pairs=tuple(pairs)), alarms
