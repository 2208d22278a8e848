"""The search: fit, test what is left for curves and pairs, add the best, and fit again."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from formpen.coding.codings import Curve
from formpen.data.columns import read_numbers
from formpen.fitting.auto import screening
from formpen.fitting.auto.plan import PAIR_KNOTS, Candidate, Pair, Plan
from formpen.fitting.auto.screening import Residuals
from formpen.fitting.model_frame import ModelFrame, model_frame_of
from formpen.fitting.own_lambdas import rough_estimate
from formpen.fitting.selection.folds import Partition
from formpen.fitting.setup import Setup, build_problem
from formpen.solver.loss import Loss
from formpen.solver.reml import RemlFit
from formpen.solver.rows import Rows
from formpen.solver.tolerances import TINY
from formpen.solver.workers import Workers

# In standard deviations. Below about 0, REML would drop a curve.
_CURVE_SCORE = -0.3
# One that was passed over or found idle must do better than that, since no later fit checks it.
_LATE_CURVE_SCORE = 1.0
# Where curves compete for knots, a doubtful one would only make the others coarse.
_CROWDED_CURVE_SCORE = 3.0
# Many pairs are taken only if chance would seldom give any as strong as the best. Where one is
# real, weaker ones tend to be, and REML shrinks the false ones among them.
_FALSE_ALARMS, _FALSE_DISCOVERIES = 0.05, 0.4
# Once one pair is known to be real, this many false alarms are bearable.
_DOUBTFUL_ALARMS = 0.25
# Where the fit's variance is this many times the noise's, even a small interaction matters, and
# the tests miss those of correlated variables. So the best pairs are tried even if none passes.
_CLEAR_SIGNAL = 3.0
# Pairs that no test vouches for must gain this in -2 log likelihood, and the log of the number of
# ways to choose them. Pairs of noise gain less.
_LEAST_GAIN = 3.0
# Twice the log Bayes factor at which a curve or a pair leaves. It is below 0, since terms that do
# the same work each seem useless beside the others.
_IDLE = -1.0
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


class _Ranking(NamedTuple):
    # All, and those that pass the tests, with the best first.
    pairs: list[Pair]
    discoveries: list[Pair]
    is_sure: bool


class _Trial(NamedTuple):
    residuals: Residuals
    # By component, and by term.
    variances: dict[str, float]
    evidence: dict[frozenset[str], float]
    # -2 log restricted likelihood, and the variance of the fit over that of the noise.
    criterion: float
    signal: float
    is_exact: bool


def search(plan: Plan, model_frame: ModelFrame, columns: int, pairs: int, workers: Workers) -> Plan:
    """Adds at most so many coded `columns`, and so many `pairs`, to the plan of `model_frame`.

    Its rows are few, and all in memory.
    """
    request = model_frame.request

    def fit(plan: Plan, last: _Trial) -> _Trial:
        return _fit(model_frame_of(plan.formula(), request), last.variances, workers)

    def revised(plan: Plan, trial: _Trial) -> Plan:
        plan = _without_idle(plan, trial)
        return _with_curves(plan, curved, trial.residuals, columns, _LATE_CURVE_SCORE)

    trial = _fit(model_frame, {}, workers)
    if trial.is_exact:
        return plan
    curved, sides = _screening_columns(model_frame, plan)
    plan = _with_curves(plan, curved, trial.residuals, columns, _CURVE_SCORE)
    if plan.curves:
        trial = fit(plan, trial)
    additive = revised(plan, trial)

    # Pairs come in two rounds, since the strongest hide the others, and make false ones seem real.
    ranking = _ranked(additive, sides, trial.residuals)
    if not (pairs and (ranking.is_sure or trial.signal > _CLEAR_SIGNAL)):
        return additive
    first = ranking.discoveries if ranking.is_sure else ranking.pairs
    plan = _with_pairs(additive, first, columns, math.ceil(pairs / 2))
    if not (tried := len(plan.pairs)):
        return additive
    paired = fit(plan, trial)
    price = _LEAST_GAIN + math.log(math.comb(len(ranking.pairs), tried))
    if not ranking.is_sure and trial.criterion - paired.criterion < price:
        return additive
    plan = revised(plan, paired)
    return _with_pairs(plan, _ranked(plan, sides, paired.residuals).discoveries, columns, pairs)


def _fit(model_frame: ModelFrame, start: dict[str, float], workers: Workers) -> _Trial:
    setup = build_problem(model_frame, Partition.whole(model_frame.count), workers)
    estimate, variances = rough_estimate(setup, start, _TOLERANCE, workers)
    setup = setup.with_family(estimate.family)
    by_column = setup.stacking.by_set(_evidence(estimate)).sum(axis=0)
    evidence = {
        frozenset(str(part.variable.node) for part in term.parts): by_column[term.columns].sum()
        for term in model_frame.design_spec.terms
        if (len(term.parts) > 1 or term.has_own_lambda) and by_column[term.columns].any()
    }
    is_exact = setup.family.quadratic and estimate.dispersion < _EXACT * setup.response_scale**2
    slopes = estimate.theta * (np.arange(len(estimate.theta)) >= setup.problem.intercepts)
    explained = slopes @ (estimate.posterior.blocks.whole @ slopes) / setup.cases
    return _Trial(
        _residuals(setup, estimate.theta),
        variances,
        evidence,
        _criterion(setup, estimate, workers),
        explained / estimate.dispersion,
        is_exact,
    )


def _evidence(estimate: RemlFit) -> np.ndarray:
    """Twice the log of each coefficient's Bayes factor, by Savage and Dickey's ratio."""
    left = (1 - estimate.edf).clip(np.finfo(float).eps)
    sizes = estimate.posterior.precision() * estimate.theta**2 / estimate.dispersion
    return np.asarray(np.where(sizes > 0, sizes / left + np.log(left), 0))


def _criterion(setup: Setup, estimate: RemlFit, workers: Workers) -> float:
    """By Laplace's approximation. Overdispersion is allowed for, lest it pass for evidence."""
    misfit = estimate.deviance + estimate.posterior.precision() @ estimate.theta**2
    dispersion = max(misfit / setup.cases, TINY if setup.family.has_dispersion else 1)
    fitting = misfit / dispersion + setup.cases * math.log(dispersion)
    if setup.family.estimates_shape:
        fitting = misfit + Loss(Rows(setup.problem, workers)).excess()
    return float(fitting + estimate.posterior.log_determinant)


def _residuals(setup: Setup, theta: np.ndarray) -> Residuals:
    problem, family = setup.problem, setup.family
    shard = problem.shards.whole("the search")
    raw = problem.transform.apply(theta[None]).reshape(family.predictors, -1)
    eta = shard.linear_predictors(raw)
    if sets := problem.risk_sets:
        gradient = sets.evaluate(eta).expected - sets.whole.observed
    else:
        gradient = family.loadings @ family.evaluate(eta[None], shard.y)[1][0] * shard.weights
    # Any units will do, and in these no square overflows.
    gradient /= np.abs(gradient).max() or 1
    cases = 1 if shard.cases is None else shard.cases
    return Residuals(gradient, np.square(gradient).sum(axis=0) / cases)


def _screening_columns(
    model_frame: ModelFrame, plan: Plan
) -> tuple[dict[Candidate, list[np.ndarray]], dict[Candidate, np.ndarray]]:
    """Each candidate's columns as a curve, and as one side of a pair."""
    spec, curved, sides = model_frame.design_spec, {}, {}
    rows = model_frame.shards.whole("the search")
    factors = {str(f.node): i for i, f in enumerate(spec.layout.factors, len(spec.layout.numerics))}
    for candidate in plan.candidates:
        if (index := factors.get(str(candidate.node))) is not None:
            if 1 < spec.variables[index].width <= _PAIR_LEVELS:
                codes = spec.level_codes(rows.column_values, index, rows.positions)
                sides[candidate] = screening.level_columns(codes)
            continue
        x = read_numbers(rows.frame, candidate.node)[rows.rows]
        if np.fmin.reduce(x) < np.fmax.reduce(x):
            columns, basis = screening.curve_columns(x, PAIR_KNOTS)
            sides[candidate] = columns * np.sqrt(basis.smoothness)[:, None]
            if basis.width > 1:
                curved[candidate] = screening.beyond_line(x, _SCREENING_KNOTS)
    return curved, sides


def _without_idle(plan: Plan, trial: _Trial) -> Plan:
    def is_useful(*candidates: Candidate) -> bool:
        return trial.evidence.get(frozenset(str(c.node) for c in candidates), _IDLE) > _IDLE

    curves, pairs = filter(is_useful, plan.curves), (p for p in plan.pairs if is_useful(*p))
    return replace(plan, curves=tuple(curves), pairs=tuple(pairs))


def _with_curves(
    plan: Plan,
    curved: dict[Candidate, list[np.ndarray]],
    residuals: Residuals,
    columns: int,
    least: float,
) -> Plan:
    scores = {
        candidate: max(screening.score(prior, residuals) for prior in priors)
        for candidate, priors in curved.items()
        if candidate not in plan.curves
    }
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    room = int(_CURVES_SHARE * columns)
    curves = (*plan.curves, *(c for c in ranked if scores[c] > least))
    if len(curves) * Curve.default_k > room:
        curves = (*plan.curves, *(c for c in ranked if scores[c] > _CROWDED_CURVE_SCORE))
    curves = curves[: room // _FEWEST_KNOTS]
    return replace(plan, curves=curves, knots=min(Curve.default_k, room // max(len(curves), 1)))


def _ranked(plan: Plan, sides: dict[Candidate, np.ndarray], residuals: Residuals) -> _Ranking:
    if len(sides) < 2:
        return _Ranking([], [], False)
    # Where there are too many to test, those with a curve come first.
    tested = sorted(sides, key=lambda side: side not in plan.curves)[:_PAIR_VARIABLES]
    tested.sort(key=plan.candidates.index)
    firsts, seconds = np.triu_indices(len(tested), 1)
    found = screening.pair_scores([sides[side] for side in tested], residuals)
    scores, chances = (table[firsts, seconds] for table in found)
    order = np.argsort(-scores)
    pairs = [(tested[firsts[place]], tested[seconds[place]]) for place in order]
    if (alarms := chances.min() * len(chances)) > _DOUBTFUL_ALARMS:
        return _Ranking(pairs, [], False)
    # Benjamini and Hochberg's rule; SciPy's is in a module that takes longer to import than a fit.
    ranked = np.sort(chances)
    allowed = _FALSE_DISCOVERIES * np.arange(1, len(ranked) + 1) / len(ranked)
    passing = chances[order] <= ranked[ranked <= allowed].max()
    return _Ranking(pairs, list(itertools.compress(pairs, passing)), alarms < _FALSE_ALARMS)


def _with_pairs(plan: Plan, offered: list[Pair], columns: int, most: int) -> Plan:
    """With the first of those `offered` that fit, up to `most` in all."""
    pairs = list(plan.pairs)
    columns -= plan.knots * len(plan.curves) + sum(a.width * b.width for a, b in pairs)
    for a, b in offered:
        if len(pairs) == most:
            break
        if a.width * b.width <= columns and (a, b) not in pairs and not plan.is_written(a, b):
            pairs.append((a, b))
            columns -= a.width * b.width
    return replace(plan, pairs=tuple(pairs))
