"""Unpenalized columns that are all but collinear in the rows that count."""

import numpy as np
import pandas as pd
import pytest

import formpen
from checks.generation import random_case


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("model", "lam"), [(5417, 1.0), (6420, 43.7)])
def test_separation_by_a_spline_within_a_level_is_found_in_any_row_order(model, lam, seed):
    # A linear program over the unpenalized columns finds a separating direction in both.
    case = random_case(model)
    fitted = []
    for data in (case.data, case.data.sample(frac=1, random_state=seed)):
        with pytest.warns(formpen.FormpenWarning, match="Separation"):
            fitted.append(formpen.fit(case.formula(lam), data, **case.arguments).predict())
    np.testing.assert_allclose(fitted[1].sort_index(), fitted[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "multinomial", "ordinal"])
@pytest.mark.parametrize("penalty", ["", "| ridge(g, λ=cv(3)) + free()"])
def test_a_chain_of_near_copies_fits_as_their_differences_do(family, penalty):
    # Each column adds enough to those before it not to be aliased, yet together they are singular
    # to seven digits.
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 400))
    y = np.digitize(a + b + c + random.logistic(size=400), [0] if family == "binomial" else [-1, 1])
    apart = pd.DataFrame({"y": y, "a": a, "b": b, "c": c, "g": random.choice(list("pqr"), 400)})
    close = apart.assign(b=a + 1e-3 * b, c=b + 1e-4 * c)
    formula = f"{family}(y) ~ a + b + c + g {penalty}"
    fit, expected = formpen.fit(formula, close), formpen.fit(formula, apart)
    assert fit.converged
    np.testing.assert_allclose(fit.predict(type="link"), expected.predict(type="link"), atol=1e-5)
