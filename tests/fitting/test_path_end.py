"""The default path ends only where nothing that is yet to enter could matter."""

import numpy as np
import pandas as pd
import pytest

import formpen


def noise(random, rows, columns):
    return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")


def levels_behind_noise(rows, columns, levels):
    random = np.random.default_rng(0)
    codes = random.integers(levels, size=rows)
    y = random.normal(size=levels)[codes] + random.normal(0, 0.3, rows)
    return noise(random, rows, columns).assign(g=[f"g{code}" for code in codes], y=y)


@pytest.mark.parametrize("penalty", ["lasso", "enet", "sgl", "ridge", "group"])
def test_levels_that_enter_after_the_noise_are_found(penalty):
    fit = formpen.fit(f"y ~ . | {penalty}(λ=cv(folds=5))", levels_behind_noise(1000, 100, 400))
    # Without g, the error is the variance of y, about 1.
    assert fit.cv["mean"].min() < 0.5
    assert "g" in fit.selected


def test_levels_behind_noise_in_wide_data():
    fit = formpen.fit("y ~ . | lasso(λ=cv(folds=5))", levels_behind_noise(600, 30, 700))
    long = fit.update(". ~ . | lasso(λ=cv(folds=5), grid=34, min_ratio=1e-3)")
    assert fit.cv["mean"].min() <= 1.01 * long.cv["mean"].min()


@pytest.mark.parametrize("rule", ["cv", "holdout", "aic", "bic"])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_curve_that_only_collinear_terms_can_follow(penalty, rule):
    random = np.random.default_rng(0)
    year = random.integers(2000, 2011, 400)
    curve = 0.1 * (year - 2005.0) ** 2 + 0.3 * (year - 2005)
    data = pd.DataFrame({"year": year, "y": curve + random.normal(0, 0.3, 400)})
    fit = formpen.fit(f"y ~ year + I(year^2) | {penalty}(λ={rule})", data)
    assert fit.coef["I(year^2)"] == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("rule", ["cv", "holdout", "aic", "bic"])
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "group"])
@pytest.mark.parametrize("left_side", ["y", "poisson(count)", "event"])
def test_column_in_small_units(left_side, penalty, rule):
    random = np.random.default_rng(1)
    income, rate = random.normal(5e4, 2e4, 1000), random.normal(0.05, 0.01, 1000)
    eta = 1e-5 * (income - 5e4) + 80 * (rate - 0.05)
    data = pd.DataFrame(
        {
            "income": income,
            "rate": rate,
            "g": random.choice(list("abc"), 1000),
            "y": eta + random.normal(size=1000),
            "count": random.poisson(np.exp(eta)),
            "event": random.logistic(size=1000) < eta,
        }
    )
    fit = formpen.fit(f"{left_side} ~ raw(income, rate) + g | {penalty}(λ={rule})", data)
    assert fit.coef["rate"] > 40


@pytest.mark.parametrize("left_side", ["y", "I(y > 0)"])
def test_wide_noise_runs_no_saturated_tail(left_side):
    random = np.random.default_rng(0)
    data = noise(random, 300, 3000).assign(y=random.normal(size=300))
    assert len(formpen.fit(f"{left_side} ~ . | lasso", data).cv) <= 50
