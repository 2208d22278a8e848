"""Grambsch and Therneau's score test that a Cox model's effects do not change over time."""

import functools
import itertools

import numpy as np
import pandas as pd
from scipy import special

from formpen.coding.coded_terms import CodedTerm
from formpen.errors import FormpenError
from formpen.fitting.credibility import posterior_root
from formpen.fitting.final_fit import solving
from formpen.fitting.robust import choose_sandwich
from formpen.fitting.setup import Setup
from formpen.model.model import Model
from formpen.results.anova import term_names
from formpen.results.hypotheses import JOINT
from formpen.solver.information import covariance_root, independent_columns
from formpen.solver.risk_scores import RiskScores, by_unit, in_blocks
from formpen.solver.risk_sets import RiskSets

# A column whose product with time keeps less of its information than this has no trend to test.
_NO_TREND = 1e-9


def proportional_hazards(model: Model, setup: Setup) -> pd.DataFrame:
    if model.inference is None:
        cause = "a penalty" if model.lam else "a constraint that binds"
        raise FormpenError(
            f"a fit with {cause} has no test of proportional hazards: it would be wrong.",
            hint="Test its refit()." if model.lam else "Fit the formula without the constraint.",
        )
    if model.lam == 0 or model.refit_of is not None:
        with solving(setup.model_frame) as workers:
            setup = setup.without_penalty(workers, None if model.lam == 0 else model.theta)
    steps = _steps(setup)
    if not steps:
        raise FormpenError("this model has no terms to test.")
    score, variance = _score(model, setup, np.vstack(list(steps.values())))
    edges = np.cumsum([0, *map(len, steps.values())])
    tests = [
        _test(score[own], variance[own, own], model.inference.clusters)
        for own in [*itertools.starmap(slice, itertools.pairwise(edges)), slice(None)]
    ]
    names = pd.Index([*term_names(list(steps)), JOINT], name="term")
    return pd.DataFrame(tests, names, ["df", "statistic", "p_value"])


def _steps(setup: Setup) -> dict[CodedTerm, np.ndarray]:
    """By term, the coefficients of Z whose columns may change with time.

    A shrunken term may only grow or fade as a whole, and a random effect is not tested.
    """
    problem, found = setup.problem, {}
    for term in (term for term in setup.design_spec.terms if not term.is_random):
        own = np.arange(term.start, term.stop)[~problem.penalty.fixed[term.columns]]
        steps = (own[:, None] == np.arange(len(problem.start))).astype(float)
        if setup.estimate and term.penalized:
            steps = setup.estimate.theta[None, own] @ steps
        if steps.any():
            found[term] = setup.problem.transform.apply(steps)
    return found


def _score(model: Model, setup: Setup, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the products of some columns with time, and its variance given the fitted effects."""
    shard, sets = setup.problem.shards.whole("a Cox model"), setup.problem.risk_sets
    assert sets is not None
    (eta,), z, time = shard.linear_predictors(model.raw), shard.rows, _time_scale(sets)
    powers, matrix = [RiskScores(sets, eta, time**k) for k in range(3)], z.as_sparse()

    def information(power: RiskScores) -> np.ndarray:
        return in_blocks(z, raw, lambda x: power.curvature(x) @ matrix)

    plain, once, twice = map(information, powers)
    # Time is centred, since a shrunken term's own score is not 0.
    middle = np.average(time, weights=sets.whole.events[0])
    across, own = once - middle * plain, (twice - 2 * middle * once + middle**2 * plain) @ raw.T
    if setup.estimate:
        root = setup.problem.transform.apply(posterior_root(setup, setup.estimate.posterior))
    else:
        root = covariance_root(plain @ raw.T) @ raw
    explained = across @ root.T
    variance, residuals = own - explained @ explained.T, functools.partial(in_blocks, z)
    scores = residuals(raw, powers[1].residuals) - middle * residuals(raw, powers[0].residuals)
    score = scores.sum(axis=1)
    has_trend = variance.diagonal() > _NO_TREND * np.einsum("ij,ij->i", plain, raw)
    if sandwich := choose_sandwich(setup):
        scores -= residuals(explained @ root, powers[0].residuals)
        units = by_unit(scores, sandwich.of_risk_sets(setup), sets.cases)
        variance = units @ units.T
    return score, variance * np.outer(has_trend, has_trend)


def _time_scale(sets: RiskSets) -> np.ndarray:
    """By slot, one less the Kaplan–Meier estimate just before, over all strata, as in R."""
    follow_up, cases = sets.follow_up, sets.cases
    pooled = follow_up._replace(strata=np.zeros_like(follow_up.strata), labels=[""])
    together = RiskSets(pooled, sets.y, cases, cases, efron=False)
    (surviving,), (dying,) = together.sums(cases[None])
    before = np.append(1, np.cumprod(1 - dying / np.maximum(surviving + dying, 1)))
    return 1 - before[np.searchsorted(together.times, sets.times)]


def _test(score: np.ndarray, variance: np.ndarray, clusters: int) -> tuple[int, float, float]:
    kept = independent_columns(variance)
    df = int(kept.sum())
    if not df or 0 < clusters <= df:
        return df, np.nan, np.nan
    statistic = float(((covariance_root(variance[np.ix_(kept, kept)]) @ score[kept]) ** 2).sum())
    return df, statistic, special.chdtrc(df, statistic)
