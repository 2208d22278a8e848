"""AIC and BIC under sampling weights and overdispersion."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import RESPONSES, response

import formpen


def counts(shape, rows=1000):
    """Poisson and binomial responses of x0 and x1, mixed over a gamma or a beta of this shape."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(rows, 22))).add_prefix("x")
    eta = 0.5 * data["x0"] - 0.5 * data["x1"]
    share = 1 / (1 + np.exp(-eta))
    return data.assign(
        visits=random.poisson(np.exp(1.5 + eta) * random.gamma(shape, 1 / shape, rows)),
        cured=random.binomial(30, random.beta(3 * shape * share, 3 * shape * (1 - share))),
    )


def printed_dispersion(fit):
    found = re.search(r"deviance by ([\d.]+\d)", " ".join(str(fit).split()))
    return float(found[1]) if found else 1.0


@pytest.mark.parametrize("rule", ["aic", "bic"])
@pytest.mark.parametrize("family", RESPONSES)
def test_scale_of_the_weights_changes_nothing(data, family, rule):
    formula = f"{response(family)} ~ x1 + x2 + x3 + site | lasso(λ={rule}, grid=20)"
    usual, scaled = (formpen.fit(formula, data, weights=data["w"] * k) for k in (1, 5000))
    assert_allclose(scaled.coef, usual.coef, rtol=1e-4, atol=1e-6)
    assert scaled.cv["mean"].min() == pytest.approx(usual.cv["mean"].min(), rel=1e-5)


def test_equal_weights_leave_trials_as_counts():
    formula, data = 'binomial(cured, trials=30) ~ cols("x*") | lasso(λ=bic)', counts(1, 200)
    weighted = formpen.fit(formula, data.assign(w=70.0), weights="w")
    assert_allclose(weighted.coef, formpen.fit(formula, data).coef, atol=1e-6)


def test_counts_are_cases(data):
    formula = "poisson(visits) ~ x1 + x2 + x3 | lasso(λ=bic)"
    counted = formpen.fit(formula, data.assign(n=3), counts="n")
    repeated = formpen.fit(formula, pd.concat([data] * 3, ignore_index=True))
    assert counted.cv["mean"].min() == pytest.approx(repeated.cv["mean"].min(), rel=1e-6)


@pytest.mark.parametrize("options", ["", ", min_ratio=0.3"])
@pytest.mark.parametrize("left_side", ["poisson(visits)", "binomial(cured, trials=30)"])
def test_overdispersion_divides_the_deviance(left_side, options):
    data = counts(1)
    fit = formpen.fit(f'{left_side} ~ cols("x*") | lasso(λ=bic{options})', data)
    x = sm.add_constant(data.filter(like="x"))
    if "visits" in left_side:
        full = sm.GLM(data["visits"], x, sm.families.Poisson()).fit()
    else:
        outcomes = np.column_stack([data["cured"], 30 - data["cured"]])
        full = sm.GLM(outcomes, x, sm.families.Binomial()).fit()
    dispersion = full.pearson_chi2 / full.df_resid
    assert printed_dispersion(fit) == pytest.approx(dispersion, rel=5e-3)
    expected = fit.deviance / dispersion + np.log(1000) * np.count_nonzero(fit.theta)
    assert fit.cv["mean"].min() == pytest.approx(expected, rel=5e-3)
    assert {"x0", "x1"} <= set(fit.selected)
    assert len(fit.selected) <= 5


@pytest.mark.parametrize("terms", ['cols("x*")', "raw(x0, x1)"])
def test_signal_is_not_taken_for_dispersion(terms):
    data = counts(1e9)
    data["x1"] *= 1e-6
    assert printed_dispersion(formpen.fit(f"poisson(visits) ~ {terms} | lasso(λ=bic)", data)) == 1


def test_saturated_table_shows_no_dispersion():
    cells = pd.MultiIndex.from_product([list("abc"), list("def")], names=["a", "b"]).to_frame()
    table = cells.reset_index(drop=True).assign(n=[200, 10, 30, 20, 150, 40, 90, 30, 300])
    assert printed_dispersion(formpen.fit("poisson(n) ~ a * b | lasso(λ=bic)", table)) == 1
