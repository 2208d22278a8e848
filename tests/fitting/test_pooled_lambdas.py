"""`reml(pool=)` draws the λs of like terms together."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import formpen


def lines(slopes, rows=80):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, len(slopes)))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return pd.DataFrame(x).add_prefix("x").assign(y=x @ slopes + rng.normal(size=rows))


def test_the_fit_is_that_of_the_posterior_mode():
    data = lines([1.0, 0.5, -0.3, 0.2, 0.0])
    x, y = data.drop(columns="y").to_numpy(), (data.y - data.y.mean()).to_numpy()

    def covariance(logs):
        return np.eye(len(y)) + (x * np.exp(logs)) @ x.T

    def criterion(unknowns):
        logs, scale = unknowns[1:], unknowns[0]
        misfit = (len(y) - 1) * np.log(y @ np.linalg.solve(covariance(logs), y))
        prior = 2 * np.sum(logs - scale + np.exp(scale - logs))
        return np.linalg.slogdet(covariance(logs))[1] + misfit + prior

    logs = optimize.minimize(criterion, np.full(6, -1.0)).x[1:]
    expected = np.exp(logs) * (x.T @ np.linalg.solve(covariance(logs), y))
    fit = formpen.fit("y ~ . | ridge(λ=reml(pool=2))", data)
    np.testing.assert_allclose(fit.coef.iloc[1:], expected, atol=1e-3)


def test_it_runs_from_a_lambda_for_each_term_to_one_for_all():
    data = lines([1.0, 0.5, -0.3, 0.2])
    own, none = (formpen.fit(f"y ~ . | ridge(λ={r})", data) for r in ("reml", "reml(pool=0)"))
    assert own.coef.equals(none.coef)
    most = formpen.fit("y ~ . | ridge(λ=reml(pool=100))", data)
    shared = formpen.fit("y ~ block(x0, x1, x2, x3) | ridge(λ=reml)", data)
    np.testing.assert_allclose(most.coef, shared.coef, atol=2e-3)


def test_terms_with_nothing_to_say_are_dropped_exactly():
    data = lines([0.0] * 4)
    x = data.drop(columns="y").to_numpy()
    data["y"] -= x @ np.linalg.lstsq(x, data.y)[0] / 2
    fit = formpen.fit("y ~ . | ridge(λ=reml(pool=2))", data)
    assert fit.converged
    assert not fit.coef.iloc[1:].any()
    assert fit.deviance == pytest.approx(len(data) * data.y.var(ddof=0))


def test_random_effects_and_smooths_keep_their_own():
    data = lines([1.0, 0.5], 300).assign(g=np.arange(300) % 20, h=np.arange(300) % 7)
    data["y"] += np.sin(data.g) + np.cos(data.h) / 3 + np.sin(2 * data.x0)
    terms = "y ~ s(x0) + s(x1) + (1|g) + (1|h)"
    own, pooled = (formpen.fit(f"{terms} | ridge(λ={r})", data) for r in ("reml", "reml(pool=9)"))
    np.testing.assert_allclose(pooled.predict(), own.predict(), atol=5e-3)


def test_the_pool_is_a_number_from_zero():
    with pytest.raises(formpen.FormulaError, match="pool= takes a number from 0 to 100"):
        formpen.parse("y ~ a | ridge(λ=reml(pool=-1))")
