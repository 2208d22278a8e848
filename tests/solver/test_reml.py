"""The REML engine on bare arrays, against the marginal likelihood written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse

from formpen import limits
from formpen.families import FAMILIES
from formpen.matrices.linear_map import LinearMap
from formpen.matrices.raw_rows import RawRows
from formpen.penalties.weights import LOWER, UPPER, PenaltyWeights
from formpen.shards.base import Shards
from formpen.solver.forms import TooLarge
from formpen.solver.problem import Problem
from formpen.solver.reml import reml
from formpen.solver.shard import Extent, Shard
from formpen.solver.workers import working


@pytest.fixture(autouse=True)
def one_thread():
    with working(1):
        yield


def sample(family="gaussian", levels=(60, 7), curves=6, count=240):
    """A line, a curve with two overlapping priors, and crossed factors."""
    rng = np.random.default_rng(1)
    x, orders = rng.random(count), np.arange(1.0, curves + 1)
    dense = np.vstack([np.ones(count), x, np.cos(np.pi * np.outer(orders, x))])
    codes = np.array([rng.integers(size, size=count) for size in levels], np.int32)
    *starts, size = len(dense) + np.cumsum([0, *levels])
    rows = RawRows(dense, codes, np.array([[k, 0, at] for k, at in enumerate(starts)]), int(size))
    loadings = np.zeros((2 + len(levels), size))
    loadings[:2, 2 : len(dense)] = orders**-2, orders**-4
    for line, at, width in zip(loadings[2:], starts, levels, strict=True):
        line[at : at + width] = 1
    offset, weights = rng.normal(size=count) / 5, rng.integers(1, 4, count).astype(float)
    effects = sum(rng.normal(size=n)[code] / 2 for n, code in zip(levels, codes, strict=True))
    eta = offset + np.sin(7 * x) + effects
    y = {
        "gaussian": eta - offset + rng.normal(size=count) / 2,
        "binomial": rng.logistic(size=count) < eta,
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(4, np.exp(eta)),
    }[family].astype(float)
    offset, family = None if family == "gaussian" else offset, FAMILIES[family]()
    every, columns, start = np.arange(size), np.zeros((1, 4, size)), np.zeros(size)
    columns[0, LOWER], columns[0, UPPER], start[:1] = (
        -np.inf,
        np.inf,
        family.start(y, weights, offset),
    )
    same = LinearMap.from_entries(every, every, np.ones((1, size)), (size, size), np.full(size, -1))
    penalty = PenaltyWeights(np.arange(size + 1), columns, np.zeros((1, 5, size)), np.zeros(size))
    units = np.ones(size)
    shard = Shard(rows, y, weights, offset, [0, count])
    return Problem(
        Shards(shard), Extent.of(shard), family, same, penalty, units, start, 1
    ), loadings


def rows_of(problem):
    return problem.shards.whole("a test")


def with_response(problem, y):
    shard = replace(rows_of(problem), y=y)
    return replace(problem, shards=Shards(shard), extent=Extent.of(shard))


def solve(problem, loadings, cases=None, **options):
    with working(1) as workers:
        return reml(
            problem,
            sparse.csr_array(loadings),
            cases or len(rows_of(problem).y),
            workers,
            **options,
        )


def bounded(problem, column, lower, upper):
    columns = problem.penalty.columns.copy()
    columns[0, LOWER:, column] = lower, upper
    return replace(problem, penalty=replace(problem.penalty, columns=columns))


def criterion(variances, problem, loadings, response, weights):
    """-2 log restricted likelihood, from the rows' own covariance."""
    x = rows_of(problem).rows.as_sparse().toarray()
    free, covariance = x[:, ~loadings.any(axis=0)], (x * (variances @ loadings)) @ x.T
    covariance += np.diag(1 / weights)
    scaled = np.linalg.solve(covariance, free)
    residuals = response - free @ np.linalg.solve(free.T @ scaled, scaled.T @ response)
    misfit, left = residuals @ np.linalg.solve(covariance, residuals), len(x) - free.shape[1]
    if problem.family.has_dispersion:
        misfit = left * np.log(misfit)
    return np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(free.T @ scaled)[1] + misfit


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
@pytest.mark.parametrize(
    ("levels", "curves"), [((9, 7), 6), ((60, 7), 6), ((500, 70), 6), ((600, 7), 12)]
)
def test_the_fit_is_the_reml_fit_of_its_own_working_model(family, levels, curves):
    problem, loadings = sample(family, levels, curves)
    fit, x = solve(problem, loadings), rows_of(problem).rows.as_sparse().toarray()
    assert fit.converged
    eta = x @ fit.theta
    mean = eta if family == "gaussian" else problem.family.mean(eta + rows_of(problem).offset)
    slope = {"gaussian": 1, "binomial": mean * (1 - mean)}.get(family, mean)
    weights = rows_of(problem).weights * slope**2 / problem.family.variance(mean)
    response = eta + (rows_of(problem).y - mean) / slope
    given = (problem, loadings, response, weights)
    bounds = [(0, None)] * len(loadings)
    best = optimize.minimize(criterion, fit.variances, given, bounds=bounds, options={"maxiter": 3})
    assert criterion(fit.variances, *given) < best.fun + 1e-4

    kept = fit.prior > 0
    gram, covariance = (x.T * weights @ x)[kept][:, kept], np.zeros((len(kept), len(kept)))
    covariance[np.ix_(kept, kept)] = np.linalg.inv(gram + np.diag(1 / fit.prior[kept]))
    root, independent = fit.posterior.root(), fit.posterior.independent()
    assert fit.theta == pytest.approx(covariance @ (x.T @ (weights * response)), abs=1e-4)
    assert np.allclose(root.T @ root + independent, covariance, atol=1e-3)
    assert np.allclose(fit.posterior.variances(), covariance.diagonal(), rtol=1e-3)
    assert fit.edf[kept] == pytest.approx((covariance[kept][:, kept] @ gram).diagonal(), abs=1e-3)
    if problem.family.has_dispersion:
        squares = weights @ (response - eta) ** 2
        assert fit.dispersion == pytest.approx(squares / (len(x) - fit.edf.sum()), rel=1e-3)


@pytest.mark.parametrize("groups", [60, 400])
@pytest.mark.parametrize("start", [None, np.zeros(5)])
def test_a_groups_intercept_and_slope_are_eliminated_together(groups, start):
    problem, loadings = sample(levels=(groups, groups, 7))
    z = rows_of(problem).rows
    z.strips[1, :2] = 0, 1
    problem = with_response(problem, rows_of(problem).y + np.sin(z.codes[0]) * z.dense[1] * 2)
    fit, given = (
        solve(problem, loadings, start=start),
        (problem, loadings, rows_of(problem).y, rows_of(problem).weights),
    )
    assert fit.posterior.blocks.within.shape == (groups, 2, 2)
    assert fit.variances[2:4].all()
    best = optimize.minimize(criterion, fit.variances, given, bounds=[(0, None)] * 5)
    assert criterion(fit.variances, *given) < best.fun + 1e-4
    kept = fit.prior > 0
    x, root = z.as_sparse().toarray()[:, kept], fit.posterior.root()
    covariance = np.linalg.inv(x.T * rows_of(problem).weights @ x + np.diag(1 / fit.prior[kept]))
    assert np.allclose((root.T @ root + fit.posterior.independent())[kept][:, kept], covariance)
    assert np.allclose(fit.posterior.variances()[kept], covariance.diagonal())


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_the_units_of_the_response_and_the_loadings_do_not_matter(unit):
    problem, loadings = sample()
    fit, other = (
        solve(problem, loadings),
        solve(with_response(problem, rows_of(problem).y * unit), loadings / unit),
    )
    assert other.edf == pytest.approx(fit.edf, abs=1e-8)
    assert other.dispersion / unit**2 == pytest.approx(fit.dispersion)


def test_groups_with_equal_means_have_a_variance_of_exactly_0():
    problem, loadings = sample(levels=(60,), curves=0)
    codes, y, weights = rows_of(problem).rows.codes[0], rows_of(problem).y, rows_of(problem).weights
    means = np.bincount(codes, y * weights) / np.bincount(codes, weights).clip(1)
    fit = solve(with_response(problem, y - means[codes]), loadings)
    assert fit.converged
    assert not fit.variances.any()
    assert not fit.theta[2:].any()


def test_a_factor_that_is_also_unpenalized_has_no_variance():
    problem, loadings = sample(levels=(7, 7))
    rows_of(problem).rows.codes[1], loadings[3] = rows_of(problem).rows.codes[0], 0
    fit = solve(problem, loadings)
    assert fit.converged
    assert fit.variances[2] == 0


@pytest.mark.parametrize("noise", [1e-3, 1e-5])
def test_little_noise_is_still_measured(noise):
    problem, loadings = sample(levels=(60,), curves=0)
    rng = np.random.default_rng(2)
    errors = noise * rng.normal(size=240) / np.sqrt(rows_of(problem).weights)
    fit = solve(
        with_response(problem, rng.normal(size=60)[rows_of(problem).rows.codes[0]] + errors),
        loadings,
    )
    assert fit.converged
    assert fit.dispersion == pytest.approx(noise**2, rel=0.3)
    assert fit.variances[2] * fit.dispersion == pytest.approx(1, rel=0.4)


@pytest.mark.parametrize("size", [0, 1])
def test_a_response_with_no_noise_is_fitted_exactly(size):
    problem, loadings = sample()
    y = size * np.sin(rows_of(problem).rows.codes[0])
    fit = solve(with_response(problem, y), loadings)
    assert rows_of(problem).rows.times(fit.theta[None])[0] == pytest.approx(y, abs=1e-6)


@pytest.mark.parametrize("count", [40, 50, 60, 70])
def test_more_columns_than_rows_do_not_lead_to_interpolation(count):
    problem, loadings = sample(levels=(9,), curves=200, count=count)
    fit, given = (
        solve(problem, loadings),
        (problem, loadings, rows_of(problem).y, rows_of(problem).weights),
    )
    best = optimize.minimize(criterion, np.ones(3), given, bounds=[(0, None)] * 3)
    assert fit.converged
    assert criterion(fit.variances, *given) < best.fun + 1e-4


def test_counts_equal_repeated_rows():
    problem, loadings = sample()
    rows = np.repeat(np.arange(240), rows_of(problem).weights.astype(int))
    z = replace(
        rows_of(problem).rows,
        dense=rows_of(problem).rows.dense.take(rows, 1),
        codes=rows_of(problem).rows.codes.take(rows, 1),
    )
    shard = Shard(z, rows_of(problem).y[rows], np.ones(len(rows)), None, [0, len(rows)])
    repeated = replace(problem, shards=Shards(shard), extent=Extent.of(shard))
    assert solve(problem, loadings, len(rows)).theta == pytest.approx(
        solve(repeated, loadings).theta
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_bound_that_binds_is_a_fixed_coefficient(family):
    problem, loadings = sample(family)
    fit, fixed = (solve(bounded(problem, 1, 25, upper), loadings) for upper in (np.inf, 25))
    assert fit.converged
    assert fit.theta[1] == fixed.theta[1] == 25
    assert fit.edf[1] == 0
    assert fit.theta == pytest.approx(fixed.theta, abs=1e-3)


def test_a_start_of_0_or_far_away_reaches_the_same_variances():
    problem, loadings = sample()
    fit = solve(problem, loadings)
    for start in (np.zeros(4), np.array([np.nan, 1e6, 1e-9, 1e6])):
        assert solve(problem, loadings, start=start).edf == pytest.approx(fit.edf, abs=1e-3)


def test_only_the_largest_factor_is_exempt_from_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "REML_COLUMNS", 50)
    assert solve(*sample(levels=(90, 7))).converged
    with pytest.raises(TooLarge, match="68 coefficients"):
        solve(*sample(levels=(90, 60)))
